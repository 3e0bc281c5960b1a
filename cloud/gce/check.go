package gce

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/internal/printable"
)

var _ cloud.Diagnoser = (*Provider)(nil)

// Diagnose implements [cloud.Diagnoser]. Every check gives at least one finding,
// and they come in a fixed order: causes before their effects.
func (p *Provider) Diagnose(ctx context.Context, cluster cloud.Cluster) []cloud.Finding {
	cluster.Nodes = slices.SortedFunc(slices.Values(cluster.Nodes), func(a, b cloud.ClusterNode) int { return cmp.Compare(a.Name, b.Name) })
	return p.examine(ctx, cluster).findings()
}

// A prerequisite returns why a check cannot run, or "".
type prerequisite func() string

func (e *examination) findings() []cloud.Finding {
	needs := func(all ...prerequisite) []prerequisite { return all }
	checks := []struct {
		name  string
		needs []prerequisite
		run   func() []cloud.Finding
	}{
		{"config", nil, e.checkConfig},
		{"credentials", nil, e.checkCredentials},
		{"location", nil, e.checkLocation},
		{"api", needs(e.needSite), e.checkAPI},
		{"routes.list", needs(e.needAPI), e.checkRoutesList},
		{"routes.get", needs(e.needAPI), e.checkRoutesGet},
		{"routes.create", needs(e.needAPI), e.checkRoutesCreate},
		{"routes.delete", needs(e.needAPI), e.checkRoutesDelete},
		{"globalOperations.get", needs(e.needAPI), e.checkOperationsGet},
		{"globalOperations.list", needs(e.needAPI), e.checkOperationsList},
		{"instances.list", needs(e.needAPI), e.checkInstancesList},
		{"subnetworks.list", needs(e.needAPI), e.checkSubnetworksList},
		{"network", needs(e.needAPI), e.checkNetwork},
		{"cluster-name", needs(e.needNodes, e.needAPI, e.needRoutes), e.checkClusterName},
		{"node-ranges", needs(e.needNodes), e.checkNodeRanges},
		{"cluster-cidr", needs(e.needNodes), e.checkClusterCIDR},
		{"subnets", needs(e.needAPI, e.needSubnets), e.checkSubnets},
		{"node-vms", needs(e.needNodes, e.needAPI), e.checkNodeVMs},
		{"forwarding", needs(e.needNodes, e.needAPI), e.checkForwarding},
		{"shadowing", needs(e.needNodes, e.needAPI, e.needRoutes), e.checkShadowing},
		{"orphans", needs(e.needNodes, e.needAPI, e.needRoutes), e.checkOrphans},
		{"operations", needs(e.needAPI, e.needOperations), e.checkOperations},
		{"stock", needs(e.needNodes, e.needAPI), e.checkStock},
	}
	var all []cloud.Finding
	for _, check := range checks {
		lack := ""
		for _, need := range check.needs {
			lack = cmp.Or(lack, need())
		}
		found := checkSkipped(lack)
		if lack == "" {
			found = check.run()
		}
		for _, finding := range found {
			finding.Check, finding.Message, finding.Remedy = check.name, printable.Line(finding.Message), printable.Line(finding.Remedy)
			all = append(all, finding)
		}
	}
	return all
}

func (e *examination) needSite() string {
	return cmp.Or(lacking(e.tokenErr != nil, "there is no access token"), lacking(e.site == nil, "the project and the network are not known"))
}

func (e *examination) needAPI() string {
	return cmp.Or(e.needSite(), lacking(e.outage() != nil, "the API cannot be used"))
}

func (e *examination) needNodes() string {
	return lacking(e.cluster.NodesUnknown, "the Nodes could not be read")
}

func (e *examination) needRoutes() string {
	return lacking(e.routesErr != nil, "the routes could not be listed")
}

func (e *examination) needSubnets() string {
	return lacking(e.subnetsErr != nil && e.routesErr != nil, "neither the subnets nor their routes could be listed")
}

func (e *examination) needOperations() string {
	return lacking(e.operationsErr != nil, "the operations could not be listed")
}

func lacking(lacks bool, why string) string {
	if lacks {
		return why
	}
	return ""
}

func checkPassed(format string, args ...any) []cloud.Finding {
	return []cloud.Finding{{Health: cloud.Passed, Message: fmt.Sprintf(format, args...)}}
}

func checkSkipped(why string) []cloud.Finding {
	return []cloud.Finding{{Health: cloud.Skipped, Message: why}}
}

// checkErred reports an error, with its own remedy if it has one.
func checkErred(health cloud.Health, err error, remedy string) []cloud.Finding {
	failure := cloud.AsError(err)
	return []cloud.Finding{{Health: health, Message: failure.Message, Remedy: cmp.Or(failure.Remedy, remedy)}}
}

// culprits gathers the cases of one fault, to report them as one finding.
type culprits struct {
	health cloud.Health
	// fault is a heading that suits one case or many.
	fault string
	// remedy is that of the first case.
	remedy string
	cases  []string
	nodes  []string
}

// maxExamples keeps a finding short enough for a Node's condition.
const maxExamples = 3

// add records a case. Node is empty if it concerns none.
func (c *culprits) add(node, example, remedy string) {
	c.cases, c.remedy = append(c.cases, example), cmp.Or(c.remedy, remedy)
	if node != "" {
		c.nodes = append(c.nodes, node)
	}
}

// orPassed returns a finding for each fault that has cases, or else passed.
func orPassed(passed []cloud.Finding, faults ...*culprits) []cloud.Finding {
	var findings []cloud.Finding
	for _, c := range faults {
		if len(c.cases) == 0 {
			continue
		}
		message := c.fault + ": " + strings.Join(c.cases[:min(len(c.cases), maxExamples)], ", ")
		if more := len(c.cases) - maxExamples; more > 0 {
			message += fmt.Sprintf(" and %d more", more)
		}
		slices.Sort(c.nodes)
		findings = append(findings, cloud.Finding{Health: c.health, Message: message, Remedy: c.remedy, Nodes: slices.Compact(c.nodes)})
	}
	if len(findings) == 0 {
		return passed
	}
	return findings
}
