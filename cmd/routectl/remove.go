package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// result is what became of a route.
type result string

const (
	deleted result = "deleted" // by us or, meanwhile, by someone else
	failed  result = "failed"
	unknown result = "unknown" // its delete was sent, and we stopped before its end
	pending result = "pending" // chosen, but not deleted
	kept    result = "kept"
)

type outcome struct {
	result result
	err    error
}

const (
	// An unanswered delete may be running, so it keeps its slot for this many
	// attempts. No longer, or a few routes that always fail could hold every slot.
	attemptsWithSlot = 3
	// stallCheck is how often the remover asks itself whether to give up.
	stallCheck = time.Second
)

var errSpared = errors.New("the route is no longer to be deleted")

// remover deletes routes within the budgets.
type remover struct {
	*app
	stillDoomed func(context.Context, cloud.Route) (bool, error)

	// sending ends when no more deletes may leave. Those that have are still followed.
	sending context.Context
	stop    context.CancelCauseFunc
	// turn lets one new delete at a time wait for its slot and its token, so that
	// the last check of its route is recent, and slots stand for real operations.
	turn chan struct{}

	mu       sync.Mutex
	results  map[result]int
	unsent   int // deletes that hold a slot and have not left
	running  int
	accepted bool // at least one delete has been
	// refusal is the last failure since the cloud accepted or finished a delete,
	// and refusedSince the time of the first.
	refusal      *cloud.Error
	refusedSince time.Time
}

// removeAll returns an outcome for each route, and why it stopped early, if it did.
func (r *remover) removeAll(ctx context.Context, routes []cloud.Route) ([]outcome, error) {
	r.sending, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.turn, r.results = make(chan struct{}, 1), map[result]int{}
	defer r.showProgress(len(routes))()
	go r.stopIfStalled()

	outcomes := make([]outcome, len(routes))
	var deletes sync.WaitGroup
	for i, route := range routes {
		deletes.Go(func() {
			outcomes[i] = (&removal{remover: r, route: route, tries: attempts{app: r.app}}).run(ctx)
			r.locked(func() { r.results[outcomes[i].result]++ })
		})
	}
	deletes.Wait()
	return outcomes, context.Cause(r.sending)
}

func (r *remover) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// stopIfStalled ends a run in which the cloud takes nothing. Without it each of
// thousands of routes would use up a timeout of its own. It waits one check longer
// than a route does, so that the last route, failing alone, is reported as failed.
func (r *remover) stopIfStalled() {
	for ratelimit.Sleep(r.sending, stallCheck) == nil {
		r.locked(func() {
			if r.refusal != nil && r.running == 0 && time.Since(r.refusedSince) > r.retryTimeout+stallCheck {
				r.stop(fmt.Errorf("the cloud accepts no delete: %w", r.gaveUp(r.refusal)))
			}
		})
	}
}

// removal is the delete of one route, through all its attempts.
type removal struct {
	*remover
	route     cloud.Route
	requestID string
	hasSlot   bool
	// unanswered is set while the delete with requestID may or may not be running.
	unanswered bool
	// tries counts the failures that may be this route's own fault.
	tries attempts
}

func (d *removal) run(ctx context.Context) outcome {
	defer d.releaseSlot()
	for {
		op, err := d.send(ctx)
		accepted := err == nil
		if accepted {
			err = d.follow(ctx, op)
		}
		switch {
		case err == nil, d.isGone(ctx, err, accepted):
			return outcome{result: deleted}
		case accepted && ctx.Err() != nil:
			return outcome{result: unknown}
		case errors.Is(err, errOperationTimeout):
			return outcome{failed, fmt.Errorf("%w (%v)", err, d.settings.OperationTimeout)}
		case errors.Is(err, errSpared) && !d.unanswered:
			return outcome{result: kept}
		case errors.Is(err, errSpared), d.sending.Err() != nil:
			return d.abandoned()
		}
		pause, final := d.setback(cloud.AsError(err), accepted)
		if final != nil {
			return outcome{failed, final}
		}
		if ratelimit.Sleep(d.sending, pause) != nil {
			return d.abandoned()
		}
	}
}

func (d *removal) abandoned() outcome {
	if d.unanswered {
		return outcome{result: unknown}
	}
	return outcome{result: pending}
}

