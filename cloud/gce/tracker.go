package gce

import (
	"context"
	"sync"
	"time"

	compute "google.golang.org/api/compute/v1"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/gce/internal/oplog"
	"github.com/routepace/routepace/ratelimit"
)

const (
	// few is how many operations are worth a wait call each. A wait answers at
	// once but costs two tokens; a list page costs one and reports on 500.
	few = 3
	// After maxPollFailures in a row, a way of asking counts as broken.
	maxPollFailures = 3
)

// tracker follows all pending operations: singly while they are few or the list
// cannot show them, and otherwise by polling the list of operations.
type tracker struct {
	provider *Provider
	// waitGate paces wait calls while they all fail.
	waitGate *ratelimit.Gate
	// waitTurn lets one wait call at a time queue for tokens, so that a crowd of
	// them cannot keep the list waiting.
	waitTurn chan struct{}

	// readTurn is held by the one read of the list that is under way.
	readTurn chan struct{}

	mu            sync.Mutex
	pending       map[*pending]struct{}
	arrivals      [few + 1]time.Time // of the latest operations, oldest first
	stopPolling   context.CancelFunc // set exactly while something is pending
	waitFailures  int                // in a row
	pace          pace
	log           *oplog.Log
	list          listHealth
	lastRead      time.Time // when it began
	sentSinceRead bool
}

// pending is one operation that a caller waits for. The tracker's lock guards it.
type pending struct {
	op     cloud.Operation // Done once there is a result
	finish context.CancelFunc
	nudge  chan struct{} // tells the caller to ask singly

	added, listedAt time.Time

	queued   bool // other writes were waiting for a token or a slot
	missing  bool // the list has long failed to show it
	buried   bool // older than the pages that we read
	watched  bool // a wait call is open for it
	troubled bool // its last wait call failed or returned early
	stranded bool // that call failed, so the next read digs for it
}

func newTracker(provider *Provider) *tracker {
	pacing := provider.options.Pacing
	return &tracker{
		provider: provider,
		waitGate: ratelimit.NewGate(pacing.PollRetry),
		waitTurn: make(chan struct{}, 1),
		readTurn: make(chan struct{}, 1),
		pending:  map[*pending]struct{}{},
		pace:     pace{poll: pacing.Poll},
		log:      oplog.New(provider.prefix, pacing.RecentOperation),
	}
}

// wait returns the result of an operation.
func (t *tracker) wait(ctx context.Context, op cloud.Operation) error {
	untilDone, finish := context.WithCancel(ctx)
	defer finish()
	now := time.Now()
	p := &pending{op: op, finish: finish, nudge: make(chan struct{}, 1), added: now, listedAt: now}
	p.queued = t.slotsNearlyFull() || t.provider.options.Limits.Status(ratelimit.Write).Saved < 1
	t.add(ctx, p)
	t.askSingly(untilDone, p)
	if op := t.remove(p); op.Done {
		return op.Err
	}
	return ctx.Err()
}

func (t *tracker) add(ctx context.Context, p *pending) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending[p] = struct{}{}
	if ended, ok := t.log.Ended(p.op.ID); ok {
		p.op = ended
		p.finish()
	}
	copy(t.arrivals[:], t.arrivals[1:])
	t.arrivals[few] = p.added
	if t.stopPolling == nil {
		// Polling serves every caller, so it lasts until the last one leaves.
		ctx, t.stopPolling = context.WithCancel(context.WithoutCancel(ctx))
		go t.pollList(ctx)
	}
}

func (t *tracker) remove(p *pending) cloud.Operation {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.pending, p)
	if len(t.pending) == 0 {
		t.stopPolling()
		t.stopPolling = nil
	}
	return p.op
}

// needsWait reports whether an operation is to be asked for singly. It needs t.mu.
func (t *tracker) needsWait(p *pending, now time.Time) bool {
	if p.buried || p.missing || t.list.broken() {
		return true
	}
	// A stream of quick operations keeps few pending, and is still cheaper by list,
	// unless the slots are so few that the list's interval would set its pace.
	_, slots, _ := t.provider.options.Limits.Slots.Usage()
	streaming := slots > few && now.Sub(t.arrivals[0]) < 2*t.provider.options.Pacing.Poll
	return len(t.pending) <= few && !streaming
}

