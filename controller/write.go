package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// An unanswered write may be running, so it keeps its slot for this many
// attempts. No longer, or a few routes that always fail could hold every slot.
const attemptsWithSlot = 3

var errOvertaken = errors.New("the write is no longer wanted")

// write is one create or delete, from its slot to the end of its operation. If
// it goes unanswered, it lives on through its replays.
type write struct {
	cloud.Write
	step    plan.Step
	job     job
	cleanup bool
	passes  passes

	hasSlot bool
	// sending is set from the moment that an attempt may have left until its end.
	sending bool
	// entry is the write's claim on its range. It is nil until the first attempt.
	entry    *entry
	attempts int
	// watchdog frees the slot of an operation that takes too long.
	watchdog *time.Timer
}

func (c *Controller) newWrite(j job, step plan.Step) *write {
	w := &write{
		Write:   cloud.Write{Action: actionOf(step), Route: step.Route, RequestID: uuid.NewString()},
		step:    step,
		job:     j,
		cleanup: j.lane == cleanupLane,
	}
	if w.Action == cloud.Create {
		w.Node = step.Node.Node
	}
	c.holdSlot(w)
	return w
}

// perform makes one attempt at a write. It closes left when the write no longer
// waits for a token.
func (c *Controller) perform(ctx context.Context, w *write, left chan<- struct{}) {
	leave := sync.OnceFunc(func() {
		c.locked(func() { c.backlog.unsent-- })
		close(left)
	})
	start := time.Now()
	request := w.Write
	request.BeforeSend = func() (err error) {
		start = time.Now()
		if c.locked(func() { err = c.clearToSend(w) }); err == nil {
			leave()
		}
		return err
	}
	// A write that never leaves is dealt with in full before the next one starts.
	defer leave()
	op, err := c.options.Provider.Send(ctx, request)
	reached := onRequest
	if err == nil {
		c.locked(func() { c.gotPast(w, onRequest) })
		reached = inOperation
		err = c.options.Provider.Wait(ctx, op)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	w.stopWatchdog()
	switch {
	case ctx.Err() != nil:
		c.releaseSlot(w)
	case errors.Is(err, errOvertaken):
		c.writeOvertaken(w)
	default:
		c.reportWrite(w, op, time.Since(start), err)
		if err == nil {
			c.writeSucceeded(w)
		} else {
			c.writeFailed(w, cloud.AsError(err), reached)
		}
	}
	w.sending = false
	c.replan(w.Route.Range)
}

// clearToSend is the last check, with the token in hand. If it passes, the write
// claims its range, which blocks every overlapping one.
func (c *Controller) clearToSend(w *write) error {
	inUse, allowed, _ := c.options.Limits.Slots.Usage()
	replay := w.entry != nil
	if c.draining || !c.pushback.stillAdmits(w) || inUse > allowed && !replay {
		return errOvertaken
	}
	if replay {
		if c.decide(w.Route.Range); w.entry.unanswered != w {
			return errOvertaken
		}
	} else {
		if step, ok := c.standingStep(w.job, time.Now()); !ok || !step.Route.Same(w.Route) {
			return errOvertaken
		}
		c.claim(w)
	}
	w.attempts++
	w.sending = true
	c.startWatchdog(w)
	return nil
}

func (c *Controller) claim(w *write) {
	if w.Action == cloud.Create {
		c.table.creates++
		w.entry = &entry{Route: w.Route, state: plan.Creating, ourNode: true, create: c.table.creates, wantedUntil: c.table.creates}
		c.table.put(w.entry)
	} else {
		w.entry = c.table.entries[w.Route.Name]
		w.entry.state, w.entry.refused = plan.Deleting, ""
	}
	w.entry.busy = true
	c.replan(w.Route.Range)
}

func (c *Controller) startWatchdog(w *write) {
	var watchdog *time.Timer
	watchdog = time.AfterFunc(c.options.OperationTimeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if w.watchdog != watchdog {
			return
		}
		err := &cloud.Error{Kind: cloud.Transient, Message: fmt.Sprintf(
			"the operation is still running after --route-operation-timeout (%v)", c.options.OperationTimeout)}
		c.log.Error(err, "Freeing the slot of an operation, but still following it", describe(w.step)...)
		c.releaseSlot(w)
		c.blame(w, err)
	})
	w.watchdog = watchdog
}

