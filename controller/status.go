package controller

import (
	"cmp"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// nodeState sorts Nodes for metrics and the progress line.
type nodeState string

const (
	stateReady    nodeState = "ready"
	stateWaiting  nodeState = "waiting"
	stateFailing  nodeState = "failing"
	stateConflict nodeState = "conflict"
	stateNoVM     nodeState = "no_vm"
	stateHeld     nodeState = "held"
	stateNoRange  nodeState = "no_range"
	stateSkipped  nodeState = "skipped"
)

var nodeStates = []nodeState{stateReady, stateWaiting, stateFailing, stateConflict, stateNoVM, stateHeld, stateNoRange, stateSkipped}

func (s nodeState) unready() bool {
	return s != "" && s != stateReady && s != stateNoRange && s != stateSkipped
}

// status is what we have to say of a Node.
type status struct {
	state nodeState
	// wanted is the condition that the Node should have, or zero to leave it alone.
	wanted condition
	// fault is what is wrong with this Node in particular, if anything.
	fault string
}

// refresh brings a Node's state, events and queued patch up to date.
func (c *Controller) refresh(n *node) {
	n.wasReady = n.wasReady || n.condition.routeCreated()
	s := c.assess(n)
	if s.wanted == routeCreated {
		c.unspare(n)
	}
	if worst := n.worstRange(); worst.Standing != "" && !worst.MayWork() {
		n.lackedRoute = true
	}
	c.setState(n, s.state)
	if !c.startedAt.IsZero() {
		c.warnAbout(n, s)
	}
	c.wantCondition(n, s.wanted)
}

func (c *Controller) setState(n *node, state nodeState) {
	if state == n.state {
		return
	}
	if state == stateReady && n.lackedRoute {
		c.progress.advance()
		c.progress.readied++
		c.metrics.timeToReady.Observe(time.Since(n.waitingSince).Seconds())
	}
	if !state.unready() {
		n.waitingSince, n.lackedRoute = time.Time{}, false
	} else if n.waitingSince.IsZero() {
		n.waitingSince = time.Now()
	}
	c.nodes.counts[n.state]--
	c.nodes.counts[state]++
	n.state = state
	include(c.nodes.unready, n, state.unready())
}

// assess turns the verdicts on a Node's ranges into its status.
func (c *Controller) assess(n *node) status {
	switch {
	case n.spec.Skipped:
		return status{state: stateSkipped}
	case n.spec.Malformed != nil:
		s := status{state: stateFailing, fault: "Could not create route: " + n.spec.Malformed.Error()}
		if len(n.ranges) > 0 && n.condition.status != v1.ConditionFalse {
			s.wanted = noRouteCreated(s.fault)
		}
		return s
	case len(n.ranges) == 0:
		return status{state: stateNoRange}
	}
	worst := n.worstRange()
	switch worst.Standing {
	case "": // not planned yet
		s := status{state: cmp.Or(n.state, stateWaiting)}
		if !s.state.unready() && !n.condition.routeCreated() {
			s.state = stateWaiting
		}
		// Before the routes are known, any Node may be working, unless it is marked already.
		if finding := c.progress.diagnosis.about(n, true); c.startedAt.IsZero() && n.condition.noRouteCreated() && finding != "" {
			s.wanted = noRouteCreated(finding)
		}
		return s
	case plan.Routed:
		if n.condition.routeCreated() || c.options.DryRun {
			return status{state: stateReady, wanted: routeCreated}
		}
		if c.unplaced(plan.Unsure, plan.Deleting) {
			return status{state: stateWaiting}
		}
		return status{state: stateWaiting, wanted: routeCreated}
	}
	s := c.explain(n, worst.Verdict)
	if !c.mayMark(n, worst) {
		s.wanted = condition{}
	}
	return s
}

// unplaced reports whether we still wait for a route, in one of the states, that
// could be on any Node's range.
func (c *Controller) unplaced(states ...plan.State) bool {
	return c.createHold(time.Now()) > 0 && c.table.unplaced(states...)
}

// worstRange returns the range that decides a Node's status.
func (n *node) worstRange() rangeStatus {
	rank := func(r rangeStatus) int {
		switch {
		case r.Standing == "":
			return 3
		case !r.MayWork():
			return 2
		case r.Standing != plan.Routed:
			return 1
		}
		return 0
	}
	var worst rangeStatus
	for i, r := range n.ranges {
		if i == 0 || rank(r) > rank(worst) {
			worst = r
		}
	}
	return worst
}

// mayMark keeps a Node that may be working from being called unavailable.
func (c *Controller) mayMark(n *node, worst rangeStatus) bool {
	switch {
	case n.condition.status == v1.ConditionTrue:
		return true
	case worst.Standing == plan.Unknown, worst.Standing == plan.Elsewhere, c.unplaced(plan.Unsure):
		return false
	case worst.Standing == plan.Shared && c.mayBeGone(worst.Other):
		return false
	case n.condition.status != v1.ConditionFalse:
		return true
	}
	return !worst.MayWork() && !c.brake.spared[n] && (worst.checked || !n.condition.routeCreated())
}

func (c *Controller) mayBeGone(routeName string) bool {
	e := c.table.entries[routeName]
	return e == nil || e.state == plan.Deleting || e.state == plan.Unsure
}

// explain says why a range is not routed: a fault of its own, else what holds
// up all Nodes, else that it waits its turn.
func (c *Controller) explain(n *node, verdict plan.Verdict) status {
	s := status{state: stateWaiting}
	cause := c.causeOf(verdict)
	switch {
	case verdict.Standing == plan.Conflict:
		s.state, s.fault = stateConflict, verdict.Explain()
	case verdict.Standing == plan.Held, verdict.Standing == plan.Elsewhere:
		s.state, s.fault = stateHeld, verdict.Explain()
	case verdict.Standing == plan.NoName:
		s.state, s.fault = stateFailing, verdict.Explain()
	case cause != nil:
		s.state, s.fault = stateFailing, cause.text
		if cause.kind == cloud.NoVM {
			s.state = stateNoVM
		}
	}

	message := s.fault
	if s.fault == "" && verdict.Standing == plan.NoTarget && !verdict.Node.NeedsLookup() {
		message = verdict.Explain()
	}
	if obstacle := c.progress.obstacles[awaited(verdict)]; message == "" && obstacle != nil && !c.underWay(verdict) {
		message = fmt.Sprintf("Could not create route for %s: %v", verdict.Range, obstacle)
	}
	queued := c.backlog.byName[awaitedRoute(verdict)] != nil
	if finding := c.progress.diagnosis.about(n, message != "" || queued); finding != "" {
		message = cmp.Or(message, waitingMessage(verdict)) + ". " + finding
	}
	if message == "" {
		// To say "waiting" is not worth a patch if the wait is about to end, or
		// if whoever ran before us has said it in other words.
		if n.condition.noRouteCreated() && (c.underWay(verdict) || !n.patch.written) {
			return s
		}
		message = waitingMessage(verdict)
	}
	s.wanted = noRouteCreated(message)
	return s
}

func waitingMessage(verdict plan.Verdict) string {
	return plan.Verdict{Claim: verdict.Claim, Standing: plan.Pending}.Explain()
}

// awaited returns the write that a range waits for next.
func awaited(verdict plan.Verdict) cloud.Action {
	if verdict.Standing == plan.Blocked || verdict.Standing == plan.Shared {
		return cloud.Delete
	}
	return cloud.Create
}

// awaitedRoute returns the name of the route that a range waits for.
func awaitedRoute(verdict plan.Verdict) string {
	if awaited(verdict) == cloud.Delete {
		return verdict.Other
	}
	return verdict.Route.Name
}

func (c *Controller) underWay(verdict plan.Verdict) bool {
	e := c.table.entries[awaitedRoute(verdict)]
	return e != nil && e.busy && e.unanswered == nil
}

type cause struct {
	kind cloud.Kind
	text string
}

// causeOf returns the failure that keeps a range from being routed, or nil.
func (c *Controller) causeOf(verdict plan.Verdict) *cause {
	if err := verdict.Node.Unresolved; err != nil && !verdict.Node.NeedsLookup() {
		return &cause{cloud.KindOf(err), fmt.Sprintf("Could not create route for %s: %v", verdict.Range, err)}
	}
	s := c.pushback.setbacks[awaitedRoute(verdict)]
	switch {
	case s == nil || s.err == nil || s.action != awaited(verdict):
		return nil
	case s.action == cloud.Delete:
		return &cause{s.err.Kind, fmt.Sprintf("Could not create route for %s: route %s is in the way and could not be deleted: %v", verdict.Range, s.route.Name, s.err)}
	}
	return &cause{s.err.Kind, fmt.Sprintf("Could not create route for %s: %v", verdict.Range, s.err)}
}

// announceObstacle tells the waiting Nodes when what holds up their writes has
// changed. An outage is only told once it has outlasted a progress line.
func (c *Controller) announceObstacle() {
	changed := false
	for _, action := range []cloud.Action{cloud.Create, cloud.Delete} {
		obstacle := c.pushback.denied[action].Reason()
		if action == cloud.Create {
			obstacle = cmp.Or(obstacle, c.pushback.routeQuota.Reason())
		}
		if c.progress.outageReports > 1 {
			obstacle = cmp.Or(obstacle, c.pushback.outage.Reason())
		}
		if cloud.KindOf(obstacle) != cloud.KindOf(c.progress.obstacles[action]) {
			c.progress.obstacles[action], changed = obstacle, true
		}
	}
	if changed {
		c.refreshUnready()
	}
}

func (c *Controller) refreshUnready() {
	for n := range c.nodes.unready {
		c.refresh(n)
	}
}
