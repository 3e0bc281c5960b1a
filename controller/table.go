package controller

import (
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// entry is what we know of one route.
type entry struct {
	// Range is the zero Prefix if we know only of an operation on the name.
	cloud.Route
	state plan.State
	// busy is set while a write, an operation or an audit owns the entry. Lists
	// leave it alone then.
	busy bool
	// ourNode is set once the route is known to be for a Node of this cluster.
	ourNode bool
	// create numbers the routes that this process has created, from one.
	// wantedUntil is how many there were when the route was last known to be wanted.
	create, wantedUntil int
	// listedIn is the number of the last periodic list that showed the route.
	listedIn int

	// refused is the last write, if the cloud turned it down. We presume that it
	// had no effect only for as long as we mean to repeat it.
	refused cloud.Action
	// unanswered is a write that may be running, and is to be replayed.
	unanswered *write
	// doubt is why the state is Unsure.
	doubt doubt

	evidence
}

// evidence is the case for deleting a route.
type evidence struct {
	nodeDeleted time.Time // when we saw its Node go
	swept       bool      // a fresh list of Nodes has been asked about it
	provenUntil time.Time // that list agreed, and counts until then
	held        bool      // by the brake
}

func (e evidence) weigh(now time.Time) plan.Evidence {
	switch {
	case !e.nodeDeleted.IsZero() || now.Before(e.provenUntil):
		return plan.Proven
	case e.held:
		return plan.Braked
	}
	return plan.Unproven
}

// cell holds what there is for exactly one range.
type cell struct {
	claims  []plan.Claim
	entries []*entry
}

// table indexes claims and routes by range, so that the cost of one change does
// not grow with the cluster.
type table struct {
	cells   bart.Table[*cell]
	entries map[string]*entry
	// rangeless holds the entries that have no range.
	rangeless map[*entry]struct{}
	// creates counts the routes that this process has set out to create.
	creates int
	// lists counts the periodic lists that have been held against the table.
	lists int
	// reserved holds the names of other people's routes that we might have chosen.
	reserved map[string]bool
	// changed holds the names whose entries have changed since the running list
	// began, which makes it stale about them. It is nil between lists.
	changed map[string]bool
}

func newTable() *table {
	return &table{entries: map[string]*entry{}, rangeless: map[*entry]struct{}{}, reserved: map[string]bool{}}
}

// edit changes the cell of a range, and keeps it only if it holds something.
func (t *table) edit(podRange netip.Prefix, change func(*cell)) {
	t.cells.Modify(podRange, func(c *cell, exists bool) (*cell, bool) {
		if !exists {
			c = &cell{}
		}
		change(c)
		return c, len(c.claims)+len(c.entries) == 0
	})
}

func (t *table) addClaim(claim plan.Claim) {
	t.edit(claim.Range, func(c *cell) { c.claims = append(c.claims, claim) })
}

func (t *table) removeClaim(claim plan.Claim) {
	t.edit(claim.Range, func(c *cell) {
		c.claims = slices.DeleteFunc(c.claims, func(other plan.Claim) bool { return other == claim })
	})
}

// put adds an entry, in place of any other of its name.
func (t *table) put(e *entry) {
	if old := t.entries[e.Name]; old != nil {
		t.remove(old)
	}
	t.entries[e.Name] = e
	t.markChanged(e)
	if !e.Range.IsValid() {
		t.rangeless[e] = struct{}{}
		return
	}
	t.edit(e.Range, func(c *cell) { c.entries = append(c.entries, e) })
}

func (t *table) remove(e *entry) {
	delete(t.entries, e.Name)
	t.markChanged(e)
	if !e.Range.IsValid() {
		delete(t.rangeless, e)
		return
	}
	t.edit(e.Range, func(c *cell) {
		c.entries = slices.DeleteFunc(c.entries, func(other *entry) bool { return other == e })
	})
}

func (t *table) markChanged(e *entry) {
	if t.changed != nil {
		t.changed[e.Name] = true
	}
}

// unplaced reports whether a route in one of the states has a range that we have
// yet to learn.
func (t *table) unplaced(states ...plan.State) bool {
	for e := range t.rangeless {
		if slices.Contains(states, e.state) {
			return true
		}
	}
	return false
}

// at returns the entries for exactly one range.
func (t *table) at(podRange netip.Prefix) []*entry {
	if c, ok := t.cells.Get(podRange); ok {
		return c.entries
	}
	return nil
}

// around returns all that a change to a range can bear on: whatever lies within
// the widest range that contains it. As a rule that is one claim and one route.
func (t *table) around(podRange netip.Prefix) cell {
	for wider := range t.cells.Supernets(podRange) {
		if wider.Bits() < podRange.Bits() {
			podRange = wider
		}
	}
	var all cell
	for _, c := range t.cells.Subnets(podRange) {
		all.add(c)
	}
	return all
}

func (t *table) everything() cell {
	var all cell
	for _, c := range t.cells.All() {
		all.add(c)
	}
	return all
}

func (c *cell) add(other *cell) {
	c.claims = append(c.claims, other.claims...)
	c.entries = append(c.entries, other.entries...)
}
