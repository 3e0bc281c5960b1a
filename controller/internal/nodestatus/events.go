package nodestatus

import (
	"fmt"
	"strings"

	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cause"
)

// Reason is that of a warning event.
type Reason string

// The reasons. FailedToCreateRoute is stock's, and its text begins as stock's does.
const (
	FailedToCreateRoute Reason = "FailedToCreateRoute"
	NextHopUnusable     Reason = "RouteNextHopUnusable"
	OutsideClusterCIDR  Reason = "PodCIDROutsideClusterCIDR"
	RoutesStalled       Reason = "RoutesStalled"
	RouteDeleted        Reason = "RouteDeleted"
	TargetRenamed       Reason = "RouteTargetRenamed"
	Misdescribed        Reason = "NodeMisdescribed"
	Contested           Reason = "ConditionContested"
)

// warnAbout sends the events that a Node's status calls for.
func (s *Set) warnAbout(n *Node, st status) {
	switch fault := st.fault.String(); {
	case n.lookup.trust == distrusted && n.lookup.found != nil && n.lookup.found.Err != nil:
		s.Warn(n, Misdescribed, fmt.Sprintf("The Node's route stays as it is, because the next hop that the Node names is not confirmed: %v", n.lookup.found.Err))
	case fault == "" && st.state != Ready:
		// Between two attempts, or not yet planned: the last fault may be back.
	case fault == "" || strings.HasPrefix(fault, cause.Failed):
		s.Warn(n, FailedToCreateRoute, fault)
	default:
		s.Warn(n, FailedToCreateRoute, cause.Failed+": "+fault)
	}
	if n.lookup.succeeded() {
		s.Warn(n, Misdescribed, n.lookup.found.Warning)
	}

	var nextHop, outside string
	for _, r := range n.ranges {
		if r.Standing == "" || r.Standing == plan.Unknown {
			return
		}
		if r.Route.Warning != "" && nextHop == "" {
			nextHop = fmt.Sprintf("Route %s carries no traffic: its VM (%s) %s", r.Route.Name, r.Route.NextHop, r.Route.Warning)
		}
		if !s.config.Rules.InCluster(r.Range) {
			outside = fmt.Sprintf("Pod range %s lies outside --cluster-cidr. It is routed all the same, but its route stays behind if the Node is deleted while no controller runs", r.Range)
		}
		if r.Route.ListedAs != "" && n.warned[TargetRenamed] == "" {
			s.Warn(n, TargetRenamed, fmt.Sprintf("The cloud lists the route for %s with the target %q, not the Node's name. It is taken to be this Node's", r.Range, r.Route.ListedAs))
		}
	}
	s.Warn(n, NextHopUnusable, nextHop)
	s.Warn(n, OutsideClusterCIDR, outside)
}

// Warn asks for an event, unless it is the last one of its reason again. An empty
// message says that the matter has passed.
func (s *Set) Warn(n *Node, reason Reason, message string) {
	if n.warned[reason] == message {
		return
	}
	if n.warned == nil {
		n.warned = map[Reason]string{}
	}
	if n.warned[reason] = message; message != "" {
		s.emit(Effect{Kind: Warn, Node: n, Reason: reason, Message: message})
	}
}
