package routetable

import (
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
)

// Phase is where a route is in its life.
type Phase uint8

// The phases.
const (
	// Absent is the phase of a name that the table does not hold.
	Absent Phase = iota
	// Listed means that the cloud has shown the route, but an operation on it may
	// be running unseen. It can be deleted, but makes no Node ready.
	Listed
	// Present means that the route is finished.
	Present
	// Writing means that a request is on its way, or an operation is running. That
	// has no action if it is someone's insert of a name that is taken.
	Writing
	// Unanswered means that a write may be running, and is to be replayed.
	Unanswered
	// Refused means that a write failed. We presume that it had no effect only for
	// as long as we mean to repeat it.
	Refused
	// Doubted means that nothing is decided about the range until an audit.
	Doubted
	// Auditing means that the operations, and then the route, are being read.
	Auditing
)

type event int

const (
	seen      event = iota // a read showed the route, too soon to be sure of it
	confirmed              // it is there, and nothing is running
	gone                   // it is not there, and nothing is running
	begun                  // we send a write, or find an operation running
	lost                   // a write got no answer
	refused                // a write failed, or has left no trace so far
	doubted                // anything else that bears on the route, or a failed read
	audited                // an audit takes it up
)

// transitions is the whole life cycle. An event that a phase lacks is ignored.
//
// Writing ends with its request's timeout or its operation, and Auditing with its
// reads. Unanswered and Refused end with the next attempt, with a list that shows
// their effect, or as soon as the plan no longer wants one. Doubted ends at a
// deadline, and Listed when a Node needs it.
var transitions = map[Phase]map[event]Phase{
	Absent:     {seen: Listed, begun: Writing, doubted: Doubted},
	Listed:     {gone: Absent, begun: Writing, doubted: Doubted},
	Present:    {gone: Absent, begun: Writing, doubted: Doubted},
	Writing:    {confirmed: Present, gone: Absent, lost: Unanswered, refused: Refused, doubted: Doubted},
	Unanswered: {gone: Absent, begun: Writing, doubted: Doubted},
	Refused:    {gone: Absent, begun: Writing, doubted: Doubted},
	Doubted:    {gone: Absent, begun: Writing, doubted: Doubted, audited: Auditing},
	Auditing:   {seen: Listed, confirmed: Present, gone: Absent, begun: Writing, refused: Refused, doubted: Doubted},
}

// busy reports whether a write or an audit is to report back. Nothing else moves
// the route until it has.
func (p Phase) busy() bool { return p == Writing || p == Auditing }

// origin is why a route is in the table.
type origin uint8

const (
	expected origin = iota // we wrote it, or a Node or an operation points to it
	repeated               // we wrote it more than once
	stranger               // it appeared while we were leading
	existed                // we have seen it or made it
)

// entry is what we believe of one route.
type entry struct {
	// Range is the zero Prefix if we know only of an operation on the name.
	cloud.Route
	phase  Phase
	origin origin
	// ourNode is set once the route is known to be for a Node of this cluster.
	ourNode bool
	// overtaken is set if there was news during a busy phase, which spoils its result.
	overtaken bool
	tenure    cluster.Tenure
	proof     proof

	// action is what the last write does to the route, until its effect is known.
	// Request and operation identify it, so that it is no news when the log shows it.
	action             cloud.Action
	request, operation string
	// touched is the last time at which the cloud may have accepted a write that
	// we have not seen end.
	touched time.Time

	audit audit
}

// audit is the state of the search for the truth about a route.
type audit struct {
	due, last time.Time
	failures  int
	// listable is set while a list that shows the route would spare its get.
	listable bool
}

// state is the phase as the planner sees it. A write that is yet to be repeated
// counts as not made, so that the plan says whether it is still wanted. Only a
// create that may be running has to block its range.
func (e *entry) state() (state plan.State, exists bool) {
	switch {
	case e.phase == Doubted, e.phase == Auditing, e.phase == Writing && e.action == "":
		return plan.Unsure, true
	case e.phase == Refused && e.action == cloud.Create, e.phase == Absent:
		return 0, false
	case e.action == cloud.Create:
		return plan.Creating, true
	case e.phase == Writing:
		return plan.Deleting, true
	}
	return plan.Finished, true
}

// move is the only place where a phase changes, so that its effects follow.
func (t *Table) move(e *entry, ev event, now time.Time) {
	from := e.phase
	if from.busy() && e.overtaken && ev != begun {
		ev, e.overtaken, e.audit.due = doubted, false, now
	}
	to, allowed := transitions[from][ev]
	if !allowed {
		return
	}
	before, wasThere := e.state()
	e.phase = to
	switch {
	case from == Absent:
		t.index(e)
	case to == Absent:
		t.unindex(e, now)
	}
	if t.changed != nil {
		t.changed[e.Name] = true
	}
	if to == Listed || to == Present {
		if e.origin == stranger && t.config.Rules.InCluster(e.Range) && e.NextHop != (cloud.NextHop{}) {
			t.emit(Effect{Kind: StrangerFound, Route: e.Route})
		}
		e.origin, e.action = existed, ""
	}
	if after, there := e.state(); after != before || there != wasThere || from == Writing {
		t.replan(e, now)
	}
	if from == Unanswered && ev != begun {
		t.emit(Effect{Kind: ReplayDropped, Route: e.Route})
	}
	if to == Absent && e.origin == existed {
		t.emit(Effect{Kind: Freed, Route: e.Route})
	} else if to == Doubted {
		t.askForAudit(e)
	}
}

func (t *Table) askForAudit(e *entry) {
	t.emit(Effect{Kind: Audit, Route: e.Route, At: e.audit.due, Repeat: e.audit.failures > 0})
}

// doubt has a route audited at due, or as soon as a busy phase has ended.
func (t *Table) doubt(e *entry, due, now time.Time) {
	if e.phase.busy() {
		e.overtaken = true
		return
	}
	e.audit.due, e.audit.listable = due, false
	t.move(e, doubted, now)
}

// settleTime returns when an audit could next be the last. The operations show a
// write after Lag. Without them only time can tell, and the looks in between, ever
// further apart, are for a route that goes sooner.
func (t *Table) settleTime(e *entry) time.Time {
	waited := min(max(e.audit.last.Sub(e.touched), 0), t.config.Hold/2)
	return e.touched.Add(max(t.config.Lag, 2*waited))
}
