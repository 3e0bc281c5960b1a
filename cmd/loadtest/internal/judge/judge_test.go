package judge

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/routepace/routepace/cmd/loadtest/internal/figure"
	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/trial"
	"github.com/routepace/routepace/test/fakegce"
)

func floorOf(t *testing.T, s scenario.Scenario) *trial.Record {
	t.Helper()
	record, err := Floor(s)
	if err != nil {
		t.Fatal(err)
	}
	return record
}

func named(t *testing.T, name string) scenario.Scenario {
	t.Helper()
	s, ok := scenario.Named(name)
	if !ok {
		t.Fatalf("no scenario %s", name)
	}
	return s
}

func broken(run *Run) (names []string) {
	for _, promise := range run.Promises {
		if len(promise.Breaches) > 0 {
			names = append(names, promise.Name)
		}
	}
	return names
}

func TestFloorsMatchTheirArithmetic(t *testing.T) {
	for name, want := range map[string]float64{
		"cold-start":      220,              // ten rounds of 200 operations of 20 s, and the last one's tail
		"fast-operations": (2000-30)/12 + 1, // the bucket, and one operation
		"incident":        208,              // twenty rounds of 100 operations of 10 s, and the tail
		"spot-wave":       220,
	} {
		if got := floorOf(t, named(t, name)).End.Seconds(); math.Abs(got-want) > 2 {
			t.Errorf("the floor of %s is %.1f s, want about %v", name, got, want)
		}
	}
}

func TestTheFloorKeepsEveryPromise(t *testing.T) {
	// The clusters of a shared project pool their limits in the floor.
	for _, s := range where(scenario.All(), func(s scenario.Scenario) bool { return len(s.Clusters) == 1 }) {
		floor := floorOf(t, s)
		if names := broken(Judge(s, floor, floor, nil).Ours); names != nil {
			t.Errorf("the floor of %s breaks %v", s.Name, names)
		}
	}
}

func TestEachPromiseCanBeBroken(t *testing.T) {
	// Five of 20 nodes are replaced. Operation 0 is a delete, and the last an insert.
	s := named(t, "churn")
	s.Nodes, s.Settings.Limits.MaxInFlight = 20, 10
	nodes := s.Workload().Nodes
	stayer := nodes[slices.IndexFunc(nodes, func(n scenario.Node) bool { return n.Leaves == scenario.Never })]
	caller := scenario.ClusterName(0)
	calls := func(n int, group fakegce.QuotaGroup) []trial.Call {
		return slices.Repeat([]trial.Call{{Caller: caller, Minute: time.Hour, Group: group, Tokens: 1}}, n)
	}
	failing := func(n int) []trial.Operation {
		return slices.Repeat([]trial.Operation{{Caller: caller, Kind: fakegce.Insert, Start: time.Hour, End: time.Hour + time.Second, Failed: true}}, n)
	}

	tests := map[string]struct {
		spoil func(*trial.Record)
		want  []string
	}{
		"ready an instant early": {func(r *trial.Record) { r.Conditions[0].At-- }, []string{"readyMeansRouted"}},
		"ready on a failed insert": {
			func(r *trial.Record) { r.Operations[len(r.Operations)-1].Failed = true },
			[]string{"readyMeansRouted", "converged"},
		},
		"a delete that ends after the range's insert": {func(r *trial.Record) { r.Operations[0].End += time.Minute }, []string{"oneNextHop"}},
		"a delete before the node has left":           {func(r *trial.Record) { r.Operations[0].Start-- }, []string{"trafficKept"}},
		"a working node marked for a while": {
			func(r *trial.Record) {
				r.Conditions = append(r.Conditions, trial.Condition{Node: stayer.Name}, trial.Condition{Node: stayer.Name, Ready: true})
			},
			[]string{"trafficKept"},
		},
		"750 writes": {func(r *trial.Record) { r.Calls = calls(750, fakegce.GlobalWrites) }, nil},
		"751 writes": {func(r *trial.Record) { r.Calls = calls(751, fakegce.GlobalWrites) }, []string{"withinBudget"}},
		"751 reads": {func(r *trial.Record) {
			r.Calls = append(calls(750, fakegce.GlobalReads), calls(1, fakegce.RegionalReads)...)
		}, []string{"withinBudget"}},
		"every slot":         {func(r *trial.Record) { r.Operations = append(r.Operations, failing(10)...) }, nil},
		"one more":           {func(r *trial.Record) { r.Operations = append(r.Operations, failing(11)...) }, []string{"withinSlots"}},
		"a node never ready": {func(r *trial.Record) { r.Conditions = r.Conditions[1:] }, []string{"converged"}},
		"a stale route left": {func(r *trial.Record) { r.Operations = r.Operations[1:] }, []string{"oneNextHop", "converged"}},
	}
	for name, test := range tests {
		record := floorOf(t, s)
		test.spoil(record)
		run := Judge(s, floorOf(t, s), record, nil).Ours
		if got := broken(run); !slices.Equal(got, test.want) || run.Kept() != (test.want == nil) {
			t.Errorf("%s breaks %v (kept: %v), want %v", name, got, run.Kept(), test.want)
		}
	}
}

func TestFiguresOfAKnownRecord(t *testing.T) {
	s := named(t, "join")
	s.MinOperation, s.MaxOperation = 20*time.Second, 20*time.Second
	record := floorOf(t, s)
	record.Operations[0].End += time.Second
	record.Conditions[0].At += 3 * time.Second
	record.Calls = append(record.Calls,
		trial.Call{Caller: "cluster1", At: -time.Second, Minute: -time.Minute, Group: fakegce.GlobalReads, Tokens: 1},
		trial.Call{Caller: "cluster1", Group: fakegce.GlobalReads, Tokens: 2, Refused: true},
		trial.Call{Caller: fakegce.Neighbour, Group: fakegce.GlobalReads, Tokens: 1, Refused: true})

	got := Judge(s, floorOf(t, s), record, nil).Ours.Figures
	for key, want := range (figure.Set{
		figure.FirstReady: 23, figure.FirstReadyLag: 2, figure.AddedMax: 3, figure.ToFloor: 23.0 / 20,
		figure.CallsPerRoute: 2, figure.RefusedShare: 0.5, figure.NeighbourRefused: 1,
		figure.PeakReads: 2, figure.PeakQuotaShare: 2.0 / 1500, figure.PeakInFlight: 1,
	}) {
		if got[key] != want {
			t.Errorf("%s is %v, want %v", key, got[key], want)
		}
	}
}

func TestTargets(t *testing.T) {
	s := named(t, "join")
	outcomes := func(spoil func(*trial.Record)) (all []Outcome) {
		record := floorOf(t, s)
		spoil(record)
		for _, verdict := range Judge(s, floorOf(t, s), record, nil).Targets {
			all = append(all, verdict.Outcome)
		}
		return all
	}
	want := func(what string, got []Outcome, want ...Outcome) {
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", what, got, want)
		}
	}
	want("on the limit", outcomes(func(r *trial.Record) { r.Conditions[0].At += 200 * time.Millisecond }), Met)
	want("past the limit", outcomes(func(r *trial.Record) { r.Conditions[0].At += 201 * time.Millisecond }), Missed)
	want("never ready", outcomes(func(r *trial.Record) { r.Conditions = nil }), Missed)
	s.Seed++
	want("another seed", outcomes(func(*trial.Record) {}), Met)
	s.Settings.Limits.MaxInFlight++
	want("the operator's numbers", outcomes(func(*trial.Record) {}))
}
