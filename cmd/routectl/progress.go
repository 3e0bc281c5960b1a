package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routepace/routepace/ratelimit"
)

// How often progress is shown, on a terminal and elsewhere.
const (
	barInterval  = 200 * time.Millisecond
	lineInterval = 10 * time.Second
)

// showProgress shows how far the deletes have come, and what they wait for. The
// function that it returns shows the final state, after which nothing more is written.
func (r *remover) showProgress(total int) (end func()) {
	interval, show := lineInterval, func(done int, status string) { page{r.stderr}.line("%d of %d done, %s", done, total, status) }
	if r.terminal {
		bar := progressbar.NewOptions(total, progressbar.OptionSetWriter(r.stderr), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20), progressbar.OptionShowDescriptionAtLineEnd())
		interval, show = barInterval, func(done int, status string) {
			bar.Describe(status)
			_ = bar.Set(done) // a bar that cannot be drawn is no reason to stop
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	var shown sync.WaitGroup
	shown.Go(func() { wait.Until(func() { show(r.status()) }, interval, ctx.Done()) })
	return func() {
		stop()
		shown.Wait()
		if show(r.status()); r.terminal {
			fmt.Fprintln(r.stderr)
		}
	}
}

func (r *remover) status() (done int, status string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	inUse, allowed, ceiling := r.limits.Slots.Usage()
	status = fmt.Sprintf("%d failed, %d under way", r.results[failed], inUse)
	if r.limits.Status(ratelimit.Write).Refusal != nil {
		status += ", waiting for rate quota"
	} else if allowed < ceiling {
		status += fmt.Sprintf(", the cloud allows %d", allowed)
	}
	return r.results[deleted] + r.results[failed] + r.results[kept], status
}
