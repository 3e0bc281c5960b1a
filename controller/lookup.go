package controller

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/ratelimit"
)

// lookup is the search for the VM of a Node that has no provider ID.
type lookup struct {
	found  bool
	target cloud.Target
	err    error

	failures int
	// The next attempt is made at due, or from early on if others' are: retries
	// then drift together and share their lists.
	early, due time.Time
}

// apply completes a spec with what the look-up has found.
func (l *lookup) apply(spec *plan.Node) {
	switch {
	case !spec.NeedsLookup():
	case l.found:
		spec.Target, spec.Unresolved = l.target, nil
	case l.err != nil:
		spec.Unresolved = l.err
	}
}

// addressesChanged starts over, unless the VM that was found still fits.
func (l *lookup) addressesChanged(object *v1.Node) {
	ips := cloud.Node{Addresses: object.Status.Addresses}.InternalIPs()
	fits := len(ips) == 0
	for _, ip := range ips {
		fits = fits || slices.Contains(l.target.Addresses, ip)
	}
	if !l.found || !fits {
		*l = lookup{}
	}
}

// lookUpVMs serves the Nodes that wait for a look-up, a burst at a time.
func (c *Controller) lookUpVMs(ctx context.Context) {
	finder, ok := c.options.Provider.(cloud.VMFinder)
	if !ok {
		return
	}
	var wait time.Duration
	for failures := 0; c.lookupDue.wait(ctx, wait, nil); {
		if ratelimit.Sleep(ctx, c.options.Pacing.Gather) != nil {
			return
		}
		var nodes []*node
		var asked []cloud.Node
		c.locked(func() { nodes, asked, wait = c.dueLookups(time.Now()) })
		if len(nodes) == 0 {
			continue
		}
		results, err := finder.FindVMs(ctx, asked)
		if ctx.Err() != nil {
			return
		}
		c.locked(func() {
			for i, n := range nodes {
				if !c.alive(n) || !slices.Equal(n.spec.Addresses, asked[i].Addresses) {
					continue
				}
				if err != nil {
					c.lookupFailed(n, err)
				} else {
					c.lookedUp(n, results[i])
				}
			}
		})
		c.lookupDue.ring()
		if err == nil {
			failures = 0
			continue
		}
		if failures++; failures == 1 {
			c.log.Error(err, "Cannot look up the VMs of Nodes that have no provider ID", "nodes", len(nodes))
		}
		_ = ratelimit.Sleep(ctx, c.readDelay(failures, err))
	}
}

// dueLookups returns the Nodes to look up now, or else how long to wait.
func (c *Controller) dueLookups(now time.Time) (nodes []*node, asked []cloud.Node, wait time.Duration) {
	anyDue := false
	for n := range c.nodes.unfound {
		if !n.lookup.early.After(now) {
			nodes, asked = append(nodes, n), append(asked, n.spec.Node)
		}
		anyDue = anyDue || !n.lookup.due.After(now)
		wait = sooner(wait, max(n.lookup.due.Sub(now), 0))
	}
	if !anyDue {
		return nil, nil, wait
	}
	return nodes, asked, wait
}

func (c *Controller) lookedUp(n *node, result cloud.Found) {
	if result.Err == nil {
		n.lookup = lookup{found: true, target: result.Target}
		c.respecify(n)
		return
	}
	n.lookup.failures++
	now, delay := time.Now(), c.options.Retry.Delay(n.lookup.failures)
	n.lookup.early, n.lookup.due = now.Add(delay/2), now.Add(delay)
	c.lookupFailed(n, result.Err)
}

// lookupFailed keeps the first error of a kind, so that the Node's message is stable.
func (c *Controller) lookupFailed(n *node, err error) {
	if cloud.KindOf(n.lookup.err) != cloud.KindOf(err) {
		n.lookup.err = err
		c.respecify(n)
	}
}
