package generic

import (
	"cmp"
	"sync"
	"time"

	"github.com/routepace/routepace/cloud"
)

const (
	// refusalTime is more than a refusal for a lock takes. A slower one is a failed batch.
	refusalTime = 2 * time.Second
	// firstTurn is the length of a turn until a write has succeeded.
	firstTurn = 2 * time.Second
	maxTurn   = 10 * time.Second
	// maxLine bounds the wait after a fault that only looked like a lock.
	maxLine = 5 * time.Minute
)

// turns lines up writes that collide on a cloud that takes one at a time, as hcloud
// does. With backoff alone they would go on colliding, and leave the lock idle in between.
type turns struct {
	mu      sync.Mutex
	running int
	// length is that of the last write that succeeded, with some slack.
	length time.Duration
	// last is the latest turn that has been given out.
	last time.Time
}

func (t *turns) begin() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running++
}

// end notes how a write ended. If it has collided with another of ours, its error
// is given the time until its turn.
func (t *turns) end(err *cloud.Error, began, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running--
	took := now.Sub(began)
	if err == nil {
		t.length = min(took+took/4, maxTurn)
		return
	}
	if err.Kind != cloud.Busy || err.RetryAfter > 0 || t.running == 0 || took > refusalTime {
		return
	}
	if wait := max(t.last.Sub(now), 0) + cmp.Or(t.length, firstTurn); wait <= maxLine {
		t.last, err.RetryAfter = now.Add(wait), wait
	}
}
