package plan

import (
	"fmt"
	"net/netip"

	"github.com/routepace/routepace/cloud"
)

// State says how far a route can be relied on.
type State int

// The states of a route. Only a finished one makes a Node ready or is deleted;
// every one blocks other routes for the addresses that it covers.
const (
	Finished State = iota
	Creating
	Deleting
	// Unsure is the state of a route that may not exist, or not as described.
	Unsure
)

// Evidence is what is known of a route beyond the Nodes at hand, which may be stale.
type Evidence int

// The kinds of evidence.
const (
	// Unproven evidence deletes nothing.
	Unproven Evidence = iota
	// Proven means that we saw the route's Node deleted, or that a fresh list of
	// Nodes agrees that the route should go.
	Proven
	// Braked means that the brake holds the route.
	Braked
)

// Route is one of our routes.
type Route struct {
	cloud.Route
	State    State
	Evidence Evidence
	// OurNode is set if the route is known to have been made for a Node of this
	// cluster. Outside the cluster CIDR nothing else tells it from a route of a
	// cluster with the same prefix.
	OurNode bool
}

// Input is a set of claims and routes. With each range it must hold every claim
// and route that overlaps it.
type Input struct {
	Claims []Claim
	Routes []Route
	// Name returns a free name for a claim's new route, or "" if all are taken.
	Name func(Claim) string
	// OtherCluster, if set, returns the prefix of another cluster's route that
	// serves a claim, or "". Nothing is created for such a claim.
	OtherCluster func(Claim) string
}

// Plan is what to do now, and where each managed claim stands.
type Plan struct {
	Steps    []Step
	Verdicts []Verdict
}

// Verb is what a step does.
type Verb string

// The verbs. A finished route that serves a Node has no step.
const (
	Create Verb = "create"
	Delete Verb = "delete"
	// Confirm asks for a fresh list of Nodes, after which the route can be deleted.
	Confirm Verb = "confirm"
	// Hold is a delete that the brake holds back.
	Hold Verb = "hold"
	// Leave keeps a route that we cannot tell to be ours to delete.
	Leave Verb = "leave"
)

// Reason is why a step is taken. Logs and tools print it.
type Reason string

// The reasons.
const (
	Missing        Reason = "the Node has no route"
	Orphaned       Reason = "no Node wants it"
	InTheWay       Reason = "it covers a Node's range but does not lead to that Node"
	YoungerNode    Reason = "an older Node has a route for these addresses"
	UnmanagedNode  Reason = "its range belongs to a Node that we skip or cannot resolve"
	OutsideCluster Reason = "it lies outside the cluster CIDR"
)

// Step is one decision about one route.
type Step struct {
	Verb   Verb
	Route  cloud.Route
	Reason Reason
	// Node is the Node that waits for the step. It is nil for clean-up.
	Node *Node
}

// Unwanted reports whether the step's route is to go, now or once that is proven.
func (s Step) Unwanted() bool { return s.Verb == Delete || s.Verb == Confirm || s.Verb == Hold }

// Standing is where a claim stands.
type Standing string

// The standings.
const (
	// Routed means a finished route to the Node, and no other in the way.
	Routed Standing = "routed"
	// Shared means a finished route to the Node, and another in the way.
	Shared Standing = "shared"
	// Unknown means that a route which may serve the Node cannot be judged yet.
	Unknown Standing = "unknown"
	// Elsewhere means that a route of another cluster name serves the Node.
	Elsewhere Standing = "elsewhere"
	// Pending means that the route is to be created, or being created.
	Pending Standing = "pending"
	// Blocked means that another route has to go first.
	Blocked Standing = "blocked"
	// Held means that another route has to go first, and the brake holds it.
	Held Standing = "held"
	// Conflict means that another Node holds these addresses.
	Conflict Standing = "conflict"
	// NoTarget means that the Node's VM or address is not known.
	NoTarget Standing = "no-target"
	// NoName means that other routes have every name that this one could have.
	NoName Standing = "no-name"
)

// Verdict is the standing of one managed claim.
type Verdict struct {
	Claim
	Standing Standing
	// Route is the route that serves the claim or will, if there is one.
	Route cloud.Route
	// Other names the route, Node or cluster that the standing refers to.
	Other string
	// OtherRange is the range of the Node that holds the addresses.
	OtherRange netip.Prefix

	// unconfirmed is set for a conflict that would cost the Node its working
	// route, until a fresh list of Nodes has shown the conflict too.
	unconfirmed bool
}

// MayWork reports whether traffic may be reaching the range.
func (v Verdict) MayWork() bool {
	return v.Standing == Routed || v.Standing == Shared || v.Standing == Unknown || v.Standing == Elsewhere || v.unconfirmed
}

// Remedy says what a person has to do, for a standing that no write will end.
func (v Verdict) Remedy() string {
	switch v.Standing {
	case Elsewhere:
		return "check --cluster-name"
	case Held:
		return "check --cluster-name and --kubeconfig, or set --route-brake-fraction=1"
	case Conflict:
		return "delete one of the two Nodes"
	default:
		return ""
	}
}

// Explain says in one sentence where the claim stands, and ends in the remedy.
func (v Verdict) Explain() string {
	switch v.Standing {
	case Routed:
		return fmt.Sprintf("Route %s carries %s to the Node", v.Route.Name, v.Range)
	case Shared:
		return fmt.Sprintf("Route %s also covers %s and has to go first", v.Other, v.Range)
	case Unknown:
		return fmt.Sprintf("It is not yet known whether route %s carries %s to the Node", v.Other, v.Range)
	case Elsewhere:
		return fmt.Sprintf("A route with the prefix %q already carries %s: %s", v.Other, v.Range, v.Remedy())
	case Blocked:
		return fmt.Sprintf("Waiting for route %s, which covers %s, to go", v.Other, v.Range)
	case Held:
		return fmt.Sprintf("Route %s covers %s, and the brake holds its deletion: %s", v.Other, v.Range, v.Remedy())
	case Conflict:
		return fmt.Sprintf("Pod range %s overlaps %s, which Node %s holds: %s", v.Range, v.OtherRange, v.Other, v.Remedy())
	case NoName:
		return fmt.Sprintf("Other routes have every name that the route for %s could have", v.Range)
	case NoTarget:
		if v.Node.NeedsLookup() {
			break
		}
		if v.Node.Unresolved != nil {
			return fmt.Sprintf("No next hop for %s: %v", v.Range, v.Node.Unresolved)
		}
		return fmt.Sprintf("No next hop for %s: the Node has no InternalIP of that IP family", v.Range)
	case Pending:
	}
	return fmt.Sprintf("Waiting for the route for %s to be created", v.Range)
}
