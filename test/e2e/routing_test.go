package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	compute "google.golang.org/api/compute/v1"
	"google.golang.org/api/option"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

// endless makes operations run until the test finishes them.
var endless = fakegce.Config{OperationTime: fakegce.Fixed(fakegce.Forever)}

// waitMarked waits until the Nodes are marked NoRouteCreated.
func (w *world) waitMarked(numbers ...int) {
	w.t.Helper()
	testenv.Eventually(w.t, "the Nodes to be marked as waiting", func() error {
		conditions := w.conditions()
		for _, i := range numbers {
			if c := conditions[nodeName(i)]; c.Status != v1.ConditionTrue || c.Reason != "NoRouteCreated" {
				return fmt.Errorf("%s has the condition %+v", nodeName(i), c)
			}
		}
		return nil
	})
}

func (w *world) waitNoRoute(i int) {
	w.t.Helper()
	testenv.Eventually(w.t, "the route of "+nodeName(i)+" to be deleted", func() error {
		if routes := w.cloud.RoutesTo(podRange(i)); len(routes) > 0 {
			return fmt.Errorf("there is still %+v", routes)
		}
		return nil
	})
}

func (w *world) wantWrites(n int) {
	w.t.Helper()
	if writes := w.writes(); len(writes) != n {
		w.t.Errorf("the cloud got %d writes, want %d: %+v", len(writes), n, writes)
	}
}

// putStockRoute makes the route that the stock controller would for a Node.
func (w *world) putStockRoute(node *v1.Node) fakegce.Route {
	return w.cloud.PutRoute(fakegce.Route{
		Name: clusterName + "-" + string(node.UID), Description: "k8s-node-route",
		Dest: netip.MustParsePrefix(node.Spec.PodCIDR), NextHopVM: fakegce.VMRef{Name: node.Name},
	})
}

// putOrphanRoute makes the route of a Node i that is gone, VM and all.
func (w *world) putOrphanRoute(i int) {
	w.putStockRoute(&v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName(i), UID: uuid.NewUUID()},
		Spec:       v1.NodeSpec{PodCIDR: podRange(i).String()},
	})
}

func TestANodeThatJoinsIsReadyOnlyOnceItsRouteIs(t *testing.T) {
	w := newWorld(t, endless)
	w.startCCM().WaitForLog(t, logWorking)

	node := w.join(0)[0]
	w.waitInFlight(1)
	w.waitMarked(0)
	w.cloud.FinishOperations()
	w.waitRouted(0)

	route := w.cloud.Routes()[0]
	if route.Name != clusterName+"-"+string(node.UID) || route.Description != "k8s-node-route" || route.Priority != 1000 {
		t.Errorf("the route is not as stock would write it: %+v", route)
	}
	w.wantWrites(1)
}

func TestADeletedNodeLosesItsRouteAndNoOtherDoes(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.join(0, 1)
	w.startCCM()
	w.waitRouted(0, 1)

	w.leave(0)
	w.waitNoRoute(0)
	w.waitRouted(1)
	w.wantWrites(3)
}

func TestTheSelectorSeesTheLabelsOfCachedNodes(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.join(0)
	chosen := w.newNode(1)
	chosen.Labels = map[string]string{"pool": "routed"}
	w.register(chosen)
	w.startCCM("--route-node-selector=pool=routed")
	w.waitRouted(1)
	w.wantWrites(1)
}

func TestAKillInMidFlightCostsNoSecondInsert(t *testing.T) {
	for name, unlisted := range map[string]bool{"unfinished routes listed": false, "unfinished routes unlisted": true} {
		t.Run(name, func(t *testing.T) {
			config := endless
			config.Behavior.UnlistCreating = unlisted
			w := newWorld(t, config)
			nodes := nodesUpTo(12)
			w.join(nodes...)
			first := w.startCCM("--route-max-in-flight=8")
			w.waitInFlight(8)
			first.Kill()

			w.startCCM()
			w.waitInFlight(len(nodes))
			w.waitMarked(nodes...)
			w.cloud.FinishOperations()
			w.waitRouted(nodes...)
			w.wantWrites(len(nodes))
		})
	}
}

