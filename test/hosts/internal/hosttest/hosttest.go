// Package hosttest is what the tests of real hosts share. Each host is its test
// binary, in a process of its own, so that it is linked only once.
package hosttest

import (
	"fmt"
	"os"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cloud-provider/api"

	"github.com/routepace/routepace/test/testenv"
)

// Controller is the route controller that a host runs.
type Controller string

// The controllers.
const (
	Stock     Controller = "stock"
	Routepace Controller = "routepace"
)

const controllerEnv = "ROUTEPACE_TEST_HOST"

// Main is a host's TestMain. Run is its main, and returns the exit code.
func Main(m *testing.M, run func(embed bool) int) {
	if controller := Controller(os.Getenv(controllerEnv)); controller != "" {
		os.Exit(run(controller == Routepace))
	}
	testenv.Main(m)
}

// Host is how to start a cloud-controller-manager on a cluster.
type Host struct {
	T       *testing.T
	Cluster *testenv.Cluster
	// Provider and Config are its --cloud-provider and the content of its --cloud-config.
	Provider, Config string
	Env              []string
}

// Start runs the host's node controller and a route controller, each under its own
// service account and so with the rights that stock has.
func (h Host) Start(controller Controller) *testenv.Process {
	h.T.Helper()
	self, err := os.Executable()
	h.must(err)
	config := h.T.TempDir() + "/cloud.conf"
	h.must(os.WriteFile(config, []byte(h.Config), 0o600))
	// A request that misses the fakes ends at a closed port on loopback.
	env := append([]string{controllerEnv + "=" + string(controller), "HTTPS_PROXY=127.0.0.1:1", "HTTP_PROXY=127.0.0.1:1", "NO_PROXY=", "no_proxy="}, h.Env...)
	return testenv.StartProcess(h.T, self, []string{
		"--kubeconfig=" + h.Cluster.AdminKubeconfig, "--cloud-provider=" + h.Provider, "--cloud-config=" + config,
		"--cluster-name=test", "--cluster-cidr=10.8.0.0/16", "--controllers=cloud-node,route", "--route-reconciliation-period=1s",
		"--use-service-account-credentials", "--leader-elect=false", "--secure-port=0",
	}, env...)
}

// Register creates a Node as a kubelet does: the host has yet to give it addresses.
func (h Host) Register(name, providerID, podRange string) {
	h.T.Helper()
	_, err := h.Cluster.Admin.CoreV1().Nodes().Create(h.T.Context(), &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.NodeSpec{
			ProviderID: providerID, PodCIDR: podRange,
			Taints: []v1.Taint{{Key: api.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule}},
		},
	}, metav1.CreateOptions{})
	h.must(err)
}

// Delete deletes a Node.
func (h Host) Delete(name string) {
	h.T.Helper()
	h.must(h.Cluster.Admin.CoreV1().Nodes().Delete(h.T.Context(), name, metav1.DeleteOptions{}))
}

// WaitForReady waits until the host has given each Node its addresses, and its route
// controller has made it ready.
func (h Host) WaitForReady(names ...string) {
	h.T.Helper()
	for _, name := range names {
		h.WaitForNode(name, "to be ready", func(node *v1.Node, network v1.NodeCondition) bool {
			return network.Status == v1.ConditionFalse && network.Reason == "RouteCreated" && len(node.Status.Addresses) > 0
		})
	}
}

// WaitForNode waits until a Node and its NetworkUnavailable condition pass a check.
func (h Host) WaitForNode(name, what string, check func(*v1.Node, v1.NodeCondition) bool) {
	h.T.Helper()
	testenv.Eventually(h.T, name+" "+what, func() error {
		node, err := h.Cluster.Admin.CoreV1().Nodes().Get(h.T.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		conditions := node.Status.Conditions
		if i := slices.IndexFunc(conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeNetworkUnavailable }); i < 0 || !check(node, conditions[i]) {
			return fmt.Errorf("it has the addresses %v and the conditions %+v", node.Status.Addresses, conditions)
		}
		return nil
	})
}

// WaitForMore waits until a count has risen by three. With lists, a controller has then
// acted on a whole one.
func (h Host) WaitForMore(what string, count func() int) {
	h.T.Helper()
	want := count() + 3
	testenv.Eventually(h.T, what, func() error {
		if got := count(); got < want {
			return fmt.Errorf("there are %d of %d", got, want)
		}
		return nil
	})
}

func (h Host) must(err error) {
	h.T.Helper()
	if err != nil {
		h.T.Fatal(err)
	}
}
