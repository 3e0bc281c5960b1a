package scenario

import (
	"slices"
	"time"

	"github.com/routepace/routepace/cmd/loadtest/internal/figure"
	"github.com/routepace/routepace/internal/setup"
	"github.com/routepace/routepace/test/fakegce"
)

// The scenarios that other code asks for by name.
const (
	Default = "cold-start"
	Large   = "cold-start-20k"
)

// All returns every scenario, the default first.
func All() []Scenario {
	return []Scenario{
		define(Default, "A new cluster's nodes all wait for routes", nil,
			atMost(figure.ToFloor, 1.05), atMost(figure.FirstReadyLag, 2), atLeast(figure.MedianSpeedUp, 3.5),
			atMost(figure.CallsPerRoute, 1.12), none(figure.Refused),
			atMost(figure.PeakQuotaShare, 0.5), atMost(figure.PeakInFlight, 200)),

		define(Large, "A cold start of ten times the size",
			func(s *Scenario) { s.Nodes = 20000 },
			atMost(figure.ToFloor, 1.05)),

		define("fast-operations", "A cold start in which only the write bucket holds us back",
			func(s *Scenario) { s.MinOperation, s.MaxOperation = time.Second, time.Second },
			atLeast(figure.PeakWrites, 600), atMost(figure.PeakWrites, 750),
			none(figure.Refused), atMost(figure.PeakQuotaShare, 0.5)),

		define("late-provider-ids", "A cold start with provider IDs 0 to 60 s after the ranges",
			func(s *Scenario) { s.Story = LateProviderIDs },
			atMost(figure.ToFloor, 1.10), atMost(figure.CallsPerRoute, 1.3)),

		define("incident", "One quota for all methods, a hidden operation limit and a neighbour",
			func(s *Scenario) {
				s.MinOperation, s.MaxOperation = 8*time.Second, 12*time.Second
				s.Quotas = fakegce.Quotas{Shared: 1200, Operations: 100}
				s.Neighbour.Reads = 5
			},
			atMost(figure.ToFloor, 1.10), below(figure.RefusedShare, 0.02), none(figure.NeighbourRefused)),

		define("join", "One node joins a settled cluster",
			func(s *Scenario) { s.Story = Join },
			atMost(figure.AddedMax, 0.2)),

		define("join-during-cleanup", "One node joins while every other node's route is being deleted",
			func(s *Scenario) { s.Story = JoinDuringCleanup },
			atMost(figure.AddedMax, 2)),

		define("churn", "5% of the nodes are replaced each minute for five, ranges reused",
			func(s *Scenario) { s.Story = Churn },
			atMost(figure.AddedP99, 4)),

		define("spot-wave", "A third of the nodes are replaced at once, near the route quota",
			func(s *Scenario) { s.Story, s.Nodes, s.Quotas.Routes = SpotWave, 3000, 3100 },
			atMost(figure.ToFloor, 1.25)),

		define("four-clusters", "Four clusters start at once in one project, all at the default flags",
			func(s *Scenario) {
				s.Nodes, s.Clusters = 8000, slices.Repeat([]Cluster{{Size: 0.25, ProjectShare: 1}}, 4)
				s.Quotas = fakegce.Quotas{Reads: 1440, Writes: 1440, RegionalReads: 1440, Operations: 500}
			},
			atMost(figure.ToWriteQuota, 1.15), atMost(figure.ClusterSpread, 1.15),
			below(figure.RefusedShare, 0.03), below(figure.PeakReadShare, 0.5)),

		define("six-clusters", "Six unequal clusters split a project; a neighbour needs 40% of each quota",
			func(s *Scenario) {
				s.Clusters = nil
				for _, share := range []float64{0.4, 0.25, 0.15, 0.1, 0.06, 0.04} {
					s.Clusters = append(s.Clusters, Cluster{Size: share, ProjectShare: share})
				}
				s.Neighbour = Neighbour{Reads: 10, Writes: 10, RegionalReads: 10}
			},
			none(figure.NeighbourRefused)),

		define("idle", "A settled cluster's nodes send heartbeats for five minutes",
			func(s *Scenario) { s.Story = Idle },
			// Jitter may push the fifth list out of the five minutes.
			atLeast(figure.IdleLists, 0.8), atMost(figure.IdleLists, 1),
			none(figure.IdleOtherCalls), none(figure.IdleLogLines)),
	}
}

// Named returns the scenario of that name.
func Named(name string) (Scenario, bool) {
	for _, s := range All() {
		if s.Name == name {
			return s, true
		}
	}
	return Scenario{}, false
}

// define returns the standard workload, as changed by adjust.
func define(name, summary string, adjust func(*Scenario), targets ...figure.Target) Scenario {
	s := Scenario{
		Name: name, Summary: summary, Targets: targets,
		Story:    ColdStart,
		Clusters: []Cluster{{Size: 1, ProjectShare: 1}},
		Seed:     1,
		Parameters: Parameters{
			Nodes:        2000,
			MinOperation: 15 * time.Second,
			MaxOperation: 25 * time.Second,
			RoundTrip:    40 * time.Millisecond,
			Quotas:       fakegce.Quotas{Reads: 1500, Writes: 1500, RegionalReads: 1500},
			Settings:     setup.Defaults(),
		},
	}
	if adjust != nil {
		adjust(&s)
	}
	return s
}

func atMost(key figure.Key, limit float64) figure.Target {
	return figure.Target{Figure: key, Relation: figure.AtMost, Limit: limit}
}

func below(key figure.Key, limit float64) figure.Target {
	return figure.Target{Figure: key, Relation: figure.Below, Limit: limit}
}

func atLeast(key figure.Key, limit float64) figure.Target {
	return figure.Target{Figure: key, Relation: figure.AtLeast, Limit: limit}
}

func none(key figure.Key) figure.Target { return atMost(key, 0) }
