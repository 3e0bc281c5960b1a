package gce

import (
	"context"
	"time"

	"github.com/routepace/routepace/ratelimit"
)

// pace chooses the time between two polls. An operation is seen to end half of
// that time late on average, and each poll costs a call.
type pace struct {
	poll time.Duration
	// typical is how long operations have been taking, and zero until one has ended.
	typical time.Duration
}

func (p *pace) ended(took time.Duration) {
	if p.typical == 0 {
		p.typical = took
	}
	p.typical += (took - p.typical) / 16
}

// stuck reports whether an operation has run for too long to be about to end.
func (p *pace) stuck(age time.Duration) bool {
	return p.typical > 0 && age > max(3*p.typical, missingPolls*p.poll)
}

// load is what a late sight of an operation's end would hold up.
type load int

const (
	// unqueued: writes go out as they are needed, so the poll is all that Nodes wait for.
	unqueued load = iota
	// slotsFull: the next write waits for a slot, which stands idle until the poll.
	slotsFull
	// backlog: Nodes wait far longer for their turn, and no write waits for the poll.
	backlog
)

func (p *pace) interval(l load) time.Duration {
	quickest, slowest := p.poll/2, p.poll*7/5
	switch {
	case l == unqueued:
		return quickest
	case p.typical == 0 && l == slotsFull:
		return p.poll
	case p.typical == 0:
		return slowest
	case l == slotsFull: // leaves the slots idle for 3% of the time
		return min(max(p.typical/17, quickest), p.poll)
	}
	return min(max(p.typical/10, p.poll), slowest)
}

// slotsNearlyFull allows for those that clean-up leaves free.
func (t *tracker) slotsNearlyFull() bool {
	inUse, allowed, _ := t.provider.options.Limits.Slots.Usage()
	return 10*inUse >= 9*allowed
}

// lastOfBacklog is so few operations that the last Node is about to be ready.
const lastOfBacklog = 4 * few

// load needs t.mu.
func (t *tracker) load(now time.Time) load {
	if t.slotsNearlyFull() {
		return slotsFull
	}
	result := backlog
	for p := range t.pending {
		if p.queued && len(t.pending) > lastOfBacklog {
			return backlog
		}
		if now.Sub(p.added) < t.provider.options.Pacing.RecentOperation {
			result = unqueued
		}
	}
	return result
}

// pollList reads the list of operations whenever something needs it.
func (t *tracker) pollList(ctx context.Context) {
	// The first look is soon, since a burst waits to see who else is writing, but
	// not before a lone operation has got its wait call.
	soon := t.provider.options.Pacing.Poll / 5
	for pause := soon; ratelimit.Sleep(ctx, pause) == nil; {
		due, next := t.nextPoll()
		if due {
			_ = t.read(ctx, nil) // it has dealt with its error
		} else {
			t.nudge()
		}
		pause = time.Until(next)
	}
}

// nextPoll reports whether to read the list now, and when to ask again.
func (t *tracker) nextPoll() (due bool, next time.Time) {
	status := t.provider.options.Limits.Status(ratelimit.Write)
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	interval := t.pace.interval(t.load(now))
	// Someone else's read counts too. A change of load alone delays no poll.
	if next = t.lastRead.Add(interval); now.Sub(t.lastRead) < min(interval, t.pace.poll/2) {
		return false, next
	}
	// While sharing holds writes back, our part has to follow what others do.
	due = t.sentSinceRead && status.Ceiling < status.Configured
	for p := range t.pending {
		due = due || p.needsList()
	}
	return due && !now.Before(t.list.retryAt), now.Add(interval)
}

// nudge wakes the callers whose operations now need a wait call.
func (t *tracker) nudge() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for p := range t.pending {
		if t.needsWait(p, now) {
			select {
			case p.nudge <- struct{}{}:
			default:
			}
		}
	}
}
