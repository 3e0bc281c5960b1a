package main

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/hosts/internal/hosttest"
	"github.com/routepace/routepace/test/testenv"
)

func TestMain(m *testing.M) { hosttest.Main(m, run) }

type world struct {
	hosttest.Host
	gce *fakegce.Server
	// routes holds the VM that each range should lead to.
	routes map[string]string
}

func newWorld(t *testing.T) world {
	gce := fakegce.New(fakegce.Config{})
	server := httptest.NewServer(gce)
	t.Cleanup(server.Close)
	t.Cleanup(gce.Close)
	// Stock would make the network's link from the endpoint, and then list none of its routes.
	config := fmt.Sprintf("[global]\napi-endpoint = %s\nnetwork-name = https://www.googleapis.com/compute/v1/projects/%s/global/networks/%s\n",
		server.URL+fakegce.APIPath, gce.Config().Project, gce.Config().Network)
	return world{gce: gce, routes: map[string]string{}, Host: hosttest.Host{
		T: t, Cluster: testenv.SharedCluster(t), Provider: "gce", Config: config,
		Env: []string{"GCE_METADATA_HOST=" + server.Listener.Addr().String()},
	}}
}

// join leaves it to the host's own provider to find the Node's VM.
func (w world) join(i int) string {
	name, podRange := fmt.Sprint("node-", i), fmt.Sprintf("10.8.%d.0/24", i)
	w.gce.AddVM(fakegce.VM{Name: name, IP: netip.AddrFrom4([4]byte{172, 16, 0, byte(10 + i)})})
	w.Register(name, "", podRange)
	w.routes[podRange] = name
	return name
}

func (w world) checkRoutes() error {
	got := map[string]string{}
	for _, route := range w.gce.Routes() {
		got[route.Dest.String()] += route.NextHopVM.Name
	}
	if !maps.Equal(got, w.routes) {
		return fmt.Errorf("the routes are %v, want %v", got, w.routes)
	}
	return nil
}

func (w world) lists() (count int) {
	for _, call := range w.gce.Calls() {
		if call.Method == fakegce.RoutesList {
			count++
		}
	}
	return count
}

func TestNodesAreRoutedAndCleanedUp(t *testing.T) {
	w := newWorld(t)
	host := w.Start(hosttest.Routepace)
	w.WaitForReady(w.join(0), w.join(1))
	if err := w.checkRoutes(); err != nil {
		t.Fatal(err)
	}
	host.WaitForLog(t, `range="10.8.1.0/24"`)

	w.Delete("node-0")
	delete(w.routes, "10.8.0.0/24")
	testenv.Eventually(t, "the route to go", w.checkRoutes)
}

func TestStockAndRoutepaceTakeOverFromEachOther(t *testing.T) {
	w := newWorld(t)
	for i, controller := range []hosttest.Controller{hosttest.Stock, hosttest.Routepace, hosttest.Stock} {
		name := w.join(i)
		host := w.Start(controller)
		w.WaitForReady(name)
		w.WaitForMore("lists", w.lists)
		host.Kill()

		if err := w.checkRoutes(); err != nil {
			t.Fatalf("after %s: %v", controller, err)
		}
		writes := 0
		for _, call := range w.gce.Calls() {
			if call.Method == fakegce.RoutesInsert || call.Method == fakegce.RoutesDelete {
				writes++
			}
		}
		if writes != len(w.routes) {
			t.Fatalf("after %s there have been %d writes, want one for each of %d Nodes", controller, writes, len(w.routes))
		}
	}
}
