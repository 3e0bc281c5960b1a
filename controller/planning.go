package controller

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// planRanges plans each range that has changed. It does no I/O, so one worker is
// enough, and no slow write can hold up a decision.
func (c *Controller) planRanges(context.Context) {
	for {
		podRange, shutdown := c.ranges.Get()
		if shutdown {
			return
		}
		c.locked(func() { c.adopt(c.decide(podRange)) })
		c.ranges.Done(podRange)
	}
}

// decision is a plan, the range that it was made for, and the entries around that.
type decision struct {
	plan.Plan
	cause   netip.Prefix
	entries []*entry
}

// decide plans around a range. Whatever the plan would have to take on trust is
// put in doubt first.
func (c *Controller) decide(podRange netip.Prefix) decision {
	for {
		around := c.table.around(podRange)
		d := decision{Plan: c.options.Rules.Decide(c.input(around)), cause: podRange, entries: around.entries}
		if abandoned, missing := c.doubtAbandoned(d), c.doubtMissing(d); !abandoned && !missing {
			return d
		}
	}
}

func (c *Controller) input(from cell) plan.Input {
	now := time.Now()
	in := plan.Input{Claims: from.claims, Name: c.freeName, OtherCluster: c.brake.otherCluster}
	for _, e := range from.entries {
		route := plan.Route{Route: e.Route, State: e.state, Evidence: e.weigh(now), OurNode: e.ourNode}
		switch c.presumed(e) {
		case cloud.Create:
			continue
		case cloud.Delete:
			route.State = plan.Finished
		}
		in.Routes = append(in.Routes, route)
	}
	return in
}

// presumed returns the write on an entry that the planner is to take as not
// having happened, if any. An unanswered delete is among them so that we do not
// replay it once its Node has come back.
func (c *Controller) presumed(e *entry) cloud.Action {
	if c.auditable(e) == cloud.Delete {
		return cloud.Delete
	}
	return e.refused
}

// auditable returns an entry's unanswered write if an audit could settle it in
// place of a replay, which takes seeing whether it is running.
func (c *Controller) auditable(e *entry) cloud.Action {
	if w := e.unanswered; w != nil && !w.sending && !c.blind {
		return w.Action
	}
	return ""
}

// doubtAbandoned audits the routes of failed writes that we no longer mean to
// repeat. A repeat would have told us if the write had taken effect after all.
func (c *Controller) doubtAbandoned(d decision) (raised bool) {
	for _, e := range d.entries {
		if !c.abandoned(e, d) {
			continue
		}
		var delay time.Duration
		if e.unanswered != nil {
			c.releaseSlot(e.unanswered)
			delay = c.options.Pacing.OperationLag
		}
		c.doubt(e, doubt{}, delay)
		raised = true
	}
	return raised
}

func (c *Controller) abandoned(e *entry, d decision) bool {
	if action := c.presumed(e); action != "" {
		step, ok := d.write(e.Name)
		return !ok || actionOf(step) != action || !step.Route.Same(e.Route)
	}
	// To replay a create would give a range two next hops if another route has appeared.
	return c.auditable(e) == cloud.Create && slices.ContainsFunc(d.entries, func(other *entry) bool {
		return other != e && other.refused != cloud.Create && other.Range.Overlaps(e.Range)
	})
}

// doubtMissing asks the cloud by name before a Node that is said to be routed is
// taken to have no route: a list can be stale.
func (c *Controller) doubtMissing(d decision) (raised bool) {
	for _, verdict := range d.Verdicts {
		n, status := c.statusOf(verdict.Claim)
		if status.checked || verdict.Standing == plan.Unknown {
			continue
		}
		status.checked = true
		if verdict.MayWork() || !n.condition.routeCreated() || c.brake.spared[n] {
			continue
		}
		if name := c.firstName(verdict.Claim); c.table.entries[name] == nil {
			c.doubt(expectedEntry(verdict.Claim, name), doubt{stranger: true}, 0)
			raised = true
		}
	}
	return raised
}

// expectedEntry stands in for a route that we know only by its name.
func expectedEntry(claim plan.Claim, name string) *entry {
	hop, _ := claim.Node.Target.NextHop(claim.Range)
	return &entry{Route: cloud.Route{Name: name, Range: claim.Range, NextHop: hop}}
}

// write returns the step that writes the route of a name, if there is one.
func (d decision) write(name string) (plan.Step, bool) {
	for _, step := range d.Steps {
		if step.Route.Name == name && actionOf(step) != "" {
			return step, true
		}
	}
	return plan.Step{}, false
}

func actionOf(step plan.Step) cloud.Action {
	switch step.Verb {
	case plan.Create:
		return cloud.Create
	case plan.Delete:
		return cloud.Delete
	default:
		return ""
	}
}

func (c *Controller) firstName(claim plan.Claim) string {
	for name := range claim.Names(c.options.Provider.RouteName) {
		return name
	}
	return ""
}

func (c *Controller) freeName(claim plan.Claim) string {
	for name := range claim.Names(c.options.Provider.RouteName) {
		e := c.table.entries[name]
		if !c.table.reserved[name] && (e == nil || e.refused == cloud.Create && e.Range == claim.Range) {
			return name
		}
	}
	return ""
}

// adopt acts on a decision: it queues the writes and updates the Nodes.
func (c *Controller) adopt(d decision) {
	now := time.Now()
	for _, step := range d.Steps {
		e := c.table.entries[step.Route.Name]
		switch {
		case actionOf(step) != "" && (e == nil || e.unanswered == nil):
			c.schedule(step, now)
		case step.Verb == plan.Confirm && !e.swept:
			c.sweepDue.ring()
		}
	}
	for _, e := range d.entries {
		if e.unanswered != nil && !e.unanswered.sending {
			c.scheduleReplay(e, now)
		}
		if e.doubt.dormant && (e.ourNode || len(d.Verdicts) > 0) {
			e.doubt.dormant = false
			c.audits.Add(e.Name)
		}
	}
	for _, verdict := range d.Verdicts {
		c.claimRoutes(verdict)
		n, status := c.statusOf(verdict.Claim)
		// Under one wide range every Node is in every decision, mostly unchanged.
		if status.Verdict != verdict || verdict.Range == d.cause {
			status.Verdict = verdict
			c.refresh(n)
		}
	}
}

// claimRoutes notes which routes a verdict shows to be this cluster's.
func (c *Controller) claimRoutes(verdict plan.Verdict) {
	if e := c.table.entries[verdict.Route.Name]; e != nil && verdict.Standing != plan.Conflict {
		e.ourNode, e.evidence = true, evidence{}
	}
	if verdict.Standing != plan.Pending {
		return
	}
	// A route that bears the Node's own name was made for it, whatever its range.
	if e := c.table.entries[c.firstName(verdict.Claim)]; e != nil && !e.ourNode {
		e.ourNode = true
		c.replan(e.Range)
	}
}
