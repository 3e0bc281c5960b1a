package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/routepace/routepace/ratelimit"
)

// How often progress is shown, on a terminal and elsewhere.
const (
	barInterval  = 200 * time.Millisecond
	lineInterval = 10 * time.Second
)

// progress shows how far the deletes have come, and what they wait for.
type progress struct {
	done, failed atomic.Int64
	// end shows the final state, and returns when nothing more will be written.
	end func()
}

func (p *progress) add(r result) {
	if r == failed {
		p.failed.Add(1)
	}
	if r != pending && r != unknown {
		p.done.Add(1)
	}
}

func (a *app) startProgress(total int) *progress {
	p := &progress{}
	interval, finish := lineInterval, func() {}
	show := func() { fmt.Fprintf(a.stderr, "%d of %d done, %s\n", p.done.Load(), total, p.status(a.limits)) }
	if a.terminal {
		bar := progressbar.NewOptions(total, progressbar.OptionSetWriter(a.stderr), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20), progressbar.OptionShowDescriptionAtLineEnd())
		interval, finish = barInterval, func() { fmt.Fprintln(a.stderr) }
		show = func() {
			bar.Describe(p.status(a.limits))
			_ = bar.Set64(p.done.Load()) // a bar that cannot be drawn is no reason to stop
		}
	} else {
		fmt.Fprintf(a.stderr, "Deleting %s\n", count(total, "route"))
	}

	ctx, stop := context.WithCancel(context.Background())
	var shown sync.WaitGroup
	shown.Go(func() {
		for ratelimit.Sleep(ctx, interval) == nil {
			show()
		}
		show()
		finish()
	})
	p.end = func() {
		stop()
		shown.Wait()
	}
	return p
}

func (p *progress) status(limits *ratelimit.Limits) string {
	inUse, allowed, ceiling := limits.Slots.Usage()
	status := fmt.Sprintf("%d failed, %d under way", p.failed.Load(), inUse)
	switch {
	case limits.Status(ratelimit.Write).Refusal != nil:
		return status + ", waiting for rate quota"
	case allowed < ceiling:
		return fmt.Sprintf("%s, the cloud allows %d", status, allowed)
	}
	return status
}
