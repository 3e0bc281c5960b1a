package controller

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

const liftBrake = "check --cluster-name, --kubeconfig and the network; if all is as it should be, restart with --route-brake-fraction=1"

// brake catches a controller that has been pointed at the wrong cluster.
type brake struct {
	// heldDeletes counts the routes that the last sweep held.
	heldDeletes int

	// spared holds the Nodes whose conditions are left alone.
	spared map[*node]bool
	// otherCluster is nil unless Nodes are spared.
	otherCluster func(plan.Claim) string
}

// brakeDeletes returns the names of the unwanted routes to hold.
func (c *Controller) brakeDeletes(ctx context.Context, unwanted []cloud.Route, ours int) map[string]bool {
	held := map[string]bool{}
	for _, route := range c.withLiveVMs(ctx, c.options.Rules.Suspects(unwanted, ours)) {
		held[route.Name] = true
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if len(held) > 0 {
		c.log.Error(nil, "The brake is on: no Node wants most of this cluster's routes, yet their VMs exist. Holding their deletes",
			"held", len(held), "routes", ours, "examples", sample(slices.Collect(maps.Keys(held))), "remedy", liftBrake)
	} else if c.brake.heldDeletes > 0 {
		c.log.Info("The brake holds no more deletes")
	}
	c.brake.heldDeletes = len(held)
	return held
}

// createdSince counts the routes that we have created since the first of some
// others came to be unwanted. The brake leaves them out: a controller that is
// pointed at the wrong cluster would otherwise outvote the evidence with its own work.
func createdSince(entries map[string]entry, unwanted []cloud.Route) int {
	since := math.MaxInt
	for _, route := range unwanted {
		since = min(since, entries[route.Name].wantedUntil)
	}
	count := 0
	for _, e := range entries {
		if e.create > since {
			count++
		}
	}
	return count
}

// withLiveVMs keeps the routes whose VMs exist, or may.
func (c *Controller) withLiveVMs(ctx context.Context, routes []cloud.Route) []cloud.Route {
	finder, ok := c.options.Provider.(cloud.VMFinder)
	if !ok || len(routes) == 0 {
		return routes
	}
	live, err := finder.LiveHops(ctx, routes)
	if err != nil {
		c.log.Error(err, "Cannot list VMs; taking them all to exist")
		return routes
	}
	return slices.DeleteFunc(routes, func(route cloud.Route) bool { return !live[route.NextHop] })
}

// checkForWrongName spares the Nodes that were routed before we came, if most of
// them have no route of ours. It runs before the first decision.
func (c *Controller) checkForWrongName(ctx context.Context, routes []cloud.Route, ops operations) error {
	spared := map[*node]bool{}
	c.locked(func() {
		routes = slices.Clone(routes)
		var marked []*plan.Node
		for _, n := range c.nodes.byName {
			if !n.condition.routeCreated() {
				continue
			}
			marked = append(marked, n.spec)
			for _, claim := range n.spec.Claims() {
				// An unfinished route may be unlisted.
				if op, ok := ops.latest[c.firstName(claim)]; ok && !op.Done {
					routes = append(routes, expectedEntry(claim, op.RouteName).Route)
				}
			}
		}
		for _, spec := range c.options.Rules.Stranded(marked, routes) {
			spared[c.nodes.byName[spec.Name]] = true
		}
	})
	if len(spared) == 0 {
		return nil
	}
	otherCluster, err := c.readOtherClusters(ctx)
	if err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(spared, func(n *node, _ bool) bool { return !c.alive(n) })
	if len(spared) > 0 {
		c.brake.spared, c.brake.otherCluster = spared, otherCluster
		c.warnOfSpared()
	}
	return nil
}

func (c *Controller) readOtherClusters(ctx context.Context) (func(plan.Claim) string, error) {
	surveyor, ok := c.options.Provider.(cloud.Surveyor)
	if !ok {
		return plan.OtherClusters(nil), nil
	}
	routes, err := surveyor.ForeignRoutes(ctx)
	return plan.OtherClusters(routes), err
}

// refreshOtherClusters lets a spared Node have a route of ours once the other is gone.
func (c *Controller) refreshOtherClusters(ctx context.Context) {
	var braking bool
	if c.locked(func() { braking = len(c.brake.spared) > 0 }); !braking {
		return
	}
	otherCluster, err := c.readOtherClusters(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || len(c.brake.spared) == 0 {
		return // the next period tries again
	}
	c.brake.otherCluster = otherCluster
	c.replanUnready()
	c.warnOfSpared()
}

func (c *Controller) warnOfSpared() {
	prefixes := map[string]bool{}
	for n := range c.brake.spared {
		for _, claim := range n.spec.Claims() {
			if prefix := c.brake.otherCluster(claim); prefix != "" {
				prefixes[prefix] = true
			}
		}
	}
	fields := []any{"nodes", len(c.brake.spared), "remedy", liftBrake}
	if len(prefixes) == 0 {
		c.log.Error(nil, "The brake is on: most Nodes that were routed have no route of ours. Creating their routes, but leaving their conditions alone", fields...)
		return
	}
	c.log.Error(nil, "The brake is on: routes with another prefix serve Nodes that have none of ours. Creating nothing for them, and leaving their conditions alone",
		append(fields, "prefix", sample(slices.Collect(maps.Keys(prefixes))))...)
}

// unspare takes the brake off a Node that is routed or gone.
func (c *Controller) unspare(n *node) {
	if !c.brake.spared[n] {
		return
	}
	if delete(c.brake.spared, n); len(c.brake.spared) == 0 {
		c.brake.otherCluster = nil
		c.replanUnready()
		c.log.Info("The brake spares no more Nodes")
	}
}
