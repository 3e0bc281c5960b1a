package generic

import (
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/routepace/routepace/cloud"
)

// place is what a cloud may have resolved a Node's name to.
type place struct {
	providerID string
	addresses  []netip.Addr
}

func placeOf(node cloud.Node) place {
	return place{providerID: node.ProviderID, addresses: node.InternalIPs()}
}

// known reports whether the Node has said where it is. A new one has not, until the
// host's node controller has seen to it.
func (p place) known() bool { return len(p.addresses) > 0 }

// lostAddress reports whether an earlier place had an address that this one lacks.
func (p place) lostAddress(earlier place) bool {
	return slices.ContainsFunc(earlier.addresses, func(address netip.Addr) bool { return !slices.Contains(p.addresses, address) })
}

// lostMachine reports whether an earlier place was a machine that this one is not known to be.
func (p place) lostMachine(earlier place) bool {
	return earlier.providerID != "" && earlier.providerID != p.providerID
}

// includes reports whether a route to an earlier place must reach this one.
func (p place) includes(earlier place) bool {
	return !p.lostAddress(earlier) && !p.lostMachine(earlier)
}

// knownNode is a Node as it was last seen. It may be gone.
type knownNode struct {
	name types.NodeName
	// former is the last place that it was known to be at before, until it left.
	place, former place
	otherNames    []string
	// arrived is when the Node was first seen at this place.
	arrived, left, seen time.Time
}

// directory finds Nodes by what a cloud may call them.
type directory struct {
	byName map[types.NodeName]*knownNode
	// byOtherName prefers the Node that was seen last, since addresses are reused.
	byOtherName map[string]*knownNode
}

func newDirectory() directory {
	return directory{byName: map[types.NodeName]*knownNode{}, byOtherName: map[string]*knownNode{}}
}

func (d directory) saw(node cloud.Node, now time.Time) {
	n := &knownNode{name: types.NodeName(node.Name), place: placeOf(node), otherNames: otherNames(node), arrived: now, seen: now}
	if old := d.byName[n.name]; old != nil {
		d.forget(old)
		n.former, n.left = old.former, old.left
		if old.place.includes(n.place) && n.place.includes(old.place) {
			n.arrived = old.arrived
		} else if old.place.known() {
			n.former, n.left = old.place, now
		}
	}
	d.byName[n.name] = n
	for _, name := range n.otherNames {
		d.byOtherName[name] = n
	}
}

func (d directory) forget(n *knownNode) {
	delete(d.byName, n.name)
	for _, name := range n.otherNames {
		if d.byOtherName[name] == n {
			delete(d.byOtherName, name)
		}
	}
}

// otherNames returns, in lower case, all that a Node says its machine is called.
func otherNames(node cloud.Node) []string {
	names := []string{node.Name, string(node.UID)}
	if node.ProviderID != "" {
		names = append(names, node.ProviderID, path.Base(node.ProviderID))
	}
	for _, address := range node.Addresses {
		names = append(names, address.Address)
	}
	for _, name := range names {
		names = append(names, hostOf(name))
	}
	for _, ip := range node.InternalIPs() {
		names = append(names, "ip-"+strings.ReplaceAll(ip.String(), ".", "-")) // EC2's host name
	}
	for i, name := range names {
		names[i] = strings.ToLower(name)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// hostOf returns the first label of a DNS name, and an address whole.
func hostOf(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	host, _, _ := strings.Cut(name, ".")
	return host
}

// hints finds the Node in a cloud's own name for a route: hcloud's begins with
// the gateway, and others end in the name hint, which is the Node's UID.
var hints = regexp.MustCompile(`^(\d+\.\d+\.\d+\.\d+)-\d+\.|([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)

// find returns the Node that a listed route leads to under another name, or nil.
func (d directory) find(s sighting) *knownNode {
	target := strings.ToLower(string(s.target))
	names := []string{target, hostOf(target)}
	if match := hints.FindStringSubmatch(s.originals[0].Name); match != nil {
		names = append(names, match[1]+match[2])
	}
	for _, name := range names {
		if n := d.byOtherName[name]; n != nil {
			return n
		}
	}
	return nil
}

// ensure brings back a Node that was forgotten while it had no route.
func (d directory) ensure(node cloud.Node, now time.Time) {
	if d.byName[types.NodeName(node.Name)] == nil {
		d.saw(node, now)
	}
}

// spellsOut reports whether a cloud's name for a machine holds a Node's name as whole
// words, as "prod-worker-1" does "worker-1". That alone proves nothing.
func spellsOut(target, node types.NodeName) bool {
	words := func(name types.NodeName) string { return "-" + separators.Replace(strings.ToLower(string(name))) + "-" }
	return strings.Contains(words(target), words(node))
}

var separators = strings.NewReplacer(".", "-", "_", "-", "/", "-")
