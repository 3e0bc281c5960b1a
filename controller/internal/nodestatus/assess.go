package nodestatus

import (
	"cmp"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cause"
)

// State sorts Nodes for metrics and the progress line.
type State string

// The states.
const (
	Ready    State = "ready"
	Waiting  State = "waiting"
	Failing  State = "failing"
	Conflict State = "conflict"
	NoVM     State = "no_vm"
	Held     State = "held"
	NoRange  State = "no_range"
	Skipped  State = "skipped"
)

// States lists them all.
func States() []State {
	return []State{Ready, Waiting, Failing, Conflict, NoVM, Held, NoRange, Skipped}
}

func (s State) unready() bool { return s != "" && s != Ready && s != NoRange && s != Skipped }

// State returns the Node's.
func (n *Node) State() State { return n.state }

// Circumstances is what others know of the write that a Node's worst range waits for.
type Circumstances struct {
	// Failure is why that write has not worked, and Obstacle what holds up all of its kind.
	Failure, Obstacle *cloud.Error
	Queued, UnderWay  bool
	// OtherMayBeGone is set if the route in the way may not be there at all.
	OtherMayBeGone bool
	// MayBeCovered and MayBeServed are set while routes of unknown range could be
	// doing that to any Node.
	MayBeCovered, MayBeServed bool
}

// status is what we have to say of a Node.
type status struct {
	state State
	// wanted is the condition that the Node should have, or zero to leave it alone.
	wanted condition
	// fault is what is wrong with this Node in particular, if anything.
	fault cause.Cause
}

// Worst returns the verdict that decides a Node's status. It is zero until all its
// ranges have been planned.
func (n *Node) Worst() plan.Verdict {
	var worst plan.Verdict
	for _, r := range n.ranges {
		if r.Standing == "" {
			return plan.Verdict{}
		}
		worst = cause.Worse(worst, r.Verdict)
	}
	return worst
}

// Refresh brings a Node's state, events and queued patch up to date.
func (s *Set) Refresh(n *Node, c Circumstances, now time.Time) {
	if !s.alive(n) {
		return
	}
	worst := n.Worst()
	n.wasRouted = n.wasRouted || n.condition.routeCreated() || worst.Standing == plan.Routed && n.Available()
	st := s.assess(n, worst, c)
	if worst.Standing != "" && !worst.MayWork() {
		n.lackedRoute = true
	}
	if st.state == Ready && n.lackedRoute {
		s.emit(Effect{Kind: Readied, Node: n, At: n.waitingSince})
	}
	if s.setWaiting(n, st.state.unready(), now); !st.state.unready() {
		n.lackedRoute, n.finding = false, nil
		s.unspare(n)
	}
	if st.state == NoVM {
		s.unspare(n) // it cannot be working, and would keep the brake on for ever
	}
	s.counts[n.state]--
	s.counts[st.state]++
	n.state = st.state
	if s.started && !n.spec.Skipped {
		s.warnAbout(n, st)
	}
	s.want(n, st.wanted)
}

// Why says what a Node waits for, and whether the fault is its own.
func (s *Set) Why(n *Node, c Circumstances) (string, bool) {
	worst := n.Worst()
	if fault := s.assess(n, worst, c).fault; fault.Kind != "" {
		return n.Name() + ": " + fault.String(), true
	}
	if worst.Standing == "" {
		return n.Name() + " is being planned", false
	}
	return n.Name() + ": " + worst.Explain(), worst.Standing == plan.NoTarget && !n.spec.NeedsLookup()
}

