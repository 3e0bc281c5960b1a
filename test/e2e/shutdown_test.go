package e2e

import (
	"errors"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

func (w *world) countRouted(numbers []int) (n int) {
	w.t.Helper()
	conditions := w.conditions()
	for _, i := range numbers {
		if isRouteCreated(conditions[nodeName(i)]) {
			n++
		}
	}
	return n
}

// waitAnyRouted returns when the first of some adopted Nodes has its condition,
// which is when the others' are due.
func (w *world) waitAnyRouted(numbers []int) {
	w.t.Helper()
	testenv.Eventually(w.t, "a Node to be marked RouteCreated", func() error {
		if w.countRouted(numbers) == 0 {
			return errors.New("none is")
		}
		return nil
	})
}

func TestSIGTERMStopsWritesFinishesPatchesAndReleasesTheLease(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	adopted := nodesUpTo(20)
	for _, node := range w.join(nodesUpTo(45)...)[:len(adopted)] {
		w.putStockRoute(node)
	}
	// The conditions take several seconds, each of which would be time for two more writes.
	c := w.startCCM(elect, "--route-write-qps=2", "--route-write-burst=1", "--kube-api-qps=6", "--kube-api-burst=1", "--route-shutdown-timeout=1m")
	w.waitAnyRouted(adopted)

	c.Signal(t, syscall.SIGTERM)
	c.WaitForLog(t, "Shutting down")
	writes, patched := len(w.writes()), w.countRouted(adopted)
	c.wantExit(0)

	if patched == len(adopted) {
		t.Fatal("every condition was patched before the signal, which leaves nothing to show")
	}
	if n := w.countRouted(adopted); n != len(adopted) {
		t.Errorf("%d of %d adopted Nodes were marked RouteCreated", n, len(adopted))
	}
	if late := len(w.writes()) - writes; late > 1 { // one may have been on the wire
		t.Errorf("%d writes reached the cloud after the signal", late)
	}
	if lease := w.lease(); lease == nil || w.leaseHolder() != "" {
		t.Errorf("the lease was not released: %+v", lease)
	}
}

// handOver returns the time from a leader's SIGTERM to its standby's first insert.
func handOver(t testing.TB, election ...string) time.Duration {
	w := newWorld(t, fakegce.Config{})
	leader := w.startCCM(election...)
	leader.WaitForLog(t, logWorking)
	standby := w.startCCM(election...)
	standby.WaitForLog(t, logReady)

	signalled := time.Now()
	leader.terminate()
	w.join(0)
	w.waitRouted(0)
	return w.waitInsert(0).Sub(signalled)
}

func TestAfterSIGTERMTheStandbyDoesNotWaitOutTheLease(t *testing.T) {
	handOver(t, endlessLease...)
}

func TestASignalEndsEveryWaitCleanly(t *testing.T) {
	t.Run("for the API server", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		api, kubeconfig := w.relayAPIServer()
		api.SwallowAll()
		c := w.startCCM(kubeconfig, elect)
		c.WaitForLog(t, logWaiting)
		c.Signal(t, os.Interrupt)
		c.wantExit(0)
	})
	t.Run("for the cloud", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		w.cloudRelay.SwallowAll()
		c := w.startCCM(elect)
		c.WaitForLog(t, logLeading)
		c.terminate()
		if holder := w.leaseHolder(); holder != "" {
			t.Errorf("the lease was left with %q", holder)
		}
	})
	t.Run("for the lease", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		w.startCCM(elect).WaitForLog(t, logLeading)
		holder := w.leaseHolder()
		standby := w.startCCM(elect)
		standby.WaitForLog(t, logReady)
		standby.terminate()
		if now := w.leaseHolder(); now != holder {
			t.Errorf("the lease is held by %q, want still %q", now, holder)
		}
	})
}

// startEndlessWork returns a leader that has written, and has more to write than
// any test waits for.
func (w *world) startEndlessWork(flags ...string) *ccm {
	w.t.Helper()
	w.cloud.SetFault(fakegce.Times(math.MaxInt32, fakegce.Fault{Drop: true}, fakegce.RoutesInsert))
	w.join(0)
	c := w.startCCM(append(flags, "--route-retry-initial-delay=200ms", "--route-retry-max-delay=200ms")...)
	w.waitInsert(0)
	return c
}

// loseLeaseToRival returns the time from the theft of the lease to the leader's exit.
func loseLeaseToRival(t testing.TB, election ...string) time.Duration {
	w := newWorld(t, fakegce.Config{})
	c := w.startEndlessWork(election...)

	_, err := w.cluster.Admin.CoordinationV1().Leases(metav1.NamespaceSystem).
		Patch(t.Context(), leaseName, types.MergePatchType, []byte(`{"spec":{"holderIdentity":"rival"}}`), metav1.PatchOptions{})
	must(t, err)
	taken := time.Now()
	c.wantExit(1)
	took := time.Since(taken)

	wantContains(t, c.WaitForLog(t, "lost the lease"), "rival")
	if holder := w.leaseHolder(); holder != "rival" {
		t.Errorf("the lease is held by %q, want it left alone", holder)
	}
	return took
}

// client-go alone would go on until the renew deadline.
func TestALeaseInOtherHandsEndsTheLeaderAtItsNextRenewal(t *testing.T) {
	loseLeaseToRival(t, endlessLease...)
}

// loseAPIServer returns the time from the last renewal of the lease to the leader's exit.
func loseAPIServer(t testing.TB, election ...string) time.Duration {
	w := newWorld(t, fakegce.Config{})
	api, kubeconfig := w.relayAPIServer()
	c := w.startEndlessWork(append(election, kubeconfig)...)

	api.SwallowAll()
	c.wantExit(1)
	took := time.Since(w.lease().Spec.RenewTime.Time)

	wantContains(t, c.WaitForLog(t, "lost the lease"), "--leader-elect-renew-deadline (10s)")
	if strings.Contains(c.Output(), "release the lease") {
		t.Error("it tried to release a lease that it had lost")
	}
	return took
}

func TestALeaseThatCannotBeRenewedEndsTheLeaderBeforeItExpires(t *testing.T) {
	loseAPIServer(t, elect, "--leader-elect-lease-duration=1h")
}
