package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/stock"
	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/rig"
)

// world is the cloud and the clusters, and plays the workload on them.
type world struct {
	workload scenario.Workload
	cloud    *fakegce.Server
	clusters []cluster
	deleted  atomic.Int64 // routes

	mu      sync.Mutex
	changes []change
	// waiting holds the nodes that stay, joined or not, and are not ready.
	waiting map[string]bool
}

type change struct {
	node  string
	at    time.Time
	ready bool
}

func newWorld(ctx context.Context, s scenario.Scenario, options Options) (*world, error) {
	speed, operationTime := options.Speed, s.OperationTime()
	quotas := s.Quotas
	quotas.Minute = speed.Clock(time.Minute)
	w := &world{workload: s.Workload(), waiting: map[string]bool{}}
	for _, node := range w.workload.Nodes {
		if !node.Settled && node.Leaves == scenario.Never {
			w.waiting[node.Name] = true
		}
	}
	if options.Kube != nil {
		server, err := newRealCluster(ctx, options.Kube, speed, w.observe)
		if err != nil {
			return nil, fmt.Errorf("--kubeconfig: %w", err)
		}
		w.clusters = []cluster{server}
	} else {
		for range s.Clusters {
			w.clusters = append(w.clusters, newFakeCluster(speed, w.observe))
		}
	}
	w.cloud = fakegce.New(fakegce.Config{
		Seed: s.Seed, Zone: scenario.Zones[0], Zones: scenario.Zones, Quotas: quotas,
		Latency: speed.Clock(s.RoundTrip),
		OperationTime: func(kind fakegce.OperationKind, route fakegce.Route) time.Duration {
			return speed.Clock(operationTime(kind, route))
		},
		// Tokens are left to age in real time, as the client's cache of them does.
		WaitDeadline:       speed.Clock(2 * time.Minute),
		OperationRetention: speed.Clock(time.Hour),
	})
	w.cloud.SetObserver(func(event fakegce.Event) {
		if event.Kind == fakegce.DeleteFinished {
			w.deleted.Add(1)
		}
	})
	return w, nil
}

func (w *world) close() error {
	w.cloud.Close()
	var errs []error
	for _, c := range w.clusters {
		errs = append(errs, c.close())
	}
	return errors.Join(errs...)
}

func (w *world) observe(old, updated *v1.Node) {
	if rig.Condition(old).Status == rig.Condition(updated).Status {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changes = append(w.changes, change{updated.Name, time.Now(), rig.Ready(updated)})
	if rig.Ready(updated) {
		delete(w.waiting, updated.Name)
	}
}

func (w *world) conditions(clock clock) []Condition {
	w.mu.Lock()
	defer w.mu.Unlock()
	conditions := make([]Condition, len(w.changes))
	for i, change := range w.changes {
		conditions[i] = Condition{change.node, clock.life(change.at), change.ready}
	}
	return conditions
}

func (w *world) unready() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.waiting)
}

// quiet reports whether the controllers have nothing left to do, once the script has ended.
func (w *world) quiet() bool {
	return w.unready() == 0 && w.cloud.InFlight() == 0 && len(w.cloud.Routes()) == w.workload.Survivors()
}

func (w *world) kubeCalls() int {
	count := 0
	for _, c := range w.clusters {
		count += c.calls()
	}
	return count
}

// step is one thing that happens to a node.
type step struct {
	at   time.Duration
	node *scenario.Node
	do   func(context.Context, *scenario.Node) error
}

// script returns what is done before the controllers start, and the rest in order of time.
func (w *world) script() (before, after []step) {
	for i := range w.workload.Nodes {
		node := &w.workload.Nodes[i]
		if join := (step{node.Joins, node, w.join}); node.Settled || w.workload.Lead == 0 && node.Joins == 0 {
			before = append(before, join)
		} else {
			after = append(after, join)
		}
		if node.GetsProviderID > node.Joins {
			after = append(after, step{node.GetsProviderID, node, w.setProviderID})
		}
		if node.Leaves != scenario.Never {
			after = append(after, step{node.Leaves, node, w.leave})
		}
		if period := w.workload.Heartbeat; period > 0 {
			for at := period * time.Duration(i) / time.Duration(len(w.workload.Nodes)); at < w.workload.Lasts; at += period {
				after = append(after, step{at, node, w.heartbeat})
			}
		}
	}
	slices.SortStableFunc(after, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return before, after
}

func (w *world) vm(node *scenario.Node) fakegce.VMRef {
	return fakegce.VMRef{Project: fakegce.DefaultProject, Zone: node.Zone, Name: node.Name}
}

func (w *world) join(ctx context.Context, node *scenario.Node) error {
	object := rig.NodeFor(w.cloud.AddVM(fakegce.VM{Name: node.Name, Zone: node.Zone}), node.Range)
	if node.GetsProviderID > node.Joins {
		object.Spec.ProviderID = ""
	}
	object.Status.Conditions = []v1.NodeCondition{kubeletReady()}
	if node.Settled {
		object.Status.Conditions = append(object.Status.Conditions, v1.NodeCondition{
			Type: v1.NodeNetworkUnavailable, Status: v1.ConditionFalse,
			Reason: "RouteCreated", Message: "RouteController created a route",
		})
	}
	created, err := w.clusters[node.Cluster].create(ctx, object)
	if err == nil && node.Settled {
		w.cloud.PutRoute(fakegce.Route{
			Name: scenario.ClusterName(node.Cluster) + "-" + string(created.UID),
			Dest: node.Range, Description: stock.NodeRoute, NextHopVM: w.vm(node),
		})
	}
	return err
}

func (w *world) setProviderID(ctx context.Context, node *scenario.Node) error {
	return w.clusters[node.Cluster].setProviderID(ctx, node.Name, w.vm(node).ProviderID())
}

func (w *world) heartbeat(ctx context.Context, node *scenario.Node) error {
	return w.clusters[node.Cluster].heartbeat(ctx, node.Name, kubeletReady())
}

func (w *world) leave(ctx context.Context, node *scenario.Node) error {
	w.cloud.RemoveVM(w.vm(node))
	return w.clusters[node.Cluster].remove(ctx, node.Name)
}

func kubeletReady() v1.NodeCondition {
	return v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: metav1.Now()}
}
