package judge

import (
	"slices"
	"time"

	"github.com/routepace/routepace/cmd/loadtest/internal/figure"
	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/trial"
	"github.com/routepace/routepace/test/fakegce"
)

// AcceptedWrites returns everyone's writes that the cloud did not refuse.
func AcceptedWrites(record *trial.Record) []trial.Call {
	return where(record.Calls, func(call trial.Call) bool { return call.Group == fakegce.GlobalWrites && !call.Refused })
}

func (e evidence) measureSharing(figures figure.Set) {
	s := e.scenario
	if !s.SharesWrites() {
		return
	}
	var minutes []Point
	var last, pause time.Duration
	for _, write := range AcceptedWrites(e.record) {
		minutes = append(minutes, Point{write.Minute, write.Tokens})
		if write.Caller != fakegce.Neighbour {
			last, pause = write.At, max(pause, write.At-last)
		}
	}
	figures[figure.ProjectPeak] = float64(totals(minutes).Peak()) / float64(s.Quotas.Writes)
	if 60*s.Neighbour.Writes < float64(s.Quotas.Writes) {
		return
	}
	if len(e.leftovers()) > 0 {
		pause = max(pause, e.record.End-last)
	}
	figures[figure.LongestPause], figures[figure.NeighbourNamed] = pause.Seconds(), float64(e.record.NeighbourNamed)
}

// measureOrder is given the time at which each cluster finished.
func (e evidence) measureOrder(figures figure.Set, ends map[string]time.Duration) {
	clusters := e.scenario.Clusters
	if !slices.ContainsFunc(clusters, func(c scenario.Cluster) bool { return c.Size != clusters[0].Size }) {
		return
	}
	figures[figure.OutOfOrder] = 0
	for i, small := range clusters {
		for j, large := range clusters {
			if large.Size > small.Size && ends[scenario.ClusterName(j)] < ends[scenario.ClusterName(i)] {
				figures[figure.OutOfOrder]++
				break
			}
		}
	}
}
