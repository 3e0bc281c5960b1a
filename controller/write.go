package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/internal/report"
	"github.com/routepace/routepace/controller/internal/retry"
	"github.com/routepace/routepace/controller/internal/routetable"
	"github.com/routepace/routepace/controller/internal/schedule"
	"github.com/routepace/routepace/controller/plan"
)

// An unanswered write may be running, so it keeps its slot for this many attempts.
// No longer, or a few routes that always fail could hold every slot.
const attemptsWithSlot = 3

var errOvertaken = errors.New("the write is no longer wanted")

// write is one create or delete, from its slot to the end of its operation. If it
// goes unanswered, it lives on through its replays.
type write struct {
	cloud.Write
	step             plan.Step
	cleanup, hasSlot bool
	attempts         int
	// keptUntil ends the hold on its slot between attempts, and is zero during one.
	keptUntil time.Time
}

// attempt is one try at a write.
type attempt struct {
	*write
	job    schedule.Job
	ticket *retry.Ticket
	// left is when it had its token and was still wanted, or zero.
	began, left  time.Time
	stopWatching func()
	stage        retry.Stage
	op           cloud.Operation
}

func (c *Controller) perform(ctx context.Context, a *attempt) {
	request := a.Write
	request.BeforeSend = func() (err error) {
		c.do(func(now time.Time) { err = c.clearToSend(a, now) })
		return err
	}
	a.began, a.stopWatching = time.Now(), c.watch(a.write)
	op, err := c.options.Provider.Send(ctx, request)
	if err != nil {
		c.finish(ctx, a, err)
		return
	}
	c.do(func(now time.Time) {
		a.op, a.stage = op, retry.InOperation
		c.table.Accepted(op, a.Route.Name)
		c.retries.Passed(a.ticket, retry.OnRequest, now)
	})
	// The request has grown this goroutine's stack, which thousands of waits would keep.
	c.run.spawn(func(ctx context.Context) { c.finish(ctx, a, c.options.Provider.Wait(ctx, op)) })
}

func (c *Controller) finish(ctx context.Context, a *attempt, err error) {
	c.do(func(now time.Time) {
		if a.stopWatching(); a.left.IsZero() {
			c.writes.unsent--
		}
		switch {
		case ctx.Err() != nil:
			c.releaseSlot(a.write)
		case errors.Is(err, errOvertaken):
			c.retries.Unused(a.ticket, now)
			c.writes.backlog.Drop(a.job.Name) // a plan meanwhile has put it at the back
			c.writes.backlog.Push(a.job, true)
		case err != nil:
			c.logWrite(a, now.Sub(cmp.Or(a.left, a.began)), err)
			c.failed(a, cloud.AsError(err), now)
		default:
			c.logWrite(a, now.Sub(cmp.Or(a.left, a.began)), nil)
			c.tally.written++
			c.table.Succeeded(a.Route.Name, now)
			c.retries.Passed(a.ticket, retry.InOperation, now)
		}
		a.keptUntil = now.Add(c.options.Pacing.UnknownRangeHold)
		if c.writes.unanswered[a.Route.Name] != a.write || a.attempts >= attemptsWithSlot {
			c.releaseSlot(a.write)
		}
		c.run.ranges.Add(a.Route.Range)
	})
}

// clearToSend is the last check, with the token in hand. If it passes, the write
// claims its range.
func (c *Controller) clearToSend(a *attempt, now time.Time) error {
	inUse, allowed, _ := c.options.Limits.Slots.Usage()
	step, wanted := c.standing(a.job, now)
	replay := a.job.Attempt == schedule.Replay
	if !wanted || !step.Route.Same(a.Route) || !a.hasSlot || c.writes.draining || !c.retries.Admits(a.ticket) || inUse > allowed && !replay {
		return errOvertaken
	}
	delete(c.writes.unanswered, a.Route.Name)
	c.writes.backlog.Drop(a.Route.Name)
	c.table.Sending(a.Write, now)
	c.writes.unsent--
	a.attempts++
	a.left = now
	return nil
}

