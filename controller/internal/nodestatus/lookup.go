package nodestatus

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
)

// trust is how far a Node's word about its VM is taken.
type trust int

const (
	// believed costs no call, unless the word is not enough to go on.
	believed trust = iota
	// questioned follows a route that led nowhere. The word stands unless the cloud has better.
	questioned
	// distrusted keeps a working route from being replaced until the cloud agrees.
	distrusted
)

// A Node that seems to be another cloud's is looked up again after so many of the
// longest delay, in case its VM was only being made anew.
const foreignDelays = 10

// lookup is the search for a Node's VM.
type lookup struct {
	trust trust
	found *cloud.Found // nil until there is an answer

	failures int
	// The next attempt is made at due, or up to leeway sooner if others' are: retries
	// then drift together and share their lists.
	due    time.Time
	leeway time.Duration
}

func (l lookup) succeeded() bool { return l.found != nil && l.found.Err == nil }

// apply returns what the look-up makes of a Node's word.
func (l lookup) apply(described *plan.Node) *plan.Node {
	switch {
	case l.succeeded(), l.found != nil && (l.trust == distrusted || described.NeedsLookup()):
		return new(cluster.Resolve(*described, *l.found))
	case l.trust == distrusted:
		return new(cluster.Resolve(*described, cloud.Found{Err: cloud.ErrNeedsLookup}))
	}
	return described
}

// after starts over when a Node's word changes, unless the VM that was found still fits.
func (l lookup) after(old, current *plan.Node) lookup {
	fits := func(ips []netip.Addr) bool {
		return len(ips) == 0 || slices.ContainsFunc(ips, func(ip netip.Addr) bool { return slices.Contains(l.found.Target.Addresses, ip) })
	}
	if old != nil && old.ProviderID == current.ProviderID && (slices.Equal(old.Addresses, current.Addresses) || l.succeeded() && fits(current.InternalIPs())) {
		return l
	}
	return lookup{}
}

func (s *Set) queueLookup(n *Node, now time.Time) {
	l := &n.lookup
	wanted := n.described.NeedsLookup() || l.trust == distrusted || l.trust == questioned && l.found == nil
	wanted = wanted && s.config.CanLookUp && !l.succeeded() && !n.described.Skipped
	if s.unfound.include(n, wanted); wanted {
		if l.due.Before(now) {
			l.due = now
		}
		if s.lookupDue.IsZero() || l.due.Before(s.lookupDue) {
			s.lookupDue = l.due
		}
	}
}

// Distrust holds back the replacement of a route until the cloud has confirmed the
// new next hop, if the Node may be working. It reports whether that is news.
func (s *Set) Distrust(n *Node, now time.Time) bool {
	if !s.config.CanLookUp || !n.Trusted() || n.lookup.trust != believed || n.lookup.succeeded() {
		return false
	}
	n.lookup = lookup{trust: distrusted}
	s.respecify(n, now)
	return true
}

// DistrustedInVain reports whether distrust has no route left to protect.
func (n *Node) DistrustedInVain() bool {
	return n.lookup.trust == distrusted && !slices.ContainsFunc(n.ranges, func(r rangeStatus) bool { return r.Standing != plan.NoTarget })
}

// Question has a Node's word checked, once, because its route leads nowhere. There
// is then no working route for distrust to protect.
func (s *Set) Question(n *Node, now time.Time) {
	switch l := &n.lookup; {
	case l.succeeded(), l.trust == questioned, n.described.Unresolved != nil:
	case l.trust == distrusted:
		*l = lookup{trust: questioned} // the last answer may have been a passing fault
		s.respecify(n, now)
	default:
		l.trust = questioned
		s.queueLookup(n, now)
	}
}

// Disputed returns the ranges whose routes stay only because their Nodes are distrusted.
func (s *Set) Disputed() map[netip.Prefix]bool {
	disputed := map[netip.Prefix]bool{}
	for n := range s.unfound {
		for _, podRange := range n.spec.Ranges {
			disputed[podRange] = disputed[podRange] || n.lookup.trust == distrusted
		}
	}
	return disputed
}

// LookupDue returns when the next look-up is, or zero.
func (s *Set) LookupDue() time.Time { return s.lookupDue }

// BeginLookups returns the Nodes to look up now.
func (s *Set) BeginLookups(now time.Time) (asked []cloud.Node) {
	s.lookupDue = time.Time{}
	for n := range s.unfound {
		if n.lookup.due.Sub(now) > n.lookup.leeway {
			s.queueLookup(n, now)
		} else {
			asked = append(asked, n.described.Node)
		}
	}
	return asked
}

// LookedUp takes the answer about one Node. Own is false for a failure of the whole
// call, which is no reason for this Node to back off.
func (s *Set) LookedUp(asked cloud.Node, found cloud.Found, own bool, now time.Time) {
	n := s.byName[asked.Name]
	if n == nil {
		return
	}
	l := &n.lookup
	if n.UID() != asked.UID || n.described.ProviderID != asked.ProviderID || !slices.Equal(n.described.Addresses, asked.Addresses) {
		s.queueLookup(n, now)
		return
	}
	if own && found.Err != nil {
		l.failures++
		delay := s.config.Retry.Delay(l.failures)
		if errors.Is(found.Err, cloud.ErrForeignNode) {
			delay = foreignDelays * s.config.Retry.Max
		}
		l.due, l.leeway = now.Add(delay), delay/2
	}
	// The first error of a kind stays, so that the Node's message is stable.
	news := l.found == nil || cloud.KindOf(l.found.Err) != cloud.KindOf(found.Err) || errors.Is(found.Err, cloud.ErrForeignNode)
	passing := cloud.KindOf(found.Err) == cloud.Transient || !own && cloud.KindOf(found.Err) != cloud.Denied
	if !news || l.trust == questioned && passing || n.spec.Skipped && l.found != nil && found.Err != nil {
		s.queueLookup(n, now)
		return
	}
	l.found = &found
	s.respecify(n, now)
}

// Claims returns those of a Node from a fresh list, with what is known of its VM.
func (s *Set) Claims(object *v1.Node) []plan.Claim {
	spec := new(s.config.Rules.Node(object, s.config.Target))
	if n := s.byName[spec.Name]; n != nil && n.UID() == spec.UID {
		if sameWord(spec, n.described) {
			spec = n.described // so that a sweep holds no second copy of the cluster
		}
		spec = n.lookup.after(n.described, spec).apply(spec)
	}
	return spec.Claims()
}
