package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/routepace/routepace/cloud"
)

// footing ranks claims to the same addresses.
type footing int

const (
	unrouted footing = iota
	perhapsRouted
	routed
)

// contender is a claim and how it has fared.
type contender struct {
	Claim
	footing footing
	// lostTo is the holder of addresses that the claim overlaps, or nil if the
	// claim is a holder itself.
	lostTo *contender
	// own is the best route that serves the claim.
	own *Route
	// other is a route that covers a holder's addresses without serving it.
	other *Route
}

// holders is a set of claims that do not overlap, in order of address.
type holders []*contender

// chooseHolders gives contested addresses to the routed Node, else the older.
func chooseHolders(contenders []*contender) holders {
	slices.SortFunc(contenders, func(a, b *contender) int {
		return cmp.Or(cmp.Compare(b.footing, a.footing), a.Node.Created.Compare(b.Node.Created),
			cmp.Compare(a.Node.Name, b.Node.Name), a.Range.Compare(b.Range))
	})
	var held holders
	for _, c := range contenders {
		if from, to := held.span(c.Range); from < to {
			c.lostTo = held[from]
		} else {
			held = slices.Insert(held, from, c)
		}
	}
	return held
}

// span returns the bounds of the holders that overlap a range. If there are
// none, both are the place where the range would go.
func (h holders) span(podRange netip.Prefix) (from, to int) {
	from, _ = slices.BinarySearchFunc(h, podRange.Addr(), func(c *contender, addr netip.Addr) int {
		return c.Range.Addr().Compare(addr)
	})
	if from > 0 && h[from-1].Range.Overlaps(podRange) {
		from--
	}
	for to = from; to < len(h) && h[to].Range.Overlaps(podRange); {
		to++
	}
	return from, to
}

// weigh finds the claim's own route among those for exactly its range.
func (c *contender) weigh(routes []*Route, rivals []*contender) {
	for _, route := range routes {
		switch {
		case route.State == Deleting:
		case c.ServedBy(route.Route):
			if c.own == nil || route.State < c.own.State {
				c.own = route
			}
			c.footing = max(c.footing, perhapsRouted)
			if route.State == Finished {
				c.footing = routed
			}
		case c.own == nil && served(route, rivals) == nil && (!c.resolved() || route.State == Unsure && route.NextHop == cloud.NextHop{}):
			// It could be this Node's, for all we know.
			c.own, c.footing = route, max(c.footing, perhapsRouted)
		}
	}
}

// served returns the best-ranked claim that a route serves, or nil.
func served(route *Route, contenders []*contender) *contender {
	var best *contender
	for _, c := range contenders {
		if c.ServedBy(route.Route) && (best == nil || c.lostTo == nil) {
			best = c
		}
	}
	return best
}
