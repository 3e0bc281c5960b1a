package controller

import (
	"context"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routepace/routepace/controller/internal/nodestatus"
	"github.com/routepace/routepace/internal/cluster"
)

// patchers is how many workers each line has. All patches wait in one line for the
// client's rate limit, so these are also their shares of it.
var patchers = [nodestatus.LineCount]int{nodestatus.ReadyLine: 16, nodestatus.MarkLine: 2, nodestatus.RetryLine: 2}

// maxPatches bounds each line's patches under way, with those that hang.
const maxPatches = 256

// procession numbers the patches, to tell one that hangs from one that waits for
// the client's rate limit: only in the second case do those before it keep ending.
type procession struct{ begun, ended atomic.Int64 }

func (c *Controller) startPatchers() {
	var order procession
	for line := range nodestatus.LineCount {
		underWay := make(chan struct{}, maxPatches)
		for range patchers[line] {
			c.run.spawn(func(ctx context.Context) {
				for c.patchNext(ctx, line, &order, underWay) {
				}
			})
		}
	}
}

// patchNext returns when its patch has ended, or hangs.
func (c *Controller) patchNext(ctx context.Context, line nodestatus.Line, order *procession, underWay chan struct{}) bool {
	name, shutdown := c.run.patches[line].Get()
	if shutdown || ctx.Err() != nil {
		return false
	}
	// The worker of a deleted Node must not hold up a new one of its name.
	c.run.patches[line].Done(name)
	underWay <- struct{}{}
	var n *nodestatus.Node
	var change nodestatus.Change
	due := false
	c.do(func(now time.Time) {
		n = c.nodes.Get(name)
		change, due = c.beginPatch(n, line, false, now)
	})
	if !due {
		<-underWay
		return true
	}

	place, done := order.begun.Add(1), make(chan struct{})
	c.run.spawn(func(ctx context.Context) {
		defer close(done)
		if c.patch(ctx, name, n, line, change) {
			order.ended.Store(place)
		}
		<-underWay
	})
	ticker := time.NewTicker(3 * c.options.Pacing.Gather)
	defer ticker.Stop()
	for last := order.ended.Load(); ; {
		select {
		case <-done:
			return true
		case <-ticker.C:
		}
		ended := order.ended.Load()
		if ended == last || ended > place {
			return true
		}
		last = ended
	}
}

// beginPatch plans a Node's ranges first: the planning worker may not have reached
// the latest changes.
func (c *Controller) beginPatch(n *nodestatus.Node, line nodestatus.Line, fresh bool, now time.Time) (nodestatus.Change, bool) {
	if c.settle(now); n == nil || !c.nodes.PatchDue(n, line, now) {
		return nodestatus.Change{}, false
	}
	for _, podRange := range n.Spec().Ranges {
		if c.reads.started() {
			c.plan(podRange, now)
		}
	}
	if c.settle(now); !c.nodes.PatchDue(n, line, now) {
		return nodestatus.Change{}, false
	}
	return c.nodes.BeginPatch(n, fresh), true
}

// patch reports whether it has worked. If the Node has changed, the cache may never
// catch up with it, so it is read afresh for a second try.
func (c *Controller) patch(ctx context.Context, name string, n *nodestatus.Node, line nodestatus.Line, change nodestatus.Change) bool {
	result, err := c.sendPatch(ctx, name, change)
	if apierrors.IsConflict(err) {
		if current, _ := cluster.FreshNode(ctx, c.run.nodes, c.options.RequestTimeout, name); current != nil {
			due := false
			c.do(func(now time.Time) {
				c.nodes.Reread(n, current, now)
				change, due = c.beginPatch(n, line, true, now)
			})
			if !due {
				return true
			}
			result, err = c.sendPatch(ctx, name, change)
		}
	}
	c.do(func(now time.Time) {
		if err == nil {
			c.nodes.Patched(n, result, now)
			c.tally.patchErr = nil
			return
		}
		// As a rule the Node is gone or replaced, and the informer is about to say so.
		overtaken := apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsConflict(err)
		if c.nodes.PatchFailed(n, now) == 1 && overtaken || ctx.Err() != nil {
			return
		}
		if c.tally.patchErr == nil {
			c.run.log.Error(err, "Cannot patch a Node's condition; retrying", "node", name)
		}
		c.tally.patchErr = err
	})
	return err == nil
}

func (c *Controller) sendPatch(ctx context.Context, name string, change nodestatus.Change) (*v1.Node, error) {
	patch, err := change.JSON(time.Now())
	if err != nil {
		return nil, err
	}
	return cluster.Within(ctx, c.options.RequestTimeout, func(ctx context.Context) (*v1.Node, error) {
		return c.run.nodes.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	})
}
