package main

import (
	"context"
	"flag"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/routepace/routepace/cmd/loadtest/internal/figure"
	"github.com/routepace/routepace/cmd/loadtest/internal/judge"
	"github.com/routepace/routepace/cmd/loadtest/internal/report"
	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/trial"
)

var (
	withBaseline = flag.Bool("baseline", false, "run the model of stock in every scenario")
	withLarge    = flag.Bool("large", false, "also run "+scenario.Large)
	withLog      = flag.Bool("log", false, "show the controllers' log")
	seed         = flag.Uint64("seed", 1, "the seed of the scenarios")
)

// inVirtualTime returns a runner that gives each run a synctest bubble of its own.
func inVirtualTime(t *testing.T, adjust func(*trial.Options)) runner {
	return func(_ context.Context, s scenario.Scenario, options trial.Options) (record *trial.Record, err error) {
		synctest.Test(t, func(t *testing.T) {
			options.Speed = 1
			if *withLog {
				options.Log = t.Output()
			}
			if adjust != nil {
				adjust(&options)
			}
			record, err = trial.Run(t.Context(), s, options)
			time.Sleep(time.Minute) // Stock does not wait for its goroutines.
		})
		return record, err
	}
}

func play(t *testing.T, s scenario.Scenario, baseline bool, adjust func(*trial.Options)) judge.Result {
	t.Helper()
	result, err := compare(t.Context(), s, baseline, 0, inVirtualTime(t, adjust))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// check fails the test for each broken promise and each missed target.
func check(t *testing.T, result judge.Result) {
	t.Helper()
	var table strings.Builder
	if err := report.Text(&table, result); err != nil {
		t.Fatal(err)
	}
	t.Logf("%s\n%s", result.Scenario.Summary, &table)
	for _, promise := range result.Ours.Promises {
		if len(promise.Breaches) > 0 {
			t.Errorf("promise %s broken %d times, first: %s", promise.Name, len(promise.Breaches), promise.Breaches[0])
		}
	}
	for _, verdict := range result.Targets {
		if verdict.Outcome == judge.Missed {
			t.Errorf("%s is %.4g, want %s %v", verdict.Figure, result.Ours.Figures[verdict.Figure], verdict.Relation, verdict.Limit)
		}
	}
}

func TestScenarios(t *testing.T) {
	var results []judge.Result
	for _, s := range scenario.All() {
		if s.Name == scenario.Large && !*withLarge && !*publishing {
			continue // BenchmarkScale runs it.
		}
		t.Run(s.Name, func(t *testing.T) {
			s.Seed = *seed
			result := play(t, s, *withBaseline || *publishing || s.Name == scenario.Default, nil)
			check(t, result)
			if s.Name == scenario.Default {
				checkModel(t, result.Stock.Figures)
			}
			if *reportDir != "" {
				var page strings.Builder
				if err := report.HTML(&page, result, report.Setting{}); err != nil {
					t.Fatal(err)
				}
				writeFile(t, filepath.Join(*reportDir, s.Name+".html"), page.String())
			}
			results = append(results, result)
		})
	}
	if *publishing {
		publish(t, results)
	}
}

// checkModel holds the model of stock to within 10% of what the real binary did
// on the default scenario.
func checkModel(t *testing.T, model figure.Set) {
	t.Helper()
	for key, measured := range (figure.Set{figure.FirstReady: 401, figure.MedianReady: 449, figure.LastReady: 499, figure.CallsPerRoute: 4}) {
		if math.Abs(model[key]/measured-1) > 0.1 {
			t.Errorf("the model of stock has %s %.4g, but the real binary %v", key, model[key], measured)
		}
	}
}
