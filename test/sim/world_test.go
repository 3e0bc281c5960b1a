package sim

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud/gce"
	"github.com/routepace/routepace/internal/setup"
	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/fakekube"
	"github.com/routepace/routepace/test/rig"
)

var verbose = flag.Bool("story", false, "print the log and every change, also of tests that pass")

func TestMain(m *testing.M) {
	// The heap is small and all garbage, so the default would spend a third of the time collecting.
	debug.SetGCPercent(800)
	m.Run()
}

var clusterCIDR = netip.MustParsePrefix("10.64.0.0/10")

func podRange(i int) netip.Prefix { return rig.PodRange(clusterCIDR, i) }

const (
	roundTrip     = 40 * time.Millisecond
	operationTime = 5 * time.Second
)

// world is a cloud, a cluster and at most one running controller.
type world struct {
	t         *testing.T
	cloud     *fakegce.Server
	kube      *fakekube.Cluster
	referee   *referee
	cni       *cni
	settings  setup.Settings
	adjustGCE func(*gce.Options)
	sabotage  func(*rig.Config)
	// watchDelay is how long a new Node may take to reach the controller.
	watchDelay time.Duration

	process  *rig.Process
	registry registry
	starts   int

	mu    sync.Mutex
	log   []string // the controller's
	story []string // the log and every change, for a failure's report
}

// simulate runs a test in a world with operations of five seconds, and fails it
// if a promise is broken.
func simulate(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, fakegce.Config{Latency: roundTrip, OperationTime: fakegce.Fixed(operationTime)})
		defer func() {
			for _, foul := range w.close() {
				t.Error(foul)
			}
			if t.Failed() || *verbose {
				t.Log("\n" + w.tail(80))
			}
		}()
		test(w)
	})
}

func newWorld(t *testing.T, config fakegce.Config) *world {
	w := &world{t: t, cloud: fakegce.New(config), kube: fakekube.New(), referee: newReferee(), settings: setup.Defaults(), watchDelay: time.Second}
	w.settings.ClusterName, w.settings.ClusterCIDR = "prod", clusterCIDR.String()+",fd00:64::/48"
	w.cloud.SetObserver(func(event fakegce.Event) {
		hop := cmp.Or(event.Route.NextHopVM.Name, event.Route.NextHopIP.String())
		w.tell("cloud: %s %s %s via %s %s", event.Kind, event.Route.Name, event.Route.Dest, hop, event.Caller)
		w.referee.routeChanged(event)
	})
	w.kube.SetObserver(func(old, updated *v1.Node) {
		w.tell("kube: %s is %s: %s", updated.Name, rig.Condition(updated).Reason, rig.Condition(updated).Message)
		w.referee.patched(old, updated)
		w.cni.saw(updated.Name)
	})
	w.cni = &cni{world: w}
	w.setFault(nil)
	return w
}

// close ends everything, so that synctest can tell a leaked goroutine, and
// returns the promises that were broken.
func (w *world) close() []string {
	w.stop()
	w.cni.insist(false)
	w.cloud.Close()
	w.kube.Close()
	limits := w.settings.Limits
	w.referee.judgeBudget(w.cloud.Calls(), limits.Read.Tokens(time.Minute)+limits.Poll.Tokens(time.Minute), limits.Write.Tokens(time.Minute))
	return w.referee.broken
}

