package judge

import (
	"slices"
	"time"

	"github.com/routepace/routepace/cmd/loadtest/internal/figure"
	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/trial"
	"github.com/routepace/routepace/test/fakegce"
)

// insertsFrom returns the inserts that began at a time or later, and did not fail.
func (e evidence) insertsFrom(at time.Duration) []trial.Operation {
	return where(e.record.Operations, func(op trial.Operation) bool { return op.Kind == fakegce.Insert && op.Start >= at && !op.Failed })
}

// measureRecovery times what follows a restart, and the raise of the route quota.
func (e evidence) measureRecovery(figures figure.Set) {
	if at := e.record.Restarted; at > 0 {
		if inserts := e.insertsFrom(at); len(inserts) > 0 {
			figures[figure.AfterRestart] = (inserts[0].Start - at).Seconds()
		}
	}
	if at := e.record.Raised; at > 0 {
		readyAt := readyTimes(e.record)
		var times []time.Duration
		for _, op := range e.insertsFrom(at) {
			if ready, ok := readyAt[op.VM]; ok {
				times = append(times, ready-at)
			}
		}
		if len(times) > 0 {
			figures[figure.AfterRaise] = slices.Min(times).Seconds()
		}
	}
}

// measureDrift needs a run that has converged. A loss counts from the end of its
// delete, and is noticed when the Node is marked or the insert is sent.
func (e evidence) measureDrift(figures figure.Set) {
	if len(e.record.Drift) == 0 {
		return
	}
	noticed := map[string]time.Duration{}
	notice := func(node string, at time.Duration) {
		if earlier, ok := noticed[node]; !ok || at < earlier {
			noticed[node] = at
		}
	}
	var repaired time.Duration
	for _, op := range e.insertsFrom(0) {
		notice(op.VM, op.Start)
		repaired = max(repaired, min(op.End, e.record.End))
	}
	for _, condition := range e.record.Conditions {
		notice(condition.Node, condition.At)
		repaired = max(repaired, condition.At)
	}

	firstLoss, slowest := scenario.Never, time.Duration(0)
	for _, op := range e.record.Drift {
		firstLoss, slowest = min(firstLoss, op.End), max(slowest, noticed[op.VM]-op.End)
	}
	if e.scenario.Story == scenario.MassDrift {
		figures[figure.DriftRepaired] = (repaired - firstLoss).Seconds()
		return
	}
	figures[figure.DriftNoticed] = slowest.Seconds()
	figures[figure.DriftExplained] = float64(e.record.NodesTold) / float64(len(e.record.Drift))
}
