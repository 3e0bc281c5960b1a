package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/routepace/routepace/test/fakegce"
)

func TestRaisedRouteQuotaIsUsedSoon(t *testing.T) {
	for _, inOperation := range []bool{false, true} {
		for _, waiting := range []int{1, 50} {
			t.Run(fmt.Sprintf("%d waiting, refused in the operation: %v", waiting, inOperation), func(t *testing.T) {
				simulate(t, func(w *world) {
					w.operationsTake(20 * time.Second)
					w.cloud.Update(func(c *fakegce.Config) { c.Quotas.Routes, c.Behavior.RouteQuotaInOperation = 20, inOperation })
					w.inherit(0, 20)
					w.joinNodes(20, 20+waiting)
					w.start()
					w.pass(10 * time.Minute)
					equal(w, "routes by the metric", w.metric("routepace_network_routes"), 20)
					equal(w, "their limit", w.metric("routepace_network_route_limit"), 20)

					// The worst moment is just after a probe.
					probes := w.writes()
					w.within(time.Minute, "a probe", func() bool { return w.writes() > probes })
					w.cloud.Update(func(c *fakegce.Config) { c.Quotas.Routes = 100 })
					w.within(45*time.Second, "the first waiting Node is ready", func() bool { return w.readyNodes() > 20 })
					w.allReadyWithin(30 * time.Second)
				})
			})
		}
	}
}
