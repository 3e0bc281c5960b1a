package trial

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/test/fakekube"
)

// cluster is an API server, fake or real. It tells its observer of changed Nodes.
type cluster interface {
	create(context.Context, *v1.Node) (*v1.Node, error)
	setProviderID(ctx context.Context, name, id string) error
	heartbeat(ctx context.Context, name string, ready v1.NodeCondition) error
	remove(ctx context.Context, name string) error
	events(context.Context) ([]v1.Event, error)

	// client returns a controller's client, which has a rate limit of its own.
	client(done <-chan struct{}) kubernetes.Interface
	// calls counts the requests of those clients, but for watches.
	calls() int
	close() error
}

type observer func(old, updated *v1.Node)

type fakeCluster struct {
	server *fakekube.Cluster
	speed  scenario.Speed
	qps    float64
}

func newFakeCluster(speed scenario.Speed, qps float64, observe observer) *fakeCluster {
	server := fakekube.New()
	server.SetObserver(observe)
	return &fakeCluster{server, speed, qps}
}

func (c *fakeCluster) create(_ context.Context, node *v1.Node) (*v1.Node, error) {
	return c.server.CreateNode(node)
}

func (c *fakeCluster) setProviderID(_ context.Context, name, id string) error {
	_, err := c.server.UpdateNode(name, func(node *v1.Node) { node.Spec.ProviderID = id })
	return err
}

func (c *fakeCluster) heartbeat(_ context.Context, name string, ready v1.NodeCondition) error {
	_, err := c.server.UpdateNode(name, func(node *v1.Node) {
		for i, condition := range node.Status.Conditions {
			if condition.Type == ready.Type {
				node.Status.Conditions[i] = ready
			}
		}
	})
	return err
}

func (c *fakeCluster) remove(_ context.Context, name string) error { return c.server.DeleteNode(name) }

func (c *fakeCluster) events(context.Context) ([]v1.Event, error) { return c.server.Events(), nil }

func (c *fakeCluster) client(done <-chan struct{}) kubernetes.Interface {
	return c.server.Client(fakekube.ClientOptions{
		QPS: c.speed.Rate(c.qps), Burst: scenario.KubeBurst,
		Latency: c.speed.Clock(scenario.KubeRoundTrip), Done: done,
	})
}

func (c *fakeCluster) calls() int {
	count := 0
	for _, verb := range []fakekube.Verb{fakekube.Get, fakekube.List, fakekube.Create, fakekube.Update, fakekube.Patch, fakekube.Delete} {
		count += c.server.Count(verb, fakekube.Nodes) + c.server.Count(verb, fakekube.Events)
	}
	return count
}

func (c *fakeCluster) close() error {
	c.server.Close()
	return nil
}
