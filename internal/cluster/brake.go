package cluster

import (
	"cmp"
	"context"
	"iter"
	"net/netip"
	"slices"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// Era orders the lives of routes. It begins as the cloud's time in seconds, and a
// controller counts on from there, so no clock of ours comes into it.
type Era int64

// sameBatch is how far apart routes may be made and still count as equally old.
const sameBatch Era = 5

// Tenure is the time from a route's creation until it was last known to be wanted.
type Tenure struct{ From, To Era }

// TenureOf returns the tenure of a route of which only the cloud's word is known.
func TenureOf(route cloud.Route) Tenure {
	made := Era(route.Created.Unix())
	return Tenure{made, made + sameBatch}
}

// Ballot is one of the cluster's routes, as the brake counts it.
type Ballot struct {
	cloud.Route
	Tenure
	// Unwanted is set if the route would be deleted although its Node was not seen
	// to go, and Held if the brake has held it before.
	Unwanted, Held bool
	// Disputed is set if it stays only because its Node's word is in doubt. It counts
	// with the unwanted, since the Nodes of a wrong cluster would dispute many.
	Disputed bool
}

// Ballots returns the routes that the brake counts, by the cloud's word alone. Those
// that are outside the cluster, or still being created, have no say.
func Ballots(routes []plan.Route, unwanted, outside map[string]bool, disputed map[netip.Prefix]bool) []Ballot {
	ballots := make([]Ballot, 0, len(routes))
	for _, route := range routes {
		if !outside[route.Name] && route.State != plan.Creating {
			ballots = append(ballots, Ballot{Route: route.Route, Tenure: TenureOf(route.Route), Unwanted: unwanted[route.Name], Disputed: disputed[route.Range]})
		}
	}
	return ballots
}

// Orphans returns, by name, the routes that would be deleted given proof, and those
// that are another cluster's for all we know. Routes that settle a few at a time
// must not slip past the brake, so those in doubt count as finished.
func Orphans(rules plan.Rules, in plan.Input) (unwanted, outside map[string]bool) {
	in.Name = func(plan.Claim) string { return "" } // creates are of no concern
	in.Routes = slices.Clone(in.Routes)
	for i, route := range in.Routes {
		if route.State == plan.Unsure {
			in.Routes[i].State = plan.Finished
		}
	}
	unwanted, outside = map[string]bool{}, map[string]bool{}
	for _, step := range rules.Decide(in).Steps {
		if step.Unwanted() {
			unwanted[step.Route.Name] = true
		} else if step.Reason == plan.OutsideCluster {
			outside[step.Route.Name] = true
		}
	}
	return unwanted, outside
}

// HoldDeletes is the first half of the brake: it returns the names of the unwanted
// routes to hold. An error says that every VM had to be taken to exist.
//
// A route that is held stays so while its VM exists, however few are left: Nodes
// that return one by one must all find their routes.
func HoldDeletes(ctx context.Context, provider cloud.Provider, rules plan.Rules, ballots []Ballot) (map[string]bool, error) {
	var unwanted []cloud.Route
	var suspects []Ballot
	for _, b := range ballots {
		if !b.Unwanted && !b.Disputed {
			continue
		}
		if unwanted = append(unwanted, b.Route); b.Warning != cloud.VMGone && b.NextHop != (cloud.NextHop{}) {
			suspects = append(suspects, b)
		}
	}
	most := len(rules.Suspects(unwanted, len(ballots))) > 0
	if !most && !wereMost(rules, suspects, ballots) {
		suspects = slices.DeleteFunc(suspects, func(b Ballot) bool { return !b.Held })
	}

	var err error
	if finder, ok := provider.(cloud.VMFinder); ok && len(suspects) > 0 {
		var live map[cloud.NextHop]bool
		if live, err = finder.LiveHops(ctx, routesOf(suspects)); err == nil {
			suspects = slices.DeleteFunc(suspects, func(b Ballot) bool { return !live[b.NextHop] })
		}
	}
	most = most || wereMost(rules, suspects, ballots)
	held := map[string]bool{}
	for _, b := range suspects {
		if b.Unwanted && (most || b.Held) {
			held[b.Name] = true
		}
	}
	return held, err
}

// wereMost reports whether the suspects were most of the routes at any time. A
// controller that is pointed at the wrong cluster would otherwise outvote the
// evidence with its own work, before or after a restart.
func wereMost(rules plan.Rules, suspects, all []Ballot) bool {
	suspects = slices.SortedFunc(slices.Values(suspects), func(a, b Ballot) int { return cmp.Compare(a.To, b.To) })
	made := make([]Era, len(all))
	for i, b := range all {
		made[i] = b.From
	}
	slices.Sort(made)
	routes := routesOf(suspects)
	for i, b := range suspects {
		if existing, _ := slices.BinarySearch(made, b.To+1); len(rules.Suspects(routes[:i+1], existing)) > 0 {
			return true
		}
	}
	return false
}

func routesOf(ballots []Ballot) []cloud.Route {
	routes := make([]cloud.Route, len(ballots))
	for i, b := range ballots {
		routes[i] = b.Route
	}
	return routes
}

// Spared is the Nodes whose conditions the brake leaves alone.
type Spared struct {
	Nodes []*plan.Node
	// OtherCluster is a [plan.Input.OtherCluster] for as long as any Node is spared.
	// It may be nil if none is.
	OtherCluster func(plan.Claim) string
}

// Spare is the second half of the brake. Working holds the Nodes whose condition
// has the status False, whoever wrote it. Those that have no route of ours are spared
// if they are most, or if another prefix's routes serve them and were most once.
func Spare(ctx context.Context, provider cloud.Provider, rules plan.Rules, working []*plan.Node, state Cloud) (Spared, error) {
	routes := slices.Clone(state.Routes)
	for _, node := range working {
		for _, claim := range node.Claims() {
			// An unfinished route may be unlisted.
			if op, ok := state.Latest[Namer(provider.RouteName).First(claim)]; ok && !op.Done {
				routes = append(routes, Expected(claim, op.RouteName))
			}
		}
	}
	anyShare := plan.Rules{BrakeFraction: 0}
	stranded := anyShare.Stranded(working, routes)
	if len(stranded) == 0 || rules.BrakeFraction >= 1 {
		return Spared{}, nil
	}
	foreign, err := foreignRoutes(ctx, provider)
	spared := Spared{OtherCluster: plan.OtherClusters(foreign)}
	theirs := serving(stranded, foreign, spared.OtherCluster)
	all := slices.Clone(theirs)
	for _, route := range state.Routes {
		all = append(all, Ballot{Route: route, Tenure: TenureOf(route)})
	}
	if len(rules.Stranded(working, routes)) > 0 || wereMost(rules, theirs, all) {
		spared.Nodes = stranded
	}
	return spared, err
}

// serving returns the routes of other clusters that serve Nodes.
func serving(nodes []*plan.Node, foreign []cloud.ForeignRoute, otherCluster func(plan.Claim) string) (ballots []Ballot) {
	servedBy := map[netip.Prefix]string{}
	for _, node := range nodes {
		for _, claim := range node.Claims() {
			servedBy[claim.Range] = otherCluster(claim)
		}
	}
	for _, route := range foreign {
		if route.Cluster != "" && route.Cluster == servedBy[route.Range] {
			ballots = append(ballots, Ballot{Route: route.Route, Tenure: TenureOf(route.Route)})
		}
	}
	return ballots
}

// OtherClusters reads [Spared.OtherCluster] afresh.
func OtherClusters(ctx context.Context, provider cloud.Provider) (func(plan.Claim) string, error) {
	routes, err := foreignRoutes(ctx, provider)
	return plan.OtherClusters(routes), err
}

func foreignRoutes(ctx context.Context, provider cloud.Provider) ([]cloud.ForeignRoute, error) {
	if surveyor, ok := provider.(cloud.Surveyor); ok {
		return surveyor.ForeignRoutes(ctx)
	}
	return nil, nil
}

// OtherPrefixes returns, in order, those of the other clusters' routes that serve Nodes.
func OtherPrefixes(nodes iter.Seq[*plan.Node], otherCluster func(plan.Claim) string) []string {
	prefixes := []string{}
	for n := range nodes {
		for _, claim := range n.Claims() {
			if prefix := otherCluster(claim); prefix != "" {
				prefixes = append(prefixes, prefix)
			}
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}
