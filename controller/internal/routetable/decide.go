package routetable

import (
	"hash/crc32"
	"net/netip"
	"slices"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
)

const (
	// crowd is how much a range may cover and still be planned whole at each change.
	crowd = 32
	// crowdPause, for each thing that it covers, spaces the plans of a wider range.
	// They then take the same small part of the time in any cluster.
	crowdPause = time.Millisecond
)

// Decision is a plan for a range and all that it bears on.
type Decision struct {
	plan.Plan
	// Replays holds the unanswered writes that are to be repeated.
	Replays []plan.Step
}

// Write returns the step that creates or deletes the route of a name.
func (d Decision) Write(name string) (plan.Step, bool) {
	for _, step := range d.Steps {
		if step.Route.Name == name && (step.Verb == plan.Create || step.Verb == plan.Delete) {
			return step, true
		}
	}
	return plan.Step{}, false
}

// Decide plans around a range. A failed write that the plan no longer wants is put
// in doubt first: a repeat would have told us if it had taken effect after all.
func (t *Table) Decide(podRange netip.Prefix, otherCluster func(plan.Claim) string, now time.Time) Decision {
	for {
		d, entries := t.planAround(podRange, otherCluster, now)
		stands := !t.place(d, now)
		for _, e := range entries {
			if stands && t.abandoned(e, d, entries) {
				t.doubt(e, t.settleTime(e), now)
				stands = false
			}
		}
		if stands {
			t.learn(&d, entries, now)
			return d
		}
	}
}

// planAround plans all within the widest range that contains this one: as a rule,
// one claim and one route. In a crowd it plans only the range, if that is enough.
func (t *Table) planAround(podRange netip.Prefix, otherCluster func(plan.Claim) string, now time.Time) (Decision, []*entry) {
	decide := func(from cell) plan.Plan {
		in := t.input(from, now)
		in.OtherCluster = otherCluster
		return t.config.Rules.Decide(in)
	}
	widest, inside := podRange, 0
	var wider []*cell
	for outer, c := range t.cells.Supernets(podRange) {
		if outer != podRange {
			widest, inside, wider = outer, c.inside, append(wider, c) // narrowest first
		}
	}
	if inside > crowd {
		near := t.overlapping(nil, podRange)
		entries := merge(near).entries
		for _, c := range wider {
			if c.witness.IsValid() {
				near = t.overlapping(near, c.witness)
			}
		}
		if p := decide(merge(near)); !slices.ContainsFunc(wider, func(c *cell) bool { return c.mayChangeHands(p) }) {
			t.replanRange(widest, now.Add(time.Duration(inside)*crowdPause))
			beyond := func(r netip.Prefix) bool { return r.Bits() < podRange.Bits() || !r.Overlaps(podRange) }
			p.Steps = slices.DeleteFunc(p.Steps, func(s plan.Step) bool { return beyond(s.Route.Range) })
			p.Verdicts = slices.DeleteFunc(p.Verdicts, func(v plan.Verdict) bool { return beyond(v.Range) })
			return Decision{Plan: p}, slices.DeleteFunc(entries, func(e *entry) bool { return beyond(e.Range) })
		}
	}

	cells := t.overlapping(nil, widest)
	all := merge(cells)
	p := decide(all)
	for _, c := range cells {
		c.inside, c.witness = len(cells), netip.Prefix{}
	}
	if len(cells) > crowd {
		t.chooseWitnesses(p.Verdicts)
	}
	return Decision{Plan: p}, all.entries
}

// mayChangeHands reports whether a partial plan leaves it open who holds a wide
// claim's addresses. It lost them if its witness still holds some, and keeps them
// if it had none and has no rival here.
func (c *cell) mayChangeHands(partial plan.Plan) bool {
	if len(c.claims) == 0 {
		return false
	}
	wide := c.claims[0].Range
	return c.witness.IsValid() != slices.ContainsFunc(partial.Verdicts, func(v plan.Verdict) bool {
		return v.Standing != plan.Conflict && v.Range.Bits() > wide.Bits() && v.Range.Overlaps(wide) && (!c.witness.IsValid() || v.Range == c.witness)
	})
}

// chooseWitnesses picks holders that beat a wide claim by themselves: routed, or
// older. Among equals it goes by a hash, which no order of departures follows.
func (t *Table) chooseWitnesses(verdicts []plan.Verdict) {
	best := map[*cell]uint64{}
	for _, v := range verdicts {
		for outer, c := range t.cells.Supernets(v.Range) {
			if outer == v.Range || len(c.claims) == 0 || v.Standing == plan.Conflict {
				continue
			}
			score := 1 + uint64(crc32.ChecksumIEEE([]byte(v.Node.UID)))
			if v.Node.Created.Before(c.claims[0].Node.Created) {
				score |= 1 << 40
			}
			if v.MayWork() {
				score |= 1 << 41
			}
			if score > best[c] {
				best[c], c.witness = score, v.Range
			}
		}
	}
}

