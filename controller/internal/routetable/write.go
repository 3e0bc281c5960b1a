package routetable

import (
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/internal/cluster"
)

// Sending claims a write's range, which blocks every overlapping one.
func (t *Table) Sending(write cloud.Write, now time.Time) {
	e := t.entry(write.Route)
	if write.Action == cloud.Create {
		t.era++
		e.ourNode, e.tenure = true, cluster.Tenure{From: t.era, To: t.era}
		if e.phase != Absent {
			e.origin = repeated
		}
	}
	e.action, e.request = write.Action, write.RequestID
	t.move(e, begun, now)
}

// Accepted notes the operation that a write has become.
func (t *Table) Accepted(op cloud.Operation, name string) {
	e := t.entries[name]
	if e.operation = op.ID; e.action == cloud.Create {
		e.ID, e.Created = op.RouteID, op.Started
	}
}

// Succeeded ends a write of ours.
func (t *Table) Succeeded(name string, now time.Time) {
	e := t.entries[name]
	if e.action == cloud.Delete {
		t.move(e, gone, now)
		return
	}
	e.request = "" // of no use once an insert has ended, and kept for every route
	t.move(e, confirmed, now)
}

// Failed ends an attempt. Until is the last time at which the cloud may yet accept
// it. The route is Unanswered afterwards if, and only if, a replay is due.
func (t *Table) Failed(name string, failure *cloud.Error, until, now time.Time) {
	e := t.entries[name]
	if until.After(e.touched) {
		e.touched = until
	}
	switch failure.Effect {
	case cloud.Unanswered:
		t.move(e, lost, now)
	case cloud.NoEffect:
		t.move(e, refused, now)
	default:
		if failure.Kind == cloud.Conflict && e.origin == expected {
			t.appeared(e)
		}
		e.audit.due, e.audit.listable = t.settleTime(e), false
		t.move(e, doubted, now)
	}
}

// follow takes on an operation that we did not start, or lost sight of.
func (t *Table) follow(e *entry, op cloud.Operation, now time.Time) {
	if e.phase == Unanswered {
		t.emit(Effect{Kind: ReplayDropped, Route: e.Route})
	}
	e.action, e.request, e.operation = op.Action, op.RequestID, op.ID
	if op.Action == cloud.Create && e.origin == existed && !e.Created.IsZero() && !cluster.Made(op, e.Route) {
		e.action = "" // it will fail on the name, unless the route has gone unseen
	}
	t.move(e, begun, now)
	t.emit(Effect{Kind: Follow, Route: e.Route, Operation: op})
}

// Ended takes the result of an operation that was followed.
func (t *Table) Ended(op cloud.Operation, err error, now time.Time) {
	e := t.entries[op.RouteName]
	switch {
	case err == nil && op.Action == cloud.Delete:
		t.move(e, gone, now)
	case err == nil && cluster.Made(op, e.Route):
		t.move(e, confirmed, now)
	case err == nil: // but we have yet to see what it made
		e.touched, e.audit = time.Time{}, audit{due: now, listable: true}
		t.move(e, doubted, now)
	default:
		if cloud.KindOf(err) == cloud.NotFound {
			e.touched = now // an operation that cannot be found was not seen to end
		}
		e.audit = audit{due: now.Add(t.config.ReadRetry.Initial)}
		t.move(e, doubted, now)
	}
}
