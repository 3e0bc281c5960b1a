package fakeroutes

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// OpenStack follows pkg/openstack/routes.go of cloud-provider-openstack. A router
// holds any number of addresses for a range, and every call turns names into
// addresses, or back, by the Nodes that the host's informer has at that moment.
func (c *Cloud) OpenStack(_ context.Context, nodes corelisters.NodeLister) cloudprovider.Routes {
	return openStack{c, nodes}
}

type openStack struct {
	*Cloud
	nodes corelisters.NodeLister
}

var (
	errNoAddress = errors.New("no address found for host")
	errNoPort    = errors.New("failed to find object")
)

func (o openStack) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	if err := o.beginList(); err != nil {
		return nil, err
	}
	nodes, _ := o.nodes.List(labels.Everything()) // an informer's store never fails
	s, err := o.read(ctx)
	var routes []*cloudprovider.Route
	for _, r := range s.routes {
		route := &cloudprovider.Route{Name: r.Range, DestinationCIDR: r.Range, TargetNode: types.NodeName(r.Address.String()), Blackhole: true}
		if node, ok := find(nodes, func(node *v1.Node) bool { return addressOf(node) == r.Address }); ok {
			if _, ok := s.at(r.Address); !ok {
				return nil, errNoPort
			}
			route.TargetNode, route.Blackhole = types.NodeName(node.Name), false
		}
		routes = append(routes, route)
	}
	return routes, err
}

func (o openStack) CreateRoute(ctx context.Context, _, _ string, route *cloudprovider.Route) error {
	called := o.beginWrite()
	address, err := o.resolve(route.TargetNode)
	if err != nil {
		return err
	}
	s, err := o.read(ctx)
	if err != nil {
		return err
	}
	m, ok := s.at(address)
	if !ok {
		return errNoPort
	}
	if slices.ContainsFunc(s.routes, func(r Route) bool { return r.Range == route.DestinationCIDR && r.Address == address }) {
		return nil
	}
	return o.change(ctx, called, none, Route{Range: route.DestinationCIDR, Address: address, MadeFor: m.ID})
}

// DeleteRoute succeeds whether or not it finds the route.
func (o openStack) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	called := o.beginWrite()
	address, err := netip.ParseAddr(string(route.TargetNode))
	if !route.Blackhole {
		address, err = o.resolve(route.TargetNode)
	}
	if err != nil {
		return err
	}
	return o.change(ctx, called, func(r Route) bool { return r.Range == route.DestinationCIDR && r.Address == address })
}

func (o openStack) resolve(name types.NodeName) (netip.Addr, error) {
	node, err := o.nodes.Get(string(name))
	if err != nil || !addressOf(node).IsValid() {
		return netip.Addr{}, errNoAddress
	}
	return addressOf(node), nil
}

// addressOf returns a Node's first InternalIP, or zero.
func addressOf(node *v1.Node) netip.Addr {
	first, _ := find(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP })
	address, _ := netip.ParseAddr(first.Address)
	return address
}
