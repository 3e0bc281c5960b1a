package gce

import (
	"context"
	"net/netip"
	"regexp"
	"time"

	compute "google.golang.org/api/compute/v1"

	"github.com/routepace/routepace/cloud"
)

const routeFields = "id,name,network,description,destRange,nextHopInstance,nextHopIp,creationTimestamp,warnings(code)"

// List implements [cloud.Provider].
func (p *Provider) List(ctx context.Context) (cloud.Listing, error) {
	listing, err := p.list(ctx)
	if err == nil {
		p.quotas.listed(listing.Routes)
	}
	return listing, err
}

func (p *Provider) list(ctx context.Context) (cloud.Listing, error) {
	var listing cloud.Listing
	collect := func(wire *compute.Route) {
		if route, ours := p.ourRoute(wire); ours {
			listing.Routes = append(listing.Routes, route)
		} else if clusterOf(wire.Name) == p.prefix {
			listing.Reserved = append(listing.Reserved, wire.Name)
		}
	}
	// The filter spares a small cluster the pages of its large neighbours. It has
	// a small quota of its own in very large projects, so we can do without.
	filtered := p.mayFilter()
	if filtered {
		err := p.eachRoute(ctx, routeFields, "name eq "+regexp.QuoteMeta(p.prefix)+"-.*", collect)
		if !filterRefused(err) {
			return listing, err
		}
		listing = cloud.Listing{}
	}
	err := p.eachRoute(ctx, routeFields, "", collect)
	if err == nil && filtered {
		p.filterRefusedAt.Store(new(time.Now()))
	}
	return listing, err
}

func (p *Provider) mayFilter() bool {
	refused := p.filterRefusedAt.Load()
	return refused == nil || time.Since(*refused) > time.Hour
}

// ForeignRoutes implements [cloud.Surveyor].
func (p *Provider) ForeignRoutes(ctx context.Context) ([]cloud.ForeignRoute, error) {
	var routes []cloud.ForeignRoute
	err := p.eachRoute(ctx, routeFields, "", func(wire *compute.Route) {
		route, ok := p.routeOnNetwork(wire)
		if cluster := nodeRouteCluster(wire); ok && cluster != p.prefix {
			routes = append(routes, cloud.ForeignRoute{Route: route, Cluster: cluster})
		}
	})
	return routes, err
}

// StaticRoutes returns the routes that count against the network's quota, ours
// among them, each with the prefix of its cluster if it is a node route.
func (p *Provider) StaticRoutes(ctx context.Context) ([]cloud.ForeignRoute, error) {
	var routes []cloud.ForeignRoute
	seen := map[string]bool{} // shifting pages can show a route twice
	err := p.eachRoute(ctx, routeFields+","+automaticHopFields, "", func(wire *compute.Route) {
		if route, ok := p.routeOnNetwork(wire); ok && isStatic(wire) && !seen[wire.Name] {
			seen[wire.Name] = true
			routes = append(routes, cloud.ForeignRoute{Route: route, Cluster: nodeRouteCluster(wire)})
		}
	})
	return routes, err
}

// automaticHopFields are the next hops of the routes that Compute Engine makes itself.
const automaticHopFields = "nextHopNetwork,nextHopPeering,nextHopHub"

func isStatic(wire *compute.Route) bool {
	return wire.NextHopNetwork == "" && wire.NextHopPeering == "" && wire.NextHopHub == ""
}

func (p *Provider) eachRoute(ctx context.Context, fields, filter string, visit func(*compute.Route)) error {
	return eachPage(routesList, func(token string) (string, error) {
		page, err := call(ctx, p, routesList, nil, func(ctx context.Context) (*compute.RouteList, error) {
			list := p.service.Routes.List(p.site.Load().NetworkProject).MaxResults(pageSize).Fields(listOf(fields))
			if filter != "" {
				list.Filter(filter)
			}
			if token != "" {
				list.PageToken(token)
			}
			return list.Context(ctx).Do()
		})
		if err != nil {
			return "", err
		}
		for _, wire := range page.Items {
			if wire != nil && len(wire.Name) <= maxNameLength {
				visit(wire)
			}
		}
		return page.NextPageToken, nil
	})
}

// Get implements [cloud.Provider].
func (p *Provider) Get(ctx context.Context, name string) (cloud.Route, error) {
	wire, err := call(ctx, p, routesGet, nil, func(ctx context.Context) (*compute.Route, error) {
		wire, err := p.service.Routes.Get(p.site.Load().NetworkProject, name).Fields(routeFields).Context(ctx).Do()
		if wire != nil && (wire.Name != name || wire.Network == "" || wire.DestRange == "") {
			return nil, errMalformed
		}
		return wire, err
	})
	if cloud.KindOf(err) == cloud.NotFound {
		return cloud.Route{}, cloud.ErrNoRoute
	}
	if err != nil {
		return cloud.Route{}, err
	}
	route, ours := p.ourRoute(wire)
	if !ours {
		return cloud.Route{}, cloud.ErrForeignRoute
	}
	return route, nil
}

