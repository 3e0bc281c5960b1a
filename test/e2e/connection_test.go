package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

const logLeaseWarning = "a dead connection to the API server will cost the lease"

func TestADeadConnectionCostsNeitherTheLeaseNorMoreThan25Seconds(t *testing.T) {
	for _, test := range []struct {
		name  string
		cloud bool
		flags []string
	}{
		{name: "to the cloud", cloud: true},
		{name: "to the API server"},
		{name: "to the API server, as a service account", flags: []string{"--use-service-account-credentials"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			wantWithin(t, 25*time.Second, func(t *testing.T) time.Duration {
				w := newWorld(t, fakegce.Config{})
				relay, kubeconfig := w.relayAPIServer()
				if test.cloud {
					relay = w.cloudRelay
				}
				w.join(0)
				c := w.startCCM(append(test.flags, kubeconfig, elect)...)
				w.waitRouted(0)
				holder, connections := w.leaseHolder(), relay.Accepted()

				relay.SwallowExisting()
				cut := time.Now()
				w.join(1)
				w.waitRouted(0, 1)
				took := time.Since(cut)

				testenv.Eventually(t, "the lease to be renewed", func() error {
					if c.Exited() {
						t.Fatal("the leader has exited")
					}
					if renewed := w.lease().Spec.RenewTime; !renewed.After(cut) {
						return fmt.Errorf("last renewed at %v", renewed)
					}
					return nil
				})
				if now := w.leaseHolder(); now != holder {
					t.Errorf("the lease is held by %q, want still %q", now, holder)
				}
				if relay.Accepted() == connections {
					t.Error("no new connection was made, so the dead one was not in use")
				}
				if strings.Contains(c.Output(), logLeaseWarning) {
					t.Error("the defaults draw a warning")
				}
				return took
			})
		})
	}
}

func TestTheHTTP2VariablesOverrideTheFlags(t *testing.T) {
	t.Run("shortening them", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		w.env = append(w.env, "HTTP2_READ_IDLE_TIMEOUT_SECONDS=1", "HTTP2_PING_TIMEOUT_SECONDS=1")
		api, kubeconfig := w.relayAPIServer()
		w.startCCM(kubeconfig, "--route-connection-idle-timeout=1h", "--route-connection-ping-timeout=1h").WaitForLog(t, logWorking)
		api.SwallowExisting()
		w.join(0)
		w.waitRouted(0)
	})
	t.Run("turning the check off", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		w.env = append(w.env, "HTTP2_READ_IDLE_TIMEOUT_SECONDS=0")
		api, kubeconfig := w.relayAPIServer()
		w.startCCM(kubeconfig, "--route-connection-idle-timeout=100ms", "--route-connection-ping-timeout=500ms").WaitForLog(t, logWorking)
		connections := api.Accepted()
		api.SwallowExisting()
		time.Sleep(3 * time.Second) // the flags' 0.6 s, and the informer's backoff of up to 1.6 s
		if api.Accepted() != connections {
			t.Error("the silent connection was replaced")
		}
	})
}

func TestSlowPingsDrawAWarningAboutTheLease(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	c := w.startCCM(elect, "--route-connection-idle-timeout=6s")
	wantContains(t, c.WaitForLog(t, logLeaseWarning), "--route-connection-idle-timeout", "--leader-elect-renew-deadline")
}

func TestNothingIsDeletedOnTheWordOfAStaleCache(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	api, kubeconfig := w.relayAPIServer()
	w.join(0)
	c := w.startCCM(kubeconfig, "--route-reconciliation-period=500ms", "--route-request-timeout=2s",
		"--route-connection-idle-timeout=1s", "--route-connection-ping-timeout=1s")
	w.waitRouted(0)
	before := w.conditions()[nodeName(0)]

	// The cache never hears of this Node, so its route looks like an orphan.
	api.SwallowAll()
	w.putStockRoute(w.join(1)[0])
	c.WaitForLog(t, "deleting no route on the word of the cache")

	api.Open(t)
	w.waitRouted(0, 1)
	if deletes := w.calls(fakegce.RoutesDelete); len(deletes) > 0 {
		t.Errorf("routes were deleted: %+v", deletes)
	}
	if after := w.conditions()[nodeName(0)]; after != before {
		t.Errorf("a working Node's condition went from %+v to %+v", before, after)
	}
}