func (d *removal) releaseSlot() {
	if d.hasSlot {
		d.hasSlot = false
		d.limits.Slots.Release()
	}
}

// takeSlot returns the function to call once the delete has left, or never will.
func (d *removal) takeSlot() (left func(), err error) {
	if d.hasSlot { // whoever has the turn may be waiting for this very slot
		return func() {}, nil
	}
	select {
	case d.turn <- struct{}{}:
	case <-d.sending.Done():
		return nil, d.sending.Err()
	}
	if err := d.limits.Slots.Acquire(d.sending); err != nil {
		<-d.turn
		return nil, err
	}
	d.hasSlot = true
	d.locked(func() { d.unsent++ })
	return sync.OnceFunc(func() {
		d.locked(func() { d.unsent-- })
		<-d.turn
	}), nil
}

func (d *removal) send(ctx context.Context) (cloud.Operation, error) {
	left, err := d.takeSlot()
	if err != nil {
		return cloud.Operation{}, err
	}
	defer left()
	if !d.unanswered {
		d.requestID = uuid.NewString()
	}
	if err := d.recheck(ctx); err != nil {
		return cloud.Operation{}, err
	}
	// Stopping ends the wait for a token, but not a request that has left.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	detach := context.AfterFunc(d.sending, cancel)
	defer detach()
	op, err := d.cloud.Send(ctx, cloud.Write{Action: cloud.Delete, Route: d.route, RequestID: d.requestID, BeforeSend: func() error {
		defer left()
		detach()
		if err := d.sending.Err(); err != nil {
			return err
		}
		return d.recheck(ctx) // the token may have been long in coming
	}})
	switch failure := cloud.AsError(err); {
	case failure == nil:
		d.unanswered = false
	case failure.Effect == cloud.Unanswered:
		d.unanswered = true
	case failure.Effect == cloud.Unclear:
		d.unanswered = false // any other refusal comes before the request ID is looked at
	}
	return op, err
}

func (d *removal) recheck(ctx context.Context) error {
	doomed, err := d.stillDoomed(ctx, d.route)
	if err != nil {
		d.stop(err)
	} else if !doomed {
		return errSpared
	}
	return err
}

var errOperationTimeout = errors.New("the operation is still running after --route-operation-timeout")

func (d *removal) follow(ctx context.Context, op cloud.Operation) error {
	d.locked(func() { d.running, d.accepted, d.refusal = d.running+1, true, nil })
	ctx, cancel := context.WithTimeoutCause(ctx, d.settings.OperationTimeout, errOperationTimeout)
	defer cancel()
	err := d.cloud.Wait(ctx, op)
	d.locked(func() { d.running, d.refusal = d.running-1, nil })
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// isGone reports whether a failure means that the route does not exist. Once the
// delete is accepted, it may be only its operation that was not found.
func (d *removal) isGone(ctx context.Context, err error, accepted bool) bool {
	if cloud.KindOf(err) != cloud.NotFound {
		return false
	}
	if !accepted {
		return true
	}
	_, err = d.cloud.Get(ctx, d.route.Name)
	return errors.Is(err, cloud.ErrNoRoute)
}

// setback responds to a failure. It returns the pause before the next attempt,
// or else the error that ends them.
func (d *removal) setback(err *cloud.Error, accepted bool) (pause time.Duration, final error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch err.Kind {
	case cloud.TooManyOperations:
		d.releaseSlot()
		inUse, _, _ := d.limits.Slots.Usage()
		d.limits.Slots.Shrink(inUse - d.unsent)
	case cloud.RateLimited, cloud.Transient, cloud.Busy, cloud.Conflict, cloud.NotFound:
	default:
		// A denial after other deletes were accepted is about this route alone.
		if err.Kind == cloud.NoAccess || err.Kind == cloud.Denied && !d.accepted {
			d.stop(d.advise(err))
		}
		return 0, d.advise(err)
	}
	if !d.unanswered || d.tries.failures+1 >= attemptsWithSlot {
		d.releaseSlot()
	}
	if d.refusal == nil {
		d.refusedSince = time.Now()
	}
	d.refusal = err
	if !accepted && (err.Kind == cloud.RateLimited || err.Kind == cloud.TooManyOperations) {
		return 0, nil // no fault of this route's, and the limits now pace it
	}
	return d.tries.after(err)
}
