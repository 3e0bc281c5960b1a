package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/gce"
	"github.com/routepace/routepace/controller/plan"
)

// surveyor reads what the planner needs.
type surveyor struct {
	*app
	rules plan.Rules
	cloud *gce.Provider
	kube  *apiServer
}

func (a *app) surveyor(ctx context.Context, rules plan.Rules) (*surveyor, error) {
	server, err := a.apiServer()
	if err != nil {
		return nil, err
	}
	provider, err := a.connect(ctx)
	return &surveyor{app: a, rules: rules, cloud: provider, kube: server}, err
}

// survey reads the Nodes after the routes: each route's Node is older than the
// route, so a route that no listed Node wants is proven to be unwanted.
func (s *surveyor) survey(ctx context.Context) (*snapshot, error) {
	state, err := s.readCloud(ctx, s.cloud)
	if err != nil {
		return nil, err
	}
	snap := &snapshot{cloudState: state, rules: s.rules, routeName: s.cloud.RouteName}
	if snap.nodes, err = s.readNodes(ctx); err != nil {
		return nil, err
	}
	if snap.spared = snap.nodesToSpare(); len(snap.spared) > 0 {
		others, err := fetch(ctx, s.app, "listing other clusters' routes", s.cloud.ForeignRoutes)
		if err != nil {
			return nil, err
		}
		snap.otherCluster = plan.OtherClusters(others)
	}
	return snap, s.brakeDeletes(ctx, snap)
}

// cloudState is the cluster's routes, and what is being done to them.
type cloudState struct {
	cloud.Listing
	// operations holds each route's running operation, or else its newest recent one.
	operations map[string]cloud.Operation
	// warnings says what could not be read.
	warnings []string
}

// readCloud reads the operations first: a route that is listed afterwards, and
// had none running, is finished.
func (a *app) readCloud(ctx context.Context, provider cloud.Provider) (cloudState, error) {
	var state cloudState
	operations, err := fetch(ctx, a, "listing operations", provider.Operations)
	if kind := cloud.KindOf(err); kind == cloud.Denied || kind == cloud.Invalid {
		state.warnings = append(state.warnings, fmt.Sprintf("Every listed route is taken to be finished: %v", err))
	} else if err != nil {
		return state, err
	}
	state.operations = cloud.LatestOperations(operations)
	if state.Listing, err = fetch(ctx, a, "listing routes", provider.List); err != nil {
		return state, err
	}
	if len(state.Routes) == 0 && len(state.Reserved) > 0 {
		state.warnings = append(state.warnings, fmt.Sprintf(
			"No route is ours, yet the project has %s named like ours: check --network", count(len(state.Reserved), "route")))
	}
	return state, a.catchUp(ctx, provider, &state)
}

// catchUp asks by name for the routes whose last operation the list does not
// show yet, and leaves all routes in order of range.
func (a *app) catchUp(ctx context.Context, provider cloud.Provider, state *cloudState) error {
	routes := map[string]cloud.Route{}
	for _, route := range state.Routes {
		routes[route.Name] = route
	}
	for name, op := range state.operations {
		_, listed := routes[name]
		if shouldExist := op.Action == cloud.Create; !op.Done || op.Err != nil || listed == shouldExist {
			continue
		}
		err := a.retry(ctx, "reading route "+name, func(ctx context.Context) (err error) {
			if routes[name], err = provider.Get(ctx, name); errors.Is(err, cloud.ErrNoRoute) || errors.Is(err, cloud.ErrForeignRoute) {
				delete(routes, name)
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	state.Routes = slices.SortedFunc(maps.Values(routes), compareRoutes)
	return nil
}

// node is a Node as the planner sees it, and its NetworkUnavailable condition.
type node struct {
	plan.Node
	condition v1.NodeCondition
}

// readNodes lists the Nodes, and looks up the VMs of those without a provider ID.
func (s *surveyor) readNodes(ctx context.Context) ([]*node, error) {
	objects, err := s.kube.listNodes(ctx)
	if err != nil {
		return nil, err
	}
	var nodes, unknown []*node
	var asked []cloud.Node
	for i := range objects {
		n := &node{Node: s.rules.Node(&objects[i], s.cloud.Target), condition: networkCondition(&objects[i])}
		if nodes = append(nodes, n); n.NeedsLookup() {
			unknown, asked = append(unknown, n), append(asked, n.Node.Node)
		}
	}
	if len(unknown) == 0 {
		return nodes, nil
	}
	found, err := fetch(ctx, s.app, "looking up VMs", func(ctx context.Context) ([]cloud.Found, error) { return s.cloud.FindVMs(ctx, asked) })
	if err != nil && cloud.KindOf(err) != cloud.Denied {
		return nil, err
	}
	for i, n := range unknown {
		if n.Unresolved = err; err == nil {
			n.Target, n.Unresolved = found[i].Target, found[i].Err
		}
	}
	return nodes, nil
}

// brakeDeletes is the first half of the brake.
func (s *surveyor) brakeDeletes(ctx context.Context, snap *snapshot) error {
	in := snap.input()
	unwanted, ours := s.rules.Decide(in).Unwanted(len(in.Routes))
	suspects := s.rules.Suspects(slices.Collect(maps.Values(unwanted)), ours)
	if len(suspects) == 0 {
		return nil
	}
	live, err := s.liveHops(ctx, s.cloud, suspects)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		snap.warnings = append(snap.warnings, fmt.Sprintf("The brake takes every VM to exist: %v", err))
	}
	snap.held = map[string]bool{}
	for _, route := range suspects {
		if err != nil || live[route.NextHop] {
			snap.held[route.Name] = true
		}
	}
	return nil
}

func (a *app) liveHops(ctx context.Context, finder cloud.VMFinder, routes []cloud.Route) (map[cloud.NextHop]bool, error) {
	return fetch(ctx, a, "listing VMs", func(ctx context.Context) (map[cloud.NextHop]bool, error) { return finder.LiveHops(ctx, routes) })
}
