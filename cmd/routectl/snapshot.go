package main

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// reasonRouteCreated is the reason of a condition that a route controller has cleared.
const reasonRouteCreated = "RouteCreated"

// snapshot is a cluster as a controller would find it on starting. Its methods do no I/O.
type snapshot struct {
	cloudState
	rules     plan.Rules
	routeName func(cloud.Node, netip.Prefix, int) string
	nodes     []*node

	// held names the routes whose deletes the brake holds.
	held map[string]bool
	// spared holds the Nodes whose conditions the brake leaves alone.
	// otherCluster is nil unless there are some.
	spared       []*plan.Node
	otherCluster func(plan.Claim) string
}

func compareRoutes(a, b cloud.Route) int {
	return cmp.Or(a.Range.Compare(b.Range), cmp.Compare(a.Name, b.Name))
}

// running returns the running operations, in order of route name.
func (s *cloudState) running() []cloud.Operation {
	all := slices.SortedFunc(maps.Values(s.operations), func(a, b cloud.Operation) int { return cmp.Compare(a.RouteName, b.RouteName) })
	return slices.DeleteFunc(all, func(op cloud.Operation) bool { return op.Done })
}

func (s *cloudState) stateOf(routeName string) plan.State {
	switch op, ok := s.operations[routeName]; {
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
		for name := range claim.Names(s.routeName) {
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
			hop, _ := claim.Node.Target.NextHop(claim.Range)
			add(cloud.Route{Name: op.RouteName, Range: claim.Range, NextHop: hop})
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
			ownNames[slices.Collect(verdict.Names(s.routeName))[0]] = true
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
	freeName := func(claim plan.Claim) string {
		for name := range claim.Names(s.routeName) {
			if !taken[name] {
				return name
			}
		}
		return ""
	}
	return plan.Input{Claims: s.claims(), Routes: routes, Name: freeName, OtherCluster: s.otherCluster}
}

// nodesToSpare is the second half of the brake.
func (s *snapshot) nodesToSpare() []*plan.Node {
	var routes []cloud.Route
	for _, route := range s.input().Routes {
		routes = append(routes, route.Route)
	}
	var marked []*plan.Node
	for _, n := range s.nodes {
		if n.condition.Status == v1.ConditionFalse && n.condition.Reason == reasonRouteCreated {
			marked = append(marked, &n.Node)
		}
	}
	return s.rules.Stranded(marked, routes)
}

// forecast is what a controller would do until nothing is left to do.
type forecast struct {
	steps []forecastStep
	// verdicts is where each range would stand in the end.
	verdicts []plan.Verdict
}

type forecastStep struct {
	plan.Step
	// after names the route whose delete or operation has to end first, if any.
	after string
}

// maxRounds is ample: an operation ends, its route is deleted, another is created.
const maxRounds = 8

// forecast plans, supposes that every write works, and plans again. A single
// plan would miss each create that has to wait for a delete.
func (s *snapshot) forecast() forecast {
	var f forecast
	waitsFor := map[netip.Prefix]string{}
	in := s.input()
	for round := 1; ; round++ {
		p := s.rules.Decide(in)
		routes, changed := afterWrites(in.Routes, p.Steps)
		last := !changed || round == maxRounds
		for _, step := range p.Steps {
			switch {
			case step.Verb == plan.Create:
				f.steps = append(f.steps, forecastStep{step, waitsFor[step.Route.Range]})
			case step.Verb == plan.Delete && s.stateOf(step.Route.Name) == plan.Creating:
				f.steps = append(f.steps, forecastStep{step, step.Route.Name})
			case step.Verb == plan.Delete, last: // every round repeats what is held or left
				f.steps = append(f.steps, forecastStep{Step: step})
			}
		}
		if last {
			f.verdicts = p.Verdicts
			return f
		}
		for _, verdict := range p.Verdicts {
			if verdict.Standing == plan.Blocked {
				waitsFor[verdict.Range] = verdict.Other
			}
		}
		in = s.inputWith(routes)
	}
}

// afterWrites returns the routes once a plan's writes and all operations have ended.
func afterWrites(before []plan.Route, steps []plan.Step) (after []plan.Route, changed bool) {
	deleted := map[string]bool{}
	for _, step := range steps {
		switch step.Verb {
		case plan.Create:
			after, changed = append(after, plan.Route{Route: step.Route, Evidence: plan.Proven, OurNode: true}), true
		case plan.Delete:
			deleted[step.Route.Name], changed = true, true
		default:
		}
	}
	for _, route := range before {
		changed = changed || route.State != plan.Finished
		if route.State != plan.Deleting && !deleted[route.Name] {
			route.State = plan.Finished
			after = append(after, route)
		}
	}
	return after, changed
}
