package fakeroutes

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/ratelimit"
)

// azureInterval is both the time between two batches and the wait after each.
const azureInterval = 30 * time.Second

// Azure follows pkg/provider/azure_routes.go of cloud-provider-azure, with a single
// stack. A route has its Node's name and holds an address that no list shows. Writes
// find it by that name alone, and return after the next batch. It runs until ctx ends.
func (c *Cloud) Azure(ctx context.Context, _ corelisters.NodeLister) cloudprovider.Routes {
	a := azure{Cloud: c, stopped: ctx.Done(), queue: make(chan azureWrite)}
	go a.writeBatches(ctx)
	return a
}

type azure struct {
	*Cloud
	stopped <-chan struct{}
	queue   chan azureWrite
}

type azureWrite struct {
	name   string
	add    []Route
	called time.Time
	result chan error
}

func (a azure) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	if err := a.beginList(); err != nil {
		return nil, err
	}
	s, err := a.read(ctx)
	var routes []*cloudprovider.Route
	for _, r := range s.routes {
		routes = append(routes, &cloudprovider.Route{Name: r.Name, TargetNode: types.NodeName(r.Name), DestinationCIDR: r.Range})
	}
	return routes, err
}

func (a azure) CreateRoute(ctx context.Context, _, _ string, route *cloudprovider.Route) error {
	called := a.beginWrite()
	s, err := a.read(ctx)
	if err != nil {
		return err
	}
	m, ok := s.named(string(route.TargetNode))
	if !ok {
		return cloudprovider.InstanceNotFound
	}
	return a.await(azureWrite{name: m.Name, called: called, add: []Route{{Name: m.Name, Range: route.DestinationCIDR, Address: m.Address, MadeFor: m.ID}}})
}

func (a azure) DeleteRoute(_ context.Context, _ string, route *cloudprovider.Route) error {
	return a.await(azureWrite{name: string(route.TargetNode), called: a.beginWrite()})
}

func (a azure) await(w azureWrite) error {
	w.result = make(chan error, 1)
	select {
	case a.queue <- w:
		return <-w.result
	case <-a.stopped:
		return context.Canceled
	}
}

func (a azure) writeBatches(ctx context.Context) {
	for ctx.Err() == nil {
		batch := a.gather(ctx)
		if len(batch) == 0 {
			continue
		}
		// The last write for a name wins, and all share one result.
		last, called := map[string]azureWrite{}, batch[0].called
		for _, w := range batch {
			last[w.name] = w
		}
		var add []Route
		for _, w := range last {
			add = append(add, w.add...)
		}
		err := a.change(ctx, called, func(r Route) bool { _, ok := last[r.Name]; return ok }, add...)
		if err == nil {
			err = ratelimit.Sleep(ctx, azureInterval)
		}
		for _, w := range batch {
			w.result <- err
		}
	}
}

func (a azure) gather(ctx context.Context) (batch []azureWrite) {
	for tick := time.After(azureInterval); ; {
		select {
		case w := <-a.queue:
			batch = append(batch, w)
		case <-tick:
			return batch
		case <-ctx.Done():
			return batch
		}
	}
}
