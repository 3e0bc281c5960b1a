package controller

import (
	"context"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// lookUpVMs serves the Nodes that wait for a look-up, a burst at a time.
func (c *Controller) lookUpVMs(ctx context.Context) {
	finder, ok := c.options.Provider.(cloud.VMFinder)
	var lastErr error
	for ok && c.sleepUntil(ctx, func(time.Time) time.Time { return c.nodes.LookupDue() }) && ratelimit.Sleep(ctx, c.options.Pacing.Gather) == nil {
		c.retry(ctx, "Cannot look up the VMs of Nodes", &lastErr, func(ctx context.Context) error {
			var asked []cloud.Node
			if c.do(func(now time.Time) { asked = c.nodes.BeginLookups(now) }); len(asked) == 0 {
				return nil
			}
			found, err := finder.FindVMs(ctx, asked)
			c.do(func(now time.Time) {
				for i := 0; i < len(asked) && ctx.Err() == nil; i++ {
					if err != nil {
						c.nodes.LookedUp(asked[i], cloud.Found{Err: err}, false, now)
					} else {
						c.nodes.LookedUp(asked[i], found[i], true, now)
					}
				}
			})
			return err
		})
	}
}
