package controller

import (
	"context"
	"net/netip"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/internal/nodestatus"
	"github.com/routepace/routepace/controller/internal/routetable"
	"github.com/routepace/routepace/controller/internal/schedule"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cause"
	"github.com/routepace/routepace/internal/cluster"
)

// planRanges plans each range that has changed. It does no I/O, so one worker is
// enough, and no slow write can hold up a decision.
func (c *Controller) planRanges(ctx context.Context) {
	for {
		podRange, shutdown := c.run.ranges.Get()
		if shutdown || ctx.Err() != nil {
			return
		}
		c.do(func(now time.Time) {
			if podRange == allWaiting {
				c.replanWaiting(now)
			} else {
				c.plan(podRange, now)
			}
		})
		c.run.ranges.Done(podRange)
	}
}

func (c *Controller) replanWaiting(now time.Time) {
	for n := range c.nodes.Unready() {
		c.nodeEffect(nodestatus.Effect{Kind: nodestatus.Replan, Node: n}, now)
	}
	// The queue keeps only the earliest time of each key, so a later one has to be asked for again.
	for _, deadline := range []time.Time{c.table.CreatesHeldUntil(), c.retries.OutageNoticed()} {
		if deadline.After(now) {
			c.run.ranges.AddAfter(allWaiting, deadline.Sub(now))
		}
	}
}

// decide plans around a range. Whatever the plan would have to take on trust is
// put in doubt first.
func (c *Controller) decide(podRange netip.Prefix, now time.Time) routetable.Decision {
	for {
		var otherCluster func(plan.Claim) string
		if c.settle(now); c.nodes.Counts().Spared > 0 {
			otherCluster = c.reads.otherCluster
		}
		d, stands := c.table.Decide(podRange, otherCluster, now), true
		for _, v := range d.Verdicts {
			stands = !c.doubt(v, now) && stands
		}
		if stands {
			return d
		}
	}
}

// doubt reports whether it has found a reason not to act on a verdict yet.
func (c *Controller) doubt(v plan.Verdict, now time.Time) bool {
	switch n := c.nodes.Get(v.Node.Name); {
	case n.Spec() != v.Node:
		return true // because of its other range
	case c.nodes.Vouched(v) && c.table.Expect(v.Claim, now):
		return true
	case v.Standing == plan.Routed:
		return !n.Trusted() && !c.options.DryRun && c.table.Confirm(v.Route.Name, now)
	default:
		return !v.MayWork() && c.table.Displaced(v.Claim) && c.nodes.Distrust(n, now)
	}
}

// plan queues the writes around a range, and updates the Nodes.
func (c *Controller) plan(podRange netip.Prefix, now time.Time) {
	d := c.decide(podRange, now)
	for _, step := range d.Steps {
		if (step.Verb == plan.Create || step.Verb == plan.Delete) && c.writes.unanswered[step.Route.Name] == nil {
			c.schedule(step, now)
		}
	}
	for _, replay := range d.Replays {
		job, _ := c.jobOf(replay)
		job.Attempt = schedule.Replay
		c.enqueue(job, c.retries.Setback(cloud.Action(replay.Verb), replay.Route).RetryAt, false, now)
	}
	for _, v := range d.Verdicts {
		if v.Standing == plan.Routed {
			c.retries.Achieved(v.Route)
		}
		// Under one wide range every Node is in every decision, mostly unchanged.
		if n, last := c.nodes.Judged(v); v != last || v.Range.Overlaps(podRange) {
			c.refresh(n, now)
		}
	}
	for _, v := range d.Verdicts {
		if n := c.nodes.Get(v.Node.Name); c.leadsNowhere(v) || n.DistrustedInVain() {
			c.nodes.Question(n, now)
		}
	}
}

