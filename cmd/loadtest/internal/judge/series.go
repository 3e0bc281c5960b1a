package judge

import (
	"cmp"
	"slices"
	"time"

	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/trial"
	"github.com/routepace/routepace/test/fakegce"
)

// Point is a value that holds from At until the next point.
type Point struct {
	At    time.Duration
	Value int
}

// Series is a step function of time, which is zero before its first point.
type Series []Point

// Peak returns the highest value.
func (s Series) Peak() int {
	peak := 0
	for _, point := range s {
		peak = max(peak, point.Value)
	}
	return peak
}

// totals adds up the values of each instant.
func totals(points []Point) Series {
	slices.SortFunc(points, func(a, b Point) int { return cmp.Compare(a.At, b.At) })
	var series Series
	for _, point := range points {
		if last := len(series) - 1; last >= 0 && series[last].At == point.At {
			series[last].Value += point.Value
		} else {
			series = append(series, point)
		}
	}
	return series
}

// running returns the sum of the changes so far.
func running(changes []Point) Series {
	series := totals(changes)
	for i := 1; i < len(series); i++ {
		series[i].Value += series[i-1].Value
	}
	return series
}

// NodesReady counts the nodes that have become ready.
func NodesReady(record *trial.Record) Series {
	var changes []Point
	for _, at := range readyTimes(record) {
		changes = append(changes, Point{at, 1})
	}
	return running(changes)
}

// InFlight counts the running operations.
func InFlight(operations []trial.Operation) Series {
	var changes []Point
	for _, op := range operations {
		changes = append(changes, Point{op.Start, 1})
		if op.End != scenario.Never {
			changes = append(changes, Point{op.End, -1})
		}
	}
	return running(changes)
}

// TokensAMinute returns what the controllers asked of a quota in each of its
// minutes, refused calls included.
func TokensAMinute(calls []trial.Call, group fakegce.QuotaGroup) Series {
	var points []Point
	for _, call := range calls {
		if call.Caller != fakegce.Neighbour && (call.Group == group || group == fakegce.SharedQuota) {
			points = append(points, Point{call.Minute, call.Tokens})
		}
	}
	return totals(points)
}

// readyTimes returns when each node first became ready.
func readyTimes(record *trial.Record) map[string]time.Duration {
	times := map[string]time.Duration{}
	for _, condition := range record.Conditions {
		if _, seen := times[condition.Node]; condition.Ready && !seen {
			times[condition.Node] = condition.At
		}
	}
	return times
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
