package main

import (
	"net/netip"
	"strings"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

type routeInfo struct {
	Name    string       `json:"name"`
	Range   netip.Prefix `json:"range"`
	VM      cloud.VM     `json:"nextHopVM,omitempty"`
	Address netip.Addr   `json:"nextHopAddress,omitzero"`
	Warning string       `json:"warning,omitempty"`
}

var warningCodes = map[cloud.Warning]string{
	cloud.VMGone:          "VMGone",
	cloud.VMStopped:       "VMStopped",
	cloud.VMCannotForward: "VMCannotForward",
	cloud.VMOffNetwork:    "VMOffNetwork",
}

func describeRoute(route cloud.Route) routeInfo {
	return routeInfo{Name: route.Name, Range: route.Range, VM: route.NextHop.VM, Address: route.NextHop.Address, Warning: warningCodes[route.Warning]}
}

// nextHop is short enough for a table: ZONE/NAME, or an address.
func (r routeInfo) nextHop() string {
	hop := cloud.NextHop{VM: r.VM, Address: r.Address}.String()
	return strings.Replace(strings.TrimPrefix(hop, "zones/"), "/instances/", "/", 1)
}

type operationInfo struct {
	Name    string       `json:"name"`
	Action  cloud.Action `json:"action"`
	Route   string       `json:"route"`
	Started time.Time    `json:"started,omitzero"`
}

func describeOperation(op cloud.Operation) operationInfo {
	return operationInfo{Name: op.ID, Action: op.Action, Route: op.RouteName, Started: op.Started}
}

// why is a code for programs, and a sentence for people that may change.
type why struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

var reasonCodes = map[plan.Reason]string{
	plan.Missing:        "Missing",
	plan.Orphaned:       "Orphaned",
	plan.InTheWay:       "InTheWay",
	plan.YoungerNode:    "YoungerNode",
	plan.UnmanagedNode:  "UnmanagedNode",
	plan.OutsideCluster: "OutsideCluster",
}

func whyStep(reason plan.Reason) why { return why{reasonCodes[reason], string(reason)} }

var standingCodes = map[plan.Standing]string{
	plan.Routed:    "Routed",
	plan.Shared:    "Shared",
	plan.Unknown:   "Unknown",
	plan.Elsewhere: "Elsewhere",
	plan.Pending:   "Pending",
	plan.Blocked:   "Blocked",
	plan.Held:      "Held",
	plan.Conflict:  "Conflict",
	plan.NoTarget:  "NoTarget",
	plan.NoName:    "NoName",
}

func whyVerdict(verdict plan.Verdict) why {
	message := verdict.Explain()
	if verdict.Standing == plan.Unknown && verdict.Node.Unresolved != nil {
		message += ": " + verdict.Node.Unresolved.Error()
	}
	return why{standingCodes[verdict.Standing], message}
}

func whyMalformed(n *node) why { return why{"MalformedRange", "The Node's " + n.Malformed.Error()} }
