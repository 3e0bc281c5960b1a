package controller

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/controller/internal/nodestatus"
	"github.com/routepace/routepace/controller/internal/retry"
	"github.com/routepace/routepace/controller/internal/routetable"
)

// do is the only place that takes the lock. It applies an event, carries out the
// effects, and wakes whichever loop has work because of them.
func (c *Controller) do(event func(now time.Time)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	event(now)
	c.settle(now)
	for s := range c.sleepers {
		s.rewind(now)
	}
}

// sleeper is a loop that waits for work: until its timer fires, or ready is signalled.
type sleeper struct {
	due   func(now time.Time) time.Time
	at    time.Time
	timer *time.Timer
	ready chan struct{}
}

func (s *sleeper) rewind(now time.Time) {
	switch at := s.due(now); {
	case at.Equal(s.at):
	case at.IsZero():
		s.at = at
		s.timer.Stop()
	case at.After(now):
		s.at = at
		s.timer.Reset(at.Sub(now))
	default: // not by the timer: see ratelimit.Sleep
		select {
		case s.ready <- struct{}{}:
		default:
		}
	}
}

// sleepUntil waits for the time that due returns, where zero is never. Due runs with
// the lock after every event, so nobody has to wake the caller. It reports false if
// ctx ends first.
func (c *Controller) sleepUntil(ctx context.Context, due func(now time.Time) time.Time) bool {
	s := &sleeper{due: due, timer: time.NewTimer(longestDuration), ready: make(chan struct{}, 1)}
	defer s.timer.Stop()
	c.do(func(time.Time) { c.sleepers[s] = struct{}{} })
	defer c.do(func(time.Time) { delete(c.sleepers, s) })
	if len(s.ready) > 0 {
		return true
	}
	select {
	case <-s.ready:
	case <-s.timer.C:
	case <-ctx.Done():
		return false
	}
	return true
}

// notice makes an event of each change in something that changes by itself.
func (c *Controller) notice(ctx context.Context, changed func() <-chan struct{}) {
	for ctx.Err() == nil {
		next := changed()
		c.do(func(time.Time) {})
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
}

// settle carries out effects until they have no more of their own.
func (c *Controller) settle(now time.Time) {
	for {
		ofNodes, ofRoutes, ofGates := c.nodes.Effects(), c.table.Effects(), c.retries.Effects()
		if len(ofNodes)+len(ofRoutes)+len(ofGates) == 0 {
			return
		}
		for _, effect := range ofNodes {
			c.nodeEffect(effect, now)
		}
		for _, effect := range ofRoutes {
			c.routeEffect(effect, now)
		}
		for _, effect := range ofGates {
			c.gateEffect(effect, now)
		}
	}
}

func (c *Controller) nodeEffect(e nodestatus.Effect, now time.Time) {
	switch n := e.Node; e.Kind {
	case nodestatus.Respecified, nodestatus.Deleted:
		if e.Old != nil {
			c.table.Withdraw(e.Old, e.Kind == nodestatus.Deleted, now)
		}
		if e.New != nil {
			c.table.Claim(e.New, now)
		}
		// Such a cloud lists a route by its Node's name, whatever address it leads to.
		if e.New != nil && e.New.Target.Revision != "" {
			c.table.Question(e.New, now)
		}
	case nodestatus.Replan:
		for _, podRange := range n.Spec().Ranges {
			c.run.ranges.Add(podRange)
		}
	case nodestatus.Refresh:
		c.refresh(n, now)
	case nodestatus.Patch:
		c.run.patches[e.Line].AddAfter(n.Name(), e.At.Sub(now))
	case nodestatus.Readied:
		c.tally.readied++
		c.metrics.Readied(now.Sub(e.At))
	case nodestatus.Warn:
		if e.Reason != nodestatus.FailedToCreateRoute || n.State() != nodestatus.Failing { // a failed write has had its line
			c.run.log.Info("Warning about a Node", "node", n.Name(), "reason", string(e.Reason), "message", e.Message)
		}
		if !c.options.DryRun {
			c.run.recorder.Event(&v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.Name(), UID: n.UID()}, v1.EventTypeWarning, string(e.Reason), e.Message)
		}
	}
}

func (c *Controller) routeEffect(e routetable.Effect, now time.Time) {
	switch route := e.Route; e.Kind {
	case routetable.Replan:
		c.run.ranges.AddAfter(route.Range, e.At.Sub(now))
	case routetable.Audit:
		line := firstAudits
		if e.Repeat || c.retries.Failing(route.Name) {
			line = repeatedAudits
		}
		c.run.audits[line].AddAfter(route.Name, e.At.Sub(now))
	case routetable.Follow:
		c.follow(route, e.Operation, now)
	case routetable.ReplayDropped:
		c.releaseSlot(c.writes.unanswered[route.Name])
		delete(c.writes.unanswered, route.Name)
	case routetable.Freed:
		// The Node that has lost the route must be in line before another takes its room.
		if c.retries.Freed(now); c.retries.Reason(retry.RouteQuota) != nil {
			c.plan(route.Range, now)
		}
	case routetable.Drifted:
		if !c.options.DryRun {
			c.drifted(e)
		}
	case routetable.StrangerFound:
		if c.options.DryRun {
			return
		}
		if c.metrics.StrangerFound(); now.Sub(c.tally.warnedOfStranger) >= c.options.ReconcilePeriod {
			c.tally.warnedOfStranger = now
			c.run.log.Error(nil, "A second route controller seems to be running: it wrote a route with this cluster's prefix",
				"route", route.Name, "range", route.Range.String(), "remedy", "set --configure-cloud-routes=false on every other cloud-controller-manager")
		}
	}
}

func (c *Controller) drifted(e routetable.Effect) {
	for _, claim := range c.table.Claims(e.Route.Range) {
		n := c.nodes.Get(claim.Node.Name)
		if n == nil || !claim.ServedBy(e.Route) {
			continue
		}
		c.metrics.Drifted()
		c.run.log.Info("A Node's route was deleted or changed by someone else; repairing it", "route", e.Route.Name, "range", e.Route.Range.String(), "by", e.Operation.Principal)
		if op := e.Operation; op.Principal != "" {
			c.nodes.Warn(n, nodestatus.RouteDeleted, fmt.Sprintf("%.200q deleted route %s, which carried %s to the Node (%s). It is being put back", op.Principal, e.Route.Name, e.Route.Range, op.ID))
		}
	}
}

// gateLines holds what the log says when each gate closes, and opens.
var gateLines = [retry.GateCount]struct{ closed, opened string }{
	retry.Outage:       {"The cloud fails every write; holding them back", "The cloud takes writes again"},
	retry.RouteQuota:   {"The route quota is full; holding creates back", "The route quota has room again"},
	retry.CreateDenied: {"We may not create routes; holding those writes back", "We may create routes again"},
	retry.DeleteDenied: {"We may not delete routes; holding those writes back", "We may delete routes again"},
}

func (c *Controller) gateEffect(e retry.Effect, now time.Time) {
	if e.Closed != nil {
		c.run.log.Error(e.Closed, gateLines[e.Gate].closed)
	} else {
		c.run.log.Info(gateLines[e.Gate].opened)
	}
	for _, podRange := range e.Due {
		c.run.ranges.Add(podRange)
	}
	for n := range c.nodes.Unready() {
		c.refresh(n, now)
	}
	if e.Closed != nil && e.Gate == retry.Outage {
		c.run.ranges.AddAfter(allWaiting, c.retries.OutageNoticed().Sub(now))
	}
}

// allWaiting stands for the ranges of all Nodes that wait.
var allWaiting netip.Prefix
