package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/routepace/routepace/cloud"
)

// diagnosis is what the provider's checks made of the present stall.
type diagnosis struct {
	// of is the progress.advancedAt of the stall, or zero if there is none.
	of time.Time
	// byNode holds the findings about single Nodes, and general the one about all.
	byNode  map[string]string
	general string
	// fallback is said, if no check failed, to Nodes that have no other reason to wait.
	fallback string
}

// about returns what to add to the message of a Node, which may have a reason already.
func (d diagnosis) about(n *node, hasReason bool) string {
	switch {
	case d.byNode[n.object.Name] != "":
		return d.byNode[n.object.Name]
	case d.general != "" || hasReason:
		return d.general
	}
	return d.fallback
}

// beginStall reports whether nothing has moved for too long, for no known
// reason. It does so once for each stall.
func (c *Controller) beginStall(now time.Time, b bottleneck) bool {
	p := &c.progress
	if !p.diagnosis.of.Equal(p.advancedAt) {
		c.endStall()
	}
	if b.known || now.Sub(p.advancedAt) < c.options.Pacing.Stall || !p.diagnosis.of.IsZero() {
		return false
	}
	p.diagnosis.of = p.advancedAt
	return true
}

// endStall withdraws what was said of all Nodes. A finding about one Node holds
// for as long as that Node waits, so that its message does not come and go.
func (c *Controller) endStall() {
	d := &c.progress.diagnosis
	told := d.general != "" || d.fallback != ""
	for name := range d.byNode {
		if n := c.nodes.byName[name]; n == nil || !n.state.unready() {
			delete(d.byNode, name)
		}
	}
	*d = diagnosis{byNode: d.byNode}
	if told {
		c.refreshUnready()
	}
}

// diagnose runs the provider's checks, and passes on what they find.
func (c *Controller) diagnose(ctx context.Context) {
	var findings []cloud.Finding
	var stall time.Time
	var cluster cloud.Cluster
	c.locked(func() { stall, cluster = c.progress.diagnosis.of, c.describeCluster() })
	if diagnoser, ok := c.options.Provider.(cloud.Diagnoser); ok {
		findings = diagnoser.Diagnose(ctx, cluster)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() != nil || !c.progress.advancedAt.Equal(stall) {
		return
	}
	d := diagnosis{of: stall, byNode: map[string]string{}}
	for _, finding := range findings {
		if finding.Health != cloud.Failed {
			continue
		}
		c.log.Error(nil, "Nothing has progressed, and a check failed", "check", finding.Check, "cause", finding.Message, "remedy", finding.Remedy)
		text := fmt.Sprintf("Check %q failed: %s. Remedy: %s", finding.Check, finding.Message, finding.Remedy)
		for _, name := range finding.Nodes {
			d.byNode[name] = text
		}
		if len(finding.Nodes) == 0 && d.general == "" {
			d.general = text
		}
	}
	if d.general == "" {
		b := c.bottleneck(time.Now())
		d.fallback = fmt.Sprintf("Nothing has progressed for %v, and no check explains it. The limit is %s. Remedy: run routectl explain on this Node", c.options.Pacing.Stall, b.limit)
		if len(d.byNode) == 0 {
			c.log.Info("Nothing has progressed, and no check failed", "limit", string(b.limit), "detail", b.detail)
		}
	}
	c.progress.diagnosis = d
	c.refreshUnready()

	// One event stands for all: a stall may keep thousands of Nodes waiting.
	toTell := func(n *node) string { return d.about(n, n.state != stateWaiting) }
	if n := c.longestWaiting(func(n *node) bool { return toTell(n) != "" && !n.condition.routeCreated() }); n != nil {
		c.warn(n, eventStalled, toTell(n))
	}
}

func (c *Controller) describeCluster() cloud.Cluster {
	// Before the provider has connected, we have not looked at the Nodes.
	cluster := cloud.Cluster{CIDRs: c.options.Rules.ClusterCIDRs, NodesUnknown: len(c.nodes.byName) == 0 && c.startedAt.IsZero()}
	for _, n := range c.nodes.byName {
		cluster.Unmanaged = append(cluster.Unmanaged, n.spec.Unmanaged...)
		if !n.spec.Skipped {
			cluster.Nodes = append(cluster.Nodes, cloud.ClusterNode{Node: n.spec.Node, Ranges: n.spec.Ranges})
		}
	}
	return cluster
}
