package controller

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// Controller is the route controller. It runs once.
type Controller struct {
	options Options
	metrics *instruments

	// Set by Run, before anything reads them.
	clients  Clients
	recorder record.EventRecorder
	log      klog.Logger
	workers  sync.WaitGroup
	// ranges holds what is to be planned again, and audits the names of routes in
	// doubt. Good news has a queue of its own, so that it never waits behind marks.
	ranges                workqueue.TypedDelayingInterface[netip.Prefix]
	audits                workqueue.TypedDelayingInterface[string]
	readyQueue, markQueue workqueue.TypedDelayingInterface[string]

	dispatchDue, sweepDue, lookupDue alarm
	// surveying ends when Run begins to read the cloud, which takes over from Warm.
	surveying      context.Context
	beginSurveying context.CancelFunc

	mu       sync.Mutex
	table    *table
	nodes    nodeSet
	backlog  backlog
	pushback pushback
	brake    brake
	progress progress
	// startedAt is zero until the operations and the routes have been read.
	// Nothing is decided before that.
	startedAt time.Time
	lastList  time.Time // of the last good list of routes
	listErr   error     // why the cloud cannot be read, if it cannot
	// blind is set while we may not list operations.
	blind    bool
	running  bool
	draining bool
}

// New returns a controller and registers its metrics. It does no I/O.
func New(options Options) (*Controller, error) {
	c := &Controller{
		options:     options,
		dispatchDue: newAlarm(),
		sweepDue:    newAlarm(),
		lookupDue:   newAlarm(),
		table:       newTable(),
		nodes:       newNodeSet(),
		pushback:    newPushback(options.Pacing),
		progress:    progress{obstacles: map[cloud.Action]error{}},
	}
	c.surveying, c.beginSurveying = context.WithCancel(context.Background())
	var err error
	if c.metrics, err = newInstruments(c); err != nil {
		return nil, fmt.Errorf("registering the route controller's metrics: %w", err)
	}
	return c, nil
}

// Run routes Nodes until ctx ends, which stops all writes at once. It returns
// when its goroutines have.
func (c *Controller) Run(ctx context.Context, clients Clients) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	events := record.NewBroadcaster(record.WithContext(ctx))
	defer events.Shutdown()
	if !c.options.DryRun {
		events.StartRecordingToSink(&corev1.EventSinkImpl{Interface: clients.Events.CoreV1().Events("")})
	}
	c.prepare(clients, events.NewRecorder(scheme.Scheme, v1.EventSource{Component: "route_controller"}), klog.FromContext(ctx))
	defer func() {
		cancel()
		c.ranges.ShutDown()
		c.audits.ShutDown()
		c.readyQueue.ShutDown()
		c.markQueue.ShutDown()
		c.workers.Wait()
		c.locked(func() { c.running = false })
	}()

	c.log.Info("Starting the route controller", "dryRun", c.options.DryRun)
	c.spawn(ctx, c.reportProgress)
	if !c.retryRead(ctx, c.options.Provider.Connect) {
		return nil
	}
	handler, err := c.options.Nodes.AddEventHandler(nodeHandler{c})
	if err != nil {
		if ctx.Err() != nil {
			return nil // the informer has stopped because we all have
		}
		return fmt.Errorf("watching Nodes: %w", err)
	}
	defer func() { _ = c.options.Nodes.RemoveEventHandler(handler) }() // fails only for another informer's handle
	select {
	case <-handler.HasSyncedChecker().Done():
	case <-ctx.Done():
		return nil
	}

	c.beginSurveying()
	c.spawn(ctx, c.lookUpVMs)
	c.startPatchers(ctx)
	if !c.retryRead(ctx, c.firstSurvey) {
		return nil
	}
	c.spawn(ctx, c.planRanges, c.dispatch, c.listPeriodically, c.auditRoutes, c.sweepRoutes)
	<-ctx.Done()
	return nil
}

// prepare takes the lock.
func (c *Controller) prepare(clients Clients, recorder record.EventRecorder, log klog.Logger) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clients, c.recorder, c.log, c.running = clients, recorder, log, true
	c.ranges = newQueue[netip.Prefix]("Routes") // stock's name, which dashboards select
	c.audits = newQueue[string]("RouteAudits")
	c.readyQueue = newQueue[string]("RouteCreatedConditions")
	c.markQueue = newQueue[string]("NoRouteCreatedConditions")
}

func newQueue[T comparable](name string) workqueue.TypedDelayingInterface[T] {
	return workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[T]{Name: name})
}

// Warm reads the routes once, for the sake of [Controller.Ready], on a replica
// that may never lead. It returns when that has worked, when Run takes over or
// when ctx ends.
func (c *Controller) Warm(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.surveying, cancel)()
	c.retryRead(ctx, func(ctx context.Context) error {
		if err := c.options.Provider.Connect(ctx); err != nil {
			return err
		}
		_, err := c.list(ctx)
		return err
	})
}

// Ready returns nil once there has been one good list of Nodes and one of
// routes, and until then what is missing. It takes the lock.
func (c *Controller) Ready() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var missing []error
	if !c.options.Nodes.HasSynced() {
		missing = append(missing, errors.New("no list of Nodes from the API server yet"))
	}
	switch {
	case !c.lastList.IsZero():
	case c.listErr != nil:
		missing = append(missing, fmt.Errorf("no list of routes from the cloud yet: %w", c.listErr))
	default:
		missing = append(missing, errors.New("no list of routes from the cloud yet"))
	}
	return errors.Join(missing...)
}

// Drain stops new writes to the cloud for good, and waits until the conditions
// that are due have been patched. Running operations are left to a successor.
func (c *Controller) Drain(ctx context.Context) error {
	for {
		var left int
		var planning bool
		c.locked(func() {
			c.draining = true
			if c.running && !c.startedAt.IsZero() {
				left, planning = len(c.nodes.unpatched), c.ranges.Len() > 0
			}
		})
		if left == 0 && !planning {
			return nil
		}
		if err := ratelimit.Sleep(ctx, c.options.Pacing.Gather); err != nil {
			return fmt.Errorf("%d Node conditions are still to be patched: %w", left, err)
		}
	}
}

// locked runs f with the lock.
func (c *Controller) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *Controller) spawn(ctx context.Context, loops ...func(context.Context)) {
	for _, loop := range loops {
		c.workers.Go(func() { loop(ctx) })
	}
}

// alarm wakes one goroutine. Rings that it has not heard yet count as one.
type alarm chan struct{}

func newAlarm() alarm { return make(alarm, 1) }

func (a alarm) ring() {
	select {
	case a <- struct{}{}:
	default:
	}
}

// wait blocks until the alarm rings, or also closes, or a positive timeout
// passes. It reports whether ctx is still alive.
func (a alarm) wait(ctx context.Context, timeout time.Duration, also <-chan struct{}) bool {
	var expired <-chan time.Time
	if timeout > 0 {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-a:
	case <-also:
	case <-expired:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// sooner returns the shorter of two timeouts, where zero is none.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
