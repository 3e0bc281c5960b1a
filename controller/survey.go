package controller

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/internal/report"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
	"github.com/routepace/routepace/ratelimit"
)

// reads is how well we can see the cloud.
type reads struct {
	// startedAt is zero until the routes have been read. Nothing is decided before that.
	startedAt time.Time
	// listed is when the last good periodic list began, and current when the table
	// was last known to agree with the cloud.
	listed, current time.Time
	listErr         error
	// blind is why the operations cannot be listed, if they cannot.
	blind error
	// unbroken is set while the log shows every change. Broken is when it last did
	// not, and lapsed when that began.
	unbroken       bool
	broken, lapsed time.Time
	// otherCluster counts only while the brake spares Nodes.
	otherCluster func(plan.Claim) string
}

func (r *reads) started() bool { return !r.startedAt.IsZero() }

// retry repeats a read until it works, and reports false if ctx ends first. It logs
// each new kind of failure, and keeps the last one where the reporter finds it.
func (c *Controller) retry(ctx context.Context, complaint string, last *error, read func(context.Context) error) bool {
	var lastKind cloud.Kind
	for failures := 1; ; failures++ {
		err := read(ctx)
		if ctx.Err() != nil {
			return false
		}
		if c.do(func(time.Time) { *last = err }); err == nil {
			return true
		}
		if kind := cloud.KindOf(err); kind != lastKind {
			lastKind = kind
			klog.FromContext(ctx).Error(err, complaint)
		}
		if ratelimit.Sleep(ctx, max(c.options.Pacing.ReadRetry.Delay(failures), c.options.retries().Asked(err))) != nil {
			return false
		}
	}
}

func (c *Controller) retryRead(ctx context.Context, read func(context.Context) error) bool {
	return c.retry(ctx, "Cannot read the cloud; waiting for it", &c.reads.listErr, read)
}

// observed is the provider, with each list of the routes put on record.
type observed struct {
	cloud.Provider
	c *Controller
}

func (o observed) List(ctx context.Context) (cloud.Listing, error) {
	start := time.Now()
	listing, err := o.Provider.List(ctx)
	if observe := o.c.options.Observe; observe != nil && ctx.Err() == nil {
		observe(ListRoutes, time.Since(start), err)
	}
	if err == nil {
		o.c.do(func(now time.Time) { o.c.reads.current = now })
	}
	return listing, err
}

// patience is how long the list of operations may hold anything up. It is not to
// blame for the time that a small budget needs to pay for it, after a few wait calls.
func (c *Controller) patience() time.Duration {
	const tokens = 12
	paid := time.Duration(tokens / c.options.Limits.Status(ratelimit.Poll).Ceiling * float64(time.Second))
	return max(2*c.options.Pacing.OperationLag, min(paid, c.options.Pacing.UnknownRangeHold))
}

// firstSurvey fills the table, and sets the brake before the first decision.
func (c *Controller) firstSurvey(ctx context.Context) error {
	state, err := cluster.ReadCloud(ctx, observed{c.options.Provider, c}, c.patience())
	if err == nil && state.Blind != nil && c.options.Limits.Status(ratelimit.Poll).Refusal != nil {
		// Both lists pay one quota, so it has come back between them.
		state, err = cluster.ReadCloud(ctx, observed{c.options.Provider, c}, c.patience())
	}
	if err != nil {
		return err
	}
	var working []*plan.Node
	c.do(func(time.Time) {
		for n := range c.nodes.All() {
			if n.Available() {
				working = append(working, n.Spec())
			}
		}
	})
	spared, err := cluster.Spare(ctx, c.options.Provider, c.options.Rules, working, state)
	if err != nil {
		return err
	}
	c.do(func(now time.Time) {
		c.reads.startedAt, c.reads.listed, c.reads.otherCluster = now, now, spared.OtherCluster
		c.tally.written++
		c.table.Start(state, now)
		c.nodes.Start(spared.Nodes)
		c.sight(state.Blind, now)
		c.warnOfSpared()
		c.run.log.Info("Read the cloud's routes", "routes", len(state.Routes), "nodes", c.nodes.Counts().All)
	})
	return nil
}

// listDue returns the time of the next list. Lists can be stale, so the quiet period
// returns only with one that came well after the last gap. The brake needs the
// cloud's word on VMs and on other clusters' routes, which only lists bring.
func (c *Controller) listDue(time.Time) time.Time {
	r, period := &c.reads, c.options.ReconcilePeriod
	switch {
	case r.lapsed.After(r.listed):
		return r.lapsed
	case r.unbroken && r.listed.Sub(r.broken) >= period && c.nodes.Counts().Spared == 0 && c.table.SweepDue().IsZero():
		period = max(period, c.options.QuietReconcilePeriod)
	}
	return r.listed.Add(period)
}

// listRoutes finds what has changed behind our back.
func (c *Controller) listRoutes(ctx context.Context) {
	for ctx.Err() == nil && c.sleepUntil(ctx, c.listDue) && c.retryRead(ctx, c.reconcile) {
		c.refreshOtherClusters(ctx)
	}
}

func (c *Controller) reconcile(ctx context.Context) error {
	began := time.Now()
	c.do(func(time.Time) { c.table.BeginList() })
	listing, err := observed{c.options.Provider, c}.List(ctx)
	c.do(func(now time.Time) {
		differs := false
		if err == nil {
			c.reads.listed, differs = began, c.table.Compare(listing, now)
		}
		if ctx.Err() == nil {
			c.metrics.Synced(report.Periodic, differs, err)
		}
	})
	return err
}