func TestOfTwoReplicasOnlyTheLeaderWritesUntilItIsKilled(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	flags := []string{elect, "--leader-elect-lease-duration=9s", "--leader-elect-renew-deadline=8s"}
	leader := w.startCCM(flags...)
	leader.WaitForLog(t, logLeading)
	standby := w.startCCM(flags...)
	standby.WaitForLog(t, logReady)

	w.join(0, 1, 2)
	w.waitRouted(0, 1, 2)
	if strings.Contains(standby.Output(), "Starting the route controller") {
		t.Fatal("the standby is running the controller too")
	}
	holder := w.leaseHolder()

	leader.Kill()
	w.join(3)
	w.leave(0)
	w.waitRouted(1, 2, 3)
	w.waitNoRoute(0)
	if now := w.leaseHolder(); now == holder || now == "" {
		t.Errorf("the lease is held by %q, and was by %q", now, holder)
	}
	w.wantWrites(5)
}

func TestStocksRoutesAreAdoptedWithNoWrite(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	nodes := nodesUpTo(5)
	for _, node := range w.join(nodes...) {
		w.putStockRoute(node)
	}
	c := w.startCCM("--route-reconciliation-period=200ms")
	w.waitRouted(nodes...)
	w.waitLists(3)
	c.terminate()
	w.wantWrites(0)
}

// waitLists waits for n more lists of the routes.
func (w *world) waitLists(n int) {
	w.t.Helper()
	want := len(w.calls(fakegce.RoutesList)) + n
	testenv.Eventually(w.t, "the routes to be listed", func() error {
		if got := len(w.calls(fakegce.RoutesList)); got < want {
			return fmt.Errorf("%d lists, want %d", got, want)
		}
		return nil
	})
}

func TestStocksListFindsOurInstanceRoutesAndNoOther(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	nodes := w.join(0, 1, 2)
	// A VM in another project of a Shared VPC is named by its address. Stock would
	// take that route for a blackhole.
	w.cloud.AddProject("service-project", 42)
	guest, guestVM := w.newNode(3), w.cloud.AddVM(fakegce.VM{Project: "service-project", Name: "guest"})
	guest.Spec.ProviderID, guest.Status.Addresses[0].Address = guestVM.Ref().ProviderID(), guestVM.IP.String()
	w.register(guest)
	w.startCCM()
	w.waitRouted(0, 1, 2)
	w.waitInsert(3)
	w.waitInFlight(0)
	if routes := w.cloud.RoutesTo(podRange(3)); len(routes) != 1 || routes[0].NextHopIP != guestVM.IP {
		t.Fatalf("the routes to the other project's VM are %+v", routes)
	}

	service, err := compute.NewService(t.Context(), option.WithHTTPClient(w.cloud.Client("stock")))
	must(t, err)
	network := "https://www.googleapis.com/compute/v1/projects/" + fakegce.DefaultProject + "/global/networks/" + fakegce.DefaultNetwork
	filter := fmt.Sprintf("(name eq %s-.*) (network eq %s) (description eq k8s-node-route)", clusterName, network)
	listed, err := service.Routes.List(fakegce.DefaultProject).Filter(filter).Context(t.Context()).Do()
	must(t, err)

	// Stock takes the Node's name from the last part of the next hop.
	var got, want []string
	for _, route := range listed.Items {
		got = append(got, route.DestRange+" "+route.NextHopInstance[strings.LastIndex(route.NextHopInstance, "/")+1:])
	}
	for _, node := range nodes {
		want = append(want, node.Spec.PodCIDR+" "+node.Name)
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("stock's list (-want +got):\n%s", diff)
	}
}

func TestADryRunWritesNothingAnywhere(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.join(0)
	// A Node whose range is taken would get an event.
	rival := w.newNode(1)
	rival.Spec.PodCIDR, rival.Spec.PodCIDRs = podRange(0).String(), nil
	w.register(rival)
	w.putOrphanRoute(9)
	c := w.startCCM(elect, "--route-dry-run")
	c.WaitForLog(t, "Dry run: would create route")
	c.WaitForLog(t, "Dry run: would delete route")
	time.Sleep(time.Second) // for an event or a patch that is on its way
	c.terminate()

	w.wantWrites(0)
	if conditions := w.conditions(); len(conditions) > 0 {
		t.Errorf("conditions were written: %+v", conditions)
	}
	if lease := w.lease(); lease != nil {
		t.Errorf("a lease was taken: %+v", lease)
	}
	events, err := w.cluster.Admin.CoreV1().Events("").List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, event := range events.Items {
		if kind := event.InvolvedObject.Kind; kind == "Node" || kind == "Lease" {
			t.Errorf("an event was written: %+v", event)
		}
	}
}
