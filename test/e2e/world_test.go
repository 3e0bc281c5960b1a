package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

const (
	clusterName = "prod"
	clusterCIDR = "10.64.0.0/10"
)

// world is an empty cluster and an empty cloud.
type world struct {
	t       testing.TB
	cluster *testenv.Cluster
	cloud   *fakegce.Server
	// cloudRelay carries the Compute API, over TLS and HTTP/2, and cloudURL is its base.
	cloudRelay *testenv.Relay
	cloudURL   string
	// cloudConfig is the path of a gce.conf that names only the API's endpoint.
	cloudConfig string
	// env makes a command trust the fake's certificate and use its metadata server.
	env []string
	// binary, if set, is run in place of a build of ccmPackage.
	binary string
}

// newWorld uses the package's shared cluster.
func newWorld(t testing.TB, config fakegce.Config) *world {
	t.Helper()
	return newWorldIn(t, testenv.SharedCluster(t), config)
}

func newWorldIn(t testing.TB, cluster *testenv.Cluster, config fakegce.Config) *world {
	t.Helper()
	w := &world{t: t, cluster: cluster, cloud: fakegce.New(config)}
	metadata := httptest.NewServer(w.cloud)
	api := httptest.NewUnstartedServer(w.cloud)
	api.EnableHTTP2 = true
	api.Config.ErrorLog = log.New(io.Discard, "", 0) // tests cut connections on purpose
	api.StartTLS()
	t.Cleanup(func() {
		w.cloud.Close() // first, or Close waits for the calls in progress
		api.Close()
		metadata.Close()
	})

	w.cloudRelay = testenv.StartRelay(t, api.Listener.Addr().String())
	w.cloudURL = "https://" + w.cloudRelay.Address
	w.writeCloudConfig("")
	w.env = []string{
		"GCE_METADATA_HOST=" + metadata.Listener.Addr().String(),
		"SSL_CERT_FILE=" + writeFile(t, "cloud.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw}))),
		// Even if the tests run in a pod, the commands are not to find its cluster.
		"KUBERNETES_SERVICE_HOST=",
		// The race detector would otherwise sleep for a second at every exit.
		"GORACE=atexit_sleep_ms=0",
	}
	return w
}

// writeCloudConfig replaces cloudConfig with one that has more lines in [global].
func (w *world) writeCloudConfig(lines string) {
	w.t.Helper()
	w.cloudConfig = writeFile(w.t, "gce.conf", "[global]\napi-endpoint = "+w.cloudURL+fakegce.APIPath+"\n"+lines)
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Nodes are known by number: Node i has nodeName(i), a VM of that name, and podRange(i).
func nodeName(i int) string { return fmt.Sprintf("node-%d", i) }

func podRange(i int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(64 + i/256), byte(i % 256), 0}), 24)
}

// nodesUpTo returns the numbers of the first n Nodes.
func nodesUpTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// newNode makes the VM of Node i, and returns the Node without registering it.
func (w *world) newNode(i int) *v1.Node {
	vm := w.cloud.AddVM(fakegce.VM{Name: nodeName(i)})
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: vm.Name},
		Spec:       v1.NodeSpec{ProviderID: vm.Ref().ProviderID(), PodCIDR: podRange(i).String(), PodCIDRs: []string{podRange(i).String()}},
		Status:     v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: vm.IP.String()}}},
	}
}

func (w *world) register(node *v1.Node) *v1.Node {
	w.t.Helper()
	node, err := w.cluster.Admin.CoreV1().Nodes().Create(w.t.Context(), node, metav1.CreateOptions{})
	must(w.t, err)
	return node
}

// join adds Nodes and their VMs.
func (w *world) join(numbers ...int) (nodes []*v1.Node) {
	w.t.Helper()
	for _, i := range numbers {
		nodes = append(nodes, w.register(w.newNode(i)))
	}
	return nodes
}

// leave deletes a Node and its VM.
func (w *world) leave(i int) {
	w.t.Helper()
	must(w.t, w.cluster.Admin.CoreV1().Nodes().Delete(w.t.Context(), nodeName(i), metav1.DeleteOptions{}))
	w.cloud.RemoveVM(fakegce.VMRef{Name: nodeName(i)})
}

// conditions returns each Node's NetworkUnavailable condition, if it has one.
func (w *world) conditions() map[string]v1.NodeCondition {
	w.t.Helper()
	nodes, err := w.cluster.Admin.CoreV1().Nodes().List(w.t.Context(), metav1.ListOptions{})
	must(w.t, err)
	conditions := map[string]v1.NodeCondition{}
	for _, node := range nodes.Items {
		for _, condition := range node.Status.Conditions {
			if condition.Type == v1.NodeNetworkUnavailable {
				conditions[node.Name] = condition
			}
		}
	}
	return conditions
}

func isRouteCreated(condition v1.NodeCondition) bool {
	return condition.Status == v1.ConditionFalse && condition.Reason == "RouteCreated"
}

// waitRouted waits until the Nodes are marked RouteCreated. It fails at once if
// one is marked without having exactly one route, finished and to its own VM.
func (w *world) waitRouted(numbers ...int) {
	w.t.Helper()
	testenv.Eventually(w.t, "the Nodes to be routed", func() (pending error) {
		w.t.Helper()
		conditions := w.conditions()
		for _, i := range numbers {
			if condition := conditions[nodeName(i)]; !isRouteCreated(condition) {
				pending = fmt.Errorf("%s has the condition %+v", nodeName(i), condition)
			} else if routes := w.cloud.RoutesTo(podRange(i)); len(routes) != 1 || routes[0].State != fakegce.Finished || routes[0].NextHopVM.Name != nodeName(i) {
				w.t.Fatalf("%s is marked RouteCreated, but its routes are %+v", nodeName(i), routes)
			}
		}
		return pending
	})
}

// waitInFlight waits until the cloud is running n operations.
func (w *world) waitInFlight(n int) {
	w.t.Helper()
	testenv.Eventually(w.t, "operations to begin", func() error {
		if got := w.cloud.InFlight(); got != n {
			return fmt.Errorf("%d are running, want %d", got, n)
		}
		return nil
	})
}

// calls returns the ledger's calls of the methods.
func (w *world) calls(methods ...fakegce.Method) []fakegce.Call {
	return slices.DeleteFunc(w.cloud.Calls(), func(call fakegce.Call) bool { return !slices.Contains(methods, call.Method) })
}

// writes returns every insert and delete that reached the cloud.
func (w *world) writes() []fakegce.Call { return w.calls(fakegce.RoutesInsert, fakegce.RoutesDelete) }

// waitInsert returns when the first insert for Node i reached the cloud.
func (w *world) waitInsert(i int) (at time.Time) {
	w.t.Helper()
	testenv.Eventually(w.t, "an insert for "+nodeName(i), func() error {
		for _, call := range w.calls(fakegce.RoutesInsert) {
			if call.Dest == podRange(i) {
				at = call.Time
				return nil
			}
		}
		return fmt.Errorf("none among %d calls", len(w.cloud.Calls()))
	})
	return at
}
