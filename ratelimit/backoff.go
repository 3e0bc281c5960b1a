package ratelimit

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// jitter is the largest part of a delay that is taken off at random. It is
// never added, so that Max is a promise.
const jitter = 0.2

// Backoff is a jittered delay that doubles from Initial up to Max.
type Backoff struct {
	Initial, Max time.Duration
}

// Delay returns how long to wait after the given number of failures in a row,
// counted from one.
func (b Backoff) Delay(failures int) time.Duration {
	full := min(float64(b.Initial)*math.Exp2(float64(max(failures, 1)-1)), float64(b.Max))
	return time.Duration(full * (1 - jitter*rand.Float64()))
}

// Sleep waits for d, or returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	return sleepUnless(ctx, d, nil)
}

func sleepUnless(ctx context.Context, d time.Duration, interrupt <-chan struct{}) error {
	// Under testing/synctest, Go 1.26 runs a timer that is already due on the bubble's
	// one race context, which can crash the race detector.
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-interrupt:
	case <-ctx.Done():
	}
	return ctx.Err()
}
