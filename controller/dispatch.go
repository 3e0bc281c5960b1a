package controller

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/internal/schedule"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/ratelimit"
)

// writes holds those that are not done yet.
type writes struct {
	backlog schedule.Backlog
	// unanswered holds, by route name, those that wait to be replayed.
	unanswered map[string]*write
	// deletes counts those among the slots, since the cloud limits each kind of operation
	// by itself.
	deletes *ratelimit.Semaphore
	// cleaning counts the slots that clean-up holds, and unsent the writes that hold
	// one and wait for a token: one at most.
	cleaning, unsent int
	// rehearsed holds those that a dry run has logged.
	rehearsed         map[cloud.Route]bool
	draining, stopped bool
}

// dispatch starts the writes. Only one at a time waits for its token, so their order
// is decided here and as late as can be.
func (c *Controller) dispatch(ctx context.Context) {
	due := func(now time.Time) time.Time {
		_, at := c.nextJob(now)
		return at
	}
	for _, slots := range []*ratelimit.Semaphore{c.options.Limits.Slots, c.writes.deletes} {
		c.run.spawn(func(ctx context.Context) { c.notice(ctx, slots.Changed) })
	}
	for ctx.Err() == nil && c.sleepUntil(ctx, due) {
		c.do(func(now time.Time) {
			if job, at := c.nextJob(now); at.Equal(now) {
				c.start(job, now)
			}
		})
	}
}

// nextJob returns the best job that can go now. Otherwise it returns when one may,
// or zero if that takes an event.
func (c *Controller) nextJob(now time.Time) (_ schedule.Job, soonest time.Time) {
	w := &c.writes
	if w.draining || w.unsent > 0 || w.backlog.Len() == 0 {
		return schedule.Job{}, time.Time{}
	}
	slots := schedule.Slots{Cleaning: w.cleaning, Kept: func(name string) bool { return w.unanswered[name] != nil && w.unanswered[name].hasSlot }}
	slots.InUse, slots.Allowed, _ = c.options.Limits.Slots.Usage()
	deleting, deletesAllowed, _ := w.deletes.Usage()
	slots.NoDeletes = deleting >= deletesAllowed
	probes := func(q schedule.Queue) (int, bool) {
		return c.retries.Probes(actionOf(q.Lane), q.Attempt == schedule.Replay)
	}
	for _, job := range w.backlog.Candidates(slots, func(q schedule.Queue) bool { _, gated := probes(q); return gated }) {
		at := c.retries.Passable(actionOf(job.Lane), job.Attempt == schedule.Replay, w.backlog.Cleaning())
		if held := c.table.CreatesHeldUntil(); job.Lane == schedule.Create && job.Attempt != schedule.Replay && held.After(at) {
			at = held
		}
		switch tries, gated := probes(job.Queue); {
		case !at.After(now) && gated && slots.Free(job.Lane):
			return w.backlog.Probe(job.Queue, tries), now
		case !at.After(now):
			return job, now
		case soonest.IsZero() || at.Before(soonest):
			soonest = at
		}
	}
	return schedule.Job{}, soonest
}

func actionOf(lane schedule.Lane) cloud.Action {
	if lane == schedule.Create {
		return cloud.Create
	}
	return cloud.Delete
}

// start gives a job that is still wanted its slot and its passes, and sends it off.
func (c *Controller) start(job schedule.Job, now time.Time) {
	step, wanted := c.standing(job, now)
	w := c.writes.unanswered[job.Name]
	if !wanted {
		c.writes.backlog.Drop(job.Name)
		c.run.ranges.Add(job.Range)
		return
	}
	if w == nil {
		w = &write{Write: cloud.Write{Action: cloud.Action(step.Verb), Route: step.Route, RequestID: uuid.NewString()}, step: step, cleanup: job.Lane == schedule.Cleanup}
		if w.Action == cloud.Create {
			w.Node = step.Node.Node
		}
	}
	if !w.hasSlot {
		if !c.options.Limits.Slots.TryAcquire() {
			return
		}
		c.tookSlot(w)
	}
	w.keptUntil = time.Time{}
	c.writes.backlog.Start(job)
	c.writes.unsent++
	a := &attempt{write: w, job: job, ticket: c.retries.Admit(w.Action, w.Route, job.Attempt == schedule.Replay, now)}
	c.run.spawn(func(ctx context.Context) { c.perform(ctx, a) })
}

// standing plans a job's range once more, and returns its step if it is still due
// in its lane. A replay has none of its own.
func (c *Controller) standing(job schedule.Job, now time.Time) (plan.Step, bool) {
	step, ok := c.decide(job.Range, now).Write(job.Name)
	c.settle(now)
	if w := c.writes.unanswered[job.Name]; w != nil {
		return w.step, job.Attempt == schedule.Replay && !c.retries.Setback(w.Action, w.Route).RetryAt.After(now)
	}
	if !ok {
		return step, false
	}
	current, due := c.jobOf(step)
	return step, job.Attempt != schedule.Replay && current.Lane == job.Lane && current.Range == job.Range && !due.After(now)
}

// releaseOldSlots lets go of the unanswered writes that have ended by now, if they ran.
// Behind a gate, their replays may be far off.
func (c *Controller) releaseOldSlots(now time.Time) {
	for _, w := range c.writes.unanswered {
		if !w.keptUntil.IsZero() && !w.keptUntil.After(now) {
			c.releaseSlot(w)
		}
	}
}

func (c *Controller) tookSlot(w *write) {
	if w.hasSlot = true; w.cleanup {
		c.writes.cleaning++
	}
	if w.Action == cloud.Delete {
		c.writes.deletes.Occupy()
	}
}

// releaseSlot may be called more than once.
func (c *Controller) releaseSlot(w *write) {
	if w == nil || !w.hasSlot {
		return
	}
	if w.hasSlot = false; w.cleanup {
		c.writes.cleaning--
	}
	if w.Action == cloud.Delete {
		c.writes.deletes.Release()
	}
	c.options.Limits.Slots.Release()
}
