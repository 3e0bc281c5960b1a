package controller

import (
	"context"
	"errors"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/ratelimit"
)

// auditBatch is how many gets share one read of the operations. More would let
// that read grow old while the gets wait for tokens.
const auditBatch = 20

// doubt says what an audit has to find out.
type doubt struct {
	// onlyAge is set if the route was seen, but too soon to trust the operations.
	onlyAge bool
	// stranger is set if we did not write the route that the audit may find.
	stranger bool
	// served is set if the route was serving a Node when the doubt arose.
	served bool
	// dormant is set while the route is too far from our Nodes to be worth a get.
	dormant  bool
	due      time.Time
	failures int
}

// doubt makes an entry Unsure, which stops every write on its range, and has it
// audited after a delay. It adds the entry to the table if it is new.
func (c *Controller) doubt(e *entry, why doubt, delay time.Duration) {
	known := c.table.entries[e.Name] == e
	if !known {
		e.wantedUntil = c.table.creates
		c.table.put(e)
	}
	why.served = known && e.state == plan.Finished && e.refused == "" && e.ourNode && e.nodeDeleted.IsZero() && !e.swept
	why.due, why.dormant = time.Now().Add(delay), c.faraway(e)
	e.state, e.doubt, e.busy, e.refused, e.unanswered = plan.Unsure, why, false, "", nil
	if !why.dormant {
		c.audits.AddAfter(e.Name, delay)
	}
	c.replan(e.Range)
}

// faraway reports whether a route is, as far as we know, that of another cluster
// with our prefix. We spend no reads or slots on it until a Node comes near.
func (c *Controller) faraway(e *entry) bool {
	return e.Range.IsValid() && !e.ourNode && !c.options.Rules.InCluster(e.Range) &&
		c.pushback.setbacks[e.Name] == nil && len(c.table.around(e.Range).claims) == 0
}

// auditRoutes settles doubts. As at the start it reads the operations first, and
// then gets each route that has none running.
func (c *Controller) auditRoutes(ctx context.Context) {
	gets := make(chan struct{}, 2*auditBatch)
	for failures := 0; ; {
		limit := auditBatch
		if failures > 0 {
			limit = 1 // a probe
		}
		batch, shutdown := c.nextAudits(limit)
		if shutdown {
			return
		}
		if len(batch) == 0 {
			continue
		}
		err := c.audit(ctx, batch, gets)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			failures = 0
			continue
		}
		if failures++; failures == 1 {
			c.log.Error(err, "Cannot check routes that are in doubt; leaving them as they are")
		}
		_ = ratelimit.Sleep(ctx, c.readDelay(failures, err))
	}
}

// nextAudits blocks for the first name and adds those that are waiting. It takes the lock.
func (c *Controller) nextAudits(limit int) (batch []*entry, shutdown bool) {
	for gets, first := 0, true; first || gets < limit && c.audits.Len() > 0; first = false {
		name, shutdown := c.audits.Get()
		if shutdown {
			return nil, true
		}
		c.audits.Done(name)
		c.locked(func() {
			e := c.table.entries[name]
			if e == nil || e.state != plan.Unsure || e.busy {
				return
			}
			if wait := time.Until(e.doubt.due); wait > 0 {
				c.audits.AddAfter(name, wait)
				return
			}
			e.busy, batch = true, append(batch, e)
			if !e.doubt.onlyAge {
				gets++
			}
		})
	}
	return batch, false
}

// audit returns an error if it could settle nothing. Gets bounds those under way.
func (c *Controller) audit(ctx context.Context, batch []*entry, gets chan struct{}) error {
	ops, err := c.readOperations(ctx)
	var toGet []*entry
	c.locked(func() {
		for _, e := range batch {
			op, seen := ops.latest[e.Name]
			switch {
			case err != nil:
				e.busy = false
				c.audits.Add(e.Name)
			case seen && !op.Done:
				c.follow(ctx, e, op)
			case e.doubt.onlyAge && (!seen || !listLagsBehind(op, e)):
				c.routeFound(e, e.Route)
			default:
				toGet = append(toGet, e)
			}
		}
	})
	if err != nil {
		return err
	}

	results := make(chan error, len(toGet))
	for _, e := range toGet {
		gets <- struct{}{}
		c.workers.Go(func() {
			defer func() { <-gets }()
			route, err := c.options.Provider.Get(ctx, e.Name)
			c.locked(func() { results <- c.audited(e, ops, route, err) })
		})
	}
	// A get that hangs must not hold up the next batch.
	patience := time.NewTimer(c.options.Pacing.SweepGap)
	defer patience.Stop()
	settled := false
	for range toGet {
		select {
		case err = <-results:
			settled = settled || err == nil
		case <-patience.C:
			return nil
		}
	}
	if settled {
		return nil
	}
	return err
}

