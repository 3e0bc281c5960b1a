package main

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
)

// cloudState is the cluster's routes, and what is being done to them.
type cloudState struct {
	cluster.Cloud
	// warnings says what could not be read.
	warnings []string
}

// snapshot is a cluster as a controller would find it on starting. Its methods do no I/O.
type snapshot struct {
	cloudState
	rules plan.Rules
	name  cluster.Namer
	nodes []*node

	// held names the routes whose deletes the brake holds, and spared holds the Nodes
	// whose conditions it leaves alone.
	held   map[string]bool
	spared []*plan.Node
	// otherCluster may be nil if our own routes serve most Nodes.
	otherCluster func(plan.Claim) string
}

// managed returns the Nodes that have a range to route.
func (s *snapshot) managed() []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return len(n.Ranges) == 0 })
}

func (s *snapshot) working() (nodes []*plan.Node) {
	for _, n := range s.nodes {
		if n.condition.Status == v1.ConditionFalse {
			nodes = append(nodes, &n.Node)
		}
	}
	return nodes
}

func compareRoutes(a, b cloud.Route) int {
	return cmp.Or(a.Range.Compare(b.Range), cmp.Compare(a.Name, b.Name))
}

// running returns the running operations, in order of route name.
func (s *cloudState) running() []cloud.Operation {
	all := slices.SortedFunc(maps.Values(s.Latest), func(a, b cloud.Operation) int { return cmp.Compare(a.RouteName, b.RouteName) })
	return slices.DeleteFunc(all, func(op cloud.Operation) bool { return op.Done })
}

func (s *cloudState) stateOf(routeName string) plan.State {
	switch op, ok := s.Latest[routeName]; {
	case !ok || op.Done:
		return plan.Finished
	case op.Action == cloud.Create:
		return plan.Creating
	}
	return plan.Deleting
}

func (s *snapshot) claims() []plan.Claim {
	var claims []plan.Claim
	for _, n := range s.nodes {
		claims = append(claims, n.Claims()...)
	}
	return claims
}

// claimsByRouteName holds every name that a route for a live Node could have.
func (s *snapshot) claimsByRouteName() map[string]plan.Claim {
	byName := map[string]plan.Claim{}
	for _, claim := range s.claims() {
		for name := range claim.Names(s.name) {
			byName[name] = claim
		}
	}
	return byName
}

// input is what the planner is to be given now.
func (s *snapshot) input() plan.Input {
	byName := s.claimsByRouteName()
	var routes []plan.Route
	add := func(route cloud.Route) {
		evidence := plan.Proven
		if s.held[route.Name] {
			evidence = plan.Braked
		}
		routes = append(routes, plan.Route{Route: route, State: s.stateOf(route.Name), Evidence: evidence})
		delete(byName, route.Name)
	}
	for _, route := range s.Routes {
		add(route)
	}
	// An unfinished route may be unlisted. Its name tells whose it is.
	for _, op := range s.running() {
		if claim, ok := byName[op.RouteName]; ok && !slices.Contains(s.Reserved, op.RouteName) {
			add(cluster.Expected(claim, op.RouteName))
		}
	}
	in := s.inputWith(routes)
	s.markOurs(in)
	return in
}

// markOurs notes each route that bears the own name of a Node which lacks one.
// It was made for that Node, whatever its range.
func (s *snapshot) markOurs(in plan.Input) {
	ownNames := map[string]bool{}
	for _, verdict := range s.rules.Decide(in).Verdicts {
		if verdict.Standing == plan.Pending || verdict.Standing == plan.Blocked {
			ownNames[s.name.First(verdict.Claim)] = true
		}
	}
	for i := range in.Routes {
		in.Routes[i].OurNode = ownNames[in.Routes[i].Name]
	}
}

func (s *snapshot) inputWith(routes []plan.Route) plan.Input {
	taken := map[string]bool{}
	for _, name := range s.Reserved {
		taken[name] = true
	}
	for _, route := range routes {
		taken[route.Name] = true
	}
	in := plan.Input{Claims: s.claims(), Routes: routes, Name: func(claim plan.Claim) string {
		return s.name.Free(claim, func(name string) bool { return !taken[name] })
	}}
	if len(s.spared) > 0 {
		in.OtherCluster = s.otherCluster
	}
	return in
}

func (s *snapshot) ballots() []cluster.Ballot {
	disputed := map[netip.Prefix]bool{}
	for _, n := range s.nodes {
		for _, podRange := range n.Ranges {
			disputed[podRange] = disputed[podRange] || n.distrusted
		}
	}
	in := s.input()
	unwanted, outside := cluster.Orphans(s.rules, in)
	return cluster.Ballots(in.Routes, unwanted, outside, disputed)
}
