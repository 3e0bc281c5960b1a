package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/ratelimit"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, credentials, permissions, network and Nodes",
		Long: `Check everything that routes depend on, and give a remedy for each fault. It only reads.
It judges the credentials that it runs with: to judge the controller's, run it where
the controller runs, with the same --cloud-config.

The exit code is 0 if no check failed, 2 if one did, and 1 on error.`,
		Example: "  routectl doctor --project acme --network main --cluster-name prod --cluster-cidr 10.64.0.0/12",
		Args:    cobra.NoArgs,
		RunE:    a.action(a.doctor),
	}
}

func (a *app) doctor(ctx context.Context, _ []string) error {
	rules, err := a.lenientRules()
	if err != nil {
		return err
	}
	if a.settings.ClusterCIDR == "" {
		rules.ClusterCIDRs = nil
	}
	nodes, reach := a.checkAPIServer(ctx)
	budgets := budgetsOf(a.settings.Limits)
	findings := slices.Concat([]cloud.Finding{reach}, a.checkCloud(ctx, rules, nodes, reach.Health == cloud.Passed), []cloud.Finding{budgets.check()})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r := &doctorReport{header: headerOf("Diagnosis"), Healthy: true, Budgets: budgets}
	for _, f := range findings {
		r.Healthy = r.Healthy && f.Health != cloud.Failed
		r.Checks = append(r.Checks, checkInfo{Name: f.Check, Result: f.Health, Message: f.Message, Remedy: a.remedy(f.Remedy), Nodes: orEmpty(f.Nodes)})
	}
	return a.answer(r, r.Healthy)
}

func (a *app) checkAPIServer(ctx context.Context) ([]v1.Node, cloud.Finding) {
	failed := func(err error, remedy string) cloud.Finding {
		return cloud.Finding{Check: "api-server", Health: cloud.Failed, Message: err.Error(), Remedy: remedy}
	}
	server, err := a.apiServer()
	if err != nil {
		return nil, failed(err, "choose a cluster: kubectl config get-contexts")
	}
	switch nodes, err := server.listNodes(ctx); {
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return nil, failed(err, "use an account that may list Nodes: kubectl auth can-i list nodes")
	case err != nil:
		return nil, failed(err, "check the kubeconfig and the way to the API server: kubectl cluster-info")
	default:
		return nodes, cloud.Finding{Check: "api-server", Health: cloud.Passed, Message: fmt.Sprintf("%s lists %s", server.host, count(len(nodes), "Node"))}
	}
}

func (a *app) checkCloud(ctx context.Context, rules plan.Rules, nodes []v1.Node, nodesKnown bool) []cloud.Finding {
	provider, err := a.provider(ctx)
	if err != nil {
		return []cloud.Finding{
			{Check: "config", Health: cloud.Failed, Message: err.Error(), Remedy: "correct it, or leave out --cloud-config and give --project and --network"},
			{Check: "api", Health: cloud.Skipped, Message: "this and the provider's other checks need a usable config"},
		}
	}
	target := provider.Target
	if err := provider.Connect(ctx); err != nil { // Diagnose reports it
		target = func(cloud.Node) (cloud.Target, error) { return cloud.Target{}, err }
	}
	cluster := cloud.Cluster{CIDRs: rules.ClusterCIDRs, NodesUnknown: !nodesKnown}
	for i := range nodes {
		n := rules.Node(&nodes[i], target)
		cluster.Unmanaged = append(cluster.Unmanaged, n.Unmanaged...)
		if !n.Skipped {
			cluster.Nodes = append(cluster.Nodes, cloud.ClusterNode{Node: n.Node, Ranges: n.Ranges})
		}
	}
	findings := provider.Diagnose(ctx, cluster)
	for i, f := range findings {
		if f.Check == "location" && f.Health == cloud.Failed && a.guessingLocation() {
			findings[i].Remedy = giveLocation
		}
	}
	return findings
}

type doctorReport struct {
	header
	Healthy bool        `json:"healthy"`
	Checks  []checkInfo `json:"checks"`
	Budgets budgetInfo  `json:"budgets"`
}

type checkInfo struct {
	Name    string       `json:"name"`
	Result  cloud.Health `json:"result"`
	Message string       `json:"message"`
	Remedy  string       `json:"remedy,omitempty"`
	Nodes   []string     `json:"nodes"`
}

// budgetInfo is the most that one process can spend, bursts included.
type budgetInfo struct {
	ReadsPerMinute  float64 `json:"readsPerMinute"`
	PollsPerMinute  float64 `json:"pollsPerMinute"`
	WritesPerMinute float64 `json:"writesPerMinute"`
	MaxInFlight     int     `json:"maxInFlight"`
}

func budgetsOf(limits ratelimit.Config) budgetInfo {
	perMinute := func(budget ratelimit.Budget) float64 { return math.Round(budget.Tokens(time.Minute)) }
	return budgetInfo{perMinute(limits.Read), perMinute(limits.Poll), perMinute(limits.Write), limits.MaxInFlight}
}

// publishedQuota is the last default that Google published, for reads and for writes.
const publishedQuota = 1500

func (b budgetInfo) check() cloud.Finding {
	reads := b.ReadsPerMinute + b.PollsPerMinute
	f := cloud.Finding{Check: "budgets", Health: cloud.Passed, Message: fmt.Sprintf(
		"at most %.0f read tokens (%.0f of them polls) and %.0f writes a minute, and %s at once",
		reads, b.PollsPerMinute, b.WritesPerMinute, count(b.MaxInFlight, "operation"))}
	if max(reads, b.WritesPerMinute) > publishedQuota {
		f.Health = cloud.Warned
		f.Message += fmt.Sprintf(", which is more than the last published default quota of %d a minute", publishedQuota)
		f.Remedy = "compare with the project's quotas, which all its clusters share, or lower the --route-*-qps flags"
	}
	return f
}

func (r *doctorReport) writeText(w io.Writer) {
	width, tally := 0, map[cloud.Health]int{}
	for _, check := range r.Checks {
		width = max(width, len(check.Name))
		tally[check.Result]++
	}
	for _, check := range r.Checks {
		label := string(check.Result)
		if check.Result == cloud.Failed {
			label = "FAILED"
		}
		fmt.Fprintf(w, "%-8s %-*s  %s\n", label, width, check.Name, check.Message)
		if check.Remedy != "" {
			fmt.Fprintf(w, "%-8s %-*s  Remedy: %s\n", "", width, "", check.Remedy)
		}
	}
	fmt.Fprintf(w, "\n%d ok, %s, %d failed, %d skipped.\n", tally[cloud.Passed], count(tally[cloud.Warned], "warning"), tally[cloud.Failed], tally[cloud.Skipped])
}
