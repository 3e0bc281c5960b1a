package e2e

import (
	"strings"
	"testing"

	"github.com/routepace/routepace/test/fakegce"
)

func TestTheStartupTimeoutNamesItselfAndWhatWasMissing(t *testing.T) {
	const timeout, named = "--route-startup-timeout=3s", "--route-startup-timeout (3s)"
	t.Run("the API server", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		api, kubeconfig := w.relayAPIServer()
		api.Refuse()
		c := w.startCCM(timeout, kubeconfig, elect)
		c.wantExit(1)
		wantContains(t, c.WaitForLog(t, named), "no list of Nodes", "connection refused")
	})
	t.Run("the cloud, on a standby", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		w.startCCM(elect).WaitForLog(t, logWorking)
		holder := w.leaseHolder()
		w.cloud.Update(func(c *fakegce.Config) { c.Denied = []fakegce.Method{fakegce.RoutesList} })
		c := w.startCCM(timeout, elect)
		c.wantExit(1)
		wantContains(t, c.WaitForLog(t, named), "no list of routes")
		if now := w.leaseHolder(); now != holder {
			t.Errorf("the lease is held by %q, want still %q", now, holder)
		}
	})
	t.Run("the cloud, on a leader", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		w.cloudRelay.Refuse()
		c := w.startCCM(timeout, elect)
		c.wantExit(1)
		wantContains(t, c.WaitForLog(t, named), "no list of routes")
		if holder := w.leaseHolder(); holder != "" && strings.Contains(c.Output(), logLeading) {
			t.Errorf("the lease was left with %q", holder)
		}
	})
}

func TestTheShutdownTimeoutNamesItselfAndIsNoFailure(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	adopted := nodesUpTo(10)
	for _, node := range w.join(adopted...) {
		w.putStockRoute(node)
	}
	c := w.startCCM("--route-shutdown-timeout=500ms", "--kube-api-qps=0.2", "--kube-api-burst=2")
	w.waitAnyRouted(adopted)
	c.terminate()
	wantContains(t, c.WaitForLog(t, "--route-shutdown-timeout (500ms)"), "conditions are still to be patched")
}

func TestTheRequestTimeoutNamesItself(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.cloud.SetFault(fakegce.Times(1, fakegce.Fault{Hang: true}, fakegce.RoutesInsert))
	w.join(0)
	c := w.startCCM("--route-request-timeout=1s")
	wantContains(t, c.WaitForLog(t, "Could not create route"), "--route-request-timeout")
	w.waitRouted(0)
}

func TestTheOperationTimeoutNamesItself(t *testing.T) {
	w := newWorld(t, endless)
	w.join(0)
	c := w.startCCM("--route-operation-timeout=500ms")
	wantContains(t, c.WaitForLog(t, "--route-operation-timeout"), nodeName(0))
	w.cloud.FinishOperations()
	w.waitRouted(0)
}
