package controller

import (
	"context"
	"slices"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/internal/nodestatus"
	"github.com/routepace/routepace/controller/internal/report"
	"github.com/routepace/routepace/controller/internal/retry"
	"github.com/routepace/routepace/controller/internal/routetable"
	"github.com/routepace/routepace/internal/cause"
	"github.com/routepace/routepace/internal/cluster"
	"github.com/routepace/routepace/ratelimit"
)

// tally is what is kept only to be reported.
type tally struct {
	readied, written   int
	patchErr, sweepErr error
	warnedOfStranger   time.Time
}

func (c *Controller) snapshot(now time.Time) report.Snapshot {
	s := report.Snapshot{
		Now: now, NodesSynced: c.options.Nodes.HasSynced(), Started: c.reads.started(), DryRun: c.options.DryRun,
		Nodes: c.nodes.Counts(), States: c.nodes.States(), Readied: c.tally.readied, Written: c.tally.written,
		Queued: c.writes.backlog.Len(), CreatesHeld: c.table.CreatesHeldUntil().After(now), HeldDeletes: c.table.Held(),
		Buckets: map[ratelimit.Class]ratelimit.Status{}, Current: c.reads.current, LogUnbroken: c.reads.unbroken,
		Blind: c.reads.blind, ListErr: c.reads.listErr, PatchErr: c.tally.patchErr, SweepErr: c.tally.sweepErr,
	}
	s.InUse, s.Allowed, s.Ceiling = c.options.Limits.Slots.Usage()
	_, s.DeletesAllowed, _ = c.writes.deletes.Usage()
	for _, class := range ratelimit.Classes() {
		s.Buckets[class] = c.options.Limits.Status(class)
	}
	for gate := range retry.GateCount {
		s.Gates[gate] = c.retries.Reason(gate)
	}
	if watcher, ok := c.options.Provider.(cloud.QuotaWatcher); ok && s.Started {
		s.Quotas = watcher.Quotas()
	}
	if c.run != nil {
		s.ReadyQueued = c.run.patches[nodestatus.ReadyLine].Len()
	}
	if n, since := c.nodes.LongestWaiting(func(n *nodestatus.Node) bool { return n.State() != nodestatus.NoVM }); n != nil {
		s.LongestWait = now.Sub(since)
	}
	if n, since := c.nodes.LongestWaiting(func(n *nodestatus.Node) bool { return n.Finding().Kind == "" }); n != nil {
		s.LongestUnexplained = now.Sub(since)
	}
	if n, _ := c.nodes.LongestWaiting(func(*nodestatus.Node) bool { return true }); n != nil {
		s.Longest, s.Faulty = c.nodes.Why(n, c.circumstances(n, now))
	}
	return s
}

// reportProgress says what the work waits for, as long as there is any.
func (c *Controller) reportProgress(ctx context.Context) {
	progress := report.NewProgress(c.options.Pacing.Report, c.options.Pacing.Stall, time.Now())
	var last report.Snapshot
	for ratelimit.Sleep(ctx, c.options.Pacing.Report) == nil {
		c.do(func(now time.Time) {
			c.retries.Forget(func(name string) bool {
				return c.writes.backlog.Has(name) || c.table.Phase(name) > routetable.Present
			}, c.writes.backlog.Len() > 0, now)
			c.releaseOldSlots(now)
			s := c.snapshot(now)
			for _, news := range s.NewsSince(last) {
				c.run.log.Info(news)
			}
			last = s
			line, working := progress.Tick(s)
			if !working {
				return
			}
			if line.Resumed {
				c.nodes.Resumed()
			}
			c.run.log.Info("Routing nodes", "ready", line.Ready, "total", line.Total, "nodesPerSecond", line.PerSecond, "timeLeft", line.TimeLeft,
				"operations", s.InUse, "queuedWrites", s.Queued, "limit", string(line.Limit), "detail", line.Detail)
			if line.Stalled {
				described := cluster.Describe(nodestatus.Specs(c.nodes.All()))
				// Before the provider has connected, we have not looked at the Nodes.
				described.CIDRs, described.NodesUnknown = c.options.Rules.ClusterCIDRs, s.Nodes.All == 0 && !s.Started
				c.run.spawn(func(ctx context.Context) { c.diagnose(ctx, described, progress) })
			}
		})
	}
}

// diagnose runs the provider's checks, and passes on what they find.
func (c *Controller) diagnose(ctx context.Context, described cloud.Cluster, progress *report.Progress) {
	var failed []cloud.Finding
	waitingBy := time.Now().Add(c.options.Pacing.Report - c.options.Pacing.Stall)
	if diagnoser, ok := c.options.Provider.(cloud.Diagnoser); ok {
		failed = slices.DeleteFunc(diagnoser.Diagnose(ctx, described), func(f cloud.Finding) bool { return f.Health != cloud.Failed })
	}
	c.do(func(now time.Time) {
		s := c.snapshot(now)
		diagnosis, current := progress.Diagnosed(failed, s)
		if !current || ctx.Err() != nil {
			return
		}
		for _, finding := range failed {
			c.run.log.Error(nil, "Nothing has progressed, and a check failed", "check", finding.Check, "cause", finding.Message, "remedy", finding.Remedy)
		}
		if b := s.Bottleneck(); len(failed) == 0 {
			c.run.log.Info("Nothing has progressed, and no check failed", "limit", string(b.Limit), "detail", b.Detail)
		}
		c.nodes.Diagnosed(diagnosis, waitingBy)
		// One event stands for all: a stall may keep thousands of Nodes waiting.
		n, _ := c.nodes.LongestWaiting(func(n *nodestatus.Node) bool {
			kind := n.Finding().Kind
			return !n.Available() && (kind == cause.CheckFailed || kind == cause.Stalled && n.State() == nodestatus.Waiting)
		})
		if n != nil {
			c.nodes.Warn(n, nodestatus.RoutesStalled, n.Finding().String())
		}
	})
}
