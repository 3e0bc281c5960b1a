package plan

import (
	"net/netip"
	"slices"

	"github.com/routepace/routepace/cloud"
)

// Decide returns the steps that can be taken now. A route is never created while
// another covers any of its range, so a replacement takes two plans: the first
// deletes and the second creates.
func (r Rules) Decide(in Input) Plan {
	routesFor := map[netip.Prefix][]*Route{}
	for i, route := range in.Routes {
		routesFor[route.Range] = append(routesFor[route.Range], &in.Routes[i])
	}
	contenders := make([]*contender, len(in.Claims))
	contendersFor := map[netip.Prefix][]*contender{}
	for i, claim := range in.Claims {
		contenders[i] = &contender{Claim: claim}
		contendersFor[claim.Range] = append(contendersFor[claim.Range], contenders[i])
	}
	for _, c := range contenders {
		c.weigh(routesFor[c.Range], contendersFor[c.Range])
	}
	held := chooseHolders(contenders)

	var plan Plan
	plan.Verdicts = slices.Grow(plan.Verdicts, len(contenders))
	for i := range in.Routes {
		route := &in.Routes[i]
		waiting := noteObstacle(route, held)
		if step, ok := r.judgeRoute(route, contendersFor[route.Range], waiting); ok {
			plan.Steps = append(plan.Steps, step)
		}
	}
	for _, c := range contenders {
		if !c.Managed() {
			continue
		}
		verdict, create := judgeClaim(c, in)
		plan.Verdicts = append(plan.Verdicts, verdict)
		if create {
			plan.Steps = append(plan.Steps, Step{Verb: Create, Route: verdict.Route, Reason: Missing, Node: c.Node})
		}
	}
	return plan
}

// noteObstacle tells each holder whose addresses a route covers without serving
// it, and returns one of them that we manage.
func noteObstacle(route *Route, held holders) (waiting *Node) {
	from, to := held.span(route.Range)
	for _, holder := range held[from:to] {
		if holder.ServedBy(route.Route) && route.State != Deleting {
			continue
		}
		if holder.other == nil || route.Evidence == Braked {
			holder.other = route
		}
		if holder.active() {
			waiting = holder.Node
		}
	}
	return waiting
}

// judgeRoute decides about a route, given the claims to exactly its range.
func (r Rules) judgeRoute(route *Route, claims []*contender, waiting *Node) (Step, bool) {
	user := served(route, claims)
	if route.State != Finished || user != nil && user.lostTo == nil && user.Managed() {
		return Step{}, false
	}
	step := Step{Route: route.Route, Node: waiting}
	passive := func(c *contender) bool { return !c.active() }
	switch {
	case user != nil && user.Managed():
		step.Reason = YoungerNode
	case slices.ContainsFunc(claims, passive):
		step.Verb, step.Reason = Leave, UnmanagedNode
		return step, true
	case waiting != nil:
		step.Reason = InTheWay
	case route.OurNode || r.InCluster(route.Range):
		step.Reason = Orphaned
	default:
		step.Verb, step.Reason = Leave, OutsideCluster
		return step, true
	}
	step.Verb = [...]Verb{Unproven: Confirm, Proven: Delete, Braked: Hold}[route.Evidence]
	return step, true
}

// judgeClaim returns a managed claim's verdict, and whether to create its route.
func judgeClaim(c *contender, in Input) (verdict Verdict, create bool) {
	verdict = Verdict{Claim: c.Claim}
	if c.own != nil && c.resolved() {
		verdict.Route = c.own.Route
	}
	finished := c.footing == routed
	switch {
	case c.own != nil && (c.own.State == Unsure || !c.resolved()):
		verdict.Standing, verdict.Other = Unknown, c.own.Name
	case c.lostTo != nil:
		verdict.Standing, verdict.Other, verdict.OtherRange = Conflict, c.lostTo.Node.Name, c.lostTo.Range
		verdict.unconfirmed = finished && c.own.Evidence != Proven && !c.lostTo.ServedBy(c.own.Route)
	case finished && c.other == nil:
		verdict.Standing = Routed
	case finished:
		verdict.Standing, verdict.Other = Shared, c.other.Name
	case c.own != nil:
		verdict.Standing = Pending
	case in.OtherCluster != nil && in.OtherCluster(c.Claim) != "":
		verdict.Standing, verdict.Other = Elsewhere, in.OtherCluster(c.Claim)
	case !c.resolved():
		verdict.Standing = NoTarget
	case c.other != nil && c.other.Evidence == Braked:
		verdict.Standing, verdict.Other = Held, c.other.Name
	case c.other != nil:
		verdict.Standing, verdict.Other = Blocked, c.other.Name
	default:
		hop, _ := c.Node.Target.NextHop(c.Range)
		verdict.Standing, verdict.Route = Pending, cloud.Route{Name: in.Name(c.Claim), Range: c.Range, NextHop: hop}
		if create = verdict.Route.Name != ""; !create {
			verdict.Standing = NoName
		}
	}
	return verdict, create
}