func (w *write) stopWatchdog() {
	if w.watchdog != nil {
		w.watchdog.Stop()
		w.watchdog = nil
	}
}

// writeOvertaken puts a write that never left back at the head of its lane.
func (c *Controller) writeOvertaken(w *write) {
	c.pushback.handBack(w, false)
	if w.entry == nil || w.entry.unanswered != w {
		c.releaseSlot(w)
	}
	c.backlog.push(w.job, true)
	c.dispatchDue.ring()
}

func (c *Controller) writeSucceeded(w *write) {
	c.releaseSlot(w)
	c.finishEntry(w.entry, w.Action)
	delete(c.pushback.setbacks, w.Route.Name)
	c.gotPast(w, inOperation)
}

// finishEntry records an operation that succeeded.
func (c *Controller) finishEntry(e *entry, action cloud.Action) {
	c.progress.advance()
	if action == cloud.Delete {
		c.table.remove(e)
		c.pushback.routeDeleted()
		c.dispatchDue.ring()
		return
	}
	e.state, e.busy, e.unanswered = plan.Finished, false, nil
	c.table.markChanged(e)
}

// writeFailed records what a failure means for the route.
func (c *Controller) writeFailed(w *write, err *cloud.Error, at stage) {
	e := w.entry
	replayed := e != nil && e.unanswered == w
	firstFailure := c.pushback.setbacks[w.Route.Name] == nil
	keepSlot := false
	switch {
	case !w.sending: // it failed before it left
		keepSlot = replayed
	case err.Effect == cloud.Unanswered, replayed && at == onRequest && err.Effect == cloud.NoEffect && turnedAway(err.Kind):
		e.unanswered = w
		keepSlot = w.attempts < attemptsWithSlot
	case err.Effect == cloud.Unclear, replayed:
		c.doubt(e, doubt{stranger: err.Kind == cloud.Conflict && w.Action == cloud.Create && firstFailure}, 0)
	default:
		e.state, e.busy, e.refused = plan.Finished, false, w.Action
		c.table.markChanged(e)
	}
	if !keepSlot || err.Kind == cloud.TooManyOperations {
		c.releaseSlot(w)
	}
	c.pushBack(w, err, at)
}

// turnedAway reports whether a refusal came before the cloud looked at the
// request ID, and so says nothing of an earlier attempt.
func turnedAway(kind cloud.Kind) bool {
	switch kind {
	case cloud.Transient, cloud.Busy, cloud.RateLimited, cloud.TooManyOperations, cloud.Denied, cloud.NoAccess:
		return true
	default:
		return false
	}
}

// reportWrite logs the one line of an attempt, and counts it.
func (c *Controller) reportWrite(w *write, op cloud.Operation, took time.Duration, err error) {
	request, done := CreateRoute, "Created route"
	if w.Action == cloud.Delete {
		request, done = DeleteRoute, "Deleted route"
	}
	fields := append(describe(w.step), "operation", op.ID, "took", took.Round(time.Millisecond))
	if err == nil {
		c.log.Info(done, append(fields, "result", cloud.Succeeded)...)
	} else {
		c.log.Error(err, "Could not "+string(w.Action)+" route", append(fields, "result", cloud.KindOf(err))...)
	}
	c.metrics.synced(nodeChangeTrigger, true, err)
	if c.options.Observe != nil {
		c.options.Observe(request, took, err)
	}
}

// describe returns a step's log fields. It needs no lock.
func describe(step plan.Step) []any {
	nodeName := ""
	if step.Node != nil {
		nodeName = step.Node.Name
	}
	return []any{"node", nodeName, "range", step.Route.Range.String(), "route", step.Route.Name, "nextHop", step.Route.NextHop.String(), "reason", string(step.Reason)}
}