// audited takes in the answer to a get, and returns its error if it was none.
func (c *Controller) audited(e *entry, ops operations, route cloud.Route, err error) error {
	switch {
	case err == nil:
		if wait := ops.tooNew(route, c.options.Pacing.OperationLag); wait > 0 && !e.doubt.onlyAge {
			c.doubt(c.amend(e, route), doubt{onlyAge: true, stranger: e.doubt.stranger}, wait)
		} else {
			c.routeFound(e, route)
		}
	case errors.Is(err, cloud.ErrNoRoute), errors.Is(err, cloud.ErrForeignRoute):
		if errors.Is(err, cloud.ErrForeignRoute) {
			c.table.reserved[e.Name] = true
		}
		c.noteDrift(e)
		c.table.remove(e)
		if e.doubt.served || c.pushback.setbackOf(cloud.Delete, e.Route) != nil {
			c.pushback.routeDeleted()
		}
		c.replan(e.Range)
		c.dispatchDue.ring()
	default:
		e.busy = false
		e.doubt.failures++
		c.audits.AddAfter(e.Name, c.options.Pacing.ReadRetry.Delay(e.doubt.failures))
		return err
	}
	return nil
}

// amend returns the entry for a route as the cloud has shown it. What we knew of
// another route under that name does not carry over.
func (c *Controller) amend(e *entry, route cloud.Route) *entry {
	c.replan(e.Range)
	c.replan(route.Range)
	if e.Same(route) {
		e.Route = route
		c.table.markChanged(e)
		return e
	}
	c.noteDrift(e)
	fresh := &entry{Route: route, state: plan.Unsure, wantedUntil: c.table.creates, doubt: doubt{stranger: e.doubt.stranger}}
	c.table.put(fresh)
	c.dispatchDue.ring() // it may have been an entry without a range
	return fresh
}

func (c *Controller) routeFound(e *entry, route cloud.Route) {
	e = c.amend(e, route)
	if e.doubt.stranger {
		c.noteStranger(route)
	}
	if c.pushback.setbackOf(cloud.Create, route) != nil {
		delete(c.pushback.setbacks, route.Name)
	}
	e.state, e.busy, e.doubt = plan.Finished, false, doubt{}
}

// noteDrift reports a working route that someone else has deleted or replaced.
func (c *Controller) noteDrift(e *entry) {
	if e.doubt.served {
		c.metrics.drift.Inc()
		c.log.Info("A Node's route was deleted or changed by someone else; repairing it", "route", e.Name, "range", e.Range.String())
	}
}

// noteStranger warns of a route that another controller must have written.
func (c *Controller) noteStranger(route cloud.Route) {
	// Our first list may have been too stale to show our predecessor's last routes.
	age := c.startedAt.Truncate(time.Second).Sub(route.Created)
	inherited := age > 0 && age < c.options.Pacing.UnknownRangeHold
	if c.options.DryRun || inherited || route.NextHop == (cloud.NextHop{}) || !c.options.Rules.InCluster(route.Range) {
		return
	}
	c.metrics.strangers.Inc()
	if now := time.Now(); now.Sub(c.progress.warnedOfStranger) >= c.options.ReconcilePeriod {
		c.progress.warnedOfStranger = now
		c.log.Error(nil, "A second route controller seems to be running: it wrote a route with this cluster's prefix",
			"route", route.Name, "range", route.Range.String(),
			"remedy", "set --configure-cloud-routes=false on every other cloud-controller-manager")
	}
}

// follow takes on an operation that we did not start, or lost sight of. It needs the lock.
func (c *Controller) follow(ctx context.Context, e *entry, op cloud.Operation) {
	// What was listed is what the operation creates only if it came with a time.
	described := !e.Created.IsZero() && !predates(e.Route, op)
	stranger := e.doubt.stranger
	w := &write{
		Write:   cloud.Write{Action: op.Action, Route: e.Route},
		step:    plan.Step{Route: e.Route, Reason: "its operation was found running"},
		entry:   e,
		hasSlot: true,
	}
	e.state, e.busy = plan.Creating, true
	if op.Action == cloud.Delete {
		e.state = plan.Deleting
	}
	c.options.Limits.Slots.Occupy()
	c.startWatchdog(w)
	c.replan(e.Range)

	c.workers.Go(func() {
		err := c.options.Provider.Wait(ctx, op)
		c.mu.Lock()
		defer c.mu.Unlock()
		w.stopWatchdog()
		c.releaseSlot(w)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			c.doubt(e, doubt{}, c.options.Pacing.ReadRetry.Initial)
		case op.Action == cloud.Create && (!described || stranger):
			c.progress.advance()
			c.doubt(e, doubt{stranger: stranger}, 0)
		default:
			c.finishEntry(e, op.Action)
			c.replan(e.Range)
		}
		c.log.V(2).Info("An operation that was found running has ended", "route", e.Name, "operation", op.ID, "err", err)
	})
}
