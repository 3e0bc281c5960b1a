package controller

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/controller/internal/routetable"
	"github.com/routepace/routepace/internal/cluster"
	"github.com/routepace/routepace/ratelimit"
)

const liftBrake = "check --cluster-name, --kubeconfig and the network; if all is as it should be, restart with --route-brake-fraction=1"

// sweepRoutes finds the proof for deletes that rest on the Node cache alone.
func (c *Controller) sweepRoutes(ctx context.Context) {
	// The first pause lets the planner get through a burst, so that one list serves all of it.
	for c.sleepUntil(ctx, func(time.Time) time.Time { return c.table.SweepDue() }) && ratelimit.Sleep(ctx, c.options.Pacing.Gather) == nil {
		c.retry(ctx, "Cannot list Nodes; deleting no route on the word of the cache", &c.tally.sweepErr, c.sweep)
		_ = ratelimit.Sleep(ctx, c.options.Pacing.SweepGap)
	}
}

// sweep plans the whole cluster twice, from the cache and from a fresh list of
// Nodes. A route that both plans would delete is proven, unless the brake holds it.
func (c *Controller) sweep(ctx context.Context) error {
	var before routetable.Sweep
	var disputed map[netip.Prefix]bool
	c.do(func(now time.Time) { before, disputed = c.table.BeginSweep(now), c.nodes.Disputed() })
	suspected, outside := before.Suspected(c.options.Rules)
	var unwanted map[string]bool
	if len(suspected) > 0 {
		fresh := before.Input
		fresh.Claims = nil
		err := cluster.EachNode(ctx, c.run.nodes, c.options.RequestTimeout, func(node *v1.Node) {
			c.do(func(time.Time) { fresh.Claims = append(fresh.Claims, c.nodes.Claims(node)...) })
		})
		if err != nil {
			return err
		}
		unwanted, _ = cluster.Orphans(c.options.Rules, fresh)
		maps.DeleteFunc(unwanted, func(name string, _ bool) bool { return !suspected[name] })
	}
	ballots := before.Ballots(unwanted, outside, disputed)
	held, err := cluster.HoldDeletes(ctx, c.options.Provider, c.options.Rules, ballots)
	if err != nil {
		c.run.log.Error(err, "Cannot list VMs; taking them all to exist")
	}
	if len(held) > 0 {
		c.run.log.Error(nil, "The brake is on: no Node wants most of this cluster's routes, yet their VMs exist. Holding their deletes",
			"held", len(held), "routes", len(ballots), "examples", sample(slices.Sorted(maps.Keys(held))), "remedy", liftBrake)
	}
	c.do(func(now time.Time) { c.table.EndSweep(before, suspected, unwanted, held, now) })
	return nil
}

// refreshOtherClusters lets a spared Node have a route of ours once the other is gone.
func (c *Controller) refreshOtherClusters(ctx context.Context) {
	spared := 0
	if c.do(func(time.Time) { spared = c.nodes.Counts().Spared }); spared == 0 {
		return
	}
	if otherCluster, err := cluster.OtherClusters(ctx, c.options.Provider); err == nil { // else the next list tries again
		c.do(func(time.Time) {
			c.reads.otherCluster = otherCluster
			c.nodes.LiftBrake(otherCluster)
			c.run.ranges.Add(allWaiting)
			c.warnOfSpared()
		})
	}
}

func (c *Controller) warnOfSpared() {
	prefixes := cluster.OtherPrefixes(c.nodes.Spared(), c.reads.otherCluster)
	switch spared := c.nodes.Counts().Spared; {
	case len(prefixes) > 0:
		c.run.log.Error(nil, "The brake is on: routes with another prefix serve Nodes that have none of ours. Creating nothing for them, and leaving their conditions alone",
			"nodes", spared, "remedy", liftBrake, "prefix", sample(prefixes))
	case spared > 0:
		c.run.log.Error(nil, "The brake is on: most Nodes that were routed have no route of ours. Creating their routes, but leaving their conditions alone",
			"nodes", spared, "remedy", liftBrake)
	}
}

// sample returns a few of many names, for a log line.
func sample(names []string) string {
	const most = 5
	if len(names) > most {
		names = append(names[:most], "...")
	}
	return strings.Join(names, ", ")
}
