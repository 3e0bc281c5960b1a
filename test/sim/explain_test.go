package sim

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/test/fakegce"
)

func TestProgressLineNamesTheLimit(t *testing.T) {
	for limit, operationTime := range map[string]time.Duration{"our write budget": time.Second, "the slots": 25 * time.Second} {
		t.Run(limit, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.cloud.Update(func(c *fakegce.Config) { c.OperationTime = fakegce.Fixed(operationTime) })
				w.joinNodes(0, 800)
				w.start()
				w.pass(61 * time.Second)
				equal(w, "progress lines", len(w.logged("Routing nodes", `"total"=800`, "nodesPerSecond", "timeLeft")), 6)
				w.wantLogged("Routing nodes", limit)
				w.allReadyWithin(time.Minute)
				lines := len(w.logged())
				w.pass(10 * time.Minute)
				equal(w, "log lines once idle", len(w.logged()), lines)
			})
		})
	}
}

func TestStallIsDiagnosedOnce(t *testing.T) {
	simulate(t, func(w *world) {
		w.cloud.Update(func(c *fakegce.Config) {
			c.Denied = []fakegce.Method{fakegce.OperationsList, fakegce.OperationsGet, fakegce.OperationsWait}
		})
		w.joinNodes(0, 5)
		w.start()
		w.pass(55 * time.Second)
		equal(w, "checks in the first minute", w.calls(fakegce.NetworksGet), 0)
		w.pass(10 * time.Minute)
		equal(w, "checks", w.calls(fakegce.NetworksGet), 1)
		const remedy = "compute.globalOperations.get"
		w.wantLogged("a check failed", remedy)
		w.wantEvent("RoutesStalled", remedy)
		w.wantMarked("node-4", remedy)
		w.cloud.Update(func(c *fakegce.Config) { c.Denied = nil })
		w.allReadyWithin(30 * time.Second)
	})
}

func TestStallThatAGateExplainsIsNotDiagnosed(t *testing.T) {
	simulate(t, func(w *world) {
		w.setFault(fakegce.Always(fakegce.Fault{Err: fakegce.RouteQuotaExceeded(250)}, fakegce.RoutesInsert))
		w.joinNodes(0, 5)
		w.start()
		w.pass(10 * time.Minute)
		equal(w, "checks", w.calls(fakegce.NetworksGet), 0)
	})
}

func TestStallBeforeTheFirstList(t *testing.T) {
	simulate(t, func(w *world) {
		w.cloud.Update(func(c *fakegce.Config) { c.Denied = []fakegce.Method{fakegce.RoutesList} })
		w.inherit(0, 2)
		w.joinNodes(2, 3)
		w.join(w.node(3).withCondition(v1.ConditionTrue, "NoRouteCreated"))
		w.start()
		w.pass(3 * time.Minute)
		w.wantLogged("Routing nodes", "permissions", "compute.routes.list")
		w.wantEvent("RoutesStalled", "compute.routes.list")
		w.wantMarked("node-3", "compute.routes.list")
		equal(w, "patches, none of them of a Node that may be working", w.patches(), 1)
	})
}