// needsList reports whether an operation is a reason to read the list.
func (p *pending) needsList() bool {
	return !p.op.Done && !p.buried && (!p.watched || p.troubled)
}

// settle records what the cloud said of an operation. It needs t.mu.
func (t *tracker) settle(p *pending, wire *compute.Operation) {
	if wire.Status == statusDone && !p.op.Done {
		p.op = t.provider.operation(wire, p.op.Action, p.op.RouteName)
		p.finish()
		if took := timeTaken(wire); took > 0 && p.op.Err == nil {
			t.pace.ended(took)
		}
	}
}

// timeTaken is by the cloud's clock, and zero if unknown.
func timeTaken(wire *compute.Operation) time.Duration {
	start, end := parseTime(wire.InsertTime), parseTime(wire.EndTime)
	if start.IsZero() {
		return 0
	}
	return min(max(end.Sub(start), 0), 24*time.Hour)
}

// askSingly makes wait calls for one operation whenever it needs them, until ctx ends.
func (t *tracker) askSingly(ctx context.Context, p *pending) {
	retry := t.provider.options.Pacing.PollRetry
	for attempts, notFound := 0, 0; ctx.Err() == nil; {
		pass, ok := t.takeTurn(ctx, p)
		if !ok {
			continue
		}
		endTurn := sync.OnceFunc(func() { <-t.waitTurn })
		sent := time.Now()
		untilRenewal, stop := t.untilRenewal(ctx, p)
		wire, err := t.provider.waitOnce(untilRenewal, p.op.ID, func() error {
			sent = time.Now()
			t.mu.Lock()
			defer t.mu.Unlock()
			p.watched = true
			endTurn()
			return nil
		})
		endTurn()
		abandoned := err != nil && untilRenewal.Err() != nil
		if stop(); abandoned {
			continue
		}
		if cloud.KindOf(err) == cloud.NotFound {
			notFound++
		}
		attempts++
		pause := retry.Delay(attempts) - time.Since(sent)
		t.waitReturned(ctx, p, pass, waitResult{wire: wire, err: err, early: pause > 0, gone: notFound > 1})
		_ = ratelimit.Sleep(ctx, pause)
	}
}

// untilRenewal returns the context of a wait call. One that hangs looks like one
// that waits, and without the list nothing else would show the operation's end.
// So while calls are cheap, and the operation is young, it is sent again sooner.
func (t *tracker) untilRenewal(ctx context.Context, p *pending) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	longPoll := t.provider.options.Pacing.LongPoll
	timer := time.AfterFunc(longPoll/6, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if p.watched && t.list.failures > 0 && len(t.pending) <= few && time.Since(p.added) < longPoll {
			p.watched = false
			cancel()
		}
	})
	return ctx, func() { timer.Stop(); cancel() }
}

// takeTurn blocks until the operation may have a wait call, or has to look again.
func (t *tracker) takeTurn(ctx context.Context, p *pending) (ratelimit.Pass, bool) {
	needed := func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.needsWait(p, time.Now())
	}
	if !needed() {
		select {
		case <-p.nudge:
		case <-ctx.Done():
		}
		return ratelimit.Pass{}, false
	}
	select {
	case t.waitTurn <- struct{}{}:
	case <-ctx.Done():
		return ratelimit.Pass{}, false
	}
	if needed() {
		if pass, err := t.waitGate.Wait(ctx); err == nil {
			return pass, true
		}
	}
	<-t.waitTurn
	return ratelimit.Pass{}, false
}

type waitResult struct {
	wire  *compute.Operation
	err   error
	early bool
	gone  bool // not found twice: once could be an operation that is too new
}

func (t *tracker) waitReturned(ctx context.Context, p *pending, pass ratelimit.Pass, result waitResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.watched, p.troubled = false, result.early || result.err != nil
	if p.stranded = result.err != nil && cloud.KindOf(result.err) != cloud.NotFound; p.stranded {
		p.buried = false
		if t.waitFailures++; t.waitFailures >= maxPollFailures && t.waitGate.Close(result.err) {
			klog.FromContext(ctx).Error(result.err, "Cannot wait for operations; they are still running")
		}
		return
	}
	t.waitFailures = 0
	t.waitGate.Open(pass)
	switch {
	case result.err == nil:
		t.settle(p, result.wire)
	case result.gone && !p.op.Done:
		p.op.Done, p.op.Err = true, result.err
		p.finish()
	}
}
