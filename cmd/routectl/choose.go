package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// A chooser decides which routes cleanup deletes.
type chooser interface {
	// choose reads everything afresh.
	choose(ctx context.Context) (*selection, error)
	// stillDoomed reports whether the latest choice holds exactly this route. It
	// is safe for concurrent use.
	stillDoomed(ctx context.Context, route cloud.Route) (bool, error)
	// unfinished says why the job is not done, although these routes were deleted.
	unfinished(ctx context.Context, deleted []cloud.Route) ([]why, error)
}

// selection is the routes to delete, and those that one might expect among them.
// Each list is in order of range.
type selection struct {
	heading      string
	doomed, kept []choice
	// unfinished says why the job would not be done even with every delete.
	unfinished []why
	warnings   []string
	// veto, if set, forbids the deletes.
	veto error
}

type choice struct {
	cloud.Route
	why
}

var (
	whyBraked    = why{"Held", "the brake holds it"}
	whyLiveNode  = why{"LiveNode", "it was made for a Node that exists, and is the controller's to replace"}
	whyLiveVM    = why{"LiveVM", "its VM exists"}
	whyDeadVM    = why{"VMGone", "its VM is gone"}
	whyRequested = why{"All", "--include-live-vms is given"}
	whyChanged   = why{"Changed", "it has changed or gone since the preview, or a Node now wants it"}
)

// routesOf returns the routes of those choices that pass a test, if one is given.
func routesOf(choices []choice, test func(choice) bool) (routes []cloud.Route) {
	for _, c := range choices {
		if test == nil || test(c) {
			routes = append(routes, c.Route)
		}
	}
	return routes
}

// cuts counts the routes to delete that may be carrying traffic.
func (s *selection) cuts() int {
	return len(routesOf(s.doomed, func(c choice) bool { return c.why != whyDeadVM && !saidGone(c.Route) }))
}

func (s *selection) dooms(route cloud.Route) bool {
	i, found := slices.BinarySearchFunc(s.doomed, route, func(c choice, route cloud.Route) int { return compareRoutes(c.Route, route) })
	return found && s.doomed[i].Same(route)
}

func (s *selection) leaves(reason, format string, args ...any) {
	s.unfinished = append(s.unfinished, why{reason, fmt.Sprintf(format, args...)})
}

func (s *selection) writeText(p page) {
	p.line("%s", s.heading)
	row := func(c choice) []any { return []any{c.Name, c.Range, describeRoute(c.Route).nextHop(), c.Message} }
	writeTable(p, "TO KEEP\tRANGE\tNEXT HOP\tWHY", s.kept, row)
	writeTable(p, "TO DELETE\tRANGE\tNEXT HOP\tWHY", s.doomed, row)
	p.warnings(s.warnings)
}

func (s *cloudState) cleanupWarnings() []string {
	if running := len(s.running()); running > 0 {
		return append(slices.Clip(s.warnings), fmt.Sprintf("The cloud is still running %s on this cluster's routes", count(running, "operation")))
	}
	return s.warnings
}

// orphansOf selects the controller's deletes, less those of a live Node's routes.
// Such a route may be carrying traffic, or the controller may have replaced it
// under the same name by the time that we delete it.
func orphansOf(snap *snapshot) *selection {
	s := &selection{warnings: snap.cleanupWarnings()}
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
	*app

	mu             sync.Mutex
	snap           *snapshot
	chosen, latest *selection
	provenAt       time.Time
}

func (c *liveCluster) choose(ctx context.Context) (*selection, error) {
	snap, err := c.takeSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	s := orphansOf(snap)
	s.heading = fmt.Sprintf("Cluster %q has %s at %s, and %s on %s.",
		c.settings.ClusterName, count(len(snap.nodes), "Node"), c.apiServer, count(len(snap.Routes), "route"), c.place())
	if len(snap.held) > 0 {
		s.leaves(whyBraked.Reason, "%s %s", brakeHolds(len(snap.held)), liftBrake)
	}
	for _, m := range snap.mistakes() {
		s.leaves("WrongFlag", "%s", m)
	}
	c.snap, c.chosen, c.latest, c.provenAt = snap, s, s, time.Now()
	return s, nil
}

func (c *liveCluster) stillDoomed(ctx context.Context, route cloud.Route) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.provenAt) > proofLifetime {
		nodes, err := c.readNodes(ctx, c.snap.Routes)
		if err != nil {
			return false, err
		}
		c.snap.nodes = nodes
		c.latest, c.provenAt = orphansOf(c.snap), time.Now()
	}
	return c.latest.dooms(route), nil
}

// unfinished does not look again: in a live cluster, orphans come and go.
func (c *liveCluster) unfinished(context.Context, []cloud.Route) ([]why, error) {
	return c.chosen.unfinished, nil
}
