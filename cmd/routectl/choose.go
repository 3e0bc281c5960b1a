package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/gce"
	"github.com/routepace/routepace/controller/plan"
)

// A chooser decides which routes cleanup deletes.
type chooser interface {
	// choose reads everything afresh.
	choose(ctx context.Context) (*selection, error)
	// stillDoomed reports whether the latest choice holds exactly this route. It
	// is safe for concurrent use.
	stillDoomed(ctx context.Context, route cloud.Route) (bool, error)
}

// selection is the routes to delete, and those that one might expect among them.
// Each list is in order of range.
type selection struct {
	heading      string
	doomed, kept []choice
	brake        brakeInfo
	warnings     []string
}

type choice struct {
	cloud.Route
	why
}

var (
	whyBraked    = why{"Held", "the brake holds it"}
	whyLiveNode  = why{"LiveNode", "it was made for a Node that exists, and is the controller's to replace"}
	whyLiveVM    = why{"LiveVM", "its VM exists; --include-live-vms deletes it all the same"}
	whyDeadVM    = why{"VMGone", "its VM is gone"}
	whyRequested = why{"All", "--include-live-vms is given"}
	whyChanged   = why{"Changed", "it has changed or gone since the preview, or a Node now wants it"}
)

func (s *selection) routes() []cloud.Route {
	routes := make([]cloud.Route, len(s.doomed))
	for i, c := range s.doomed {
		routes[i] = c.Route
	}
	return routes
}

func (s *selection) dooms(route cloud.Route) bool {
	i, found := slices.BinarySearchFunc(s.doomed, route, func(c choice, route cloud.Route) int { return compareRoutes(c.Route, route) })
	return found && s.doomed[i].Same(route)
}

func (s *selection) writeText(w io.Writer) {
	fmt.Fprintln(w, s.heading)
	row := func(c choice) []string {
		return []string{c.Name, c.Range.String(), describeRoute(c.Route).nextHop(), c.Message}
	}
	writeTable(w, "TO KEEP\tRANGE\tNEXT HOP\tWHY", s.kept, row)
	writeTable(w, "TO DELETE\tRANGE\tNEXT HOP\tWHY", s.doomed, row)
	s.brake.writeText(w)
	writeWarnings(w, s.warnings)
}

func (s *cloudState) cleanupWarnings() []string {
	if running := len(s.running()); running > 0 {
		return append(slices.Clip(s.warnings), fmt.Sprintf("The cloud is still running %s on this cluster's routes: run cleanup again afterwards", count(running, "operation")))
	}
	return s.warnings
}

// orphansOf selects the controller's deletes, less those of a live Node's routes.
// Such a route may be carrying traffic, or the controller may have replaced it
// under the same name by the time that we delete it.
func orphansOf(snap *snapshot) *selection {
	s := &selection{brake: describeBrake(snap), warnings: snap.cleanupWarnings()}
	ofLiveNodes := snap.claimsByRouteName()
	for _, step := range snap.rules.Decide(snap.input()).Steps {
		switch _, named := ofLiveNodes[step.Route.Name]; {
		case step.Verb == plan.Create:
		case step.Verb == plan.Leave:
			s.kept = append(s.kept, choice{step.Route, whyStep(step.Reason)})
		case step.Verb == plan.Hold:
			s.kept = append(s.kept, choice{step.Route, whyBraked})
		case named, step.Reason == plan.YoungerNode:
			s.kept = append(s.kept, choice{step.Route, whyLiveNode})
		default:
			s.doomed = append(s.doomed, choice{step.Route, whyStep(step.Reason)})
		}
	}
	return s
}

// proofLifetime is how long a list of Nodes justifies deletes. A long clean-up
// lists again, since a Node that returns takes its old route back.
const proofLifetime = 10 * time.Second

// liveCluster chooses orphans.
type liveCluster struct {
	*surveyor

	mu       sync.Mutex
	snap     *snapshot
	latest   *selection
	provenAt time.Time
}

func (c *liveCluster) choose(ctx context.Context) (*selection, error) {
	snap, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	c.snap, c.latest, c.provenAt = snap, orphansOf(snap), time.Now()
	c.latest.heading = fmt.Sprintf("Cluster %q has %s at %s, and %s.",
		c.settings.ClusterName, count(len(snap.nodes), "Node"), c.kube.host, count(len(snap.Routes), "route"))
	return c.latest, nil
}

func (c *liveCluster) stillDoomed(ctx context.Context, route cloud.Route) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.provenAt) > proofLifetime {
		nodes, err := c.readNodes(ctx)
		if err != nil {
			return false, err
		}
		c.snap.nodes = nodes
		c.latest, c.provenAt = orphansOf(c.snap), time.Now()
	}
	return c.latest.dooms(route), nil
}

// deadCluster chooses every route of a cluster whose Nodes cannot be asked.
type deadCluster struct {
	*app
	cloud          *gce.Provider
	rules          plan.Rules
	includeLiveVMs bool
	latest         *selection
}

func (c *deadCluster) choose(ctx context.Context) (*selection, error) {
	state, err := c.readCloud(ctx, c.cloud)
	if err != nil {
		return nil, err
	}
	var live map[cloud.NextHop]bool
	if !c.includeLiveVMs && len(state.Routes) > 0 {
		if live, err = c.liveHops(ctx, c.cloud, state.Routes); err != nil {
			return nil, fmt.Errorf("cannot tell which VMs still exist (--include-live-vms does not ask): %w", err)
		}
	}
	s := &selection{heading: fmt.Sprintf("Cluster %q has %s.", c.settings.ClusterName, count(len(state.Routes), "route")), warnings: state.cleanupWarnings()}
	for _, route := range state.Routes {
		switch {
		case !c.rules.InCluster(route.Range):
			s.kept = append(s.kept, choice{route, whyStep(plan.OutsideCluster)})
		case c.includeLiveVMs:
			s.doomed = append(s.doomed, choice{route, whyRequested})
		// An address may belong to a VM of a project that we have not listed.
		case live[route.NextHop], route.NextHop.Address.IsValid() && route.Warning != cloud.VMGone:
			s.kept = append(s.kept, choice{route, whyLiveVM})
		default:
			s.doomed = append(s.doomed, choice{route, whyDeadVM})
		}
	}
	c.latest = s
	return s, nil
}

func (c *deadCluster) stillDoomed(_ context.Context, route cloud.Route) (bool, error) {
	return c.latest.dooms(route), nil
}
