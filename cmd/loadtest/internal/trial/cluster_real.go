package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
)

const (
	// runLabel marks the Nodes of a run, so that it removes no others.
	runLabel = "routepace-loadtest"

	connectTimeout = 30 * time.Second
	cleanupTimeout = 10 * time.Minute
)

// realCluster is a test cluster's API server.
type realCluster struct {
	// nodes has no rate limit: it plays the kubelets.
	nodes    corev1.NodeInterface
	eventLog corev1.EventInterface
	limited  *rest.Config
	run      string
	requests atomic.Int64

	stopWatching context.CancelFunc
	watching     sync.WaitGroup
}

func newRealCluster(ctx context.Context, config *rest.Config, speed scenario.Speed, qps float64, observe observer) (*realCluster, error) {
	unlimited := rest.CopyConfig(config)
	unlimited.QPS = -1
	admin, err := kubernetes.NewForConfig(unlimited)
	if err != nil {
		return nil, err
	}
	c := &realCluster{nodes: admin.CoreV1().Nodes(), eventLog: admin.CoreV1().Events(metav1.NamespaceDefault), limited: rest.CopyConfig(config), run: string(uuid.NewUUID())}
	c.limited.QPS, c.limited.Burst = float32(speed.Rate(qps)), scenario.KubeBurst
	c.limited.Wrap(func(next http.RoundTripper) http.RoundTripper { return counter{next, &c.requests} })

	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	existing, err := c.nodes.List(connecting, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	if len(existing.Items) > 0 {
		return nil, fmt.Errorf("the cluster already has Nodes, such as %s; the load test needs a test cluster with none", existing.Items[0].Name)
	}

	informer := informers.NewSharedInformerFactory(admin, 0).Core().V1().Nodes().Informer()
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(old, updated any) { observe(old.(*v1.Node), updated.(*v1.Node)) },
	}); err != nil {
		return nil, err
	}
	ctx, c.stopWatching = context.WithCancel(ctx)
	c.watching.Go(func() { informer.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(connecting.Done(), informer.HasSynced) {
		c.stopWatching()
		return nil, errors.New("could not watch Nodes")
	}
	return c, nil
}

func (c *realCluster) create(ctx context.Context, node *v1.Node) (*v1.Node, error) {
	metav1.SetMetaDataLabel(&node.ObjectMeta, runLabel, c.run)
	// A create that an interrupt cut short could land after the clean-up.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	return c.nodes.Create(creating, node, metav1.CreateOptions{})
}

func (c *realCluster) setProviderID(ctx context.Context, name, id string) error {
	patch := fmt.Appendf(nil, `{"spec":{"providerID":%q}}`, id)
	_, err := c.nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (c *realCluster) heartbeat(ctx context.Context, name string, ready v1.NodeCondition) error {
	condition, err := json.Marshal(ready)
	if err != nil {
		return err
	}
	_, err = c.nodes.PatchStatus(ctx, name, fmt.Appendf(nil, `{"status":{"conditions":[%s]}}`, condition))
	return err
}

func (c *realCluster) remove(ctx context.Context, name string) error {
	return c.nodes.Delete(ctx, name, metav1.DeleteOptions{})
}

func (c *realCluster) events(ctx context.Context) ([]v1.Event, error) {
	list, err := c.eventLog.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing events: %w", err)
	}
	return list.Items, nil
}

// client cannot fail: newRealCluster has built one from the same config.
func (c *realCluster) client(<-chan struct{}) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(c.limited)
}

func (c *realCluster) calls() int { return int(c.requests.Load()) }

// close removes the run's Nodes, even after an interrupt. It deletes them one by
// one, because thousands can outlast the server's deadline for a collection.
func (c *realCluster) close() error {
	c.stopWatching()
	c.watching.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	selector := runLabel + "=" + c.run
	ours, err := c.nodes.List(ctx, metav1.ListOptions{LabelSelector: selector})
	for i := 0; err == nil && i < len(ours.Items); i++ {
		err = c.remove(ctx, ours.Items[i].Name)
	}
	if err != nil {
		return fmt.Errorf("removing the test's Nodes (kubectl delete nodes -l %s): %w", selector, err)
	}
	return nil
}

// counter counts the requests that are not watches.
type counter struct {
	next     http.RoundTripper
	requests *atomic.Int64
}

func (c counter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Get("watch") != "true" {
		c.requests.Add(1)
	}
	return c.next.RoundTrip(request)
}
