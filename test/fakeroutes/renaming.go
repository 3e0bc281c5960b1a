package fakeroutes

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// RenamingToDNS lists a route's target by its machine's DNS name, as the AWS provider
// once did for Nodes that are named otherwise. As on EC2, a range has one route, to a
// machine, and a delete removes it wherever it leads.
func (c *Cloud) RenamingToDNS(context.Context, corelisters.NodeLister) cloudprovider.Routes {
	return renaming{c, Machine.DNSName}
}

// RenamingOpaquely is [Cloud.RenamingToDNS] with a name that no Node mentions.
func (c *Cloud) RenamingOpaquely(context.Context, corelisters.NodeLister) cloudprovider.Routes {
	return renaming{c, func(m Machine) string { return "server_" + m.ID }}
}

type renaming struct {
	*Cloud
	nameOf func(Machine) string
}

func (p renaming) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	if err := p.beginList(); err != nil {
		return nil, err
	}
	s, err := p.read(ctx)
	var routes []*cloudprovider.Route
	for _, r := range s.routes {
		route := &cloudprovider.Route{DestinationCIDR: r.Range, Blackhole: true}
		if m, ok := s.withID(r.MadeFor); ok {
			route.TargetNode, route.Blackhole = types.NodeName(p.nameOf(m)), false
		}
		routes = append(routes, route)
	}
	return routes, err
}

func (p renaming) CreateRoute(ctx context.Context, _, _ string, route *cloudprovider.Route) error {
	called := p.beginWrite()
	s, err := p.read(ctx)
	if err != nil {
		return err
	}
	m, ok := s.named(string(route.TargetNode))
	if !ok {
		return cloudprovider.InstanceNotFound
	}
	if slices.ContainsFunc(s.routes, func(r Route) bool { return r.Range == route.DestinationCIDR }) {
		return errors.New("RouteAlreadyExists")
	}
	return p.change(ctx, called, none, Route{Range: route.DestinationCIDR, MadeFor: m.ID})
}

func (p renaming) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	return p.change(ctx, p.beginWrite(), func(r Route) bool { return r.Range == route.DestinationCIDR })
}
