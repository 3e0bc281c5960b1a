package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

const logWaiting = "Waiting for the API server"

// outages are the two ways for a server to be down.
var outages = map[string]func(*testenv.Relay){
	"refusing connections": (*testenv.Relay).Refuse,
	"dropping packets":     (*testenv.Relay).SwallowAll,
}

// startInTheDark returns the time from the launch until /healthz answers, while
// neither the API server nor the cloud ever does.
func startInTheDark(t testing.TB, takeDown func(*testenv.Relay), flags ...string) time.Duration {
	testenv.Build(t, ccmPackage)
	w := newWorld(t, fakegce.Config{})
	api, kubeconfig := w.relayAPIServer()
	takeDown(api)
	takeDown(w.cloudRelay)

	launched := time.Now()
	c := w.serveCCM(slices.Concat(delegateTo(strings.TrimPrefix(kubeconfig, "--kubeconfig=")), flags, []string{kubeconfig, elect})...)
	c.waitPage("/healthz", "", http.StatusOK)
	took := time.Since(launched)

	must(t, c.checkPage("/livez", "", http.StatusOK))
	must(t, c.checkPage("/readyz", "", http.StatusServiceUnavailable, "no list of Nodes", "no list of routes"))
	c.terminate()
	return took
}

func TestHealthzAnswersWhileEverythingIsDown(t *testing.T) {
	for name, takeDown := range outages {
		for _, lookup := range []string{"--authentication-skip-lookup=true", "--authentication-skip-lookup=false"} {
			t.Run(name+", "+lookup, func(t *testing.T) { startInTheDark(t, takeDown, lookup) })
		}
	}
}

// meetLateAPIServer returns the time from the API server's arrival, after the
// process has waited for a while, to the first insert.
func meetLateAPIServer(t testing.TB, takeDown func(*testenv.Relay), while time.Duration) time.Duration {
	w := newWorld(t, fakegce.Config{})
	w.join(0)
	api, kubeconfig := w.relayAPIServer()
	takeDown(api)
	c := w.startCCM(kubeconfig, elect)
	c.WaitForLog(t, logWaiting)
	time.Sleep(while)

	api.Open(t)
	arrived := time.Now()
	took := w.waitInsert(0).Sub(arrived)
	c.wantNoAttemptBeforeTheAPIServer()
	return took
}

// wantNoAttemptBeforeTheAPIServer checks that the informer and the elector never
// met the outage, and so have no backoff to sit out after it.
func (c *ccm) wantNoAttemptBeforeTheAPIServer() {
	c.t.Helper()
	c.WaitForLog(c.t, logLeading)
	before, _, found := strings.Cut(c.Output(), "The API server is ready")
	if !found || strings.Contains(before, "Failed to watch") || strings.Contains(before, logCandidate) {
		c.t.Errorf("it did not wait for the API server first:\n%s", before)
	}
}

func TestWorkBeginsWhenTheAPIServerArrives(t *testing.T) {
	for name, takeDown := range outages {
		t.Run(name, func(t *testing.T) { meetLateAPIServer(t, takeDown, 0) })
	}
	t.Run("starting up", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		w.join(0)
		w.cluster.Stop()
		c := w.startCCM(elect)
		c.WaitForLog(t, logWaiting)

		w.cluster.Start(t)
		w.waitInsert(0)
		c.wantNoAttemptBeforeTheAPIServer()
	})
}

func TestItOutwaitsStocksTenSecondsAndSaysWhatFor(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.join(0)
	api, kubeconfig := w.relayAPIServer()
	api.Refuse()
	w.cloudRelay.Refuse()
	c := w.serveCCM(kubeconfig)
	wantContains(t, c.WaitForLog(t, logWaiting), api.Address, "connection refused")
	first := time.Now()
	wantContains(t, c.WaitForLog(t, "Not ready yet"), "no list of Nodes", "no list of routes", w.cloudRelay.Address)
	if lines, most := strings.Count(c.Output(), logWaiting), 2+int(time.Since(first)/(10*time.Second)); lines > most {
		t.Errorf("%d lines about the API server, want at most %d", lines, most)
	}

	api.Open(t)
	testenv.Eventually(t, "/readyz to miss only the cloud", func() error {
		status, body, err := c.get("/readyz", "")
		if err != nil || status != http.StatusServiceUnavailable || strings.Contains(body, "API server") {
			return fmt.Errorf("status %d, body %q, error %w", status, body, err)
		}
		return nil
	})
	w.cloudRelay.Open(t)
	w.waitRouted(0)
	must(t, c.checkPage("/readyz", "", http.StatusOK))
}

func TestARefusalByTheAPIServerIsReportedAsSuch(t *testing.T) {
	t.Run("401", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		c := w.serveCCM("--kubeconfig=" + w.cluster.Kubeconfig(t, w.cluster.Address, "not-a-token"))
		c.waitPage("/readyz", "", http.StatusServiceUnavailable, "rejects our credentials (401)")
	})
	t.Run("403, until a role is bound", func(t *testing.T) {
		w := newWorld(t, fakegce.Config{})
		w.join(0)
		account, err := w.cluster.Admin.CoreV1().ServiceAccounts(metav1.NamespaceDefault).
			Create(t.Context(), &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{GenerateName: "unbound-"}}, metav1.CreateOptions{})
		must(t, err)
		c := w.serveCCM("--kubeconfig=" + w.cluster.Kubeconfig(t, w.cluster.Address, w.cluster.ServiceAccountToken(t, account.Namespace, account.Name)))
		c.waitPage("/readyz", "", http.StatusServiceUnavailable, "denies us (403)", `cannot list resource "nodes"`)

		_, err = w.cluster.Admin.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: account.Name},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:controller:route-controller"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		}, metav1.CreateOptions{})
		must(t, err)
		w.waitRouted(0)
	})
}

func TestAStandbyIsReadyOnlyIfItCanListTheRoutes(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.startCCM(elect).WaitForLog(t, logWorking)
	w.serveCCM(elect).waitPage("/readyz", "", http.StatusOK)

	w.cloud.Update(func(c *fakegce.Config) { c.Denied = []fakegce.Method{fakegce.RoutesList} })
	upgraded := w.serveCCM(elect)
	upgraded.waitPage("/readyz", "", http.StatusServiceUnavailable, "no list of routes", "compute.routes.list")
	must(t, upgraded.checkPage("/healthz", "", http.StatusOK))
}

func TestLaterOutagesFailNoProbe(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	api, kubeconfig := w.relayAPIServer()
	c := w.serveCCM(append(delegateTo(strings.TrimPrefix(kubeconfig, "--kubeconfig=")), kubeconfig)...)
	c.WaitForLog(t, logWorking)
	wantProbesPass := func() {
		t.Helper()
		for _, path := range []string{"/healthz", "/livez", "/readyz"} {
			must(t, c.checkPage(path, "", http.StatusOK))
		}
	}

	w.cloud.Update(func(c *fakegce.Config) { c.Quotas.Writes, c.Quotas.Minute = 1, 24*time.Hour })
	w.cloud.ExhaustQuota(fakegce.GlobalWrites)
	w.join(0)
	c.waitPage("/metrics", w.cluster.AdminToken, http.StatusOK, `gate_closed{gate="write_rate"} 1`)
	wantProbesPass()

	w.cloudRelay.Refuse()
	api.Refuse()
	c.WaitForLog(t, logWaiting)
	wantProbesPass()
}
