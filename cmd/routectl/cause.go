package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// explanation says why a Node is ready or not.
type explanation struct {
	why
	Remedy string `json:"remedy,omitempty"`
}

const (
	reasonReady     = "Ready"
	checkController = "if this lasts, check that a route controller with this --cluster-name is running, and read its log"
)

// nodeFacts is everything that bears on one Node.
type nodeFacts struct {
	*node
	// verdict is on the first range that is not routed, if there is one.
	verdict plan.Verdict
	// operation is the latest on the route that this range waits for.
	operation cloud.Operation
	findings  []cloud.Finding
}

func (f *nodeFacts) note(verdict plan.Verdict, operations map[string]cloud.Operation) {
	if f.verdict.Standing != "" && (f.verdict.Standing != plan.Routed || verdict.Standing == plan.Routed) {
		return
	}
	awaited := verdict.Route.Name
	if verdict.Standing == plan.Blocked || verdict.Standing == plan.Shared {
		awaited = verdict.Other
	}
	f.verdict, f.operation = verdict, operations[awaited]
}

// explain gives the first cause that applies, from the most certain down.
func (f nodeFacts) explain() explanation {
	for _, cause := range []func() explanation{f.unroutable, f.routed, f.deadlocked, f.underWay, f.reported, f.failedCheck, f.failedOperation} {
		if e := cause(); e.Reason != "" {
			return e
		}
	}
	return explanation{whyVerdict(f.verdict), checkController}
}

func (f nodeFacts) unroutable() explanation {
	switch {
	case errors.Is(f.Unresolved, cloud.ErrForeignNode):
		return explanation{why{"Unmanaged", "The Node's provider ID is another cloud's, so the controller leaves it alone"}, "route it by other means"}
	case f.Skipped:
		return explanation{why{"Unmanaged", "The Node is outside --route-node-selector, so the controller leaves it alone"}, "label the Node or widen the selector, if it needs a route"}
	case f.Malformed != nil:
		return explanation{whyMalformed(f.node), "delete the Node and register it again: kubectl delete node " + f.Name}
	case len(f.Ranges) == 0 && len(f.Unmanaged) > 0:
		return explanation{why{"Unmanaged", "The Node's ranges are outside --route-ip-families"}, "add their IP family, if they need routes"}
	case len(f.Ranges) == 0:
		return explanation{why{"NoRange", "The Node has no pod range, so there is nothing to route"},
			"check that --allocate-node-cidrs is on and that the cluster CIDR has room: kubectl describe node " + f.Name}
	}
	return explanation{}
}

func (f nodeFacts) routed() explanation {
	switch broken := f.failedCheck(); {
	case f.verdict.Standing != plan.Routed:
		return explanation{}
	case broken.Reason != "":
		return broken
	case f.condition.Status == v1.ConditionFalse:
		return explanation{why: why{reasonReady, f.verdict.Explain()}}
	}
	return explanation{why{"ConditionNotSet", "The route is finished, but the Node's condition does not say so"}, checkController}
}

// deadlocked covers the standings that no write will end.
func (f nodeFacts) deadlocked() explanation {
	e := explanation{why: whyVerdict(f.verdict)}
	switch f.verdict.Standing {
	case plan.Conflict, plan.Held, plan.Elsewhere:
		// The planner's sentence ends in its remedy.
		e.Message, e.Remedy, _ = strings.Cut(e.Message, ": ")
	case plan.NoName:
		e.Remedy = "register the Node again, which gives it new names: kubectl delete node " + f.Name
	case plan.NoTarget, plan.Unknown:
		e.Remedy = "give the Node a spec.providerID and an InternalIP of the range's IP family"
		if failure := cloud.AsError(f.Unresolved); failure != nil && failure.Remedy != "" {
			e.Message, e.Remedy = fmt.Sprintf("The Node's VM is not known: %s", failure.Message), failure.Remedy
		}
	default:
		return explanation{}
	}
	return e
}

func (f nodeFacts) underWay() explanation {
	op := f.operation
	if op.ID == "" || op.Done {
		return explanation{}
	}
	e := explanation{why{"OperationRunning", fmt.Sprintf("The cloud has yet to %s route %s", op.Action, op.RouteName)}, "wait for the operation to end"}
	if slow := f.failedCheck(); slow.Reason != "" {
		e.Remedy = slow.Remedy
	}
	return e
}

// reported passes on what the controller has written on the Node. It knows what
// only a write reveals, such as a full route quota or its own missing permission.
func (f nodeFacts) reported() explanation {
	uninformative := []string{
		"", f.verdict.Explain(), plan.Verdict{Claim: f.verdict.Claim, Standing: plan.Pending}.Explain(),
		"Node created without a route", "RouteController failed to create a route", // the kubelet's and stock's
	}
	if f.condition.Status != v1.ConditionTrue || slices.Contains(uninformative, f.condition.Message) {
		return explanation{}
	}
	message, remedy, found := strings.Cut(f.condition.Message, ". Remedy: ")
	if !found {
		remedy = "remove that cause; the controller then tries again by itself"
	} else if strings.Contains(remedy, "routectl explain") { // the controller is at a loss
		if broken := f.failedCheck(); broken.Reason != "" {
			return broken
		}
		remedy = "run routectl doctor with the controller's credentials, and read the controller's log"
	}
	return explanation{why{"ControllerReports", strings.TrimSuffix(message, ".")}, remedy}
}

// failedCheck ignores findings about all Nodes, which judge our credentials and
// not the controller's.
func (f nodeFacts) failedCheck() explanation {
	for _, finding := range f.findings {
		if finding.Health == cloud.Failed && slices.Contains(finding.Nodes, f.Name) {
			return explanation{why{"CheckFailed", fmt.Sprintf("Check %q found %s", finding.Check, finding.Message)}, finding.Remedy}
		}
	}
	return explanation{}
}

func (f nodeFacts) failedOperation() explanation {
	failure := cloud.AsError(f.operation.Err)
	if failure == nil {
		return explanation{}
	}
	e := explanation{why{"OperationFailed", fmt.Sprintf("The last attempt to %s the route failed: %s", f.operation.Action, failure.Message)}, failure.Remedy}
	if e.Remedy == "" {
		e.Remedy = checkController
	}
	return e
}
