package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain NODE",
		Short: "Say why a Node's network is not ready, and what to do",
		Long: `Show a Node's ranges, VM, routes, running operations and condition, and say why its
network is not ready and what to do. It only reads.`,
		Example: "  routectl explain worker-7 --project acme --network main --cluster-name prod",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one Node: routectl explain NODE")
			}
			return nil
		},
		ValidArgsFunction: a.completeNodes,
		RunE:              a.action(a.explain),
	}
}

func (a *app) explain(ctx context.Context, args []string) error {
	rules, err := a.lenientRules()
	if err != nil {
		return err
	}
	s, err := a.surveyor(ctx, rules)
	if err != nil {
		return err
	}
	snap, err := s.survey(ctx)
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(strings.TrimPrefix(args[0], "node/"), "nodes/") // as kubectl's -o name prints it
	i := slices.IndexFunc(snap.nodes, func(n *node) bool { return n.Name == name })
	if i < 0 {
		return fmt.Errorf("%s has no Node named %q", s.kube.host, name)
	}
	n := snap.nodes[i]
	var findings []cloud.Finding
	if len(n.Ranges) > 0 {
		findings = s.cloud.Diagnose(ctx, cloud.Cluster{Nodes: []cloud.ClusterNode{{Node: n.Node.Node, Ranges: n.Ranges}}})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return a.print(reportNode(snap, n, findings))
}

type nodeReport struct {
	header
	Node       string         `json:"node"`
	ProviderID string         `json:"providerID,omitempty"`
	VM         cloud.VM       `json:"vm,omitempty"`
	Addresses  []netip.Addr   `json:"addresses"`
	Ranges     []rangeInfo    `json:"ranges"`
	Condition  *conditionInfo `json:"condition,omitempty"`
	Ready      bool           `json:"ready"`
	explanation
	Warnings []string `json:"warnings"`
}

type rangeInfo struct {
	Range netip.Prefix `json:"range"`
	why
	// Routes holds every route of ours that covers any of the range.
	Routes     []routeInfo     `json:"routes"`
	Operations []operationInfo `json:"operations"`
}

type conditionInfo struct {
	Status  v1.ConditionStatus `json:"status"`
	Reason  string             `json:"reason"`
	Message string             `json:"message"`
	Since   time.Time          `json:"since,omitzero"`
}

func reportNode(s *snapshot, n *node, findings []cloud.Finding) *nodeReport {
	r := &nodeReport{
		header: headerOf("Explanation"), Node: n.Name, ProviderID: n.ProviderID, VM: n.Target.VM,
		Addresses: orEmpty(n.Target.Addresses), Ranges: []rangeInfo{}, Warnings: orEmpty(s.warnings),
	}
	if c := n.condition; c.Type != "" {
		r.Condition = &conditionInfo{Status: c.Status, Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime.UTC()}
	}
	in := s.input()
	verdicts := s.rules.Decide(in).Verdicts
	facts := nodeFacts{node: n, findings: findings}
	for _, claim := range n.Claims() {
		info := rangeInfo{Range: claim.Range, why: why{"Unmanaged", "Routing this range is not the controller's job"}, Routes: []routeInfo{}, Operations: []operationInfo{}}
		if i := slices.IndexFunc(verdicts, func(v plan.Verdict) bool { return v.Claim == claim }); i >= 0 {
			info.why = whyVerdict(verdicts[i])
			facts.note(verdicts[i], s.operations)
		}
		for _, route := range in.Routes {
			if !route.Range.Overlaps(claim.Range) {
				continue
			}
			if info.Routes = append(info.Routes, describeRoute(route.Route)); route.State != plan.Finished {
				info.Operations = append(info.Operations, describeOperation(s.operations[route.Name]))
			}
		}
		r.Ranges = append(r.Ranges, info)
	}
	r.explanation = facts.explain()
	r.Ready = r.Reason == reasonReady
	return r
}

func (r *nodeReport) writeText(w io.Writer) {
	line := func(label, format string, args ...any) {
		fmt.Fprintf(w, "%-14s%s\n", label+":", fmt.Sprintf(format, args...))
	}
	line("Node", "%s", r.Node)
	line("VM", "%s", r.vmText())
	if len(r.Ranges) == 0 {
		line("Range", none)
	}
	for _, info := range r.Ranges {
		line("Range", "%s (%s)", info.Range, info.Reason)
		if len(info.Routes) == 0 {
			line("  Route", none)
		}
		for _, route := range info.Routes {
			line("  Route", "%s", strings.TrimSpace(fmt.Sprintf("%s: %s to %s %s", route.Name, route.Range, route.nextHop(), route.Warning)))
		}
		if len(info.Operations) == 0 {
			line("  Operation", none)
		}
		for _, op := range info.Operations {
			line("  Operation", "%s: %s, running for %s", op.Name, op.Action, op.age())
		}
	}
	if c := r.Condition; c != nil {
		line("Condition", "NetworkUnavailable=%s (%s) %s", c.Status, c.Reason, c.Message)
	} else {
		line("Condition", none)
	}
	writeWarnings(w, r.Warnings)
	verdict := "Not ready"
	if r.Ready {
		verdict = "Ready"
	}
	fmt.Fprintf(w, "\n%s: %s.\n", verdict, r.Message)
	if r.Remedy != "" {
		fmt.Fprintf(w, "What to do: %s\n", r.Remedy)
	}
}

func (r *nodeReport) vmText() string {
	if r.VM == "" && len(r.Addresses) > 0 {
		return fmt.Sprintf("%s, reached by address %v", cmp.Or(r.ProviderID, "<unnamed>"), r.Addresses)
	}
	return cmp.Or(string(r.VM), r.ProviderID, "<unknown>")
}
