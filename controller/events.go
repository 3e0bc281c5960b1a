package controller

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/controller/plan"
)

type eventReason string

const (
	// eventFailed is stock's. Its text begins as stock's does.
	eventFailed       eventReason = "FailedToCreateRoute"
	eventFailedPrefix             = "Could not create route"
	eventNextHop      eventReason = "RouteNextHopUnusable"
	eventOutsideCIDR  eventReason = "PodCIDROutsideClusterCIDR"
	eventStalled      eventReason = "RoutesStalled"
)

// warnAbout sends the events that a Node's status calls for.
func (c *Controller) warnAbout(n *node, s status) {
	switch {
	case s.fault == "" && s.state != stateReady:
		// Between two attempts, or not yet planned: the last fault may be back.
	case s.fault == "" || strings.HasPrefix(s.fault, eventFailedPrefix):
		c.warn(n, eventFailed, s.fault)
	default:
		c.warn(n, eventFailed, eventFailedPrefix+": "+s.fault)
	}

	var nextHop, outside string
	for _, r := range n.ranges {
		if r.Standing == "" || r.Standing == plan.Unknown {
			return
		}
		if r.Route.Warning != "" && nextHop == "" {
			nextHop = fmt.Sprintf("Route %s carries no traffic: its VM (%s) %s", r.Route.Name, r.Route.NextHop, r.Route.Warning)
		}
		if !c.options.Rules.InCluster(r.Range) {
			outside = fmt.Sprintf("Pod range %s lies outside --cluster-cidr. It is routed all the same, but its route stays behind if the Node is deleted while no controller runs", r.Range)
		}
	}
	c.warn(n, eventNextHop, nextHop)
	c.warn(n, eventOutsideCIDR, outside)
}

// warn sends a warning event, unless it is the last one of its reason again. An
// empty message says that the matter has passed.
func (c *Controller) warn(n *node, reason eventReason, message string) {
	if n.warned[reason] == message {
		return
	}
	if n.warned == nil {
		n.warned = map[eventReason]string{}
	}
	if n.warned[reason] = message; message == "" {
		return
	}
	if reason != eventFailed || n.state != stateFailing { // a failed write has had its line
		c.log.Info("Warning about a Node", "node", n.object.Name, "reason", string(reason), "message", message)
	}
	if !c.options.DryRun {
		about := &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.object.Name, UID: n.object.UID}
		c.recorder.Event(about, v1.EventTypeWarning, string(reason), message)
	}
}
