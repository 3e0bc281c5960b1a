package ratelimit

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// Requests that leave evenly do not arrive evenly. Refilling this much
	// slower keeps a minute inside its budget as the server counts it, with up
	// to 300 ms of bunching.
	refillMargin = 0.995

	cutFactor = 0.5 // of the rate, at the start of each episode of refusals
	minFactor = 0.1 // of the ceiling, however many episodes follow each other
)

// bucket is a token bucket behind a gate.
type bucket struct {
	gate     *Gate
	recovery time.Duration

	// turn is held by the one caller who waits for tokens. The others queue for
	// it, so that a pause or a new rate applies to them too.
	turn chan struct{}

	mu       sync.Mutex
	limiter  *rate.Limiter
	ceiling  Budget
	cut      float64   // the part of the ceiling that was left by the last cut
	reopened time.Time // when recovery began; zero while the gate is closed
	// A call pays restricted as well, which is nil without a restriction. Since
	// limiter saves up meanwhile, a brief restriction costs no tokens.
	restricted  *rate.Limiter
	restriction Restriction
	retuned     signal
}

func newBucket(budget Budget, pacing Pacing) *bucket {
	return &bucket{
		gate:     NewGate(pacing.Probe),
		recovery: pacing.Recovery,
		turn:     make(chan struct{}, 1),
		limiter:  rate.NewLimiter(rate.Limit(budget.QPS*refillMargin), budget.Burst),
		ceiling:  budget,
		cut:      1,
	}
}

// wait blocks until cost tokens are paid and the gate admits the caller.
func (b *bucket) wait(ctx context.Context, cost int) (Pass, error) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return Pass{}, ctx.Err()
	}
	var pass Pass
	for ctx.Err() == nil {
		if !b.gate.Admits(pass) {
			var err error
			if pass, err = b.gate.Wait(ctx); err != nil {
				return Pass{}, err
			}
		}
		delay, retuned, err := b.take(time.Now(), cost)
		if err != nil || delay == 0 {
			return pass, err
		}
		if err := sleepUnless(ctx, delay, retuned); err != nil {
			return Pass{}, err
		}
	}
	return Pass{}, ctx.Err()
}

// take pays cost tokens, or returns how long to wait before trying again and
// what cuts that wait short.
func (b *bucket) take(now time.Time, cost int) (time.Duration, <-chan struct{}, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cost > b.ceiling.Burst {
		return 0, nil, fmt.Errorf("a call that costs %d tokens cannot be paid from a burst of %d", cost, b.ceiling.Burst)
	}
	b.retune(now)
	seconds := secondsUntil(b.limiter, now, cost)
	if b.restricted != nil {
		seconds = max(seconds, secondsUntil(b.restricted, now, min(cost, b.restricted.Burst())))
	}
	if seconds > 0 {
		// Look again within the recovery time, since the rate may rise meanwhile.
		return time.Duration(min(seconds, b.recovery.Seconds())*float64(time.Second)) + time.Microsecond, b.retuned.next(), nil
	}
	b.limiter.ReserveN(now, cost)
	if b.restricted != nil {
		b.restricted.ReserveN(now, min(cost, b.restricted.Burst()))
	}
	return 0, nil, nil
}

func secondsUntil(limiter *rate.Limiter, now time.Time, tokens int) float64 {
	return (float64(tokens) - limiter.TokensAt(now)) / float64(limiter.Limit())
}

// factor returns the part of the ceiling in force. It needs b.mu.
func (b *bucket) factor(now time.Time) float64 {
	if b.reopened.IsZero() {
		return b.cut
	}
	recovered := min(float64(now.Sub(b.reopened))/float64(b.recovery), 1)
	return b.cut + (1-b.cut)*recovered
}

// retune needs b.mu.
func (b *bucket) retune(now time.Time) {
	b.limiter.SetLimitAt(now, rate.Limit(b.ceiling.QPS*b.factor(now)*refillMargin))
	b.limiter.SetBurstAt(now, b.ceiling.Burst)
}

func (b *bucket) setCeiling(ceiling Budget) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ceiling = ceiling
	b.retune(time.Now())
	b.retuned.fire()
}

func (b *bucket) restrict(r Restriction) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch now := time.Now(); {
	case r == b.restriction:
		return
	case !(r.QPS > 0):
		b.restricted = nil
	case b.restricted == nil, b.restricted.TokensAt(now) >= float64(b.restricted.Burst()):
		// A bucket that nobody has drawn on stays full, whatever its new size.
		b.restricted = rate.NewLimiter(rate.Limit(r.QPS), max(r.Burst, 1))
	default:
		b.restricted.SetLimitAt(now, rate.Limit(r.QPS))
		b.restricted.SetBurstAt(now, max(r.Burst, 1))
	}
	b.restriction = r
	b.retuned.fire()
}

// refused closes the gate. Only the first refusal of an episode cuts the rate:
// the rest are echoes of calls that were already under way.
func (b *bucket) refused(reason error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.gate.Close(reason) {
		now := time.Now()
		b.cut, b.reopened = max(b.factor(now)*cutFactor, minFactor), time.Time{}
		b.retune(now)
	}
}

func (b *bucket) answered(pass Pass) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.gate.Open(pass) {
		b.reopened = time.Now()
	}
}

// status takes what to call the ceiling, if that is below the configured rate.
func (b *bucket) status(configured float64, ceilingReason string) Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	status := Status{
		Configured: configured, Ceiling: b.ceiling.QPS, Current: b.ceiling.QPS * b.factor(now),
		Limit: ceilingReason, Waiting: len(b.turn) > 0, Saved: b.limiter.TokensAt(now),
	}
	if status.Current < status.Ceiling && status.Limit == "" {
		status.Limit = "a refusal has cut the rate, which is working back up to its flag"
	}
	if b.restricted != nil {
		if b.restriction.QPS < status.Current {
			status.Current, status.Limit = b.restriction.QPS, b.restriction.Reason
		}
		status.Ceiling = min(status.Ceiling, b.restriction.QPS)
		status.Saved = min(status.Saved, b.restricted.TokensAt(now))
	}
	if !b.gate.Deserted() {
		status.Refusal = b.gate.Reason()
	}
	return status
}
