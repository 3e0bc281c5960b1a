package plan

import (
	"net/netip"

	"github.com/routepace/routepace/cloud"
)

// Suspects is the first half of the brake. Unwanted holds the routes that a plan
// would delete although we did not see their Nodes go, and ours counts all the
// cluster's routes. If that is most of them, Suspects returns those whose VMs
// may exist, and each whose VM does is to be held.
func (r Rules) Suspects(unwanted []cloud.Route, ours int) []cloud.Route {
	if !r.Most(len(unwanted), ours) {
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
			if claim.MayBeServedBy(route.Route) {
				return route.Cluster
			}
		}
		return ""
	}
}
