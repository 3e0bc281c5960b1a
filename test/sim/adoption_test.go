package sim

import (
	"net/netip"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routepace/routepace/test/fakegce"
)

// legacy is a Node and its routes as an earlier controller wrote them. Users'
// clusters hold these very values, so none may be computed by the code under test.
type legacy struct {
	node, uid string
	vm        fakegce.VM
	ranges    []string
	condition v1.NodeCondition
	routes    []fakegce.Route
}

func TestWhatEarlierControllersWroteIsAdoptedWithNoWrite(t *testing.T) {
	prefix, address := netip.MustParsePrefix, netip.MustParseAddr
	routed := v1.NodeCondition{Type: "NetworkUnavailable", Status: "False", Reason: "RouteCreated", Message: "RouteController created a route"}
	vm := func(name string) fakegce.VMRef {
		return fakegce.VMRef{Project: "test-project", Zone: "us-central1-a", Name: name}
	}
	for name, test := range map[string]struct {
		cluster   string
		sharedVPC bool
		nodes     []legacy
	}{
		"the first release": {cluster: "prod", nodes: []legacy{{
			node: "plain", uid: "3f8a9d52-6c1e-4b07-a4d9-2e7b5c0f8a11", vm: fakegce.VM{Name: "plain"}, ranges: []string{"10.64.1.0/24"}, condition: routed,
			routes: []fakegce.Route{{Name: "prod-3f8a9d52-6c1e-4b07-a4d9-2e7b5c0f8a11", Dest: prefix("10.64.1.0/24"), Description: "k8s-node-route", NextHopVM: vm("plain")}},
		}, {
			node: "dual", uid: "7b1c5e0a-92d4-4c36-8f0e-5a3d1b6c7e22", vm: fakegce.VM{Name: "dual", IPv6: address("fd20::1")},
			ranges: []string{"10.64.2.0/24", "fd00:64:0:2::/64"}, condition: routed,
			routes: []fakegce.Route{
				{Name: "prod-7b1c5e0a-92d4-4c36-8f0e-5a3d1b6c7e22", Dest: prefix("10.64.2.0/24"), Description: "k8s-node-route", NextHopVM: vm("dual")},
				{Name: "prod-bb6f0926-b4a5-5047-b8a3-a32c8ca2e070", Dest: prefix("fd00:64:0:2::/64"), Description: "k8s-node-route", NextHopVM: vm("dual")},
			},
		}, {
			node: "second-choice", uid: "c94e2f71-0b5a-4d88-b3c2-9e6f4a1d0c33", vm: fakegce.VM{Name: "second-choice"}, ranges: []string{"10.64.3.0/24"}, condition: routed,
			routes: []fakegce.Route{{Name: "prod-ca0dfecb-79ba-557e-8fa0-ccb7f23efcd9", Dest: prefix("10.64.3.0/24"), Description: "k8s-node-route", NextHopVM: vm("second-choice")}},
		}, {
			node: "rival", uid: "e1d07b46-3a9f-4e52-9c8b-6f2a0d5e4b44", vm: fakegce.VM{Name: "rival"}, ranges: []string{"10.64.1.0/24"},
			condition: v1.NodeCondition{Type: "NetworkUnavailable", Status: "True", Reason: "NoRouteCreated",
				Message: "Pod range 10.64.1.0/24 overlaps 10.64.1.0/24, which Node plain holds: delete one of the two Nodes"},
		}}},
		"the first release in a Shared VPC": {cluster: "prod", sharedVPC: true, nodes: []legacy{{
			node: "shared", uid: "5a6b7c8d-1e2f-4a3b-8c4d-5e6f7a8b9c55", vm: fakegce.VM{Project: "service-project", Name: "shared", IP: address("172.16.0.50")},
			ranges: []string{"10.64.5.0/24"}, condition: routed,
			routes: []fakegce.Route{{Name: "prod-5a6b7c8d-1e2f-4a3b-8c4d-5e6f7a8b9c55", Dest: prefix("10.64.5.0/24"), Description: "k8s-node-route-ip", NextHopIP: address("172.16.0.50")}},
		}}},
		"stock": {cluster: "shoot--orchard-team--apple-one", nodes: []legacy{{
			node: "worker.c.test-project.internal", uid: "0d9c8b7a-6f5e-4d4c-b3a2-1f0e9d8c7b66", vm: fakegce.VM{Name: "worker"}, ranges: []string{"10.64.6.0/24"}, condition: routed,
			routes: []fakegce.Route{{Name: "shoot--orchard-team--apple-0d9c8b7a-6f5e-4d4c-b3a2-1f0e9d8c7b66", Dest: prefix("10.64.6.0/24"), Description: "k8s-node-route", NextHopVM: vm("worker")}},
		}, {
			// Stock keeps a route when its Node registers again, under the old UID.
			node: "again", uid: "9e8d7c6b-5a4f-4e3d-a2c1-0b9a8f7e6d77", vm: fakegce.VM{Name: "again"}, ranges: []string{"10.64.7.0/24"}, condition: routed,
			routes: []fakegce.Route{{Name: "shoot--orchard-team--apple-11111111-2222-4333-8444-555555555555", Dest: prefix("10.64.7.0/24"), Description: "k8s-node-route", NextHopVM: vm("again")}},
		}}},
	} {
		withAndWithoutTheLog(t, name, func(w *world, _ bool) {
			if w.settings.ClusterName = test.cluster; test.sharedVPC {
				w.shareVPC()
			}
			for _, old := range test.nodes {
				var ranges []netip.Prefix
				for _, text := range old.ranges {
					ranges = append(ranges, prefix(text))
				}
				node := w.newNode(old.vm, ranges...)
				node.Name, node.UID, node.Status.Conditions = old.node, types.UID(old.uid), []v1.NodeCondition{old.condition}
				for _, route := range old.routes {
					w.cloud.PutRoute(route)
				}
				w.join(node)
				w.pass(time.Minute)
			}
			w.start()
			w.pass(25 * time.Minute)
			equal(w, "writes", w.writes(), 0)
			equal(w, "patches", w.patches(), 0)
			equal(w, "ready Nodes by the metric", int(w.metric("routepace_nodes", "ready")), count(test.nodes, func(old legacy) bool { return old.condition == routed }))
		})
	}
}
