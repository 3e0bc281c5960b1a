package fakeroutes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/ratelimit"
)

// HcloudActionTime is how long one change holds the network.
const HcloudActionTime = 2 * time.Second

// Hcloud follows hcloud/routes.go of hcloud-cloud-controller-manager. A range has one
// gateway, which a list names by a cache of the servers. The network takes one change
// at a time, and a delete removes whatever route the range has.
func (c *Cloud) Hcloud(_ context.Context, nodes corelisters.NodeLister) cloudprovider.Routes {
	return &hcloud{Cloud: c, nodes: nodes}
}

type hcloud struct {
	*Cloud
	nodes   corelisters.NodeLister
	servers cache
	// network is as the last list or create read it.
	network atomic.Pointer[state]
}

var errLocked = errors.New("there is already an action running on this network (conflict, 5f1c0a9e)")

func (h *hcloud) reload(ctx context.Context) (state, error) {
	s, err := h.read(ctx)
	h.network.Store(&s)
	return s, err
}

func (h *hcloud) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	if err := h.beginList(); err != nil {
		return nil, err
	}
	network, err := h.reload(ctx)
	if err != nil {
		return nil, err
	}
	servers, err := h.servers.get(ctx, h.Cloud)
	var routes []*cloudprovider.Route
	for _, r := range network.routes {
		m, ok := servers.at(r.Address)
		routes = append(routes, &cloudprovider.Route{
			Name: r.Address.String() + "-" + r.Range, DestinationCIDR: r.Range, TargetNode: types.NodeName(m.Name), Blackhole: !ok,
		})
	}
	return routes, err
}

func (h *hcloud) CreateRoute(ctx context.Context, _, _ string, route *cloudprovider.Route) error {
	called := h.beginWrite()
	m, err := h.server(ctx, route.TargetNode)
	if err != nil {
		return err
	}
	if !slices.Contains(route.TargetNodeAddresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: m.Address.String()}) {
		return fmt.Errorf("IP %s not part of routes target addresses", m.Address)
	}
	network, err := h.reload(ctx)
	if err != nil {
		return err
	}
	if old, ok := find(network.routes, func(r Route) bool { return r.Range == route.DestinationCIDR }); ok {
		if old.Address == m.Address {
			return nil
		}
		if err := h.act(ctx, called, func(r Route) bool { return r == old }); err != nil {
			return fmt.Errorf("error deleting route: %w", err)
		}
	}
	err = h.act(ctx, called, none, Route{Range: route.DestinationCIDR, Address: m.Address, MadeFor: m.ID})
	if errors.Is(err, errLocked) {
		return apierrors.NewConflict(v1.Resource("nodes"), string(route.TargetNode), err)
	}
	return err
}

// server refreshes the cache only if that lacks the Node's server.
func (h *hcloud) server(ctx context.Context, name types.NodeName) (Machine, error) {
	node, err := h.nodes.Get(string(name))
	if err != nil {
		return Machine{}, err
	}
	for _, read := range []func(context.Context, *Cloud) (state, error){h.servers.get, h.servers.fill} {
		s, err := read(ctx, h.Cloud)
		if m, ok := find(s.machines, func(m Machine) bool {
			return m.ProviderID() == node.Spec.ProviderID || node.Spec.ProviderID == "" && m.Name == node.Name
		}); ok || err != nil {
			return m, err
		}
	}
	return Machine{}, fmt.Errorf("hcloud server for node %s not found", name)
}

func (h *hcloud) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	called := h.beginWrite()
	old, ok := find(h.network.Load().routes, func(r Route) bool { return r.Range == route.DestinationCIDR })
	if !ok {
		return errors.New("invalid input in field 'gateway' (invalid_input)")
	}
	if err := h.act(ctx, called, func(r Route) bool { return r == old }); err != nil {
		return fmt.Errorf("hcloud/DeleteRoute: %w", err)
	}
	return nil
}

// act runs an action, unless another is running.
func (h *hcloud) act(ctx context.Context, called time.Time, match func(Route) bool, add ...Route) error {
	var free bool
	h.locked(func() {
		if free = !time.Now().Before(h.lockedTo); free {
			h.lockedTo = time.Now().Add(HcloudActionTime)
		}
	})
	if !free {
		_ = ratelimit.Sleep(ctx, requestTime)
		return errLocked
	}
	if err := ratelimit.Sleep(ctx, HcloudActionTime-requestTime); err != nil {
		return err
	}
	return h.change(ctx, called, match, add...)
}
