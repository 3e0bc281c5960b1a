package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/internal/nodestatus"
	"github.com/routepace/routepace/controller/internal/report"
	"github.com/routepace/routepace/controller/internal/retry"
	"github.com/routepace/routepace/controller/internal/routetable"
	"github.com/routepace/routepace/ratelimit"
)

// Controller is the route controller. It runs once.
type Controller struct {
	options Options
	metrics *report.Metrics
	// surveying ends when Run begins to read the cloud, which takes over from Warm.
	surveying      context.Context
	beginSurveying context.CancelFunc

	mu sync.Mutex
	// run is nil until Run has begun, and does not change afterwards.
	run      *run
	table    *routetable.Table
	nodes    *nodestatus.Set
	retries  *retry.Policy
	writes   writes
	reads    reads
	tally    tally
	sleepers map[*sleeper]struct{}
}

// run is what Run sets up.
type run struct {
	// spawn runs a function until the run ends.
	spawn    func(func(context.Context))
	nodes    corev1.NodeInterface
	recorder record.EventRecorder
	log      klog.Logger
	// ranges holds what is to be planned again, audits the names of routes in
	// doubt, and patches those of Nodes.
	ranges  workqueue.TypedDelayingInterface[netip.Prefix]
	audits  [auditLineCount]workqueue.TypedDelayingInterface[string]
	patches [nodestatus.LineCount]workqueue.TypedDelayingInterface[string]
}

// New returns a controller and registers its metrics. It does no I/O.
func New(options Options) (*Controller, error) {
	o, err := options.completed()
	if err != nil {
		return nil, fmt.Errorf("the route controller's options: %w", err)
	}
	_, canLookUp := o.Provider.(cloud.VMFinder)
	deletes := ratelimit.NewSemaphore(o.Limits.Config().MaxInFlight, o.Limits.Config().Pacing.SlotGrowth)
	c := &Controller{
		options: o,
		metrics: report.NewMetrics(),
		table: routetable.New(routetable.Config{Rules: o.Rules, Name: o.Provider.RouteName, Lag: o.Pacing.OperationLag,
			Hold: o.Pacing.UnknownRangeHold, ReadRetry: o.Pacing.ReadRetry, Period: max(o.ReconcilePeriod, o.Pacing.SweepGap)}),
		nodes: nodestatus.New(nodestatus.Config{Rules: o.Rules, Target: o.Provider.Target, CanLookUp: canLookUp, DryRun: o.DryRun,
			Retry: o.Retry, PatchRetry: o.Pacing.OutageProbe}),
		retries:  retry.New(o.retries()),
		writes:   writes{deletes: deletes, unanswered: map[string]*write{}, rehearsed: map[cloud.Route]bool{}},
		sleepers: map[*sleeper]struct{}{},
	}
	c.surveying, c.beginSurveying = context.WithCancel(context.Background())
	if o.Registry != nil {
		err := c.metrics.Register(o.Registry, o.Limits, func() (s report.Snapshot) {
			c.do(func(now time.Time) { s = c.snapshot(now) })
			return s
		})
		if err != nil {
			return nil, fmt.Errorf("registering the route controller's metrics: %w", err)
		}
	}
	return c, nil
}

