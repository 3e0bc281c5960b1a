package sim

import (
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/rig"
)

// operator is a principal who writes routes by hand.
const operator = "operator@example.test"

func (w *world) deleteAs(principal, route string) {
	w.t.Helper()
	if _, refusal := w.cloud.As(principal).DeleteRoute(route); refusal != nil {
		w.t.Fatal(refusal.Message)
	}
}

func (w *world) insertAs(principal string, route fakegce.Route) {
	w.t.Helper()
	if _, refusal := w.cloud.As(principal).InsertRoute(route); refusal != nil {
		w.t.Fatal(refusal.Message)
	}
}

// setCondition writes a Node's condition as another component would, if the
// Node is still there. An empty status removes it.
func (w *world) setCondition(name string, status v1.ConditionStatus, reason string) {
	w.tell("test: another writer makes %s %s/%s", name, status, reason)
	_, _ = w.kube.UpdateNode(name, func(n *v1.Node) {
		n.Status.Conditions = slices.DeleteFunc(n.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeNetworkUnavailable })
		if status != "" {
			n.Status.Conditions = append(n.Status.Conditions, v1.NodeCondition{Type: v1.NodeNetworkUnavailable, Status: status, Reason: reason})
		}
	})
}

// cni acts as Cilium's operator does: while it insists, it rewrites every
// condition that is not False with its own reason, routed or not.
type cni struct {
	world     *world
	insisting atomic.Bool
}

const (
	cniReason   = "CiliumIsUp"
	cniReaction = 200 * time.Millisecond
)

func (c *cni) insist(on bool) {
	if c.insisting.Store(on); on {
		for _, node := range c.world.kube.Nodes() {
			c.saw(node.Name)
		}
	}
}

func (c *cni) saw(name string) {
	if !c.insisting.Load() {
		return
	}
	time.AfterFunc(cniReaction, func() {
		node := c.world.kube.Node(name)
		if c.insisting.Load() && node != nil && (!rig.Ready(node) || rig.Condition(node).Reason != cniReason) {
			c.world.setCondition(name, v1.ConditionFalse, cniReason)
		}
	})
}
