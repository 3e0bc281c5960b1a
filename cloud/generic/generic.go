// Package generic is the route provider for any cloud that implements
// [cloudprovider.Routes].
//
// What such a cloud does for one call is hidden from us, so here the buckets
// count calls of ListRoutes, CreateRoute and DeleteRoute, not HTTP requests. A
// write holds its slot until its call returns, and nothing is ever polled.
package generic

import (
	"context"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// Options configures the provider. Every field is required.
type Options struct {
	Routes      cloudprovider.Routes
	ClusterName string
	// Owns reports whether a listed route is the cluster's. Many clouds list a
	// whole route table, default route and all, and the controller would delete
	// whatever covers a Node's range. A route that was the cluster's once, or that
	// we created, stays so.
	Owns   func(podRange netip.Prefix, target types.NodeName) bool
	Limits *ratelimit.Limits
	// RequestTimeout limits one list. Writes have no limit, because a call
	// includes the wait for its operation.
	RequestTimeout time.Duration
}

type provider struct {
	options Options
	lister  *lister
}

// New returns a provider. It makes no call.
func New(options Options) cloud.Provider {
	return &provider{options: options, lister: newLister(options)}
}

func (*provider) Connect(context.Context) error { return nil }

func (*provider) Target(node cloud.Node) (cloud.Target, error) {
	return cloud.Target{VM: cloud.VM(node.Name), Revision: revision(node.Addresses)}, nil
}

// RouteName has one name for every choice: no other route can have it.
func (*provider) RouteName(node cloud.Node, podRange netip.Prefix, _ int) string {
	return routeName(podRange, cloud.NextHop{VM: cloud.VM(node.Name)})
}

func (p *provider) List(ctx context.Context) (cloud.Listing, error) {
	found, err := p.lister.list(ctx)
	if err != nil {
		return cloud.Listing{}, err
	}
	return cloud.Listing{Routes: found.routes()}, nil
}

// Get costs a list, since that is the only read that such a cloud offers.
func (p *provider) Get(ctx context.Context, name string) (cloud.Route, error) {
	found, err := p.lister.list(ctx)
	if err != nil {
		return cloud.Route{}, err
	}
	route, ok := found[name]
	if !ok {
		return cloud.Route{}, cloud.ErrNoRoute
	}
	return route.Route, nil
}

func (*provider) Operations(context.Context) ([]cloud.Operation, error) { return nil, nil }

// Wait has nothing to wait for: Send returns only operations that are done.
func (*provider) Wait(_ context.Context, operation cloud.Operation) error { return operation.Err }