func (s *Set) assess(n *Node, worst plan.Verdict, c Circumstances) status {
	switch {
	case n.spec.Skipped:
		return n.unmanaged(Skipped)
	case n.spec.Malformed != nil:
		// One that is available may be working, with --cluster-cidr at fault.
		st := status{state: Failing, fault: cause.OfBadRange(n.spec.Malformed)}
		if !n.Available() && (len(n.ranges) > 0 || errors.Is(n.spec.Malformed, plan.ErrTooWide)) {
			st.wanted = noRouteCreated(st.fault)
		}
		return st
	case len(n.ranges) == 0 && len(n.spec.Unmanaged) > 0:
		return n.unmanaged(NoRange)
	case len(n.ranges) == 0:
		return status{state: NoRange}
	case worst.Standing == "":
		st := status{state: n.state}
		if !st.state.unready() && (st.state != Ready || !n.Available()) {
			st.state = Waiting
		}
		// Before the routes are known, any Node may be working, unless it is marked already.
		if !s.started && n.condition.noRouteCreated() && n.Finding().Kind != "" {
			st.wanted = noRouteCreated(n.Finding())
		}
		return st
	case worst.Standing == plan.Routed && (n.Available() || s.config.DryRun):
		return status{state: Ready, wanted: routeCreated}
	case worst.Standing == plan.Routed && c.MayBeCovered && !n.Trusted():
		return status{state: Waiting}
	case worst.Standing == plan.Routed:
		return status{state: Waiting, wanted: routeCreated}
	}
	st := explain(n, worst, c)
	if !s.mayMark(n, worst, c) {
		st.wanted = condition{}
	}
	return st
}

// unmanaged takes our mark off a Node whose ranges are not ours to route.
func (n *Node) unmanaged(state State) status {
	if n.condition.ourMark() && !n.patch.withdrawn {
		return status{state: state, wanted: noCondition}
	}
	return status{state: state}
}

// mayMark keeps a Node that may be working from being called unavailable.
func (s *Set) mayMark(n *Node, worst plan.Verdict, c Circumstances) bool {
	_, spared := s.spared[n]
	switch {
	case n.spec.NeedsLookup() && n.spec.ProviderID != "":
		return false // it may turn out to be none of our business
	case n.condition.status == v1.ConditionTrue:
		return true
	case worst.Standing == plan.Unknown, worst.Standing == plan.Elsewhere, c.MayBeServed, worst.Standing == plan.Shared && c.OtherMayBeGone:
		return false
	}
	return !n.Available() || !worst.MayWork() && !spared && !n.vouched()
}

func (n *Node) vouched() bool {
	for _, r := range n.ranges {
		if r.vouched && !r.MayWork() {
			return true
		}
	}
	return false
}

// explain says why a range is not routed: a fault of its own, else what holds up
// all Nodes, else that it waits its turn.
func explain(n *Node, v plan.Verdict, c Circumstances) status {
	st, inTheWay := status{state: Waiting}, cause.InTheWay(v)
	switch {
	case v.Standing == plan.Conflict:
		st.state, st.fault = Conflict, cause.OfVerdict(v)
	case v.Standing == plan.Held, v.Standing == plan.Elsewhere:
		st.state, st.fault = Held, cause.OfVerdict(v)
	case v.Standing == plan.NoName:
		st.state, st.fault = Failing, cause.OfVerdict(v)
	case v.Node.Unresolved != nil && !v.Node.NeedsLookup():
		st.state, st.fault = Failing, cause.OfError(v.Range, "", v.Node.Unresolved)
	case c.Failure != nil:
		st.state, st.fault = Failing, cause.OfError(v.Range, inTheWay, c.Failure)
	}
	if st.fault.Kind == cause.Kind(cloud.NoVM) {
		st.state = NoVM
	}

	why := st.fault
	switch {
	case why.Kind != "":
	case v.Standing == plan.NoTarget && !v.Node.NeedsLookup():
		why = cause.OfVerdict(v)
	case c.Obstacle != nil && !c.UnderWay:
		st.state, why = Failing, cause.OfError(v.Range, inTheWay, c.Obstacle)
	}
	waiting := func() cause.Cause { return cause.OfVerdict(plan.Verdict{Claim: v.Claim, Standing: plan.Pending}) }
	switch f := n.Finding(); {
	case f.Kind == cause.CheckFailed, f.Kind == cause.Stalled && why.Kind == "" && !c.Queued:
		why = cause.Cause{Kind: f.Kind, Subject: v.Range, Message: cmp.Or(why, waiting()).Message + ". " + f.Message, Remedy: cmp.Or(f.Remedy, why.Remedy)}
	case why.Kind != "":
	case n.condition.noRouteCreated() && (c.UnderWay || !n.patch.written) && !n.condition.tellsOfStall():
		// To say "waiting" is not worth a patch if the wait is about to end, or if
		// whoever ran before us has said it in other words.
		return st
	default:
		why = waiting()
	}
	st.wanted = noRouteCreated(why)
	return st
}
