package main

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/test/fakegce"
)

func TestExplain(t *testing.T) {
	waiting := func(message string) nodeChange { return withCondition(v1.ConditionTrue, "NoRouteCreated", message) }
	tests := []struct {
		name         string
		arrange      func(*world)
		reason, says string
	}{
		{"routed", func(w *world) { w.addRouted(1) }, "Ready", "Ready: Route " + routeOf(1)},
		{"routed, with no condition", func(w *world) { w.addNode(1); w.addRoute(1) }, "ConditionNotSet", "controller"},
		{"routed to a VM that cannot forward", func(w *world) {
			w.addRouted(1)
			w.cloud.AddVM(fakegce.VM{Name: "n1", NoIPForward: true})
		}, "CheckFailed", "--can-ip-forward"},
		{"no range", func(w *world) { w.addNode(1, withRange("")) }, "NoRange", "--allocate-node-cidrs"},
		{"bad range", func(w *world) { w.addNode(1, withRange("x")) }, "MalformedRange", "not a CIDR"},
		{"another cloud", func(w *world) { w.addNode(1, withProviderID("aws:///a/i-1")) }, "Unmanaged", "another cloud"},
		{"no VM to look up", func(w *world) {
			w.addNode(1, withProviderID(""))
			w.cloud.RemoveVM(fakegce.VMRef{Name: "n1"})
		}, "NoTarget", `no VM named "n1"`},
		{"VM gone", func(w *world) { w.addNode(1); w.cloud.RemoveVM(fakegce.VMRef{Name: "n1"}) }, "CheckFailed", "kubectl delete node n1"},
		{"conflict", func(w *world) { w.addRouted(0); w.addNode(1, withRange("10.0.0.0/24")) }, "Conflict", "Node n0 holds.\nWhat to do: delete one"},
		{"blocked", func(w *world) { w.addNode(1); w.addRoute(2, to("10.0.0.0/22")) }, "Blocked", "Waiting for route " + routeOf(2)},
		{"being created", func(w *world) {
			w.addNode(1, waiting("an earlier failure"))
			w.operationsTake(fakegce.Forever)
			w.insert(1)
		}, "OperationRunning", "create, running for"},
		{"the controller knows why", func(w *world) { w.addNode(1, waiting("Could not create route: Quota exceeded")) }, "ControllerReports", "Not ready: Could not create route: Quota"},
		{"the controller sends us here", func(w *world) {
			w.addNode(1, waiting("Nothing has progressed. Remedy: run routectl explain on this Node"))
		}, "ControllerReports", "Nothing has progressed.\nWhat to do: run routectl doctor"},
		{"the operation knows why", func(w *world) {
			w.addNode(1, waiting("RouteController failed to create a route"))
			w.cloud.SetFault(fakegce.Always(fakegce.Fault{FailOperation: fakegce.RouteQuotaExceeded(250)}, fakegce.RoutesInsert))
			w.insert(1)
		}, "OperationFailed", "raise the network's static route quota"},
		{"nobody knows why, and we may not write", func(w *world) {
			w.addNode(1, waiting("Waiting for the route for 10.0.1.0/24 to be created"))
			w.deny(fakegce.RoutesInsert)
		}, "Pending", "is running"},
		{"the second range waits", func(w *world) {
			w.addNode(1, withRange("10.0.1.0/24 fd00::/64"))
			w.addRoute(1)
		}, "CheckFailed", "fd00::/64 (Pending)"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t)
			test.arrange(w)
			w.run("explain node/n1 --cluster-cidr=").want(exitOK, test.says)
			r := decode[nodeReport](w.run("explain n1 -o json"))
			wantEqual(t, "reason", r.Reason, test.reason)
			if r.Ready != (test.reason == "Ready") || r.Ready != (r.Remedy == "") {
				t.Errorf("ready is %t, with the remedy %q", r.Ready, r.Remedy)
			}
		})
	}
}

func TestExplainJSON(t *testing.T) {
	w := newWorld(t)
	w.addRouted(1)
	w.run("explain n1 -o json").wantJSON(fmt.Sprintf(`{
		"apiVersion": "routectl/v1", "kind": "Explanation", "node": "n1",
		"providerID": "gce://test-project/us-central1-a/n1", "vm": "zones/us-central1-a/instances/n1", "addresses": [],
		"ranges": [{"range": "10.0.1.0/24", "reason": "Routed", "message": %[2]q, "operations": [],
			"routes": [{"name": %[1]q, "range": "10.0.1.0/24", "nextHopVM": "zones/us-central1-a/instances/n1"}]}],
		"condition": {"status": "False", "reason": "RouteCreated", "message": "RouteController created a route"},
		"ready": true, "reason": "Ready", "message": %[2]q, "warnings": []
	}`, routeOf(1), "Route "+routeOf(1)+" carries 10.0.1.0/24 to the Node"))
}