func (t *Table) input(from cell, now time.Time) plan.Input {
	in := plan.Input{Claims: from.claims, Name: t.freeName, Routes: make([]plan.Route, 0, len(from.entries))}
	for _, e := range from.entries {
		if state, exists := e.state(); exists {
			in.Routes = append(in.Routes, plan.Route{Route: e.Route, State: state, Evidence: e.proof.weigh(now), OurNode: e.ourNode})
		}
	}
	return in
}

func (t *Table) freeName(claim plan.Claim) string {
	return t.config.Name.Free(claim, func(name string) bool {
		e := t.entries[name]
		return !t.reserved[name] && (e == nil || e.phase == Refused && e.action == cloud.Create && e.Range == claim.Range)
	})
}

// place gives a range to each route that is known only by the name of a Node's.
func (t *Table) place(d Decision, now time.Time) (placed bool) {
	if len(t.rangeless) == 0 {
		return false
	}
	for _, v := range d.Verdicts {
		for name := range v.Names(t.config.Name) {
			if e := t.entries[name]; e != nil && !e.Range.IsValid() {
				t.describe(e, cluster.Expected(v.Claim, name), now)
				placed = true
			}
		}
	}
	return placed
}

func (t *Table) abandoned(e *entry, d Decision, around []*entry) bool {
	switch {
	case e.phase != Refused && e.phase != Unanswered:
		return false
	case e.phase == Refused, e.action == cloud.Delete:
		step, ok := d.Write(e.Name)
		return !ok || cloud.Action(step.Verb) != e.action || !step.Route.Same(e.Route)
	}
	// A Node that has registered again has names of its own, which may fare better.
	awaits := func(v plan.Verdict) bool {
		return v.Standing == plan.Pending && v.ServedBy(e.Route) && slices.Contains(slices.Collect(v.Names(t.config.Name)), e.Name)
	}
	// To replay a create would give a range two next hops if another route has appeared.
	return !slices.ContainsFunc(d.Verdicts, awaits) ||
		slices.ContainsFunc(around, func(other *entry) bool {
			_, exists := other.state()
			return exists && other != e && other.Range.Overlaps(e.Range)
		})
}

// learn notes what a decision shows about the routes, and adds the replays.
func (t *Table) learn(d *Decision, entries []*entry, now time.Time) {
	for _, v := range d.Verdicts {
		if e := t.entries[v.Route.Name]; e != nil && v.Standing != plan.Conflict {
			e.ourNode, e.proof = true, proof{}
		}
		if v.Standing != plan.Pending {
			continue
		}
		// A route that bears the Node's own name was made for it, whatever its range.
		if e := t.entries[t.config.Name.First(v.Claim)]; e != nil && !e.ourNode {
			e.ourNode = true
			t.replan(e, now)
		}
	}
	for _, step := range d.Steps {
		if (step.Verb == plan.Confirm || step.Verb == plan.Hold) && !t.entries[step.Route.Name].proof.asked {
			t.sweepDue = now
		}
	}
	for _, e := range entries {
		if e.phase == Unanswered {
			step, _ := d.Write(e.Name) // which says who waits for a delete
			d.Replays = append(d.Replays, plan.Step{Verb: plan.Verb(e.action), Route: e.Route, Node: step.Node})
		}
	}
}

// Confirm has a Listed route audited for a Node that is to be made ready on it,
// and reports whether it was one.
func (t *Table) Confirm(name string, now time.Time) bool {
	e := t.entries[name]
	if e == nil || e.phase != Listed {
		return false
	}
	t.doubt(e, t.settleTime(e), now)
	e.audit.listable = true
	return true
}

// Expect asks the cloud by name for the route of a Node that is said to have one,
// since a list can be stale. It reports whether that is news.
func (t *Table) Expect(claim plan.Claim, now time.Time) bool {
	e := t.entry(cluster.Expected(claim, t.config.Name.First(claim)))
	if e.phase != Absent {
		return false
	}
	t.appeared(e)
	t.doubt(e, now, now)
	return true
}

// Question has the routes to a Node read again, for a cloud in which they may not
// lead where their next hop says.
func (t *Table) Question(node *plan.Node, now time.Time) {
	for _, claim := range node.Claims() {
		for _, e := range t.at(claim.Range) {
			if e.phase != Refused && claim.Managed() && claim.ServedBy(e.Route) {
				t.doubt(e, now, now)
			}
		}
	}
}

// Displaced reports whether a claim would cost a route that may be carrying its
// range, and whose Node we did not see go.
func (t *Table) Displaced(claim plan.Claim) bool {
	return slices.ContainsFunc(t.at(claim.Range), func(e *entry) bool {
		return e.origin == existed && e.action == "" && e.proof.nodeDeleted.IsZero() && cluster.Displaces(claim, e.Route)
	})
}

// Route returns the route of a name, and when we saw its Node deleted, if we did.
func (t *Table) Route(name string) (route cloud.Route, nodeDeleted time.Time) {
	e := t.entry(cloud.Route{Name: name})
	return e.Route, e.proof.nodeDeleted
}
