package routetable

import (
	"errors"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/internal/cluster"
)

// Look is the read of the operations that an audit begins with.
type Look struct {
	cluster.Operations
	// Began is when it was asked for.
	Began time.Time
}

// Read says how an audit goes on.
type Read int

// The reads.
const (
	NoRead Read = iota
	// ByGet means that the answer is to go to [Table.Got].
	ByGet
	// ByList means that a list will do too, if it shows the route. See [Table.Shown].
	ByList
)

// BeginAudit takes up a route if its audit is due.
func (t *Table) BeginAudit(name string, now time.Time) Read {
	e := t.entries[name]
	switch {
	case e == nil || e.phase != Doubted:
		return NoRead
	case e.audit.due.After(now):
		t.askForAudit(e)
		return NoRead
	}
	if t.move(e, audited, now); e.audit.listable {
		return ByList
	}
	return ByGet
}

// NotRunning follows the operations on routes that are being audited, and returns
// the routes about which the operations do not say enough.
func (t *Table) NotRunning(names []string, look Look, now time.Time) (quiet []string) {
	for _, name := range names {
		e := t.entries[name]
		switch op, ok := look.Latest[name]; {
		case ok && !op.Done:
			t.blame(e, op)
			t.follow(e, op, now)
		case e.deletedBy(op):
			t.blame(e, op)
			t.move(e, gone, now)
		default:
			quiet = append(quiet, name)
		}
	}
	return quiet
}

// Shown takes a list for routes that are being audited. It can be stale, so it settles
// only those that are as the operations would have them. The rest need a get, as
// all do after an error.
func (t *Table) Shown(names []string, look Look, listed []cloud.Route, err error, now time.Time) {
	byName := make(map[string]*cloud.Route, len(listed))
	for i := range listed {
		byName[listed[i].Name] = &listed[i]
	}
	for _, name := range names {
		e, route := t.entries[name], byName[name]
		op, ok := look.Latest[name]
		switch agrees := err == nil && (!ok || !cluster.ListLags(op, route)); {
		case agrees && route != nil && e.action != cloud.Delete:
			_ = t.Got(name, look, *route, nil, now)
		case agrees && route == nil && e.action == cloud.Delete:
			_ = t.Got(name, look, cloud.Route{}, cloud.ErrNoRoute, now)
		default:
			e.audit.listable = false
			t.move(e, doubted, now)
		}
	}
}

// Got takes the answer to a get, and returns its error if it was none.
func (t *Table) Got(name string, look Look, route cloud.Route, err error, now time.Time) error {
	e := t.entries[name]
	missing := errors.Is(err, cloud.ErrNoRoute) || errors.Is(err, cloud.ErrForeignRoute)
	if err != nil && !missing {
		e.audit.failures++
		e.audit.due = now.Add(t.config.ReadRetry.Delay(e.audit.failures))
		t.move(e, doubted, now)
		return err
	}
	e.audit = audit{last: look.Began}
	if t.inUse(e) && (missing || !e.Same(route)) {
		t.emit(Effect{Kind: Drifted, Route: e.Route})
	}
	if errors.Is(err, cloud.ErrForeignRoute) {
		t.reserved[name] = true
	}
	if !missing {
		t.amend(e, route, look, now)
	}

	// By now, any write that we know of has been listed, or has ended unseen.
	wait := t.config.Lag
	if look.Blind != nil {
		wait = t.config.Hold
	}
	switch sure := !look.Began.Before(e.touched.Add(wait)); {
	case !missing && sure:
		t.move(e, confirmed, now)
	case !missing:
		t.move(e, seen, now)
	case !sure && e.action == cloud.Create && e.Range.IsValid():
		t.move(e, refused, now) // to repeat it is safe, since names are unique
	default:
		t.move(e, gone, now)
	}
	return nil
}

// amend takes a route as the cloud has shown it. What we knew of another under its
// name does not carry over, and unless we saw it made it may be unfinished.
func (t *Table) amend(e *entry, route cloud.Route, look Look, now time.Time) {
	op, ok := look.Latest[e.Name]
	other := e.Range.IsValid() && !e.Same(route) || e.ID != 0 && route.ID != 0 && route.ID != e.ID
	if other {
		e.ourNode, e.proof, e.tenure = e.ourNode && e.Range == route.Range, proof{}, cluster.Tenure{From: t.era, To: t.era}
	}
	if (other || !e.Range.IsValid()) && (!ok || !cluster.Made(op, route)) {
		e.touched = now
	}
	t.describe(e, route, now)
}
