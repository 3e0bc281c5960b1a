package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

func TestABadValueStopsItBeforeAnyRequest(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	api, kubeconfig := w.relayAPIServer()
	_, takenPort, _ := strings.Cut(api.Address, ":")
	serve := "--secure-port=" + strings.Split(testenv.FreeAddress(t), ":")[1]
	// The first flag of each is the one to be named.
	for _, flags := range [][]string{
		{"--route-write-qps=NaN"},
		{"--route-poll-burst=1"},
		{"--route-startup-timeout=-1s"},
		{"--route-request-timeout=soon"},
		{"--cluster-cidr=10.64.0.0/33"},
		{"--cluster-name=Not_A_Name"},
		{"--cloud-provider=aws"},
		{"--cloud-config=" + t.TempDir() + "/missing"},
		{"--kubeconfig=" + t.TempDir() + "/missing"},
		{"--controllers=cloud-node-controller"},
		{"--enable-leader-migration"},
		{"--logging-format=xml"},
		{"--leader-elect-renew-deadline=1s", elect},
		{"--secure-port=" + takenPort},
		{"--authorization-kubeconfig=" + t.TempDir() + "/missing", serve},
		{"--no-such-flag"},
	} {
		name, _, _ := strings.Cut(flags[0], "=")
		c := w.startCCM(append([]string{kubeconfig, "--bind-address=127.0.0.1"}, flags...)...)
		if code := c.Wait(t); code != 1 || !strings.Contains(c.Stderr(), name) {
			t.Errorf("%s: exit code %d, and want %s named in:\n%s", flags, code, name, c.Stderr())
		}
	}
	if n := api.Accepted() + len(w.cloud.Calls()) + len(w.cloud.AuthCalls()); n > 0 {
		t.Errorf("%d requests were made", n)
	}
}

func TestStocksWaysOfEnablingTheControllerWork(t *testing.T) {
	for _, controllers := range []string{"route", "*,-cloud-node-controller,-service"} {
		t.Run(controllers, func(t *testing.T) {
			w := newWorld(t, fakegce.Config{})
			w.join(0)
			c := w.startCCM("--controllers="+controllers, "--concurrent-service-syncs=5")
			w.waitRouted(0)
			wantContains(t, c.WaitForLog(t, "Ignoring flags"), "--concurrent-service-syncs")
		})
	}
}

func TestStocksWholeCommandLineRoutesAndNamesTheRestOnce(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.join(0)
	c := w.startCCM("--controllers=*,-gke-service,-gkenetworkparamset", "--cidr-allocator-type=CloudAllocator", "--v=2",
		"--use-service-account-credentials=true", "--service-cluster-ip-range", "10.0.0.0/24", "--node-cidr-mask-size=24",
		"--enable-multi-project", "--enable_l4_lb_annotations", "--enable-l4-ilb-fine-grained-locks", "--feature-gates=CloudDualStackNodeIPs=true")
	w.waitRouted(0)
	c.terminate()
	for message, parts := range map[string][]string{
		"Ignoring flags":    {"--service-cluster-ip-range", "--enable-l4-lb-annotations", "--enable-l4-ilb-fine-grained-locks", "-gke-service", "CloudDualStackNodeIPs"},
		"must keep running": {"allocating pod ranges", "load balancers"},
	} {
		wantContains(t, c.WaitForLog(t, message), parts...)
		if n := strings.Count(c.Output(), message); n != 1 {
			t.Errorf("%q was logged %d times", message, n)
		}
	}
}

func TestADisabledControllerStaysHealthyAndDoesNothing(t *testing.T) {
	for _, flag := range []string{"--controllers=*,-route", "--configure-cloud-routes=false"} {
		t.Run(flag, func(t *testing.T) {
			w := newWorld(t, fakegce.Config{})
			api, kubeconfig := w.relayAPIServer()
			c := w.serveCCM(flag, kubeconfig, elect, "--cluster-cidr=")
			name, _, _ := strings.Cut(flag, "=")
			wantContains(t, c.WaitForLog(t, "The route controller is disabled"), name)
			must(t, c.checkPage("/healthz", "", http.StatusOK))
			must(t, c.checkPage("/readyz", "", http.StatusOK))
			c.terminate()
			if n := api.Accepted() + len(w.cloud.Calls()) + len(w.cloud.AuthCalls()); n > 0 {
				t.Errorf("%d requests were made", n)
			}
		})
	}
}

func TestHelpAndVersionNeedNoOtherFlag(t *testing.T) {
	for flag, texts := range map[string][]string{
		"--help":    {"Route controller flags:", "--route-startup-timeout", "Secure serving flags:", "--logging-format"},
		"--version": {"routepace v"},
	} {
		c := &ccm{t: t, Process: testenv.StartProcess(t, testenv.Build(t, ccmPackage), []string{flag})}
		c.wantExit(0)
		wantContains(t, c.Stdout(), texts...)
	}
}
