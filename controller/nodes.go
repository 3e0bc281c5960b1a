package controller

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/routepace/routepace/controller/plan"
)

// node is what we know of one Node.
type node struct {
	object *v1.Node // the informer's, so read-only
	// spec is replaced and never changed, so plans may keep it outside the lock.
	spec *plan.Node
	// ranges has an element for each of spec.Ranges.
	ranges []rangeStatus
	lookup lookup

	// condition is the newest that we know of, and version the Node's resource
	// version that it came with. After our own patch both are ahead of object.
	condition condition
	version   string
	patch     patchState

	state        nodeState
	waitingSince time.Time // zero unless the state is an unready one
	// lackedRoute tells a wait for a route from the adoption of one.
	lackedRoute bool
	// wasReady is set once the Node has been seen RouteCreated, and so may have pods.
	wasReady bool
	// warned holds the message of the last event of each reason.
	warned map[eventReason]string
}

// rangeStatus is the last verdict on one of a Node's ranges.
type rangeStatus struct {
	plan.Verdict // zero until the range has been planned
	// checked is set once a missing route is known to be missing, rather than
	// only absent from a list.
	checked bool
}

// nodeSet holds the Nodes, and the subsets that would otherwise take a scan.
type nodeSet struct {
	byName    map[string]*node
	unready   map[*node]struct{}
	unpatched map[*node]struct{}
	unfound   map[*node]struct{} // their VMs are to be looked up
	counts    map[nodeState]int
}

func newNodeSet() nodeSet {
	return nodeSet{
		byName:    map[string]*node{},
		unready:   map[*node]struct{}{},
		unpatched: map[*node]struct{}{},
		unfound:   map[*node]struct{}{},
		counts:    map[nodeState]int{},
	}
}

// include adds a Node to a subset, or takes it out.
func include(subset map[*node]struct{}, n *node, member bool) {
	if member {
		subset[n] = struct{}{}
	} else {
		delete(subset, n)
	}
}

// nodeHandler takes the informer's events. Its methods take the lock.
type nodeHandler struct{ c *Controller }

func (h nodeHandler) OnAdd(object any, _ bool) { h.OnUpdate(nil, object) }

func (h nodeHandler) OnUpdate(_, object any) {
	if object, ok := object.(*v1.Node); ok {
		h.c.locked(func() { h.c.nodeChanged(object) })
	}
}

func (h nodeHandler) OnDelete(object any) {
	// A tombstone is a Node that a new list lacks. That is not seeing it deleted:
	// a restored or replaced API server looks the same.
	_, missed := object.(cache.DeletedFinalStateUnknown)
	name, err := cache.DeletionHandlingObjectToName(object)
	if err != nil {
		return
	}
	h.c.locked(func() {
		if n := h.c.nodes.byName[name.Name]; n != nil {
			h.c.nodeGone(n, !missed)
		}
	})
}

func (c *Controller) nodeChanged(object *v1.Node) {
	n := c.nodes.byName[object.Name]
	if n != nil && n.object.UID != object.UID {
		c.nodeGone(n, true)
		n = nil
	}
	if n == nil {
		n = &node{object: object, condition: conditionOf(object), version: object.ResourceVersion}
		c.nodes.byName[object.Name] = n
		c.respecify(n)
		return
	}
	old := n.object
	n.object = object
	if !slices.Equal(old.Status.Addresses, object.Status.Addresses) {
		n.lookup.addressesChanged(object)
	}
	if c.specChanged(old, object) {
		c.respecify(n)
	}
	if previous := n.condition; n.observe(object) && n.condition != previous {
		c.conditionChanged(n)
	}
}

// specChanged keeps a heartbeat cheap.
func (c *Controller) specChanged(old, current *v1.Node) bool {
	return old.Spec.ProviderID != current.Spec.ProviderID || old.Spec.PodCIDR != current.Spec.PodCIDR ||
		!slices.Equal(old.Spec.PodCIDRs, current.Spec.PodCIDRs) ||
		!slices.Equal(old.Status.Addresses, current.Status.Addresses) ||
		c.options.Rules.Selector != nil && !maps.Equal(old.Labels, current.Labels)
}

// observe takes the condition from a version of the Node, unless we know a later one.
func (n *node) observe(object *v1.Node) bool {
	if order, err := resourceversion.CompareResourceVersion(object.ResourceVersion, n.version); err == nil && order < 0 {
		return false
	}
	n.condition, n.version = conditionOf(object), object.ResourceVersion
	return true
}

// respecify reads a Node afresh, and has its old and new ranges planned again.
func (c *Controller) respecify(n *node) {
	spec := c.options.Rules.Node(n.object, c.options.Provider.Target)
	needsLookup := spec.NeedsLookup() && !n.lookup.found
	n.lookup.apply(&spec)
	include(c.nodes.unfound, n, needsLookup)
	if needsLookup {
		c.lookupDue.ring()
	}

	c.withdrawClaims(n)
	n.spec, n.ranges = &spec, make([]rangeStatus, len(spec.Ranges))
	for _, claim := range spec.Claims() {
		c.table.addClaim(claim)
		c.replan(claim.Range)
	}
	c.refresh(n)
}

func (c *Controller) withdrawClaims(n *node) {
	if n.spec == nil {
		return
	}
	for _, claim := range n.spec.Claims() {
		c.table.removeClaim(claim)
		for _, e := range c.table.at(claim.Range) {
			if claim.ServedBy(e.Route) {
				e.wantedUntil = c.table.creates
			}
		}
		c.replan(claim.Range)
	}
}

// nodeGone forgets a Node. If we saw it deleted, its routes need no further proof.
func (c *Controller) nodeGone(n *node, seen bool) {
	for _, podRange := range n.spec.Ranges {
		claim := plan.Claim{Node: n.spec, Range: podRange}
		for _, e := range c.table.at(podRange) {
			if claim.ServedBy(e.Route) || e.Name == c.firstName(claim) {
				e.ourNode = true
				if seen {
					e.nodeDeleted = time.Now()
				}
			}
		}
	}
	c.withdrawClaims(n)
	c.setState(n, "")
	c.unspare(n)
	delete(c.nodes.byName, n.object.Name)
	delete(c.nodes.unpatched, n)
	delete(c.nodes.unfound, n)
}

// alive reports whether a node that was picked before some I/O is still ours.
func (c *Controller) alive(n *node) bool { return c.nodes.byName[n.object.Name] == n }

// statusOf returns the place of the verdict on a managed claim.
func (c *Controller) statusOf(claim plan.Claim) (*node, *rangeStatus) {
	n := c.nodes.byName[claim.Node.Name]
	return n, &n.ranges[slices.Index(n.spec.Ranges, claim.Range)]
}

// replan has a range planned again. The zero range is that of a route which could
// be anywhere, and so bears on every Node that waits.
func (c *Controller) replan(podRange netip.Prefix) {
	if podRange.IsValid() {
		c.ranges.Add(podRange)
	} else {
		c.replanUnready()
	}
}

func (c *Controller) replanUnready() {
	for n := range c.nodes.unready {
		for _, podRange := range n.spec.Ranges {
			c.ranges.Add(podRange)
		}
	}
}
