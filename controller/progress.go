package controller

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// rateWindow is how many progress lines the rate is averaged over.
const rateWindow = 3

// progress is what the reporter knows.
type progress struct {
	// advancedAt is when something last moved, or there was nothing to move.
	advancedAt time.Time
	// readied counts the Nodes that got their routes, and history what it was at
	// each of the last progress lines.
	readied int
	history []int

	// obstacles holds what the Nodes that wait for each kind of write have been told.
	obstacles map[cloud.Action]error
	// outageReports counts the progress lines of the present outage.
	outageReports      int
	patchErr, sweepErr error
	diagnosis          diagnosis
	warnedOfStranger   time.Time
}

func (p *progress) advance() { p.advancedAt = time.Now() }

// limit is what sets the pace.
type limit string

const (
	limitAPIServer   limit = "the API server"
	limitPermissions limit = "permissions"
	limitRouteQuota  limit = "the route quota"
	limitRateQuota   limit = "the cloud's rate quota"
	limitOutage      limit = "a cloud outage"
	limitWriteBudget limit = "our write budget"
	limitSlots       limit = "the slots"
	limitOperations  limit = "the cloud's operations"
	limitReads       limit = "reads of the cloud"
	limitNodes       limit = "Nodes that need attention"
)

// bottleneck is a limit, with its particulars.
type bottleneck struct {
	limit  limit
	detail string
	// known is set if a gate has the reason already, and checks would add nothing.
	known bool
}

// reportProgress says what the work waits for, as long as there is any.
func (c *Controller) reportProgress(ctx context.Context) {
	c.locked(c.progress.advance)
	ticker := time.NewTicker(c.options.Pacing.Report)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		var stalled bool
		if c.locked(func() { stalled = c.report(time.Now()) }); stalled {
			c.spawn(ctx, c.diagnose)
		}
	}
}

// report logs one progress line if work is outstanding, and returns whether a
// new stall is to be diagnosed.
func (c *Controller) report(now time.Time) bool {
	p := &c.progress
	c.resetDesertedGates()
	if p.outageReports++; c.pushback.outage.Reason() == nil {
		p.outageReports = 0
	}
	c.announceObstacle()

	inUse, _, _ := c.options.Limits.Slots.Usage()
	unready := len(c.nodes.unready)
	idle := unready+len(c.nodes.unpatched)+inUse+c.backlog.size() == 0 || c.options.DryRun
	if idle && !c.startedAt.IsZero() {
		p.advance()
		p.history = append(p.history[:0], p.readied)
		c.endStall()
		return false
	}

	if len(p.history) == 0 {
		p.history = append(p.history, 0)
	}
	perSecond := float64(p.readied-p.history[0]) / (float64(len(p.history)) * c.options.Pacing.Report.Seconds())
	p.history = append(p.history[max(len(p.history)-rateWindow+1, 0):], p.readied)
	timeLeft := "unknown"
	if perSecond > 0 {
		timeLeft = time.Duration(float64(unready) / perSecond * float64(time.Second)).Round(time.Second).String()
	}
	b := c.bottleneck(now)
	ready := c.nodes.counts[stateReady]
	c.log.Info("Routing nodes", "ready", ready, "total", ready+unready, "nodesPerSecond", math.Round(perSecond*10)/10,
		"timeLeft", timeLeft, "operations", inUse, "queuedWrites", c.backlog.size(), "limit", string(b.limit), "detail", b.detail)
	return c.beginStall(now, b)
}

