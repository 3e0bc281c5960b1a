package fakekube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
)

func inBubble(t *testing.T, test func(*testing.T, *Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, New()) })
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func add(c *Cluster, name string) *v1.Node {
	return must(c.CreateNode(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

func conditionPatch(metadata string) []byte {
	return fmt.Appendf(nil, `{"metadata":{%s},"spec":{"podCIDR":"10.0.0.0/24"},`+
		`"status":{"conditions":[{"type":"NetworkUnavailable","status":"False"}]}}`, metadata)
}

func startInformer(t *testing.T, client kubernetes.Interface) cache.Store {
	informer := informers.NewSharedInformerFactory(client, 0).Core().V1().Nodes().Informer()
	go informer.RunWithContext(t.Context())
	return informer.GetStore()
}

func TestStatusPatchIsCheckedMergedAndObserved(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Cluster) {
		first := add(c, "a")
		node := must(c.UpdateNode("a", func(n *v1.Node) { n.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady}} }))
		var observed [][3]int
		c.SetObserver(func(old, updated *v1.Node) {
			observed = append(observed, [3]int{len(old.Status.Conditions), len(updated.Status.Conditions), len(c.Node("a").Status.Conditions)})
		})
		patch := func(name, metadata string) (*v1.Node, error) {
			return c.Client(ClientOptions{}).CoreV1().Nodes().PatchStatus(t.Context(), name, conditionPatch(metadata))
		}

		equal(t, "wrong UID is invalid", apierrors.IsInvalid(errOf(patch("a", `"uid":"other"`))), true)
		equal(t, "stale version conflicts", apierrors.IsConflict(errOf(patch("a", `"resourceVersion":"`+first.ResourceVersion+`"`))), true)
		equal(t, "no such Node", apierrors.IsNotFound(errOf(patch("b", ""))), true)
		equal(t, "bad JSON", apierrors.IsBadRequest(errOf(patch("a", "{"))), true)

		got := must(patch("a", fmt.Sprintf(`"uid":%q,"resourceVersion":%q`, node.UID, node.ResourceVersion)))
		equal(t, "spec", got.Spec.PodCIDR, "")
		equal(t, "version rose", got.ResourceVersion > node.ResourceVersion, true)
		equal(t, "version after a patch that changes nothing", must(patch("a", "")).ResourceVersion, got.ResourceVersion)
		if want := [][3]int{{1, 2, 2}, {2, 2, 2}}; !slices.Equal(observed, want) {
			t.Errorf("conditions before, after and stored: got %v, want %v", observed, want)
		}
		equal(t, "patches", c.Count(Patch, Nodes), 6)
	})
}

func TestEachClientHasItsOwnLimit(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Cluster) {
		add(c, "a")
		start := time.Now()
		var wg sync.WaitGroup
		for range 2 {
			nodes := c.Client(ClientOptions{QPS: 20, Burst: 30, Latency: 10 * time.Millisecond}).CoreV1().Nodes()
			for range 130 {
				wg.Go(func() { must(nodes.Get(t.Context(), "a", metav1.GetOptions{})) })
			}
		}
		wg.Wait()
		equal(t, "100 calls beyond the burst", time.Since(start), 5*time.Second+10*time.Millisecond)
	})
}

func TestWaitsEndWithContextClientOrCluster(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		done, start := make(chan struct{}), time.Now()
		time.AfterFunc(2*time.Second, func() { close(done) })
		time.AfterFunc(3*time.Second, c.Close)
		list := func(ctx context.Context, done <-chan struct{}) error {
			return errOf(c.Client(ClientOptions{Latency: time.Hour, Done: done}).CoreV1().Nodes().List(ctx, metav1.ListOptions{}))
		}
		equal(t, "context", list(ctx, nil), context.DeadlineExceeded)
		equal(t, "client", list(t.Context(), done), errClosed)
		equal(t, "time", time.Since(start), 2*time.Second)
		equal(t, "cluster", list(t.Context(), nil), errClosed)
		equal(t, "time", time.Since(start), 3*time.Second)
	})
}

func TestFaultStrikesBeforeOrAfterTheEffect(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Cluster) {
		add(c, "a")
		broken := errors.New("broken")
		for conditions, after := range []bool{false, true} {
			c.SetFault(Always(Fault{Err: broken, Delay: time.Second, AfterEffect: after}, Patch, Nodes))
			start := time.Now()
			equal(t, "error", errOf(c.Client(ClientOptions{}).CoreV1().Nodes().PatchStatus(t.Context(), "a", conditionPatch(""))), broken)
			equal(t, "delay", time.Since(start), time.Second)
			equal(t, "conditions", len(c.Node("a").Status.Conditions), conditions)
		}
	})
}

