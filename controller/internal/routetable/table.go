// Package routetable holds what the controller believes of each route: one phase,
// and one table of transitions (phase.go). It indexes routes and claims by range,
// so that the cost of one change does not grow with the cluster.
//
// A [Table] has no lock, goroutine or clock. Its methods take an event and the
// time, and leave what has to happen next in [Table.Effects].
package routetable

import (
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
	"github.com/routepace/routepace/ratelimit"
)

// Config is what a [Table] cannot learn.
type Config struct {
	Rules plan.Rules
	Name  cluster.Namer
	// Lag is how long a new operation may take to be listed, and Hold how long one
	// that cannot be seen is taken to run.
	Lag, Hold time.Duration
	// ReadRetry spaces the audits of a route that cannot be read.
	ReadRetry ratelimit.Backoff
	// Period is the time between two sweeps while routes are unwanted.
	Period time.Duration
}

// Effect is something that the table needs done, or has to report.
type Effect struct {
	Kind      EffectKind
	Route     cloud.Route
	At        time.Time
	Operation cloud.Operation
	// Repeat is set for an audit whose last read failed.
	Repeat bool
}

// EffectKind says which.
type EffectKind int

// The kinds of effect.
const (
	// Replan asks for the route's range to be decided at a time. The zero range
	// stands for those of all Nodes that wait.
	Replan EffectKind = iota
	// Audit asks for [Table.BeginAudit] at a time.
	Audit
	// Follow asks for an operation to be waited for, and then [Table.Ended].
	Follow
	// ReplayDropped says that an unanswered write is not to be repeated.
	ReplayDropped
	// Freed says that a route has gone, which makes room for another.
	Freed
	// Drifted says that someone else has deleted or changed a route that a Node
	// used, with the operation if the log showed it.
	Drifted
	// StrangerFound says that another controller must have written a route.
	StrangerFound
)

// Table is the routes and the claims.
type Table struct {
	config  Config
	cells   bart.Table[*cell]
	entries map[string]*entry
	// rangeless holds the entries that have no range, and unplaced those of them
	// that date from before our start.
	rangeless, unplaced map[*entry]struct{}
	// reserved holds the names of other people's routes that we might have chosen.
	reserved map[string]bool
	// changed holds the names whose entries have changed since the running list
	// began, which makes it stale about them. It is nil between lists.
	changed map[string]bool

	start    start
	era      cluster.Era
	sweepDue time.Time
	// asked holds the names that the last sweep asked about.
	asked   map[string]bool
	effects []Effect
}

// cell holds what there is for exactly one range.
type cell struct {
	claims  []plan.Claim
	entries []*entry
	// inside and witness are from the last decision on all that the range covers:
	// how much that was, and a narrower range whose Node held its addresses.
	inside  int
	witness netip.Prefix
}

// New returns an empty table.
func New(config Config) *Table {
	return &Table{config: config, entries: map[string]*entry{}, rangeless: map[*entry]struct{}{}, unplaced: map[*entry]struct{}{}, reserved: map[string]bool{}}
}

// Effects returns those since the last call.
func (t *Table) Effects() []Effect {
	effects := t.effects
	t.effects = nil
	return effects
}

func (t *Table) emit(effect Effect) { t.effects = append(t.effects, effect) }

func (t *Table) replanRange(podRange netip.Prefix, at time.Time) {
	t.emit(Effect{Kind: Replan, Route: cloud.Route{Range: podRange}, At: at})
}

func (t *Table) replan(e *entry, now time.Time) {
	if _, unplaced := t.unplaced[e]; unplaced {
		t.replanWaiting(now)
	} else if e.Range.IsValid() {
		t.replanRange(e.Range, now)
	}
}

// replanWaiting waits a moment, so that a burst of changes costs one pass.
func (t *Table) replanWaiting(now time.Time) {
	t.replanRange(netip.Prefix{}, now.Add(t.config.Lag/30))
}

// Phase returns that of a name.
func (t *Table) Phase(name string) Phase {
	if e := t.entries[name]; e != nil {
		return e.phase
	}
	return Absent
}

// Len counts the routes.
func (t *Table) Len() int { return len(t.entries) }