// bottleneck returns the most telling reason why the work is not done yet.
func (c *Controller) bottleneck(now time.Time) bottleneck {
	if b, ok := c.refusal(); ok {
		return b
	}
	limits := c.options.Limits
	inUse, allowed, ceiling := limits.Slots.Usage()
	writes := limits.Status(ratelimit.Write)
	queued := c.backlog.size() > 0
	switch {
	case c.startedAt.IsZero() && c.listErr == nil && !c.options.Nodes.HasSynced():
		return bottleneck{limitAPIServer, "waiting for the list of Nodes", true}
	case c.startedAt.IsZero() && c.listErr != nil:
		return bottleneck{limit: limitOf(c.listErr), detail: c.listErr.Error()}
	case c.startedAt.IsZero():
		return bottleneck{limit: limitReads, detail: "reading the operations and the routes"}
	case queued && c.createHold(now) > 0:
		return bottleneck{limitOperations, "an operation that was running at the start could be on any range", true}
	case c.backlog.unsent > 0 && writes.Current < writes.Configured:
		return bottleneck{limitRateQuota, fmt.Sprintf("after a refusal we write %.3g times a second, not %.3g", writes.Current, writes.Configured), true}
	case c.backlog.unsent > 0:
		return bottleneck{limit: limitWriteBudget, detail: fmt.Sprintf("--route-write-qps is %.3g", writes.Configured)}
	case queued && allowed < ceiling:
		return bottleneck{limit: limitSlots, detail: fmt.Sprintf("the cloud accepts about %d operations at once", allowed)}
	case queued:
		return bottleneck{limit: limitSlots, detail: fmt.Sprintf("--route-max-in-flight is %d", ceiling)}
	case c.readyQueue.Len() > 0, inUse == 0 && len(c.nodes.unpatched) > 0:
		return bottleneck{limitAPIServer, fmt.Sprintf("%d conditions are to be patched", len(c.nodes.unpatched)), true}
	case inUse > 0:
		return bottleneck{limit: limitOperations, detail: fmt.Sprintf("%d are running", inUse)}
	}
	return c.longestWait()
}

// refusal returns what has said no, if anything has.
func (c *Controller) refusal() (bottleneck, bool) {
	p, limits := &c.pushback, c.options.Limits
	var patchErr error
	if len(c.nodes.unpatched) > 0 {
		patchErr = c.progress.patchErr
	}
	for _, candidate := range []struct {
		limit limit
		err   error
	}{
		{limitPermissions, p.denied[cloud.Create].Reason()},
		{limitRouteQuota, p.routeQuota.Reason()},
		{limitOutage, p.outage.Reason()},
		{limitRateQuota, limits.Status(ratelimit.Write).Refusal},
		{limitRateQuota, limits.Status(ratelimit.Poll).Refusal},
		{limitRateQuota, limits.Status(ratelimit.Read).Refusal},
		{limitPermissions, p.denied[cloud.Delete].Reason()},
		{limitAPIServer, patchErr},
		{limitAPIServer, c.progress.sweepErr},
	} {
		if candidate.err != nil {
			return bottleneck{candidate.limit, candidate.err.Error(), true}, true
		}
	}
	return bottleneck{}, false
}

func limitOf(err error) limit {
	switch cloud.KindOf(err) {
	case cloud.Denied, cloud.NoAccess:
		return limitPermissions
	case cloud.Transient:
		return limitOutage
	default:
		return limitReads
	}
}

// longestWait explains the Node that has waited longest, when nothing is running.
func (c *Controller) longestWait() bottleneck {
	n := c.longestWaiting(func(*node) bool { return true })
	if n == nil {
		return bottleneck{limit: limitOperations, detail: "clean-up is under way"}
	}
	if s := c.assess(n); s.fault != "" {
		return bottleneck{limit: limitNodes, detail: n.object.Name + ": " + s.fault}
	}
	if worst := n.worstRange(); worst.Standing != "" {
		return bottleneck{limit: limitReads, detail: n.object.Name + ": " + worst.Explain()}
	}
	return bottleneck{limit: limitReads, detail: n.object.Name + " is being planned"}
}

func (c *Controller) longestWaiting(counts func(*node) bool) *node {
	var longest *node
	for n := range c.nodes.unready {
		if counts(n) && (longest == nil || n.waitingSince.Before(longest.waitingSince) ||
			n.waitingSince.Equal(longest.waitingSince) && n.object.Name < longest.object.Name) {
			longest = n
		}
	}
	return longest
}
