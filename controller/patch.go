package controller

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
)

// Both kinds of patch wait in one line for the client's rate limit, so the
// numbers of workers are also their shares of it.
const (
	readyPatchers = 16
	markPatchers  = 2
)

// patchState is the progress of a Node's condition towards the one we want.
type patchState struct {
	wanted  condition // zero if nothing is due
	sending condition // zero unless a patch is under way
	written bool      // by this process, ever

	notBefore time.Time
	failures  int
	// undone counts the times in a row that another writer changed the condition.
	undone     int
	lastUndone time.Time
	lastStatus v1.ConditionStatus // the last that we wanted
}

// wantCondition queues a patch if the status or the cause differs. The zero
// condition asks for none.
func (c *Controller) wantCondition(n *node, wanted condition) {
	p := &n.patch
	if wanted.status != "" && wanted.status != p.lastStatus {
		p.lastStatus, p.notBefore, p.undone = wanted.status, time.Time{}, 0
	}
	met := wanted == n.condition || wanted == routeCreated && n.condition.routeCreated()
	if p.wanted = wanted; met || c.options.DryRun {
		p.wanted = condition{}
	}
	due := p.wanted != condition{}
	include(c.nodes.unpatched, n, due || p.sending != condition{})
	if due {
		c.queueFor(wanted).AddAfter(n.object.Name, time.Until(p.notBefore))
	}
}

func (c *Controller) queueFor(wanted condition) workqueue.TypedDelayingInterface[string] {
	if wanted == routeCreated {
		return c.readyQueue
	}
	return c.markQueue
}

// conditionChanged answers a condition that the informer has brought.
func (c *Controller) conditionChanged(n *node) {
	if p := &n.patch; n.condition != p.sending {
		// Another writer. Put it right at once, but do not race one that insists.
		now := time.Now()
		if now.Sub(p.lastUndone) > 2*c.options.Retry.Max {
			p.undone = 0
		}
		if p.undone > 0 {
			p.notBefore = now.Add(c.options.Retry.Delay(p.undone))
		}
		p.undone, p.lastUndone = p.undone+1, now
		if n.condition.routeCreated() {
			// It may know of a route that we do not.
			for i, podRange := range n.spec.Ranges {
				n.ranges[i].checked = false
				c.replan(podRange)
			}
		}
	}
	c.refresh(n)
}

func (c *Controller) startPatchers(ctx context.Context) {
	for queue, workers := range map[workqueue.TypedDelayingInterface[string]]int{c.readyQueue: readyPatchers, c.markQueue: markPatchers} {
		for range workers {
			c.workers.Go(func() {
				for c.patchNext(ctx, queue) {
				}
			})
		}
	}
}

func (c *Controller) patchNext(ctx context.Context, queue workqueue.TypedDelayingInterface[string]) bool {
	name, shutdown := queue.Get()
	if shutdown || ctx.Err() != nil {
		return false
	}
	// The worker of a deleted Node must not hold up a new one of its name. Two
	// patches of one Node are kept apart by patchState.sending.
	queue.Done(name)

	var n *node
	var only precondition
	var from, to condition
	c.locked(func() {
		if n = c.nodes.byName[name]; n != nil && c.beginPatch(n, queue) {
			only, from, to = n.precondition(), n.condition, n.patch.sending
		}
	})
	if to == (condition{}) {
		return true
	}

	var patched *v1.Node
	patch, err := patchFor(only, from, to, time.Now())
	if err == nil {
		err = c.askAPIServer(ctx, func(ctx context.Context) (err error) {
			patched, err = c.clients.Nodes.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
			return err
		})
	}
	if ctx.Err() == nil {
		c.locked(func() { c.patched(n, patched, err) })
	}
	return true
}

// beginPatch reports whether a worker of the queue is to patch the Node now.
func (c *Controller) beginPatch(n *node, queue workqueue.TypedDelayingInterface[string]) bool {
	p := &n.patch
	due := func() bool { return p.wanted != condition{} && c.queueFor(p.wanted) == queue }
	if !due() || p.sending != (condition{}) {
		return false
	}
	if wait := time.Until(p.notBefore); wait > 0 {
		queue.AddAfter(n.object.Name, wait)
		return false
	}
	// The planning worker may not have reached the latest changes.
	for _, podRange := range n.spec.Ranges {
		if !c.startedAt.IsZero() {
			c.adopt(c.decide(podRange))
		}
	}
	if due() {
		p.sending = p.wanted
	}
	return due()
}

// precondition ties a mark to the version of the Node that it was decided on, so
// that a stale cache cannot call a working Node unavailable. The first mark of a
// Node without a route is exempt: it is urgent, and new Nodes change often.
func (n *node) precondition() precondition {
	only := precondition{UID: n.object.UID}
	if n.patch.sending != routeCreated && (n.condition != condition{} || n.worstRange().MayWork()) {
		only.ResourceVersion = n.version
	}
	return only
}

func (c *Controller) patched(n *node, result *v1.Node, err error) {
	p := &n.patch
	p.sending = condition{}
	if !c.alive(n) {
		return
	}
	switch {
	case err == nil:
		p.failures, p.written, c.progress.patchErr = 0, true, nil
		n.observe(result)
	case p.failures == 0 && (apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsConflict(err)):
		// The Node is gone, replaced or changed, and the informer is about to say so.
		p.failures, p.notBefore = 1, time.Now().Add(c.options.Pacing.OutageProbe.Delay(1))
	default:
		if c.progress.patchErr == nil {
			c.log.Error(err, "Cannot patch a Node's condition; retrying", "node", n.object.Name)
		}
		c.progress.patchErr = err
		p.failures++
		p.notBefore = time.Now().Add(c.options.Pacing.OutageProbe.Delay(p.failures))
	}
	c.refresh(n)
}
