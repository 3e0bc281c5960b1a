package plan

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	netutils "k8s.io/utils/net"

	"github.com/routepace/routepace/cloud"
)

// ErrTooWide is why a Node is Malformed whose route would take traffic that is not for pods.
var ErrTooWide = errors.New("is wider than the cluster's own range (--cluster-cidr)")

// Node is a Kubernetes Node as the planner sees it.
type Node struct {
	cloud.Node
	Created time.Time
	// Ranges holds the pod ranges that we route, and Unmanaged those that we
	// leave alone, along with their routes.
	Ranges, Unmanaged []netip.Prefix
	// Skipped is set for a Node outside the selector or of another cloud.
	Skipped bool
	// Malformed is set if a pod range cannot be read, or is too wide to be one.
	// The Node is then never ready.
	Malformed error

	Target cloud.Target
	// Unresolved says why Target is not known.
	Unresolved error
}

// Node reads a Node. Target is the provider's method of that name.
func (r Rules) Node(node *v1.Node, target func(cloud.Node) (cloud.Target, error)) Node {
	n := Node{
		Node:    cloud.Node{Name: node.Name, UID: node.UID, ProviderID: node.Spec.ProviderID, Addresses: node.Status.Addresses},
		Created: node.CreationTimestamp.Time,
	}
	n.Target, n.Unresolved = target(n.Node)
	n.Skipped = errors.Is(n.Unresolved, cloud.ErrForeignNode) || r.Selector != nil && !r.Selector.Matches(labels.Set(node.Labels))

	texts := node.Spec.PodCIDRs
	if len(texts) == 0 && node.Spec.PodCIDR != "" {
		texts = []string{node.Spec.PodCIDR}
	}
	for _, text := range texts {
		podRange, ok := ParseRange(text)
		switch {
		case !ok && !n.Skipped:
			n.Malformed = fmt.Errorf("pod range %.64q is not a CIDR", text)
		case !ok || slices.Contains(n.Ranges, podRange) || slices.Contains(n.Unmanaged, podRange):
		case r.tooWide(podRange):
			if !n.Skipped && r.routesFamily(podRange) {
				n.Malformed = fmt.Errorf("pod range %s %w", podRange, ErrTooWide)
			}
		case n.Skipped || !r.routesFamily(podRange):
			n.Unmanaged = append(n.Unmanaged, podRange)
		default:
			n.Ranges = append(n.Ranges, podRange)
		}
	}
	return n
}

// ParseRange reads a CIDR as leniently as Kubernetes has, letting leading zeros and
// host bits through.
func ParseRange(text string) (netip.Prefix, bool) {
	_, network, err := netutils.ParseCIDRSloppy(text)
	if err != nil {
		return netip.Prefix{}, false
	}
	podRange, err := netip.ParsePrefix(network.String())
	return podRange, err == nil
}

// NeedsLookup reports whether the Node waits for its VM to be looked up.
func (n *Node) NeedsLookup() bool {
	return len(n.Ranges) > 0 && errors.Is(n.Unresolved, cloud.ErrNeedsLookup)
}

// Claims returns the Node's claim to each of its ranges, managed or not.
func (n *Node) Claims() []Claim {
	claims := make([]Claim, 0, len(n.Ranges)+len(n.Unmanaged))
	for _, podRange := range slices.Concat(n.Ranges, n.Unmanaged) {
		claims = append(claims, Claim{Node: n, Range: podRange})
	}
	return claims
}

// Claim is one range of one Node.
type Claim struct {
	Node  *Node
	Range netip.Prefix
}

// ServedBy reports whether a route carries the range to the Node.
func (c Claim) ServedBy(route cloud.Route) bool {
	return route.Range == c.Range && c.Node.Target.ReachedBy(route.NextHop)
}

// mayBeServedBy is ServedBy, with the benefit of the doubt for a Node whose VM
// is not known.
func (c Claim) mayBeServedBy(route cloud.Route) bool {
	return c.ServedBy(route) || route.Range == c.Range && !c.resolved()
}

// Managed reports whether routing the range is our job.
func (c Claim) Managed() bool { return slices.Contains(c.Node.Ranges, c.Range) }

// resolved reports whether we know which routes would serve the claim.
func (c Claim) resolved() bool {
	_, ok := c.Node.Target.NextHop(c.Range)
	return ok
}

// active reports whether we may create and delete routes for the claim.
func (c Claim) active() bool { return c.Managed() && c.resolved() }

// nameChoices is how many of a provider's names for a route are ever tried.
const nameChoices = 4

// Names returns the names that a route for the claim may have, best first. Only
// the Node's first range gets the provider's first choice, so that two ranges
// never compete for it.
func (c Claim) Names(routeName func(cloud.Node, netip.Prefix, int) string) iter.Seq[string] {
	return func(yield func(string) bool) {
		first := 1
		if slices.Index(c.Node.Ranges, c.Range) == 0 {
			first = 0
		}
		for choice := first; choice < nameChoices; choice++ {
			if !yield(routeName(c.Node.Node, c.Range, choice)) {
				return
			}
		}
	}
}
