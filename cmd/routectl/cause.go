package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cause"
	"github.com/routepace/routepace/internal/printable"
)

// explanation says why a Node is ready or not.
type explanation struct {
	why
	// Cause is set where the controller or the cloud has given the kind of a failure.
	Cause  cause.Kind `json:"cause,omitempty"`
	Remedy string     `json:"remedy,omitempty"`
}

func because(reason, message, remedy string) explanation {
	return explanation{why: why{reason, message}, Remedy: remedy}
}

// The reasons that more than one place knows.
const (
	reasonReady     = "Ready"
	reasonUnmanaged = "Unmanaged"
	reasonNoRange   = "NoRange"
	reasonRunning   = "OperationRunning"
	reasonNotSet    = "ConditionNotSet"
)

const checkController = "if this lasts, check that a route controller with this --cluster-name is running, and read its log"

// nodeFacts is everything that bears on one Node.
type nodeFacts struct {
	*node
	// verdict is on its worst range, or zero if the routes are not known.
	verdict plan.Verdict
	// operation is the latest on the route that this range waits for.
	operation cloud.Operation
	findings  []cloud.Finding
	leader    leaderInfo
}

// facts returns those of each Node, in order.
func (s *snapshot) facts(leader leaderInfo) []nodeFacts {
	verdicts := map[*plan.Node]plan.Verdict{}
	for _, v := range s.rules.Decide(s.input()).Verdicts {
		verdicts[v.Node] = cause.Worse(verdicts[v.Node], v)
	}
	facts := make([]nodeFacts, len(s.nodes))
	for i, n := range s.nodes {
		v := verdicts[&n.Node]
		facts[i] = nodeFacts{node: n, verdict: v, operation: s.Latest[cmp.Or(cause.InTheWay(v), v.Route.Name)], leader: leader}
	}
	return facts
}

// explain gives the first cause that applies, from the most certain down.
func (f nodeFacts) explain() explanation {
	for _, try := range []func() explanation{f.unroutable, f.routed, f.deadlocked, f.underWay, f.reported, f.failedCheck, f.failedOperation} {
		if e := try(); e.Reason != "" {
			return e
		}
	}
	e := explanation{why: why{standingCodes[plan.Pending], "The Node waits for its route"}, Remedy: f.thenTheController("")}
	if f.verdict.Standing != "" {
		e.why = whyVerdict(f.verdict)
	}
	if f.condition.Status == v1.ConditionFalse {
		e.Message += ", although the Node's condition says that its network works"
	}
	return e
}

// thenTheController completes a remedy, if any, after which the controller has to act.
func (f nodeFacts) thenTheController(remedy string) string {
	if f.leader.State != leaderless {
		return cmp.Or(remedy, checkController)
	}
	if remedy != "" {
		remedy = ". Besides, " + remedy
	}
	return "nothing will change while no controller leads, so " + startController + remedy
}

func (f nodeFacts) unroutable() explanation {
	switch name := printable.Word(f.Name); {
	case errors.Is(f.Unresolved, cloud.ErrForeignNode):
		return because(reasonUnmanaged, "The Node is another cloud's, so the controller leaves it alone", "route it by other means")
	case f.Skipped:
		return because(reasonUnmanaged, "The Node is outside --route-node-selector, so the controller leaves it alone", "label the Node or widen the selector, if it needs a route")
	case f.Malformed != nil:
		return explanation{why: whyMalformed(f.node), Remedy: "delete the Node, which takes its pods with it, and register it again: kubectl delete node " + name}
	case len(f.Ranges) == 0 && len(f.Unmanaged) > 0:
		return because(reasonUnmanaged, "The Node's ranges are outside --route-ip-families", "add their IP family, if they need routes")
	case len(f.Ranges) == 0:
		return because(reasonNoRange, "The Node has no pod range, so there is nothing to route",
			"check that --allocate-node-cidrs is on and that the cluster CIDR has room: kubectl describe node "+name)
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
		return because(reasonReady, f.verdict.Explain(), "")
	}
	return because(reasonNotSet, "The route is finished, but the Node's condition does not say so", f.thenTheController(""))
}

// deadlocked covers the standings that no write will end.
func (f nodeFacts) deadlocked() explanation {
	e := explanation{why: whyVerdict(f.verdict)}
	switch f.verdict.Standing {
	case plan.Conflict, plan.Held, plan.Elsewhere:
		c := cause.OfVerdict(f.verdict)
		e.Message, e.Remedy = c.Message, c.Remedy
	case plan.NoName:
		e.Remedy = "register the Node again, which gives it new names and takes its pods with it: kubectl delete node " + printable.Word(f.Name)
	case plan.NoTarget, plan.Unknown:
		e.Remedy = "give the Node a spec.providerID and an InternalIP of the range's IP family"
		if failure := cloud.AsError(f.Unresolved); failure != nil && failure.Remedy != "" {
			e.Message, e.Remedy, e.Cause = "The Node's VM is not known: "+failure.Message, failure.Remedy, cause.Kind(failure.Kind)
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
	return because(reasonRunning, fmt.Sprintf("The cloud has yet to %s route %s", op.Action, op.RouteName),
		f.thenTheController(cmp.Or(f.failedCheck().Remedy, "wait for the operation to end")))
}

// reported passes on what the controller has written on the Node. It knows what
// only a write reveals, such as a full route quota or its own missing permission.
func (f nodeFacts) reported() explanation {
	uninformative := []string{"", "Node created without a route", "RouteController failed to create a route"} // the kubelet's and stock's
	for _, claim := range f.Claims() {
		uninformative = append(uninformative, plan.Verdict{Claim: claim, Standing: plan.Pending}.Explain())
	}
	c := cause.Parse(f.condition.Message)
	if f.condition.Status != v1.ConditionTrue || slices.Contains(uninformative, c.Message) || c.Message == f.verdict.Explain() {
		return explanation{}
	}
	e := explanation{why: why{"ControllerReports", strings.TrimSuffix(c.Message, ".")}, Cause: c.Kind}
	switch broken := f.failedCheck(); {
	case c.Kind == cause.Stalled && broken.Reason != "":
		return broken
	case c.Kind == cause.Stalled, c.Remedy == "":
		e.Remedy = cmp.Or(broken.Remedy, "remove that cause; the controller's log, and routectl doctor with its credentials, may say more")
	default: // a kubelet can write there too, so the advice is not given as ours
		e.Remedy = "the condition advises: " + c.Remedy
	}
	if f.leader.State == leaderless {
		e.Message = "No controller leads, so this may be out of date: " + e.Message
	}
	e.Remedy = f.thenTheController(e.Remedy)
	return e
}

// failedCheck ignores findings about all Nodes, which judge our credentials and
// not the controller's.
func (f nodeFacts) failedCheck() explanation {
	for _, finding := range f.findings {
		if finding.Health == cloud.Failed && slices.Contains(finding.Nodes, f.Name) {
			return because("CheckFailed", fmt.Sprintf("Check %q found %s", finding.Check, finding.Message), finding.Remedy)
		}
	}
	return explanation{}
}

func (f nodeFacts) failedOperation() explanation {
	failure := cloud.AsError(f.operation.Err)
	if failure == nil {
		return explanation{}
	}
	message := fmt.Sprintf("The last attempt to %s the route, %s ago, failed: %s", f.operation.Action, age(f.operation.Started), failure.Message)
	return explanation{why{"OperationFailed", message}, cause.Kind(failure.Kind), f.thenTheController(failure.Remedy)}
}
