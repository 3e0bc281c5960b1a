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

func TestWorkingNodesKeepTheirRoomUnderAFullQuota(t *testing.T) {
	full := func(w *world) []recruit {
		w.cloud.Update(func(c *fakegce.Config) { c.Quotas.Routes = 20 })
		working := w.inherit(0, 20)
		w.joinNodes(20, 80)
		w.start()
		w.pass(time.Minute)
		return working
	}
	// A probe takes any room that comes before we hear of it.
	awaitProbe := func(w *world) {
		before := w.writes()
		w.within(20*time.Second, "a probe", func() bool { return w.writes() > before })
		w.pass(time.Second)
	}
	t.Run("when someone deletes their routes", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.operationsTake(time.Second)
			for _, node := range full(w) {
				awaitProbe(w)
				w.deleteAs(operator, node.stockRoute().Name)
				w.pass(13 * time.Second)
				equal(w, "routes of "+node.Name, len(w.cloud.RoutesTo(node.truth.ranges[0])), 1)
			}
		})
	})
	t.Run("or get the next, if another has taken it", func(t *testing.T) {
		simulate(t, func(w *world) {
			working := full(w)
			awaitProbe(w)
			w.cloud.Update(func(c *fakegce.Config) { c.Quotas.Routes = 19 })
			w.deleteAs(operator, working[0].stockRoute().Name)
			w.pass(5 * time.Minute)
			w.wantMarked("node-0", "Quota")
			w.leave("node-1")
			w.readyWithin(20*time.Second, "node-0")
		})
	})
}

func TestRaisedQuotaIsUsedThoughCleanUpHangs(t *testing.T) {
	simulate(t, func(w *world) {
		w.settings.Limits.MaxInFlight = 40
		w.cloud.Update(func(c *fakegce.Config) {
			c.Quotas.Routes = 60
			c.OperationTime = func(kind fakegce.OperationKind, _ fakegce.Route) time.Duration {
				if kind == fakegce.Insert {
					return operationTime
				}
				return fakegce.Forever
			}
		})
		old := w.inherit(0, 60)
		w.settle()
		for _, node := range old {
			w.leave(node.Name)
		}
		w.joinNodes(100, 101)
		w.pass(time.Minute)
		w.cloud.Update(func(c *fakegce.Config) { c.Quotas.Routes = 1000 })
		w.readyWithin(30*time.Second, "node-100")
	})
}