func (w *world) tell(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.story = append(w.story, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (w *world) tail(lines int) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if *verbose {
		lines = len(w.story)
	}
	return strings.Join(w.story[max(len(w.story)-lines, 0):], "\n")
}

// setFault is the cloud's SetFault, with the referee listening in.
func (w *world) setFault(hook func(fakegce.Request) *fakegce.Fault) {
	w.cloud.SetFault(func(request fakegce.Request) (fault *fakegce.Fault) {
		if hook != nil {
			fault = hook(request)
		}
		if byController(request.Caller) {
			w.referee.requested(request, fault)
		}
		return fault
	})
}

func (w *world) tryStart() (err error) {
	logger := funcr.New(func(_, line string) {
		if *verbose || !strings.Contains(line, "Routing nodes") {
			w.tell("log: %s", line)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.log = append(w.log, line)
	}, funcr.Options{})
	w.starts++
	w.registry = newRegistry()
	caller := fmt.Sprint("controller-", w.starts)
	w.cloud.Update(func(c *fakegce.Config) { w.referee.started(caller, c.Behavior) })
	config := rig.Config{
		Settings: w.settings,
		Cloud:    w.cloud,
		Caller:   caller,
		Client: func(done <-chan struct{}) kubernetes.Interface {
			return w.kube.Client(fakekube.ClientOptions{QPS: 20, Burst: 30, Latency: 4 * time.Millisecond, Done: done})
		},
		Registry:  w.registry,
		AdjustGCE: w.adjustGCE,
	}
	if w.sabotage != nil {
		w.sabotage(&config)
	}
	w.process, err = rig.Start(klog.NewContext(context.Background(), logger), config)
	return err
}

// byController tells the controllers in the cloud's ledger from its other users.
func byController(caller string) bool { return strings.HasPrefix(caller, "controller-") }

func (w *world) start() {
	w.t.Helper()
	w.must(w.tryStart())
}

// stop is a kill.
func (w *world) stop() {
	if w.process != nil {
		w.must(w.process.Stop())
		w.process = nil
	}
}

func (w *world) restart() {
	w.t.Helper()
	w.stop()
	w.start()
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// pass lets time go by.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// recruit is a Node that is about to join.
type recruit struct {
	*v1.Node
	truth *member
}

// newNode returns a Node on a VM that it adds.
func (w *world) newNode(vm fakegce.VM, ranges ...netip.Prefix) recruit {
	vm = w.cloud.AddVM(vm)
	node := rig.NodeFor(vm, ranges...)
	node.UID = uuid.NewUUID()
	return recruit{node, &member{vm: vm, ranges: ranges}}
}

func (w *world) node(i int) recruit { return w.newNode(fakegce.VM{Name: nodeName(i)}, podRange(i)) }

func nodeName(i int) string { return fmt.Sprint("node-", i) }

func (r recruit) withCondition(status v1.ConditionStatus, reason string) recruit {
	r.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeNetworkUnavailable, Status: status, Reason: reason}}
	return r
}

func (r recruit) markedReady() recruit { return r.withCondition(v1.ConditionFalse, "RouteCreated") }

// stockRoute returns the route that the stock controller makes for the Node.
func (r recruit) stockRoute() fakegce.Route {
	return fakegce.Route{Name: "prod-" + string(r.UID), Dest: r.truth.ranges[0], Description: "k8s-node-route", NextHopVM: r.truth.vm.Ref()}
}

// addressRoute returns the route that the Node gets in a Shared VPC.
func (r recruit) addressRoute() fakegce.Route {
	return fakegce.Route{Name: "prod-" + string(r.UID), Dest: r.truth.ranges[0], Description: "k8s-node-route-ip", NextHopIP: r.truth.vm.IP}
}

// again returns the Node as it registers anew on the same VM.
func (r recruit) again() recruit {
	again := recruit{r.DeepCopy(), &member{vm: r.truth.vm, ranges: r.truth.ranges}}
	again.UID, again.Status.Conditions = uuid.NewUUID(), nil
	return again
}

func (w *world) join(r recruit) recruit {
	now := time.Now()
	r.CreationTimestamp = metav1.NewTime(now.Truncate(time.Second))
	r.truth.name, r.truth.uid, r.truth.born, r.truth.seenBy = r.Name, r.UID, r.CreationTimestamp.Time, now.Add(w.watchDelay)
	w.tell("test: Node %s (%s) joins on %s/%s with %v", r.Name, r.UID, r.truth.vm.Zone, r.truth.vm.Name, r.Spec.PodCIDRs)
	w.referee.joined(r.truth)
	_, err := w.kube.CreateNode(r.Node)
	w.must(err)
	w.cni.saw(r.Name)
	return r
}

// joinNodes adds Nodes from, up to but not including to.
func (w *world) joinNodes(from, to int) {
	for i := from; i < to; i++ {
		w.join(w.node(i))
	}
}

// inherit adds Nodes as the stock controller leaves them, some time ago.
func (w *world) inherit(from, to int) []recruit {
	var nodes []recruit
	for i := from; i < to; i++ {
		node := w.node(i).markedReady()
		w.cloud.PutRoute(node.stockRoute())
		nodes = append(nodes, w.join(node))
	}
	w.pass(time.Minute)
	return nodes
}

func (w *world) leave(name string) {
	w.tell("test: Node %s leaves", name)
	w.referee.left(name)
	w.must(w.kube.DeleteNode(name))
}

func (w *world) update(name string, change func(*v1.Node)) {
	_, err := w.kube.UpdateNode(name, change)
	w.must(err)
}

// orphan adds a route of ours for a Node that is gone.
func (w *world) orphan(dest netip.Prefix, vm string) fakegce.Route {
	return w.cloud.PutRoute(orphanRoute(dest, vm))
}

func orphanRoute(dest netip.Prefix, vm string) fakegce.Route {
	return fakegce.Route{Name: "prod-" + string(uuid.NewUUID()), Dest: dest, Description: "k8s-node-route", NextHopVM: fakegce.VMRef{Name: vm}}
}

func (w *world) condition(name string) v1.NodeCondition { return rig.Condition(w.kube.Node(name)) }

func (w *world) ready(name string) bool { return rig.Ready(w.kube.Node(name)) }

func (w *world) readyNodes() int { return w.kube.CountNodes(rig.Ready) }

func (w *world) patches() int { return w.kube.Count(fakekube.Patch, fakekube.Nodes) }

// calls counts the controller's calls of some methods, or of all.
func (w *world) calls(methods ...fakegce.Method) int {
	return count(w.cloud.Calls(), func(call fakegce.Call) bool {
		return byController(call.Caller) && (len(methods) == 0 || slices.Contains(methods, call.Method))
	})
}

func (w *world) writes() int { return w.calls(fakegce.RoutesInsert, fakegce.RoutesDelete) }

// logged returns the log lines that hold all the phrases.
func (w *world) logged(phrases ...string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.log), func(line string) bool { return !containsAll(line, phrases...) })
}

