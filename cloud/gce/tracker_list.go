package gce

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud"
)

// pollList reads the list of operations on every tick that something needs it.
func (t *tracker) pollList(ctx context.Context) {
	ticker := time.NewTicker(t.provider.options.Pacing.Poll)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if unseen := t.toList(); len(unseen) > 0 {
			slow := time.AfterFunc(slowPolls*t.provider.options.Pacing.Poll, func() {
				t.mu.Lock()
				t.listFailures = max(t.listFailures, maxPollFailures)
				t.mu.Unlock()
				t.nudge()
			})
			err := t.readList(ctx, unseen)
			slow.Stop()
			if ctx.Err() != nil {
				return
			}
			t.listReturned(ctx, err)
		}
		t.nudge()
	}
}

// toList returns all pending operations by ID if the list is to be read, or nil.
func (t *tracker) toList() map[string][]*pending {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.nextList) {
		return nil
	}
	needed := false
	for p := range t.pending {
		needed = needed || p.needsList()
	}
	if !needed {
		return nil
	}
	byID := make(map[string][]*pending, len(t.pending))
	for p := range t.pending {
		byID[p.op.ID] = append(byID[p.op.ID], p)
	}
	return byID
}

// readList pages back through the operations for as long as that is cheaper
// than asking singly for those that are older still.
func (t *tracker) readList(ctx context.Context, unseen map[string][]*pending) error {
	for token, pages := "", 1; ; pages++ {
		page, err := t.provider.operationsPage(ctx, resultFields, "", token)
		if err != nil {
			return err
		}
		token = page.NextPageToken

		t.mu.Lock()
		lastStarted := ""
		for _, wire := range page.Items {
			if wire == nil {
				continue
			}
			for _, p := range unseen[wire.Name] {
				p.misses = 0
				t.settle(p, wire)
			}
			delete(unseen, wire.Name)
			lastStarted = wire.InsertTime
		}
		older := olderThan(unseen, parseTime(lastStarted))
		if token != "" && len(older) > few && pages < maxOperationPages {
			t.mu.Unlock()
			continue
		}
		for _, p := range older {
			p.buried = token != ""
		}
		for _, waiters := range unseen {
			for _, p := range waiters {
				p.misses++
			}
		}
		t.mu.Unlock()
		return nil
	}
}

// olderThan returns the operations that a later page may show. The others are
// too new to be listed yet.
func olderThan(unseen map[string][]*pending, horizon time.Time) []*pending {
	var older []*pending
	for _, waiters := range unseen {
		for _, p := range waiters {
			if p.needsList() && (horizon.IsZero() || !p.op.Started.After(horizon)) {
				older = append(older, p)
			}
		}
	}
	return older
}

func (t *tracker) listReturned(ctx context.Context, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pacing := t.provider.options.Pacing
	wasBroken := t.listFailures >= maxPollFailures
	switch {
	case err == nil:
		t.listFailures = 0
	case cloud.KindOf(err) == cloud.RateLimited:
		// The bucket's gate paces the next try, and wait calls would fare no better.
	case mayPass(err):
		t.listFailures++
		t.nextList = time.Now().Add(pacing.PollRetry.Delay(t.listFailures) - pacing.Poll)
	default:
		t.listFailures = maxPollFailures
		t.nextList = time.Now().Add(pacing.LongPoll)
	}
	if !wasBroken && t.listFailures >= maxPollFailures {
		klog.FromContext(ctx).Error(err, "Cannot list operations; following each one singly, which is slower")
	}
}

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
