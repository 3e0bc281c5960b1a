package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// ordinaryWait is how long a Node may wait with nothing wrong: a delete and an
// insert, each as slow as the "operations" check lets it be.
const ordinaryWait = 2 * time.Minute

// passing holds the reasons that end by themselves.
var passing = []string{standingCodes[plan.Pending], standingCodes[plan.Blocked], standingCodes[plan.Shared], reasonRunning, reasonNotSet, reasonNoRange}

// particulars matches the words that tell one Node's message from the next's:
// ranges, names of routes and VMs, ages and counts.
var particulars = regexp.MustCompile(`\S*\d\S*`)

// waitingGroup is the Nodes that are not ready for one cause.
type waitingGroup struct {
	// The explanation is that of the first Node.
	explanation
	nodes  []string
	oldest time.Time
}

// checkConditions gives one check for each cause that keeps Nodes from being ready.
func checkConditions(facts []nodeFacts) []checkInfo {
	groups := map[explanation]*waitingGroup{}
	for _, f := range facts {
		e := f.explain()
		unmarked := f.condition.Status != v1.ConditionTrue
		if e.Reason == reasonReady || e.Reason == reasonUnmanaged || unmarked && f.verdict.Standing == "" && f.Malformed == nil {
			continue
		}
		key := explanation{Cause: e.Cause}
		if e.Cause == "" { // stock and earlier releases give only words
			key.why = why{e.Reason, particulars.ReplaceAllString(strings.ReplaceAll(e.Message, f.Name, "0"), "")}
		}
		since := cmp.Or(f.condition.LastTransitionTime.Time, f.Created)
		if groups[key] == nil {
			groups[key] = &waitingGroup{explanation: e, oldest: since}
		}
		g := groups[key]
		if g.nodes = append(g.nodes, f.Name); since.Before(g.oldest) {
			g.oldest = since
		}
	}
	var checks []checkInfo
	for _, g := range slices.SortedFunc(maps.Values(groups), func(a, b *waitingGroup) int {
		return cmp.Or(len(b.nodes)-len(a.nodes), cmp.Compare(a.nodes[0], b.nodes[0]))
	}) {
		check := checkInfo{Name: "conditions", Result: cloud.Failed, Remedy: g.Remedy, Nodes: g.nodes, Reason: g.Reason, Cause: g.Cause,
			Message: fmt.Sprintf("%s not ready, for up to %s, such as %s: %s", count(len(g.nodes), "Node"), age(g.oldest), g.nodes[0], g.Message)}
		if slices.Contains(passing, g.Reason) && time.Since(g.oldest) < ordinaryWait {
			check.Result = cloud.Warned
		}
		checks = append(checks, check)
	}
	return checks
}
