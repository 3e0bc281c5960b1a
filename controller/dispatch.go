package controller

import (
	"context"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

const (
	// While Nodes wait, clean-up gets one write, and one slot, in cleanupShare.
	cleanupShare = 4
	// Clean-up leaves one slot in headroomShare, and at least one, for new Nodes.
	headroomShare = 20
)

// dispatch starts the writes. Only one at a time waits for its token, so the
// order of the writes is decided here and as late as can be.
func (c *Controller) dispatch(ctx context.Context) {
	for ctx.Err() == nil {
		slotsChanged := c.options.Limits.Slots.Changed()
		var next *write
		var wait time.Duration
		c.locked(func() { next, wait = c.nextWrite(time.Now()) })
		if next == nil {
			c.dispatchDue.wait(ctx, wait, slotsChanged)
			continue
		}
		left := make(chan struct{})
		c.workers.Go(func() { c.perform(ctx, next, left) })
		<-left
	}
}

// nextWrite returns a write that has its slot and its passes. If there is none,
// it returns how long until a gate may let one through, or zero.
func (c *Controller) nextWrite(now time.Time) (*write, time.Duration) {
	if c.draining || c.backlog.size() == 0 {
		return nil, 0
	}
	if wait := c.pushback.outage.Delay(); wait > 0 {
		return nil, wait
	}
	var wait time.Duration
	for _, l := range c.laneOrder() {
		if c.backlog.lanes[l].Len() == 0 {
			continue
		}
		if delay, held := c.laneHeld(l, now); held {
			wait = sooner(wait, delay)
			continue
		}
		if w := c.takeFrom(l, now); w != nil {
			c.backlog.unsent++
			if c.backlog.sinceCleanup++; l == cleanupLane {
				c.backlog.sinceCleanup = 0
			}
			c.pushback.admit(w)
			return w, 0
		}
	}
	return nil, wait
}

// laneOrder puts waiting Nodes first, in order of arrival, but for clean-up's share.
func (c *Controller) laneOrder() [laneCount]lane {
	first, second := createLane, clearingLane
	create, _ := c.backlog.peek(createLane, false)
	if clearing, ok := c.backlog.peek(clearingLane, false); ok && clearing.place < create.place {
		first, second = second, first
	}
	_, allowed, _ := c.options.Limits.Slots.Usage()
	switch {
	case c.pushback.outage.Reason() != nil:
		// Probe with routes that have not failed yet, in case the fault is theirs.
		return [...]lane{first, second, cleanupLane, replayLane}
	case c.backlog.sinceCleanup >= cleanupShare-1 && c.backlog.cleaning < max(allowed/cleanupShare, 1):
		return [...]lane{replayLane, cleanupLane, first, second}
	}
	return [...]lane{replayLane, first, second, cleanupLane}
}

// laneHeld reports whether a lane has to wait, and how long if that is known.
func (c *Controller) laneHeld(l lane, now time.Time) (time.Duration, bool) {
	var delay time.Duration
	switch l {
	case createLane:
		delay = max(c.pushback.denied[cloud.Create].Delay(), c.createHold(now))
		if c.pushback.routeQuota.Reason() != nil && c.pushback.room == 0 && !c.pushback.hasSpareProbe() {
			// Deletes are about to make room, and a probe that took some of it
			// would pass for a raised quota.
			if c.backlog.lanes[cleanupLane].Len() > 0 && c.pushback.denied[cloud.Delete].Reason() == nil {
				return 0, true
			}
			delay = max(delay, c.pushback.routeQuota.Delay())
		}
	case cleanupLane:
		_, allowed, _ := c.options.Limits.Slots.Usage()
		if c.backlog.cleaning >= max(allowed-max(allowed/headroomShare, 1), 1) {
			return 0, true
		}
		fallthrough
	case clearingLane:
		delay = c.pushback.denied[cloud.Delete].Delay()
	default:
	}
	return delay, delay > 0
}

// createHold returns how long creates must still wait for operations that were
// running at the start and could be on any range.
func (c *Controller) createHold(now time.Time) time.Duration {
	if len(c.table.rangeless) == 0 {
		return 0
	}
	return max(c.startedAt.Add(c.options.Pacing.UnknownRangeHold).Sub(now), 0)
}

// takeFrom returns the first write of a lane that is still wanted, with a slot.
func (c *Controller) takeFrom(l lane, now time.Time) *write {
	if l == replayLane {
		return c.takeReplay(now)
	}
	if inUse, allowed, _ := c.options.Limits.Slots.Usage(); inUse >= allowed {
		return nil
	}
	for {
		j, ok := c.backlog.peek(l, c.pushback.probeFromBack())
		if !ok {
			c.dispatchDue.ring() // another lane may have waited for this one
			return nil
		}
		step, ok := c.standingStep(j, now)
		if ok && !c.options.Limits.Slots.TryAcquire() {
			return nil
		}
		c.backlog.drop(j.name)
		if ok {
			return c.newWrite(j, step)
		}
		c.replan(j.podRange)
	}
}

// standingStep returns what a job is to do now, if it still belongs in its lane.
func (c *Controller) standingStep(j job, now time.Time) (plan.Step, bool) {
	step, ok := c.decide(j.podRange).write(j.name)
	e := c.table.entries[j.name]
	return step, ok && step.Route.Range == j.podRange && laneOf(step) == j.lane &&
		(e == nil || e.unanswered == nil) && !c.dueTime(step).After(now)
}

// takeReplay returns the first replay that has kept its slot or can get one.
func (c *Controller) takeReplay(now time.Time) *write {
	for element := c.backlog.lanes[replayLane].Front(); element != nil; {
		j := element.Value.(job)
		element = element.Next()
		e := c.table.entries[j.name]
		if e == nil || e.unanswered == nil || e.unanswered.sending || c.pushback.retryTime(e.unanswered.Action, e.Route).After(now) {
			c.backlog.drop(j.name)
			continue
		}
		if w := e.unanswered; w.hasSlot || c.options.Limits.Slots.TryAcquire() {
			c.backlog.drop(j.name)
			c.holdSlot(w)
			w.job = j
			return w
		}
	}
	return nil
}

// holdSlot notes that a write has been given a slot.
func (c *Controller) holdSlot(w *write) {
	if !w.hasSlot && w.cleanup {
		c.backlog.cleaning++
	}
	w.hasSlot = true
}

// releaseSlot may be called more than once.
func (c *Controller) releaseSlot(w *write) {
	if !w.hasSlot {
		return
	}
	w.hasSlot = false
	if w.cleanup {
		c.backlog.cleaning--
	}
	c.options.Limits.Slots.Release()
}