// leadsNowhere reports whether the cloud knows no such next hop as a claim's route
// has, or is to have.
func (c *Controller) leadsNowhere(v plan.Verdict) bool {
	route, failure := v.Route, c.retries.Setback(cloud.Create, v.Route).Err
	if v.Standing == plan.Unknown {
		route, _ = c.table.Route(v.Other)
	}
	return cluster.LeadsNowhere(route) || failure != nil && (failure.Kind == cloud.NoVM || failure.Kind == cloud.Invalid)
}

func (c *Controller) schedule(step plan.Step, now time.Time) {
	if c.options.DryRun {
		if !c.writes.rehearsed[step.Route] {
			c.writes.rehearsed[step.Route] = true
			c.run.log.Info("Dry run: would "+string(step.Verb)+" route", describe(step)...)
		}
		return
	}
	// Two kinds of Node have had their wait in line: one that has lost its route,
	// and whose pods are cut off, and one whose way has just been cleared.
	job, due := c.jobOf(step)
	urgent := false
	if step.Node != nil {
		n, setback := c.nodes.Get(step.Node.Name), c.retries.Setback(cloud.Action(step.Verb), step.Route)
		if n.WasRouted() && setback.Err != nil && setback.Err.Kind == cloud.RouteQuotaFull {
			job.Attempt, setback.Failures = schedule.First, 0 // no fault of its own, so the next room is for it
		}
		urgent = setback.Failures < urgentAttempts && (n.WasRouted() || step.Verb == plan.Create && n.Worst().Standing == plan.Blocked)
	}
	c.enqueue(job, due, urgent, now)
}

// urgentAttempts is how often a repair may skip its line. No more, or a few that
// always fail could take every turn there.
const urgentAttempts = 3

// enqueue queues a job, or has its range planned again when it falls due.
func (c *Controller) enqueue(job schedule.Job, due time.Time, urgent bool, now time.Time) {
	if due.After(now) {
		c.run.ranges.AddAfter(job.Range, due.Sub(now))
	} else {
		c.writes.backlog.Push(job, urgent)
	}
}

// jobOf returns the job of a step that writes, and its earliest time.
func (c *Controller) jobOf(step plan.Step) (schedule.Job, time.Time) {
	setback := c.retries.Setback(cloud.Action(step.Verb), step.Route)
	job, due := schedule.Job{Name: step.Route.Name, Range: step.Route.Range}, setback.RetryAt
	if setback.Failures > 0 {
		job.Attempt = schedule.Retry
	}
	switch {
	case step.Verb == plan.Create:
		job.Lane = schedule.Create
	case step.Node != nil:
		job.Lane = schedule.Clear
	default:
		job.Lane = schedule.Cleanup
		if _, nodeDeleted := c.table.Route(job.Name); nodeDeleted.Add(c.options.Pacing.ReturnGrace).After(due) {
			due = nodeDeleted.Add(c.options.Pacing.ReturnGrace)
		}
	}
	return job, due
}

func (c *Controller) refresh(n *nodestatus.Node, now time.Time) {
	c.nodes.Refresh(n, c.circumstances(n, now), now)
}

// circumstances gathers what is known of the write that a Node waits for next.
func (c *Controller) circumstances(n *nodestatus.Node, now time.Time) nodestatus.Circumstances {
	v, uncharted := n.Worst(), c.table.Uncharted(now)
	action, route := cloud.Create, v.Route
	if name := cause.InTheWay(v); name != "" {
		action = cloud.Delete
		route, _ = c.table.Route(name)
	}
	phase := c.table.Phase(route.Name)
	return nodestatus.Circumstances{
		Failure:        c.retries.Setback(action, route).Err,
		Obstacle:       c.retries.Obstacle(action, now),
		Queued:         c.writes.backlog.Has(route.Name),
		UnderWay:       phase == routetable.Writing || phase == routetable.Auditing,
		OtherMayBeGone: phase != routetable.Present && phase != routetable.Listed,
		MayBeCovered:   uncharted.MayCover,
		MayBeServed:    uncharted.MayServe,
	}
}