// Claim adds a Node's claims.
func (t *Table) Claim(node *plan.Node, now time.Time) {
	for _, claim := range node.Claims() {
		t.edit(claim.Range, func(c *cell) { c.claims = append(c.claims, claim) })
		t.replanRange(claim.Range, now)
	}
}

// Withdraw takes a Node's claims out. If we saw it deleted, its routes need no
// further proof.
func (t *Table) Withdraw(node *plan.Node, seenDeleted bool, now time.Time) {
	for _, claim := range node.Claims() {
		for _, e := range t.at(claim.Range) {
			if claim.Managed() && (claim.ServedBy(e.Route) || e.Name == t.config.Name.First(claim)) {
				e.ourNode, e.tenure.To = true, max(e.tenure.To, t.era)
				if seenDeleted {
					e.proof.nodeDeleted = now
				}
			}
		}
		t.edit(claim.Range, func(c *cell) {
			c.claims = slices.DeleteFunc(c.claims, func(other plan.Claim) bool { return other == claim })
		})
		t.replanRange(claim.Range, now)
	}
}

// Claims returns those that overlap a range.
func (t *Table) Claims(podRange netip.Prefix) []plan.Claim {
	return merge(t.overlapping(nil, podRange)).claims
}

// edit changes the cell of a range, and keeps it only if it holds something.
func (t *Table) edit(podRange netip.Prefix, change func(*cell)) {
	t.cells.Modify(podRange, func(c *cell, exists bool) (*cell, bool) {
		if !exists {
			c = &cell{}
		}
		change(c)
		return c, len(c.claims)+len(c.entries) == 0
	})
}

// entry returns that of a route's name, or else an Absent one for the route.
func (t *Table) entry(route cloud.Route) *entry {
	if e := t.entries[route.Name]; e != nil {
		return e
	}
	return &entry{Route: route, tenure: cluster.Tenure{From: t.era, To: t.era}}
}

func (t *Table) index(e *entry) {
	if t.entries[e.Name] = e; e.Range.IsValid() {
		t.edit(e.Range, func(c *cell) { c.entries = append(c.entries, e) })
	} else {
		t.rangeless[e] = struct{}{}
	}
}

func (t *Table) unindex(e *entry, now time.Time) {
	t.replan(e, now)
	delete(t.entries, e.Name)
	delete(t.rangeless, e)
	delete(t.unplaced, e)
	if e.Range.IsValid() {
		t.edit(e.Range, func(c *cell) {
			c.entries = slices.DeleteFunc(c.entries, func(other *entry) bool { return other == e })
		})
	}
}

// describe corrects what an entry says of its route, which may move it.
func (t *Table) describe(e *entry, route cloud.Route, now time.Time) {
	if e.Route != route {
		t.unindex(e, now)
		e.Route = route
		t.index(e)
		t.replan(e, now)
	}
}

// at returns the entries for exactly one range.
func (t *Table) at(podRange netip.Prefix) []*entry {
	if c, ok := t.cells.Get(podRange); ok {
		return c.entries
	}
	return nil
}

// overlapping adds the cells that overlap a range to some others.
func (t *Table) overlapping(others []*cell, podRange netip.Prefix) []*cell {
	cells := others
	for wider, c := range t.cells.Supernets(podRange) {
		if wider != podRange && !slices.Contains(others, c) {
			cells = append(cells, c)
		}
	}
	for _, c := range t.cells.Subnets(podRange) {
		if !slices.Contains(others, c) {
			cells = append(cells, c)
		}
	}
	return cells
}

func merge(cells []*cell) (all cell) {
	for _, c := range cells {
		all.claims = append(all.claims, c.claims...)
		all.entries = append(all.entries, c.entries...)
	}
	return all
}

// inUse reports whether a route carries a live Node's range to it.
func (t *Table) inUse(e *entry) bool {
	c, ok := t.cells.Get(e.Range)
	return ok && e.origin == existed && e.action != cloud.Delete &&
		slices.ContainsFunc(c.claims, func(claim plan.Claim) bool { return claim.Managed() && claim.ServedBy(e.Route) })
}

// faraway reports whether a route is, as far as we know, that of another cluster
// with our prefix. We spend no reads or slots on it until a Node comes near.
func (t *Table) faraway(e *entry) bool {
	return e.Range.IsValid() && !e.ourNode && !t.config.Rules.InCluster(e.Range) && len(t.Claims(e.Range)) == 0
}