// Run routes Nodes until ctx ends, which stops all writes at once. It returns
// when its goroutines have.
func (c *Controller) Run(ctx context.Context, clients Clients) error {
	if clients.Nodes == nil || clients.Events == nil && !c.options.DryRun {
		return errors.New("the route controller needs a client for Nodes and one for events")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events := record.NewBroadcaster(record.WithContext(ctx))
	defer events.Shutdown()
	if !c.options.DryRun {
		events.StartRecordingToSink(&corev1.EventSinkImpl{Interface: clients.Events.CoreV1().Events("")})
	}

	var workers sync.WaitGroup
	r := &run{
		spawn:    func(f func(context.Context)) { workers.Go(func() { f(ctx) }) },
		nodes:    clients.Nodes.CoreV1().Nodes(),
		recorder: events.NewRecorder(scheme.Scheme, v1.EventSource{Component: "route_controller"}),
		log:      klog.FromContext(ctx),
		ranges:   newQueue[netip.Prefix](ctx, "Routes"), // stock's name, which dashboards select
	}
	r.audits[firstAudits], r.audits[repeatedAudits] = newQueue[string](ctx, "RouteAudits"), newQueue[string](ctx, "RetriedRouteAudits")
	for line, name := range [...]string{"RouteCreatedConditions", "NoRouteCreatedConditions", "RetriedConditions"} {
		r.patches[line] = newQueue[string](ctx, name)
	}
	if c.do(func(time.Time) { c.run = cmp.Or(c.run, r) }); c.run != r {
		return errors.New("the route controller has run before")
	}
	defer func() {
		cancel()
		workers.Wait()
		c.do(func(time.Time) { c.writes.stopped = true })
	}()
	if err := c.lead(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func newQueue[T comparable](ctx context.Context, name string) workqueue.TypedDelayingInterface[T] {
	queue := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[T]{Name: name})
	context.AfterFunc(ctx, queue.ShutDown)
	return queue
}

// lead starts each loop as soon as what it needs is there, and waits for ctx.
func (c *Controller) lead(ctx context.Context) error {
	c.run.log.Info("Starting the route controller", "dryRun", c.options.DryRun)
	c.run.spawn(c.reportProgress)
	if !c.retryRead(ctx, c.options.Provider.Connect) {
		return nil
	}
	if watcher, ok := c.options.Provider.(cloud.QuotaWatcher); ok {
		c.run.spawn(watcher.WatchQuotas)
	}
	handler, err := c.options.Nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    c.nodeChanged,
		UpdateFunc: func(_, object any) { c.nodeChanged(object) },
		DeleteFunc: c.nodeGone,
	})
	if err != nil {
		return fmt.Errorf("watching Nodes: %w", err)
	}
	defer func() { _ = c.options.Nodes.RemoveEventHandler(handler) }() // fails only for another informer's handle
	select {
	case <-handler.HasSyncedChecker().Done():
	case <-ctx.Done():
		return nil
	}

	c.beginSurveying()
	c.run.spawn(c.lookUpVMs)
	c.startPatchers()
	if c.retryRead(ctx, c.firstSurvey) {
		for _, loop := range []func(context.Context){c.planRanges, c.dispatch, c.auditor(firstAudits), c.auditor(repeatedAudits), c.readLog, c.listRoutes, c.sweepRoutes} {
			c.run.spawn(loop)
		}
	}
	<-ctx.Done()
	return nil
}

func (c *Controller) nodeChanged(object any) {
	if node, ok := object.(*v1.Node); ok {
		c.do(func(now time.Time) { c.nodes.Watched(node, now) })
	}
}

func (c *Controller) nodeGone(object any) {
	_, missed := object.(cache.DeletedFinalStateUnknown)
	if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
		c.do(func(time.Time) { c.nodes.Gone(name.Name, !missed) })
	}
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
		_, err := observed{c.options.Provider, c}.List(ctx)
		return err
	})
}

// Ready returns nil once there has been one good list of Nodes and one of
// routes, and until then what is missing.
func (c *Controller) Ready() (missing error) {
	if !c.options.Nodes.HasSynced() {
		missing = errors.New("no list of Nodes from the API server yet")
	}
	c.do(func(time.Time) {
		switch {
		case !c.reads.current.IsZero():
		case c.reads.listErr != nil:
			missing = errors.Join(missing, fmt.Errorf("no list of routes from the cloud yet: %w", c.reads.listErr))
		default:
			missing = errors.Join(missing, errors.New("no list of routes from the cloud yet"))
		}
	})
	return missing
}

// Drain stops new writes to the cloud for good, and waits until the conditions
// that are due have been patched. Running operations are left to a successor.
func (c *Controller) Drain(ctx context.Context) error {
	var left int
	drained := c.sleepUntil(ctx, func(now time.Time) time.Time {
		c.writes.draining, left = true, c.nodes.Counts().Unpatched
		if c.reads.started() && !c.writes.stopped && (left > 0 || c.run.ranges.Len() > 0) {
			return time.Time{}
		}
		// Right after the start, routed Nodes wait for a second look at the operations.
		confirmedBy := c.reads.startedAt.Add(2 * c.options.Pacing.OperationLag)
		for n := range c.nodes.Unready() {
			if confirmedBy.After(now) && n.Worst().MayWork() {
				return confirmedBy
			}
		}
		return now
	})
	if !drained {
		return fmt.Errorf("%d Node conditions are still to be patched: %w", left, ctx.Err())
	}
	return nil
}