// failed records what a failure means for the route, and for the other writes.
func (c *Controller) failed(a *attempt, err *cloud.Error, now time.Time) {
	if !a.left.IsZero() {
		var until time.Time
		outcome := *err
		if a.stage == retry.OnRequest {
			until = now.Add(now.Sub(a.left)) // what took long to fail may take as long again to land
		} else if err.Kind == cloud.NotFound {
			until = a.left // an operation that cannot be found was not seen to end
		}
		if a.attempts > 1 && err.Effect == cloud.NoEffect {
			outcome.Effect = afterReplay(err.Kind, a.stage)
		}
		if c.table.Failed(a.Route.Name, &outcome, until, now); c.table.Phase(a.Route.Name) == routetable.Unanswered {
			c.writes.unanswered[a.Route.Name] = a.write
		}
	}
	if err.Kind == cloud.TooManyOperations {
		c.releaseSlot(a.write)
		slots := c.options.Limits.Slots
		if a.Action == cloud.Delete {
			slots = c.writes.deletes
		}
		inUse, _, _ := slots.Usage()
		slots.Shrink(inUse - c.writes.unsent)
	}
	c.retries.Failed(a.ticket, err, a.stage, now)
	// The Node hears of the failure now: an audit may come before the next plan.
	c.plan(a.Route.Range, now)
}

// afterReplay returns what the refusal of a replay says of the first attempt. Some
// come before the cloud looks at the request ID.
func afterReplay(kind cloud.Kind, at retry.Stage) cloud.Effect {
	turnedAway := []cloud.Kind{cloud.Transient, cloud.RateLimited, cloud.TooManyOperations, cloud.Denied, cloud.NoAccess, cloud.Busy}
	if slices.Contains(turnedAway, kind) && at == retry.OnRequest {
		return cloud.Unanswered
	}
	return cloud.Unclear
}

// follow waits for an operation that we did not start, or lost sight of. The cloud
// counts it, so it takes a slot, unless it may well be another cluster's.
func (c *Controller) follow(route cloud.Route, op cloud.Operation, now time.Time) {
	w := &write{Write: cloud.Write{Action: op.Action, Route: route}, step: plan.Step{Route: route, Reason: "its operation was found running"}}
	if route.Range.IsValid() || c.table.CreatesHeldUntil().After(now) {
		c.options.Limits.Slots.Occupy()
		c.tookSlot(w)
	}
	c.run.spawn(func(ctx context.Context) {
		stopWatching := c.watch(w)
		err := c.options.Provider.Wait(ctx, op)
		c.do(func(now time.Time) {
			stopWatching()
			if c.releaseSlot(w); ctx.Err() != nil {
				return
			}
			if c.table.Ended(op, err, now); err == nil {
				c.tally.written++
			}
			c.run.log.V(2).Info("An operation that was found running has ended", "route", route.Name, "operation", op.ID, "err", err)
		})
	})
}

// watch frees the slot of an operation that takes too long. Stop needs the lock.
func (c *Controller) watch(w *write) (stop func()) {
	timer := time.AfterFunc(c.options.OperationTimeout, func() {
		c.do(func(time.Time) {
			if w == nil || c.table.Phase(w.Route.Name) != routetable.Writing {
				return
			}
			route, _ := c.table.Route(w.Route.Name)
			err := &cloud.Error{Kind: cloud.Transient, Message: fmt.Sprintf("the operation is still running after --route-operation-timeout (%v)", c.options.OperationTimeout)}
			c.run.log.Error(err, "Freeing the slot of an operation, but still following it", describe(w.step)...)
			c.releaseSlot(w)
			c.retries.Overdue(w.Action, route, err)
			c.run.ranges.Add(route.Range)
		})
	})
	return func() { w = nil; timer.Stop() } // a stopped timer may be kept for long
}

// logWrite logs the one line of an attempt, and counts it.
func (c *Controller) logWrite(a *attempt, took time.Duration, err error) {
	request, done := CreateRoute, "Created route"
	if a.Action == cloud.Delete {
		request, done = DeleteRoute, "Deleted route"
	}
	fields := append(describe(a.step), "operation", a.op.ID, "took", took.Round(time.Millisecond))
	switch failed := "Could not " + string(a.Action) + " route"; {
	case err == nil:
		c.run.log.Info(done, append(fields, "result", cloud.Succeeded)...)
	case cloud.KindOf(err) == cloud.Busy && a.job.Attempt == schedule.First:
		c.run.log.V(2).Info(failed, append(fields, "result", cloud.Busy, "err", err)...)
	default:
		c.run.log.Error(err, failed, append(fields, "result", cloud.KindOf(err))...)
	}
	if c.metrics.Synced(report.NodeChange, true, err); c.options.Observe != nil {
		c.options.Observe(request, took, err)
	}
}

// describe returns a step's log fields.
func describe(step plan.Step) []any {
	nodeName := ""
	if step.Node != nil {
		nodeName = step.Node.Name
	}
	return []any{"node", nodeName, "range", step.Route.Range.String(), "route", step.Route.Name, "nextHop", step.Route.NextHop.String(), "reason", string(step.Reason)}
}
