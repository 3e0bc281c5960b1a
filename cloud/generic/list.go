package generic

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/internal/outcome"
	"github.com/routepace/routepace/ratelimit"
)

// gatherTime is how long a list waits for more callers. The controller's gets
// come in bursts, and each would otherwise cost a list of the whole cluster.
const gatherTime = 20 * time.Millisecond

// lister runs one list at a time. Callers share a list only if it begins after
// they asked, so none sees a state older than its question.
type lister struct {
	options Options
	turn    chan struct{} // holds a value while a list runs

	mu sync.Mutex
	// next is the list that has not begun yet, if anyone waits for one.
	next *round
	// latest is the last good list, other people's routes included, less the
	// routes written since it began.
	latest snapshot
	// owned holds the names that are known to be the cluster's.
	owned map[string]bool
	// written holds the names written since the running list began. It is nil
	// between lists.
	written map[string]bool
}

// round is one list. Its other fields may be read once done is closed.
type round struct {
	done  chan struct{}
	found snapshot
	err   error
	// abandoned is set if the caller who ran it left, which is no answer to the rest.
	abandoned bool
}

func newLister(options Options) *lister {
	return &lister{options: options, turn: make(chan struct{}, 1), owned: map[string]bool{}}
}

// list returns a fresh snapshot of the cluster's routes, which the caller must not change.
func (l *lister) list(ctx context.Context) (snapshot, error) {
	for ctx.Err() == nil {
		r, first := l.join()
		if first {
			r.found, r.err = l.run(ctx, r)
			r.abandoned = ctx.Err() != nil
			close(r.done)
		}
		select {
		case <-r.done:
			if !r.abandoned {
				return r.found, r.err
			}
		case <-ctx.Done():
		}
	}
	return nil, failure(ctx.Err(), cloud.NoEffect)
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

func (l *lister) run(ctx context.Context, r *round) (snapshot, error) {
	defer l.seal(r)
	if err := ratelimit.Sleep(ctx, gatherTime); err != nil {
		return nil, failure(err, cloud.NoEffect)
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, failure(ctx.Err(), cloud.NoEffect)
	}
	call := &ratelimit.Call{Class: ratelimit.Read, Cost: 1}
	if err := l.options.Limits.Admit(ctx, call); err != nil {
		return nil, failure(err, cloud.NoEffect)
	}

	l.seal(r)
	l.begin()
	found, err := l.ask(ctx)
	err = failure(err, cloud.NoEffect)
	outcome.Report(l.options.Limits, call, err)
	return l.end(found), err
}

// ask gives up at the timeout even if the cloud's code ignores its context.
func (l *lister) ask(ctx context.Context) (snapshot, error) {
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
			return newSnapshot(originals), nil
		}
		if ctx.Err() == nil {
			return nil, fmt.Errorf("listing routes: %w", err)
		}
	case <-ctx.Done():
	}
	return nil, context.Cause(ctx)
}

func (l *lister) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written = map[string]bool{}
}

// end takes in the result of a list, which is nil if it failed, and returns the
// cluster's part of it.
func (l *lister) end(found snapshot) snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	written := l.written
	if l.written = nil; found == nil {
		return nil
	}
	ours, owned := snapshot{}, maps.Clone(written)
	for name, route := range found {
		if l.owned[name] || l.options.Owns(route.Range, route.originals[0].TargetNode) {
			ours[name], owned[name] = route, true
		}
	}
	maps.DeleteFunc(found, func(name string, _ listedRoute) bool { return written[name] })
	l.latest, l.owned = found, owned
	return ours
}

// known returns the cloud's own values for a route, unless it has been written
// since it was last listed.
func (l *lister) known(name string) []*cloudprovider.Route {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest[name].originals
}

// wrote drops what lists have said of a route that has just been written.
func (l *lister) wrote(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.latest, name)
	l.owned[name] = true
	if l.written != nil {
		l.written[name] = true
	}
}