// Send implements [cloud.Provider].
func (p *Provider) Send(ctx context.Context, write cloud.Write) (cloud.Operation, error) {
	s := p.site.Load()
	wire, err := call(ctx, p, methodOf(write.Action), write.BeforeSend, func(ctx context.Context) (op *compute.Operation, err error) {
		if write.Action == cloud.Create {
			op, err = p.service.Routes.Insert(s.NetworkProject, wireRoute(s, write.Route)).RequestId(write.RequestID).Context(ctx).Do()
		} else {
			op, err = p.service.Routes.Delete(s.NetworkProject, write.Route.Name).RequestId(write.RequestID).Context(ctx).Do()
		}
		if op != nil && op.Name == "" {
			return nil, errMalformed
		}
		return op, err
	})
	if err != nil {
		p.quotas.written(write.Action, write.Route.Name, err)
		return cloud.Operation{}, err
	}
	return p.accepted(p.operation(wire, write.Action, write.Route.Name)), nil
}

func methodOf(action cloud.Action) method {
	if action == cloud.Create {
		return routesInsert
	}
	return routesDelete
}

func wireRoute(s *site, route cloud.Route) *compute.Route {
	wire := &compute.Route{Name: route.Name, Network: s.networkPath(), DestRange: route.Range.String(), Priority: routePriority}
	if route.NextHop.VM != "" {
		wire.Description, wire.NextHopInstance = byInstance, string(route.NextHop.VM)
	} else {
		wire.Description, wire.NextHopIp = byAddress, route.NextHop.Address.String()
	}
	return wire
}

// ourRoute is the test of ownership: our network, a node route's description,
// and exactly our prefix before the UUID.
func (p *Provider) ourRoute(wire *compute.Route) (cloud.Route, bool) {
	route, ok := p.routeOnNetwork(wire)
	return route, ok && nodeRouteCluster(wire) == p.prefix
}

// nodeRouteCluster returns the prefix of any cluster's node route, or "".
func nodeRouteCluster(wire *compute.Route) string {
	if wire.Description != byInstance && wire.Description != byAddress {
		return ""
	}
	return clusterOf(wire.Name)
}

// routeOnNetwork converts a well-formed route of our network. A route and its
// network are always in one project, so the network's name is enough.
func (p *Provider) routeOnNetwork(wire *compute.Route) (cloud.Route, bool) {
	podRange, err := netip.ParsePrefix(wire.DestRange)
	if err != nil || parsePath(wire.Network).name != p.site.Load().Network {
		return cloud.Route{}, false
	}
	route := cloud.Route{ID: wire.Id, Name: wire.Name, Range: podRange.Masked(), Warning: worstWarning(wire.Warnings), Created: parseTime(wire.CreationTimestamp)}
	if wire.NextHopInstance != "" {
		route.NextHop.VM = parsePath(wire.NextHopInstance).vm()
	} else if address, err := netip.ParseAddr(wire.NextHopIp); err == nil {
		route.NextHop.Address = address.Unmap()
	}
	return route, true
}

// parseTime returns the zero time for anything that it cannot read.
func parseTime(text string) time.Time {
	at, _ := time.Parse(time.RFC3339, text)
	return at.UTC()
}

// routeWarnings is ordered from the gravest down.
var routeWarnings = []struct {
	code    string
	warning cloud.Warning
}{
	{"NEXT_HOP_INSTANCE_NOT_FOUND", cloud.VMGone},
	{"NEXT_HOP_ADDRESS_NOT_ASSIGNED", cloud.VMGone},
	{"NEXT_HOP_NOT_RUNNING", cloud.VMStopped},
	{"NEXT_HOP_INSTANCE_NOT_ON_NETWORK", cloud.VMOffNetwork},
	{"NEXT_HOP_INSTANCE_HAS_NO_IPV6_INTERFACE", cloud.VMOffNetwork},
	{"NEXT_HOP_CANNOT_IP_FORWARD", cloud.VMCannotForward},
}

func worstWarning(warnings []*compute.RouteWarnings) cloud.Warning {
	for _, known := range routeWarnings {
		for _, warning := range warnings {
			if warning != nil && warning.Code == known.code {
				return known.warning
			}
		}
	}
	return ""
}
