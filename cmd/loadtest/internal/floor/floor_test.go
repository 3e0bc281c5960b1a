package floor

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/routepace/routepace/ratelimit"
)

func TestReplay(t *testing.T) {
	const s = time.Second
	ample := ratelimit.Budget{QPS: 1000, Burst: 1000}
	insert, remove := Operation{Takes: 10 * s}, Operation{Delete: true, Takes: 10 * s}
	tests := map[string]struct {
		operations []Operation
		limits     Limits
		starts     []time.Duration
	}{
		"the burst, then the rate": {
			operations: slices.Repeat([]Operation{insert}, 4),
			limits:     Limits{Writes: ratelimit.Budget{QPS: 0.5, Burst: 2}, Slots: 9},
			starts:     []time.Duration{0, 0, 2 * s, 4 * s},
		},
		"a rest saves no more than the burst": {
			operations: append([]Operation{insert}, slices.Repeat([]Operation{{Due: 100 * s}}, 3)...),
			limits:     Limits{Writes: ratelimit.Budget{QPS: 1, Burst: 2}, Slots: 9},
			starts:     []time.Duration{0, 100 * s, 100 * s, 101 * s},
		},
		"the tighter of two buckets": {
			operations: slices.Repeat([]Operation{insert}, 4),
			limits:     Limits{Writes: ratelimit.Budget{QPS: 1, Burst: 1}, Project: ratelimit.Budget{QPS: 0.25, Burst: 2}, Slots: 9},
			starts:     []time.Duration{0, s, 4 * s, 8 * s},
		},
		"a route quota that is raised": {
			operations: []Operation{insert, insert},
			limits:     Limits{Writes: ample, Slots: 9, RouteQuota: 1, RaisedAt: 99 * s},
			starts:     []time.Duration{0, 99 * s},
		},
		"a restart fills the bucket": {
			operations: slices.Repeat([]Operation{insert}, 3),
			limits:     Limits{Writes: ratelimit.Budget{QPS: 0.1, Burst: 1}, Slots: 9, RestartAt: s},
			starts:     []time.Duration{0, s, 11 * s},
		},
		"the first slot to come free": {
			operations: []Operation{insert, {Takes: 3 * s}, insert, insert},
			limits:     Limits{Writes: ample, Slots: 2},
			starts:     []time.Duration{0, 0, 3 * s, 10 * s},
		},
		"the write quota comes back with the minute": {
			operations: slices.Repeat([]Operation{{Due: 30 * s}}, 5),
			limits:     Limits{Writes: ample, Slots: 9, WriteQuota: 2},
			starts:     []time.Duration{30 * s, 30 * s, 60 * s, 60 * s, 120 * s},
		},
		"inserts before deletes": {
			operations: []Operation{remove, insert},
			limits:     Limits{Writes: ample, Slots: 1},
			starts:     []time.Duration{10 * s, 0},
		},
		"a reused range waits for its delete": {
			operations: []Operation{{Delete: true, Takes: 7 * s, Blocks: true, Frees: 1}, insert},
			limits:     Limits{Writes: ample, Slots: 9},
			starts:     []time.Duration{0, 7 * s},
		},
		"a full route quota waits for the end of a delete": {
			operations: []Operation{insert, insert, remove},
			limits:     Limits{Writes: ample, Slots: 9, RouteQuota: 5, Routes: 4},
			starts:     []time.Duration{0, 10 * s, 0},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			spans, err := Replay(test.operations, test.limits)
			if err != nil {
				t.Fatal(err)
			}
			for i, start := range test.starts {
				if want := (Span{start, start + test.operations[i].Takes}); spans[i] != want {
					t.Errorf("operation %d ran %v, want %v", i, spans[i], want)
				}
			}
		})
	}
}

func TestReplayReportsRoutesThatCannotFit(t *testing.T) {
	_, err := Replay(make([]Operation, 2), Limits{Writes: ratelimit.Budget{QPS: 1, Burst: 1}, Slots: 1, RouteQuota: 1})
	if !errors.Is(err, ErrRouteQuota) {
		t.Errorf("got %v, want %v", err, ErrRouteQuota)
	}
}
