package ccm

import (
	"os"
	"testing"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/test/testenv"
)

// The framework keeps global state and exits when it likes, so each host is this
// test binary in a process of its own.
func TestMain(m *testing.M) {
	if os.Getenv(hostEnv) != "" {
		os.Exit(runHost())
	}
	// No host may find a real metadata server.
	if err := os.Setenv("GCE_METADATA_HOST", "127.0.0.1:1"); err != nil {
		klog.Exit(err)
	}
	klog.SetLogger(logr.Discard())
	testenv.Main(m)
}

func newNode(name string, podRanges ...string) *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.NodeSpec{PodCIDRs: podRanges}}
	if len(podRanges) > 0 {
		node.Spec.PodCIDR = podRanges[0]
	}
	node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "172.16.0.1"}, {Type: v1.NodeHostName, Address: name}}
	return node
}

func routeTo(podRange string, node *v1.Node) cloudprovider.Route {
	return cloudprovider.Route{DestinationCIDR: podRange, TargetNode: types.NodeName(node.Name), TargetNodeAddresses: node.Status.Addresses}
}

func networkCondition(node *v1.Node) v1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == v1.NodeNetworkUnavailable {
			return c
		}
	}
	return v1.NodeCondition{}
}
