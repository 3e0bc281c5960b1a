package controller

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/ratelimit"
)

// retryRead repeats a read of the cloud until it works, and reports false if ctx
// ends first.
func (c *Controller) retryRead(ctx context.Context, read func(context.Context) error) bool {
	var lastKind cloud.Kind
	for failures := 1; ; failures++ {
		err := read(ctx)
		if ctx.Err() != nil {
			return false
		}
		c.locked(func() { c.listErr = err })
		if err == nil {
			return true
		}
		if kind := cloud.KindOf(err); kind != lastKind {
			lastKind = kind
			klog.FromContext(ctx).Error(err, "Cannot read the cloud; waiting for it")
		}
		if ratelimit.Sleep(ctx, c.readDelay(failures, err)) != nil {
			return false
		}
	}
}

// readDelay needs no lock.
func (c *Controller) readDelay(failures int, err error) time.Duration {
	return max(c.options.Pacing.ReadRetry.Delay(failures), c.askedDelay(err))
}

func (c *Controller) list(ctx context.Context) (cloud.Listing, error) {
	start := time.Now()
	listing, err := c.options.Provider.List(ctx)
	if c.options.Observe != nil && ctx.Err() == nil {
		c.options.Observe(ListRoutes, time.Since(start), err)
	}
	if err == nil {
		c.locked(func() { c.lastList = time.Now() })
	}
	return listing, err
}

// firstSurvey fills the table. It reads the operations first: a route that is
// listed afterwards, and had no operation running, is finished.
func (c *Controller) firstSurvey(ctx context.Context) error {
	ops, err := c.readOperations(ctx)
	if err != nil {
		return err
	}
	listing, err := c.list(ctx)
	if err != nil {
		return err
	}
	if err := c.checkForWrongName(ctx, listing.Routes, ops); err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.startedAt = time.Now()
	c.progress.advance()
	c.reserve(listing.Reserved)
	for _, route := range listing.Routes {
		e := &entry{Route: route}
		c.table.put(e)
		c.replan(e.Range)
		if wait := ops.tooNew(route, c.options.Pacing.OperationLag); wait > 0 {
			c.doubt(e, doubt{onlyAge: true}, wait)
		}
	}
	c.resume(ctx, ops)
	c.refreshUnready()
	c.log.Info("Read the cloud's routes", "routes", len(listing.Routes), "nodes", len(c.nodes.byName))
	return nil
}

// resume takes over the operations of whoever ran before us. It needs the lock.
func (c *Controller) resume(ctx context.Context, ops operations) {
	var claimsByName map[string]plan.Claim
	for name, op := range ops.latest {
		e := c.table.entries[name]
		if c.table.reserved[name] || op.Done && !listLagsBehind(op, e) {
			continue
		}
		if e == nil {
			if claimsByName == nil {
				claimsByName = c.claimsByRouteName()
			}
			e = &entry{Route: cloud.Route{Name: name}}
			if claim, ok := claimsByName[name]; ok {
				e = expectedEntry(claim, name)
			}
			c.table.put(e)
		}
		if op.Done || c.faraway(e) {
			c.doubt(e, doubt{}, 0)
		} else {
			c.follow(ctx, e, op)
		}
	}
	if hold := c.createHold(time.Now()); hold > 0 {
		c.workers.Go(func() {
			if ratelimit.Sleep(ctx, hold) == nil {
				c.locked(c.replanUnready)
			}
		})
	}
}

// listLagsBehind reports whether what a list showed of a route, which may be
// nothing, may be from before the operation on it that has just ended.
func listLagsBehind(op cloud.Operation, listed *entry) bool {
	switch {
	case op.Err != nil:
		return true // what a failure leaves behind is anyone's guess
	case op.Action == cloud.Delete:
		return listed != nil
	}
	return listed == nil || predates(listed.Route, op)
}

// predates reports whether a route is an earlier one than an operation creates.
// The slack covers timestamps in whole seconds.
func predates(route cloud.Route, op cloud.Operation) bool {
	return !route.Created.IsZero() && op.Started.Sub(route.Created) > time.Second
}

