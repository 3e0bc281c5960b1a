package main

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/test/hosts/internal/hosttest"
	"github.com/routepace/routepace/test/testenv"
)

const rangeA, rangeB, rangeC = "10.8.1.0/24", "10.8.2.0/24", "10.8.3.0/24"

func TestMain(m *testing.M) { hosttest.Main(m, run) }

type world struct {
	hosttest.Host
	ec2 *fakeEC2
}

func newWorld(t *testing.T) world {
	ec2 := newFakeEC2(t)
	server := httptest.NewServer(ec2)
	t.Cleanup(server.Close)
	config := "[Global]\n"
	for _, service := range []string{"EC2", "ec2imds"} {
		config += fmt.Sprintf("[ServiceOverride %[1]q]\nService = %[1]s\nRegion = %[2]s\nSigningRegion = %[2]s\nSigningName = ec2\nURL = %[3]s\n", service, region, server.URL)
	}
	return world{ec2: ec2, Host: hosttest.Host{T: t, Cluster: testenv.SharedCluster(t), Provider: "aws", Config: config, Env: []string{
		// The SDK has clients of its own, and must find no real account.
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + server.URL, "AWS_ENDPOINT_URL=" + server.URL, "AWS_EC2_METADATA_DISABLED=false",
		"AWS_ACCESS_KEY_ID=fake", "AWS_SECRET_ACCESS_KEY=fake", "AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_REGION=" + region,
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}}}
}

func (w world) join(name, podRange string) instance {
	i := w.ec2.launch()
	w.Register(name, i.providerID(), podRange)
	return i
}

func (w world) checkRoutes(want map[string]string) error {
	if got := w.ec2.working(); !maps.Equal(got, want) {
		return fmt.Errorf("the routes are %v, want %v", got, want)
	}
	return nil
}

// wantReady requires the routes to be right by the time that the Nodes are ready.
func (w world) wantReady(routes map[string]string, names ...string) {
	w.T.Helper()
	w.WaitForReady(names...)
	if err := w.checkRoutes(routes); err != nil {
		w.T.Fatal(err)
	}
}

func (w world) waitForRoutes(want map[string]string) {
	w.T.Helper()
	testenv.Eventually(w.T, "the routes", func() error { return w.checkRoutes(want) })
}

func (w world) wantWrites(want int) {
	w.T.Helper()
	w.WaitForMore("lists", func() int { return w.ec2.count("DescribeRouteTables") })
	if got := w.ec2.count("CreateRoute", "DeleteRoute"); got != want {
		w.T.Errorf("there have been %d writes, want %d", got, want)
	}
}

func TestNodesAreRoutedUnderEachKindOfName(t *testing.T) {
	w := newWorld(t)
	host := w.Start(hosttest.Routepace)
	byDNS, byID := w.ec2.launch(), w.ec2.launch()
	w.Register(byDNS.dnsName(), "", rangeA)
	w.Register(byID.id, "", rangeB)
	custom := w.join("custom", rangeC)

	w.wantReady(map[string]string{rangeA: byDNS.id, rangeB: byID.id, rangeC: custom.id}, byDNS.dnsName(), byID.id, "custom")
	host.WaitForLog(t, `route="`+rangeC+`@custom"`)
	w.wantWrites(3)
}

func TestANodeThatComesBackOnAnotherInstanceGetsANewRoute(t *testing.T) {
	w := newWorld(t)
	w.Start(hosttest.Routepace)
	old := w.join("a", rangeA)
	w.wantReady(map[string]string{rangeA: old.id}, "a")

	w.ec2.terminate(old)
	w.Delete("a")
	w.wantReady(map[string]string{rangeA: w.join("a", rangeA).id}, "a")
}

// The provider fails every list while a route leads to an instance that has no Node.
func TestTheRouteOfADeletedNodeGoesWhileItsInstanceRuns(t *testing.T) {
	w := newWorld(t)
	w.Start(hosttest.Routepace)
	a, b := w.join("a", rangeA), w.join("b", rangeB)
	w.wantReady(map[string]string{rangeA: a.id, rangeB: b.id}, "a", "b")
	w.wantWrites(2)

	w.Delete("a")
	w.Delete("b")
	w.waitForRoutes(map[string]string{})
	w.wantReady(map[string]string{rangeA: w.join("heir", rangeA).id}, "heir")
}

func TestALostRouteComesBack(t *testing.T) {
	w := newWorld(t)
	w.Start(hosttest.Routepace)
	routes := map[string]string{rangeA: w.join("a", rangeA).id}
	w.wantReady(routes, "a")
	w.wantWrites(1)

	w.ec2.locked(func() { clear(w.ec2.routes) })
	w.waitForRoutes(routes)
}

func TestANodeIsToldOfAFullTable(t *testing.T) {
	w := newWorld(t)
	w.ec2.limit = 1
	w.Start(hosttest.Routepace)
	a := w.join("a", rangeA)
	w.WaitForReady("a")
	b := w.join("b", rangeB)
	w.WaitForNode("b", "to name the quota", func(_ *v1.Node, network v1.NodeCondition) bool {
		return network.Status == v1.ConditionTrue && strings.Contains(network.Message, "RouteLimitExceeded")
	})

	w.ec2.locked(func() { w.ec2.limit = 2 })
	w.wantReady(map[string]string{rangeA: a.id, rangeB: b.id}, "b")
}

func TestStockAndRoutepaceTakeOverFromEachOther(t *testing.T) {
	w := newWorld(t)
	routes := map[string]string{}
	for i, controller := range []hosttest.Controller{hosttest.Stock, hosttest.Routepace, hosttest.Stock} {
		name, podRange := fmt.Sprint("node-", i), fmt.Sprintf("10.8.%d.0/24", i)
		routes[podRange] = w.join(name, podRange).id
		host := w.Start(controller)
		w.wantReady(routes, name)
		w.wantWrites(len(routes))
		host.Kill()
	}
}