func TestInformerMissesNothingBetweenListAndWatch(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Cluster) {
		add(c, "doomed")
		store := startInformer(t, c.Client(ClientOptions{Latency: time.Second}))
		pass(750 * time.Millisecond)
		equal(t, "delete", c.DeleteNode("doomed"), nil)
		for i := range 2000 {
			add(c, fmt.Sprint("early-", i))
		}
		pass(2 * time.Second)
		for i := range 5000 {
			add(c, fmt.Sprint("burst-", i))
		}
		pass(time.Second)
		equal(t, "cached", len(store.ListKeys()), 7000)
		equal(t, "lists", c.Count(List, Nodes), 1)
	})
}

func TestInformerRecoversFromBrokenWatchesAndLists(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Cluster) {
		c.SetFault(Always(Fault{Err: apierrors.NewServiceUnavailable("down")}, List, Nodes))
		store := startInformer(t, c.Client(ClientOptions{}))
		pass(5 * time.Second)
		c.SetFault(nil)
		pass(time.Minute)
		lists := c.Count(List, Nodes)

		for i, interrupt := range []func(){c.BreakWatches, c.ExpireWatches} {
			c.FreezeWatches()
			add(c, fmt.Sprint("node-", i))
			pass(time.Minute)
			equal(t, "cached while frozen", len(store.ListKeys()), i)
			interrupt()
			c.ThawWatches()
			pass(time.Minute)
			equal(t, "cached", len(store.ListKeys()), i+1)
			equal(t, "new lists", c.Count(List, Nodes)-lists, i)
		}
	})
}

func TestWatchLagsInOrderWhileListIsFresh(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Cluster) {
		nodes, opts := c.Client(ClientOptions{}).CoreV1().Nodes(), metav1.ListOptions{LabelSelector: "!skip"}
		w := must(nodes.Watch(t.Context(), opts))
		c.SetWatchLag(10 * time.Second)
		start := time.Now()
		add(c, "a")
		equal(t, "listed", len(must(nodes.List(t.Context(), opts)).Items), 1)
		pass(time.Second)
		must(c.UpdateNode("a", func(n *v1.Node) { n.Spec.PodCIDR = "10.0.0.0/24" }))
		pass(time.Second)
		must(c.UpdateNode("a", func(n *v1.Node) { n.Labels = map[string]string{"skip": ""} }))

		for i, want := range []watch.EventType{watch.Added, watch.Modified, watch.Deleted} {
			equal(t, "event", (<-w.ResultChan()).Type, want)
			equal(t, "time of "+string(want), time.Since(start), time.Duration(10+i)*time.Second)
		}
		w.Stop()
		_, open := <-w.ResultChan()
		equal(t, "open after Stop", open, false)
	})
}

func TestRecorderWritesAndFoldsEvents(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Cluster) {
		broadcaster := record.NewBroadcaster(record.WithContext(t.Context()))
		defer broadcaster.Shutdown()
		broadcaster.StartRecordingToSink(&corev1.EventSinkImpl{Interface: c.Client(ClientOptions{QPS: 1}).CoreV1().Events("")})
		recorder, node := broadcaster.NewRecorder(scheme.Scheme, v1.EventSource{Component: "test"}), add(c, "a")
		for range 3 {
			recorder.Event(node, v1.EventTypeWarning, "FailedToCreateRoute", "no")
		}
		pass(time.Second)
		equal(t, "count under the limit", c.Events()[0].Count, 2)
		pass(time.Second)
		equal(t, "count", c.Events()[0].Count, 3)
		equal(t, "events", len(c.Events()), 1)
	})
}

func TestOtherResourcesAreSharedAndNotRecordedForEver(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Cluster) {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "lock"}}
		must(c.Client(ClientOptions{}).CoordinationV1().Leases("ns").Create(t.Context(), lease, metav1.CreateOptions{}))
		for range 4 * maxActions {
			must(c.Client(ClientOptions{}).CoordinationV1().Leases("ns").Get(t.Context(), "lock", metav1.GetOptions{}))
			synctest.Wait()
		}
		equal(t, "record is bounded", len(c.others.Actions()) <= maxActions, true)
	})
}