func (c *Controller) claimsByRouteName() map[string]plan.Claim {
	claims := map[string]plan.Claim{}
	for _, n := range c.nodes.byName {
		for _, claim := range n.spec.Claims() {
			for name := range claim.Names(c.options.Provider.RouteName) {
				claims[name] = claim
			}
		}
	}
	return claims
}

// listPeriodically finds what has changed behind our back.
func (c *Controller) listPeriodically(ctx context.Context) {
	ticker := time.NewTicker(c.options.ReconcilePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if !c.retryRead(ctx, c.reconcile) {
			return
		}
		c.refreshOtherClusters(ctx)
	}
}

func (c *Controller) reconcile(ctx context.Context) error {
	c.locked(func() { c.table.changed = map[string]bool{} })
	listing, err := c.list(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.table.changed
	c.table.changed = nil
	differs := err == nil && c.compare(listing, changed)
	if ctx.Err() == nil {
		c.metrics.synced(periodicTrigger, differs, err)
	}
	c.forgetSetbacks(time.Now())
	return err
}

// compare holds a list against the table, and reports whether they differ. A
// list only ever raises a doubt, since it may be stale; a get settles it.
func (c *Controller) compare(listing cloud.Listing, changed map[string]bool) (differs bool) {
	c.reserve(listing.Reserved)
	settled := func(e *entry) bool { return !e.busy && e.state != plan.Unsure && !changed[e.Name] }
	c.table.lists++
	for _, route := range listing.Routes {
		e := c.table.entries[route.Name]
		if e != nil {
			e.listedIn = c.table.lists
		}
		switch {
		case e == nil && changed[route.Name], e != nil && !settled(e):
		case e == nil:
			c.doubt(&entry{Route: route, listedIn: c.table.lists}, doubt{stranger: true}, 0)
			differs = true
		case e.refused == cloud.Create || !e.Same(route):
			c.doubt(e, doubt{}, 0)
			differs = true
		default:
			if e.Warning != route.Warning || e.NextHop != route.NextHop {
				c.replan(e.Range)
			}
			e.Warning, e.NextHop = route.Warning, route.NextHop
		}
	}
	for _, e := range c.table.entries {
		if e.swept {
			c.sweepDue.ring()
		}
		switch {
		case e.listedIn == c.table.lists:
		case e.doubt.dormant, settled(e) && c.faraway(e):
			c.table.remove(e)
		case settled(e) && e.refused != cloud.Create:
			c.doubt(e, doubt{}, 0)
			differs = true
		}
	}
	return differs
}

// reserve replaces the names that other people's routes have.
func (c *Controller) reserve(names []string) {
	before := c.table.reserved
	c.table.reserved = make(map[string]bool, len(names))
	for _, name := range names {
		c.table.reserved[name] = true
		delete(before, name)
	}
	if len(before) > 0 {
		c.replanUnready() // one of them may have had no name left
	}
}

// operations is one read of the operations on our route names.
type operations struct {
	// latest holds each route's running operation, or else its newest.
	latest map[string]cloud.Operation
	// readAt is zero if we may not list operations.
	readAt time.Time
}

func (c *Controller) readOperations(ctx context.Context) (operations, error) {
	readAt := time.Now()
	all, err := c.options.Provider.Operations(ctx)
	blind := cloud.KindOf(err) == cloud.Denied || cloud.KindOf(err) == cloud.Invalid
	if err != nil && !blind {
		return operations{}, err
	}
	c.locked(func() {
		if blind && !c.blind {
			c.log.Error(err, "Cannot list operations; taking every route that the cloud shows as finished")
		}
		c.blind = blind
	})
	if blind {
		return operations{}, nil
	}
	return operations{latest: cloud.LatestOperations(all), readAt: readAt}, nil
}

// tooNew returns how long to wait before believing that a route has no running
// operation: one that was accepted a moment ago may not have been listed.
func (o operations) tooNew(route cloud.Route, lag time.Duration) time.Duration {
	if op, ok := o.latest[route.Name]; o.readAt.IsZero() || ok && op.Action == cloud.Create && op.Err == nil {
		return 0
	}
	return min(route.Created.Add(lag).Sub(o.readAt), lag)
}

// sample returns a few of many names, for a log line.
func sample(names []string) string {
	const most = 5
	slices.Sort(names)
	if len(names) > most {
		names = append(names[:most:most], "...")
	}
	return strings.Join(names, ", ")
}
