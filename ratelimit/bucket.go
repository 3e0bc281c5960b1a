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
		delay, err := b.take(time.Now(), cost)
		if err != nil || delay == 0 {
			return pass, err
		}
		if err := Sleep(ctx, delay); err != nil {
			return Pass{}, err
		}
	}
	return Pass{}, ctx.Err()
}

// take pays cost tokens, or returns how long to wait before trying again.
func (b *bucket) take(now time.Time, cost int) (time.Duration, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cost > b.ceiling.Burst {
		return 0, fmt.Errorf("a call that costs %d tokens cannot be paid from a burst of %d", cost, b.ceiling.Burst)
	}
	b.retune(now)
	if b.limiter.AllowN(now, cost) {
		return 0, nil
	}
	seconds := (float64(cost) - b.limiter.TokensAt(now)) / float64(b.limiter.Limit())
	// Look again within the recovery time, since the rate may rise meanwhile.
	return time.Duration(min(seconds, b.recovery.Seconds())*float64(time.Second)) + time.Microsecond, nil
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

func (b *bucket) rates() (ceiling, current float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ceiling.QPS, b.ceiling.QPS * b.factor(time.Now())
}
