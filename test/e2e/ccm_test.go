package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/routepace/routepace/test/testenv"
)

const (
	ccmPackage = "./cmd/cloud-controller-manager"
	leaseName  = "routepace"

	elect = "--leader-elect=true"

	// Lines of the log that tests wait for.
	logReady     = "Ready: the Nodes and the routes have been listed"
	logCandidate = "Attempting to acquire leader lease"
	logLeading   = "Successfully acquired lease"
	logWorking   = "Read the cloud's routes"
)

// endlessLease outlasts a test's patience, and any stall of a busy machine.
var endlessLease = []string{elect, "--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=50m"}

// ccm is a running cloud-controller-manager.
type ccm struct {
	*testenv.Process
	t testing.TB
	// address is the secure port's host:port, if it has one.
	address string
}

// startCCM runs the binary with a command line of stock's, and then args: of two
// values for one flag, the later wins.
func (w *world) startCCM(args ...string) *ccm {
	w.t.Helper()
	stock := []string{
		"--cloud-provider=gce", "--cloud-config=" + w.cloudConfig, "--kubeconfig=" + w.cluster.AdminKubeconfig,
		"--cluster-name=" + clusterName, "--cluster-cidr=" + clusterCIDR, "--allocate-node-cidrs=true",
		"--controllers=node-route-controller", "--secure-port=0", "--leader-elect=false",
	}
	// This flag's values add up instead.
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--controllers=") }) {
		stock = slices.DeleteFunc(stock, func(arg string) bool { return strings.HasPrefix(arg, "--controllers=") })
	}
	if w.binary == "" {
		w.binary = testenv.Build(w.t, ccmPackage)
	}
	return &ccm{t: w.t, Process: testenv.StartProcess(w.t, w.binary, append(stock, args...), w.env...)}
}

// serveCCM is startCCM with a secure port on loopback.
func (w *world) serveCCM(args ...string) *ccm {
	w.t.Helper()
	address := testenv.FreeAddress(w.t)
	host, port, err := net.SplitHostPort(address)
	must(w.t, err)
	c := w.startCCM(append([]string{"--bind-address=" + host, "--secure-port=" + port}, args...)...)
	c.address = address
	return c
}

// relayAPIServer returns a relay to the API server, and the flag that uses it.
func (w *world) relayAPIServer() (relay *testenv.Relay, kubeconfig string) {
	w.t.Helper()
	relay = testenv.StartRelay(w.t, w.cluster.Address)
	return relay, "--kubeconfig=" + w.cluster.Kubeconfig(w.t, relay.Address, w.cluster.AdminToken)
}

// delegateTo returns the flags that have an API server check the secure port's
// callers, as happens by default in a pod.
func delegateTo(kubeconfig string) []string {
	return []string{"--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig}
}

// get asks the secure port, anonymously if token is empty. Like the kubelet, it
// takes any certificate.
func (c *ccm) get(path, token string, identity ...tls.Certificate) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, "https://"+c.address+path, nil)
	if err != nil {
		return 0, "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Timeout: testenv.Patience, Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true, Certificates: identity},
		DisableKeepAlives: true,
	}}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// checkPage returns an error unless a page has the status and all the texts.
func (c *ccm) checkPage(path, token string, status int, texts ...string) error {
	got, body, err := c.get(path, token)
	if err != nil {
		return err
	}
	if got != status {
		return fmt.Errorf("%s answers %d, want %d: %.500s", path, got, status, body)
	}
	for _, text := range texts {
		if !strings.Contains(body, text) {
			return fmt.Errorf("%s lacks %q: %.500s", path, text, body)
		}
	}
	return nil
}

func (c *ccm) waitPage(path, token string, status int, texts ...string) {
	c.t.Helper()
	testenv.Eventually(c.t, path, func() error {
		c.t.Helper()
		if c.Exited() {
			c.t.Fatalf("the process ended before %s answered", path)
		}
		return c.checkPage(path, token, status, texts...)
	})
}

// terminate sends SIGTERM and requires a clean exit.
func (c *ccm) terminate() {
	c.t.Helper()
	c.Signal(c.t, syscall.SIGTERM)
	c.wantExit(0)
}

func (c *ccm) wantExit(code int) {
	c.t.Helper()
	if got := c.Wait(c.t); got != code {
		c.t.Fatalf("exit code %d, want %d", got, code)
	}
}

func wantContains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in: %s", part, text)
		}
	}
}

// lease returns our Lease, or nil if there is none.
func (w *world) lease() *coordinationv1.Lease {
	w.t.Helper()
	lease, err := w.cluster.Admin.CoordinationV1().Leases(metav1.NamespaceSystem).Get(w.t.Context(), leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	must(w.t, err)
	return lease
}

func (w *world) leaseHolder() string {
	w.t.Helper()
	if lease := w.lease(); lease != nil {
		return ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	return ""
}
