package ccm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app/config"
	stockroute "k8s.io/cloud-provider/controllers/route"
	"k8s.io/cloud-provider/fake"
	"k8s.io/component-base/metrics"
	controllersmetrics "k8s.io/component-base/metrics/prometheus/controllers"
	netutils "k8s.io/utils/net"

	"github.com/routepace/routepace/controller"
	"github.com/routepace/routepace/internal/launch"
	"github.com/routepace/routepace/internal/setup"
	"github.com/routepace/routepace/test/fakekube"
)

const (
	clusterCIDRs = "10.0.0.0/16,fd00::/48"
	period       = 10 * time.Second // the framework's default
	settleTime   = 5 * time.Minute
)

// memoryCloud names its routes itself, and takes any number for one range, so
// that a needless create shows.
type memoryCloud struct {
	withAddresses bool
	writeTime     time.Duration
	// refuse, if set, may fail a create.
	refuse func(*cloudprovider.Route) error

	mu     sync.Mutex
	routes []cloudprovider.Route
	lastID int
	writes int
}

func (c *memoryCloud) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *memoryCloud) add(route cloudprovider.Route) {
	c.locked(func() {
		c.lastID++
		route.Name, route.EnableNodeAddresses = fmt.Sprint("id-", c.lastID), c.withAddresses
		if !c.withAddresses {
			route.TargetNodeAddresses = nil
		}
		c.routes = append(c.routes, route)
	})
}

func (c *memoryCloud) remove(match func(cloudprovider.Route) bool) {
	c.locked(func() { c.routes = slices.DeleteFunc(c.routes, match) })
}

func (c *memoryCloud) ListRoutes(context.Context, string) (routes []*cloudprovider.Route, _ error) {
	c.locked(func() {
		for _, route := range c.routes {
			routes = append(routes, &route)
		}
	})
	time.Sleep(100 * time.Millisecond)
	return routes, nil
}

func (c *memoryCloud) CreateRoute(_ context.Context, _, _ string, route *cloudprovider.Route) error {
	if c.refuse != nil {
		if err := c.refuse(route); err != nil {
			return err
		}
	}
	c.write()
	c.add(*route)
	return nil
}

func (c *memoryCloud) DeleteRoute(_ context.Context, _ string, route *cloudprovider.Route) error {
	c.write()
	c.remove(func(other cloudprovider.Route) bool { return other.Name == route.Name })
	return nil
}

func (c *memoryCloud) write() {
	c.locked(func() { c.writes++ })
	time.Sleep(c.writeTime)
}

// world is a cluster and its cloud, in virtual time.
type world struct {
	t     *testing.T
	kube  *fakekube.Cluster
	cloud *memoryCloud
}

// story fills a world, calls start, and may then go on changing the world.
type story func(w world, start func())

// runner builds a route controller, and returns the function that runs it.
type runner func(w world, client kubernetes.Interface, factory informers.SharedInformerFactory) func(context.Context)

func stock(w world, client kubernetes.Interface, factory informers.SharedInformerFactory) func(context.Context) {
	cidrs, err := netutils.ParseCIDRs(strings.Split(clusterCIDRs, ","))
	w.must(err)
	routes, err := stockroute.New(w.cloud, client, factory.Core().V1().Nodes(), "test", cidrs)
	w.must(err)
	return func(ctx context.Context) {
		routes.Run(ctx, period, controllersmetrics.NewControllerManagerMetrics("test"))
	}
}

func ours(settings setup.Settings) runner {
	return func(w world, client kubernetes.Interface, factory informers.SharedInformerFactory) func(context.Context) {
		return embedded(w.t.Context(), w.t, host{settings: settings}, period, w.cloud, client, factory)
	}
}

// embedded builds our controller as a host does, and returns the function that runs it.
func embedded(ctx context.Context, t *testing.T, h host, period time.Duration, routes cloudprovider.Routes, client kubernetes.Interface, factory informers.SharedInformerFactory) func(context.Context) {
	var c config.Config
	shared := &c.ComponentConfig.KubeCloudShared
	shared.ClusterName, shared.ClusterCIDR, shared.RouteReconciliationPeriod.Duration = "test", clusterCIDRs, period
	h.config, h.provider = c.Complete(), &fake.Cloud{}

	params := h.params(routes, factory.Core().V1().Nodes().Informer())
	params.Registry = metrics.NewKubeRegistry()
	prepared, err := launch.Prepare(ctx, params)
	must(t, err)
	return func(ctx context.Context) {
		if err := prepared.Run(ctx, controller.Clients{Nodes: client, Events: client}); err != nil {
			t.Error(err)
		}
	}
}

// ending is the state in which a controller leaves a world.
type ending struct {
	Routes     []string
	Conditions map[string]string // by Node, for those that have one
	// Restless is set if the controller never stops writing.
	Restless bool
}

func play(t *testing.T, s story, newController runner) (end ending) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := world{t: t, kube: fakekube.New(), cloud: &memoryCloud{writeTime: time.Second}}
		ctx, cancel := context.WithCancel(t.Context())
		defer func() {
			cancel()
			w.kube.Close()
			time.Sleep(settleTime) // stock does not wait for its goroutines
		}()
		s(w, func() {
			client := w.kube.Client(fakekube.ClientOptions{})
			factory := informers.NewSharedInformerFactory(client, 0)
			run := newController(w, client, factory)
			factory.Start(ctx.Done())
			go run(ctx)
		})

		time.Sleep(settleTime)
		w.cloud.locked(func() { w.cloud.writes = 0 })
		time.Sleep(3 * period)
		end = w.ending()
	})
	return end
}

func (w world) ending() ending {
	end := ending{Conditions: map[string]string{}}
	w.cloud.locked(func() {
		end.Restless = w.cloud.writes > 0
		for _, route := range w.cloud.routes {
			text := route.DestinationCIDR + " " + string(route.TargetNode)
			for _, address := range route.TargetNodeAddresses {
				text += " " + address.Address
			}
			if route.Blackhole {
				text += " blackhole"
			}
			end.Routes = append(end.Routes, text)
		}
	})
	slices.Sort(end.Routes)
	for _, node := range w.kube.Nodes() {
		if c := networkCondition(node); c.Status != "" {
			end.Conditions[node.Name] = string(c.Status) + " " + c.Reason
		}
	}
	return end
}

func (w world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w world) addNode(node *v1.Node) {
	_, err := w.kube.CreateNode(node)
	w.must(err)
}

func (w world) addRoute(podRange string, node *v1.Node) { w.cloud.add(routeTo(podRange, node)) }