// events returns the events of a reason, or all, once for each time they were sent.
func (w *world) events(reason string) []v1.Event {
	var events []v1.Event
	for _, event := range w.kube.Events() {
		if reason == "" || event.Reason == reason {
			events = append(events, slices.Repeat([]v1.Event{event}, int(event.Count))...)
		}
	}
	return events
}

// metric returns the sum of the series whose label values include those given.
func (w *world) metric(name string, labelValues ...string) float64 {
	w.t.Helper()
	families, err := w.registry.Gather()
	w.must(err)
	sum, found := 0.0, false
	for _, family := range families {
		for _, series := range family.Metric {
			matched := 0
			for _, label := range series.Label {
				matched += count(labelValues, func(value string) bool { return value == label.GetValue() })
			}
			if family.GetName() == name && matched == len(labelValues) {
				sum += series.GetGauge().GetValue() + series.GetCounter().GetValue() + float64(series.GetHistogram().GetSampleCount())
				found = true
			}
		}
	}
	if !found {
		w.t.Fatalf("there is no metric %s%v", name, labelValues)
	}
	return sum
}

func count[T any](items []T, match func(T) bool) int {
	n := 0
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

func containsAll(text string, phrases ...string) bool {
	return count(phrases, func(phrase string) bool { return strings.Contains(text, phrase) }) == len(phrases)
}
