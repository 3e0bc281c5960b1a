package routetable

import (
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
)

// start is what is still owed to whoever ran before us.
type start struct {
	// holdEnd is when we stop waiting for operations whose range cannot be learnt.
	holdEnd time.Time
	// busy is set if our predecessor was at work.
	busy     bool
	handover handover
}

// handover is how much we know of our predecessor's last operations. It only grows.
type handover int

const (
	behind  handover = iota // they may not be listed yet
	unheard                 // the operations cannot be read, so we go on without them
	heard                   // any later operation is somebody else's
)

// Start fills the table.
func (t *Table) Start(state cluster.Cloud, now time.Time) {
	t.start = start{holdEnd: now.Add(t.config.Hold)}
	t.reserve(state.Reserved, now)
	for _, route := range state.Routes {
		e := t.entry(route)
		e.tenure, e.touched = cluster.TenureOf(route), now
		t.era = max(t.era, e.tenure.To)
		t.move(e, seen, now)
	}
	for _, op := range state.Latest {
		t.start.busy = t.start.busy || !op.Done
		t.Heard(op, now)
	}
}

// CaughtUp says that the operations have been read again, late enough to show our
// predecessor's last, or else why they cannot be.
func (t *Table) CaughtUp(blind error, now time.Time) {
	if t.start.handover == behind {
		t.start.handover = unheard
		t.replanWaiting(now)
	}
	if blind == nil {
		t.start.handover = heard
	}
}

// Uncharted says what routes that we know too little of could be doing to any range.
type Uncharted struct {
	// MayCover is set if one may be in a Node's way, and MayServe if one may be
	// carrying its traffic.
	MayCover, MayServe bool
}

// Uncharted returns the zero value once the start is over.
func (t *Table) Uncharted(now time.Time) (u Uncharted) {
	if u.MayCover = t.start.handover == behind; now.Before(t.start.holdEnd) {
		for e := range t.unplaced {
			u = Uncharted{MayCover: true, MayServe: u.MayServe || e.phase != Writing}
		}
	}
	return u
}

// CreatesHeldUntil returns the latest end of the wait for those routes.
func (t *Table) CreatesHeldUntil() time.Time {
	if len(t.unplaced) > 0 || t.start.handover == behind && t.start.busy {
		return t.start.holdEnd
	}
	return time.Time{}
}

// appeared notes that a route is not our predecessor's, if there has been time to tell.
func (t *Table) appeared(e *entry) {
	if t.start.handover != behind {
		e.origin = stranger
	}
}

// Heard takes an operation from the log. Our own, and those heard before, are no news.
func (t *Table) Heard(op cloud.Operation, now time.Time) {
	e := t.entry(cloud.Route{Name: op.RouteName})
	listed := &e.Route
	if e.phase == Absent {
		listed = nil
	}
	switch {
	case op.ID == e.operation, e.sent(op) && e.phase == Writing, listed == nil && t.reserved[e.Name]:
		return
	case cluster.Precedes(op, e.Route), op.Done && !cluster.ListLags(op, listed):
		return
	}
	if t.blame(e, op); listed == nil {
		if t.appeared(e); t.start.handover == behind || t.start.handover == unheard && now.Before(t.start.holdEnd) {
			t.unplaced[e] = struct{}{}
		}
	}
	switch sameRoute := op.RouteID == e.ID || op.RouteID == 0 || e.ID == 0; {
	case e.phase.busy():
		t.doubt(e, now, now)
	case e.deletedBy(op):
		t.move(e, gone, now)
	case t.faraway(e):
		e.touched = now
	case !op.Done && sameRoute:
		t.follow(e, op, now)
	default:
		t.doubt(e, now, now)
		e.audit.listable = op.Err == nil
	}
}

func (e *entry) sent(op cloud.Operation) bool { return op.RequestID != "" && op.RequestID == e.request }

// deletedBy reports whether an operation proves the route gone, with no need of a get.
func (e *entry) deletedBy(op cloud.Operation) bool {
	return op.Done && op.Err == nil && op.Action == cloud.Delete && op.RouteID != 0 && op.RouteID == e.ID
}

// blame reports, once, someone else's delete of a route that a Node uses.
func (t *Table) blame(e *entry, op cloud.Operation) {
	creating := e.phase == Writing && e.action == cloud.Create
	if op.Action != cloud.Delete || op.Err != nil || e.sent(op) || cluster.Precedes(op, e.Route) || !creating && !t.inUse(e) {
		return
	}
	if t.emit(Effect{Kind: Drifted, Route: e.Route, Operation: op}); !creating {
		e.action = cloud.Delete
	}
}

// BeginList is called before the routes are listed, and Compare afterwards.
func (t *Table) BeginList() { t.changed = map[string]bool{} }

// Compare holds a list against the table, and reports whether they differ. A list
// only ever raises a doubt, since it may be stale.
func (t *Table) Compare(listing cloud.Listing, now time.Time) (differs bool) {
	changed := t.changed
	t.changed = nil
	t.reserve(listing.Reserved, now)
	settled := func(e *entry) bool { return !changed[e.Name] && !e.phase.busy() && e.phase != Doubted }
	shown := make(map[string]bool, len(listing.Routes))
	for _, route := range listing.Routes {
		shown[route.Name] = true
		e := t.entry(route)
		switch known := e.finished() && e.Same(route); {
		case !settled(e):
		case known && e.ID != 0 && route.ID != e.ID && cluster.Precedes(cloud.Operation{Started: route.Created}, e.Route):
			// A stale list shows an earlier route of the name, whose delete the log may yet tell of.
		case known:
			t.describe(e, route, now)
		case e.phase == Absent && t.faraway(e):
			e.touched = now
			t.move(e, seen, now)
		default:
			if differs = true; e.phase == Absent {
				e.origin, e.touched = stranger, now
			}
			t.doubt(e, now, now)
		}
	}
	for name, e := range t.entries {
		switch {
		case shown[name] || !e.finished() || !settled(e):
		case t.faraway(e):
			t.move(e, gone, now)
		default:
			differs = true
			t.doubt(e, now, now)
		}
	}
	return differs
}

// finished reports whether a list should show the route: a write that has failed, or
// got no answer, is presumed to have had no effect.
func (e *entry) finished() bool {
	state, exists := e.state()
	return exists && state == plan.Finished
}

// reserve replaces the names that other people's routes have.
func (t *Table) reserve(names []string, now time.Time) {
	before := t.reserved
	t.reserved = make(map[string]bool, len(names))
	for _, name := range names {
		t.reserved[name] = true
		delete(before, name)
	}
	if len(before) > 0 {
		t.replanWaiting(now) // one of them may have had no name left
	}
}
