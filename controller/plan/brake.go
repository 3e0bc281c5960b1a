package plan

import (
	"net/netip"
	"slices"

	"github.com/routepace/routepace/cloud"
)

// Suspects is the first half of the brake. Unwanted holds the routes that a plan
// would delete although we did not see their Nodes go, and ours counts all the
// cluster's routes. If that is most of them, Suspects returns those whose VMs
// may exist, and each whose VM does is to be held.
func (r Rules) Suspects(unwanted []cloud.Route, ours int) []cloud.Route {
	if !r.most(len(unwanted), ours) {
		return nil
	}
	var suspects []cloud.Route
	for _, route := range unwanted {
		if route.Warning != cloud.VMGone && route.NextHop != (cloud.NextHop{}) {
			suspects = append(suspects, route)
		}
	}
	return suspects
}

// Stranded is the second half of the brake. Of the Nodes that are said to be
// routed it returns those that none of our routes may serve, if that is most of them.
func (r Rules) Stranded(saidRouted []*Node, routes []cloud.Route) []*Node {
	byRange := map[netip.Prefix][]cloud.Route{}
	for _, route := range routes {
		byRange[route.Range] = append(byRange[route.Range], route)
	}
	hasRoute := func(claim Claim) bool { return slices.ContainsFunc(byRange[claim.Range], claim.mayBeServedBy) }
	var stranded []*Node
	managed := 0
	for _, n := range saidRouted {
		if len(n.Ranges) == 0 {
			continue
		}
		if managed++; !slices.ContainsFunc(n.Claims(), hasRoute) {
			stranded = append(stranded, n)
		}
	}
	if !r.most(len(stranded), managed) {
		return nil
	}
	return stranded
}

// OtherClusters indexes the node routes of other clusters, for the second half
// of the brake and [Input.OtherCluster].
func OtherClusters(routes []cloud.ForeignRoute) func(Claim) string {
	byRange := map[netip.Prefix][]cloud.ForeignRoute{}
	for _, route := range routes {
		if route.Cluster != "" {
			byRange[route.Range] = append(byRange[route.Range], route)
		}
	}
	return func(claim Claim) string {
		for _, route := range byRange[claim.Range] {
			if claim.mayBeServedBy(route.Route) {
				return route.Cluster
			}
		}
		return ""
	}
}
