package generic

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/internal/outcome"
	"github.com/routepace/routepace/ratelimit"
)

const (
	// gatherTime is how long a list waits for more callers. The controller's gets
	// come in bursts, and each would otherwise cost a list of the whole cluster.
	gatherTime = 20 * time.Millisecond
	// shortPause comes before the first list that checks on a write, and longPause
	// before each further one.
	shortPause = time.Second
	longPause  = 5 * time.Second
	// restFactor keeps such lists to a fifth of the time, where lists are slow.
	restFactor = 4
	maxRest    = 15 * time.Second
)

// lister runs one list at a time, and enters each in the ledger. Callers share a
// list only if it begins after they asked, so none sees a state older than its question.
type lister struct {
	options Options
	ledger  *ledger
	turn    chan struct{} // holds a value while a list runs
	// checking is set while a list for checkSoon has yet to be asked for.
	checking atomic.Bool

	mu sync.Mutex
	// next is the list that has not begun yet, if anyone waits for one.
	next *round
	// ended and took are those of the last list, good or bad.
	ended time.Time
	took  time.Duration
}

// round is one list. Its other fields may be read once done is closed.
type round struct {
	done chan struct{}
	err  error
	// abandoned is set if the caller who ran it left, which is no answer to the rest.
	abandoned bool
}

func newLister(options Options, ledger *ledger) *lister {
	return &lister{options: options, ledger: ledger, turn: make(chan struct{}, 1)}
}

// list brings the ledger up to date.
func (l *lister) list(ctx context.Context) error {
	for ctx.Err() == nil {
		r, first := l.join()
		if first {
			r.err = l.run(ctx, r)
			r.abandoned = ctx.Err() != nil
			close(r.done)
		}
		select {
		case <-r.done:
			if !r.abandoned {
				return r.err
			}
		case <-ctx.Done():
		}
	}
	return failure(ctx.Err(), cloud.NoEffect)
}

// listAfter lists once a pause has passed since the last list. All who poll thus
// wake together, and share one.
func (l *lister) listAfter(ctx context.Context, pause time.Duration) error {
	l.rest(ctx, pause)
	return l.list(ctx)
}

// checkSoon lists in the background. Until a list has shown a new route, its
// loss cannot be told from a list that lags.
func (l *lister) checkSoon(ctx context.Context) {
	if l.checking.Swap(true) {
		return
	}
	go func() {
		l.rest(ctx, shortPause)
		l.checking.Store(false)
		_ = l.list(ctx) // the periodic list reports a failure
	}()
}

func (l *lister) rest(ctx context.Context, pause time.Duration) {
	l.mu.Lock()
	until := l.ended.Add(max(pause, min(restFactor*l.took, maxRest)))
	l.mu.Unlock()
	_ = ratelimit.Sleep(ctx, time.Until(until)) // the list that follows sees the context too
}

func (l *lister) join() (r *round, first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first = l.next == nil; first {
		l.next = &round{done: make(chan struct{})}
	}
	return l.next, first
}

// seal makes later callers wait for another round.
func (l *lister) seal(r *round) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next == r {
		l.next = nil
	}
}

func (l *lister) run(ctx context.Context, r *round) error {
	defer l.seal(r)
	if err := ratelimit.Sleep(ctx, gatherTime); err != nil {
		return failure(err, cloud.NoEffect)
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return failure(ctx.Err(), cloud.NoEffect)
	}
	call := &ratelimit.Call{Class: ratelimit.Read, Cost: 1}
	if err := l.options.Limits.Admit(ctx, call); err != nil {
		return failure(err, cloud.NoEffect)
	}

	l.seal(r)
	began := time.Now()
	originals, err := l.ask(ctx)
	outcome.Report(l.options.Limits, call, err)
	if err == nil {
		l.ledger.listed(sightings(originals), began, time.Now())
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended, l.took = time.Now(), time.Since(began)
	return err
}

// ask gives up at the timeout even if the cloud's code ignores its context.
func (l *lister) ask(ctx context.Context) ([]*cloudprovider.Route, error) {
	timedOut := fmt.Errorf("listing routes: %w (--route-request-timeout is %v)", ratelimit.ErrTimeout, l.options.RequestTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, l.options.RequestTimeout, timedOut)
	defer cancel()

	var originals []*cloudprovider.Route
	answer := make(chan error, 1)
	go func() {
		answer <- guarded(ctx, "ListRoutes", func() (err error) {
			originals, err = l.options.Routes.ListRoutes(ctx, l.options.ClusterName)
			return err
		})
	}()
	select {
	case err := <-answer:
		if err == nil {
			return originals, nil
		}
		if ctx.Err() == nil {
			return nil, sorted(ctx, l.options, fmt.Errorf("listing routes: %w", err), cloud.NoEffect)
		}
	case <-ctx.Done():
	}
	return nil, failure(context.Cause(ctx), cloud.NoEffect)
}
