package generic_test

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/generic"
	"github.com/routepace/routepace/ratelimit"
)

const (
	clusterName    = "test"
	requestTimeout = 30 * time.Second
)

var (
	podRange = netip.MustParsePrefix("10.0.1.0/24")
	internal = v1.NodeAddress{Type: v1.NodeInternalIP, Address: "172.16.0.1"}
	hostname = v1.NodeAddress{Type: v1.NodeHostName, Address: "a"}
	nodeA    = cloud.Node{Name: "a", UID: "uid-a", Addresses: []v1.NodeAddress{internal, hostname}}
)

func routeToA() *cloudprovider.Route {
	return &cloudprovider.Route{TargetNode: "a", DestinationCIDR: podRange.String()}
}

// table is a cloud that, like a real one, deletes only values that it has listed.
type table struct {
	// during, if set, runs in each call: after a list has read the routes, and
	// before a write changes them.
	during func(method string) error
	// foreign makes every route look like someone else's.
	foreign bool
	// deaf makes deletes succeed without effect.
	deaf bool

	mu     sync.Mutex
	routes []*cloudprovider.Route
	hints  []string
	calls  map[string][]time.Time
}

func (c *table) enter(method string) error {
	c.mu.Lock()
	c.calls[method] = append(c.calls[method], time.Now())
	c.mu.Unlock()
	if c.during == nil {
		return nil
	}
	return c.during(method)
}

func (c *table) times(method string) []time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls[method])
}

func (c *table) all() []*cloudprovider.Route {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.routes)
}

func (c *table) ListRoutes(context.Context, string) ([]*cloudprovider.Route, error) {
	routes := c.all()
	return routes, c.enter("list")
}

func (c *table) CreateRoute(_ context.Context, cluster, hint string, route *cloudprovider.Route) error {
	if err := c.enter("create"); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes, c.hints = append(c.routes, route), append(c.hints, cluster+"/"+hint)
	return nil
}

func (c *table) DeleteRoute(_ context.Context, _ string, route *cloudprovider.Route) error {
	if err := c.enter("delete"); err != nil || c.deaf {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes = slices.DeleteFunc(c.routes, func(other *cloudprovider.Route) bool { return other == route })
	return nil
}

type rig struct {
	cloud.Provider
	table  *table
	limits *ratelimit.Limits
}

// newRig allows one write a second, and reads to spare.
func newRig(routes ...*cloudprovider.Route) rig { return newRigWith(generic.Options{}, routes...) }

// newRigWith fills in the required options.
func newRigWith(options generic.Options, routes ...*cloudprovider.Route) rig {
	ample := ratelimit.Budget{QPS: 100, Burst: 100}
	r := rig{
		table: &table{routes: routes, calls: map[string][]time.Time{}},
		limits: ratelimit.New(ratelimit.Config{
			Read: ample, Poll: ample, Write: ratelimit.Budget{QPS: 1, Burst: 1},
			MaxInFlight: 10, QuotaShare: 1, Pacing: ratelimit.DefaultPacing(),
		}),
	}
	options.Routes, options.ClusterName, options.Owns, options.Limits, options.RequestTimeout = r.table, clusterName, r.owns, r.limits, requestTimeout
	r.Provider = generic.New(options)
	return r
}

func (r rig) owns(netip.Prefix, types.NodeName) bool { return !r.table.foreign }

func (r rig) name() string { return r.RouteName(nodeA, podRange, 0) }

func (r rig) write(action cloud.Action) cloud.Write {
	return cloud.Write{Action: action, Node: nodeA, Route: cloud.Route{Name: r.name(), Range: podRange, NextHop: cloud.NextHop{VM: "a"}}}
}

func (r rig) mustSend(t *testing.T, action cloud.Action) {
	t.Helper()
	op, err := r.Send(t.Context(), r.write(action))
	if err != nil || !op.Done || r.Wait(t.Context(), op) != nil {
		t.Fatalf("%s gave %+v, %v; want an operation that has succeeded", action, op, err)
	}
}

func (r rig) mustList(t *testing.T) []cloud.Route {
	t.Helper()
	listing, err := r.List(t.Context())
	if err != nil {
		t.Fatalf("List: %v", err)
	}
	return listing.Routes
}

func (r rig) wantCalls(t *testing.T, method string, want int) {
	t.Helper()
	if got := len(r.table.times(method)); got != want {
		t.Errorf("the cloud had %d %s calls, want %d", got, method, want)
	}
}

// slow makes each call of one method take a while.
func slow(method string, d time.Duration) func(string) error {
	return func(called string) error {
		if called == method {
			time.Sleep(d)
		}
		return nil
	}
}
