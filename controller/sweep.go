package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/ratelimit"
)

// nodePageSize keeps a list of large Nodes from doubling the process's memory.
const nodePageSize = 100

// sweepRoutes finds the proof for deletes that rest on the Node cache alone.
func (c *Controller) sweepRoutes(ctx context.Context) {
	for failures := 0; c.sweepDue.wait(ctx, 0, nil); {
		// Let the planner get through a burst, so that one list serves all of it.
		_ = ratelimit.Sleep(ctx, c.options.Pacing.Gather)
		err := c.sweep(ctx)
		if ctx.Err() != nil {
			return
		}
		pause := c.options.Pacing.SweepGap
		if err == nil {
			failures = 0
		} else {
			if failures++; failures == 1 {
				c.log.Error(err, "Cannot list Nodes; deleting no route on the word of the cache")
			}
			pause = max(pause, c.options.Pacing.ReadRetry.Delay(failures))
			c.sweepDue.ring()
		}
		c.locked(func() { c.progress.sweepErr = err })
		_ = ratelimit.Sleep(ctx, pause)
	}
}

// sweep plans the whole cluster twice, from the cache and from a fresh list of
// Nodes. A route that both plans would delete is proven, unless the brake holds it.
func (c *Controller) sweep(ctx context.Context) error {
	var in plan.Input
	entries := map[string]entry{} // as they were before the list
	c.locked(func() {
		in = c.input(c.table.everything())
		for i, route := range in.Routes {
			entries[route.Name] = *c.table.entries[route.Name]
			// Routes that settle a few at a time must not slip past the brake.
			if route.State == plan.Unsure {
				in.Routes[i].State = plan.Finished
			}
		}
	})
	in.Name = func(plan.Claim) string { return "" } // creates are not our concern
	suspected, ours := c.options.Rules.Decide(in).Unwanted(len(in.Routes))
	maps.DeleteFunc(suspected, func(name string, _ cloud.Route) bool { return !entries[name].nodeDeleted.IsZero() })

	var agreed []cloud.Route
	if len(suspected) > 0 {
		var err error
		if in.Claims, err = c.freshClaims(ctx); err != nil {
			return err
		}
		confirmed, _ := c.options.Rules.Decide(in).Unwanted(len(in.Routes))
		for name, route := range suspected {
			if _, ok := confirmed[name]; ok {
				agreed = append(agreed, route)
			}
		}
	}
	held := c.brakeDeletes(ctx, agreed, ours-createdSince(entries, agreed))

	c.mu.Lock()
	defer c.mu.Unlock()
	proven := map[string]bool{}
	for _, route := range agreed {
		proven[route.Name] = !held[route.Name]
	}
	// A proof outlasts the period, so that the next sweep renews it in time.
	provenUntil := time.Now().Add(2 * max(c.options.ReconcilePeriod, c.options.Pacing.SweepGap))
	for name, then := range entries {
		_, asked := suspected[name]
		e := c.table.entries[name]
		if e == nil || e.create != then.create || !e.Same(then.Route) || !asked && !e.swept {
			continue
		}
		e.swept, e.held, e.provenUntil = asked, held[name], time.Time{}
		if proven[name] {
			e.provenUntil = provenUntil
		}
		c.replan(e.Range)
	}
	return nil
}

// freshClaims reads the Nodes from the API server's store, not from any cache.
func (c *Controller) freshClaims(ctx context.Context) ([]plan.Claim, error) {
	var claims []plan.Claim
	for options := (metav1.ListOptions{Limit: nodePageSize}); ; {
		var page *v1.NodeList
		err := c.askAPIServer(ctx, func(ctx context.Context) (err error) {
			page, err = c.clients.Nodes.CoreV1().Nodes().List(ctx, options)
			return err
		})
		if err != nil {
			return nil, err
		}
		c.locked(func() {
			for i := range page.Items {
				spec := c.options.Rules.Node(&page.Items[i], c.options.Provider.Target)
				if n := c.nodes.byName[spec.Name]; n != nil && n.spec.UID == spec.UID {
					lookup := n.lookup
					lookup.addressesChanged(&page.Items[i])
					lookup.apply(&spec)
				}
				claims = append(claims, spec.Claims()...)
			}
		})
		if options.Continue = page.Continue; options.Continue == "" {
			return claims, nil
		}
	}
}

// askAPIServer makes one request, and names the flag if it times out.
func (c *Controller) askAPIServer(ctx context.Context, ask func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.options.RequestTimeout)
	defer cancel()
	err := ask(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w (--route-request-timeout is %v)", err, c.options.RequestTimeout)
	}
	return err
}
