package main

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/trial"
)

var (
	usageScenario = flag.String("usage-scenario", "", "the scenario that TestUsage measures (default: a small cold start)")
	usageRuns     = flag.Int("usage-runs", 1, "how many runs TestUsage averages")
	usageMemory   = flag.Bool("usage-memory", true, "whether TestUsage measures memory too")
	scaleRounds   = flag.Int("rounds", 3, "how many rounds the median of CPU time is taken from")
	usageProfile  = flag.String("usage-profile", "", "where TestUsage writes its CPU profile")
)

// What ten times the nodes may cost, as multiples of the default scenario's.
const (
	maxCPUGrowth    = 10.5
	maxMemoryGrowth = 10
)

// resources is what one cold start took. The process's include the fakes and the judging.
type resources struct {
	ControllerCPUSeconds, ProcessCPUSeconds float64
	ControllerMiB                           float64
}

func controllerCPU(r resources) float64    { return r.ControllerCPUSeconds }
func controllerMemory(r resources) float64 { return r.ControllerMiB }

// scale is a cold start of 2000 nodes, and one of 20,000.
type scale struct{ small, large resources }

func (s scale) growth(of func(resources) float64) float64 { return of(s.large) / of(s.small) }

// BenchmarkScale fails if the controller's CPU time or memory grows too fast
// from 2000 nodes to 20,000. With -release it measures the release too.
func BenchmarkScale(b *testing.B) {
	var binary testBinary
	if *besideRelease {
		binary = buildRelease(b)
	}
	var ours, release scale
	for b.Loop() {
		ours, release = measureScale(b, binary)
	}
	b.ReportMetric(0, "ns/op")
	for prefix, s := range map[string]scale{"": ours, "release-": release} {
		if s == (scale{}) {
			continue
		}
		for size, r := range map[string]resources{"2k": s.small, "20k": s.large} {
			b.ReportMetric(r.ControllerCPUSeconds, prefix+size+"-controller-cpu-s")
			b.ReportMetric(r.ControllerMiB, prefix+size+"-controller-MiB")
			b.ReportMetric(r.ProcessCPUSeconds, prefix+size+"-process-cpu-s")
		}
		b.ReportMetric(s.growth(controllerCPU), prefix+"cpu-ratio")
		b.ReportMetric(s.growth(controllerMemory), prefix+"memory-ratio")
	}
}

// measureScale runs TestUsage in a fresh process for each size. That gives each a
// clean heap, and gives a benchmark the *testing.T that synctest needs. The
// release, if its binary is given, takes turns with us, so that both meet the
// same machine.
func measureScale(tb testing.TB, releaseBinary testBinary) (ours, release scale) {
	tb.Helper()
	self := thisBinary(tb)
	round := func(binary testBinary, first bool) scale {
		measure := func(name string, runs int) (r resources) {
			output, passed := binary.measure(tb, &r, "-test.run=^TestUsage$",
				"-usage-scenario="+name, fmt.Sprint("-usage-runs=", runs), fmt.Sprint("-usage-memory=", first))
			if !passed {
				tb.Errorf("%s failed:\n%s", name, output)
			}
			return r
		}
		// Ten small runs give the profiler as many samples as one large one.
		return scale{measure(scenario.Default, 10), measure(scenario.Large, 1)}
	}
	var ourRounds, releaseRounds []scale
	for i := range max(*scaleRounds, 1) {
		if ourRounds = append(ourRounds, round(self, i == 0)); releaseBinary != "" {
			releaseRounds = append(releaseRounds, round(releaseBinary, i == 0))
		}
	}
	ours, release = medianRound(ourRounds), medianRound(releaseRounds)
	if got := ours.growth(controllerMemory); !(got <= maxMemoryGrowth) {
		tb.Errorf("MISSED: ten times the nodes took %.1f times the memory, want at most %v: %+v", got, maxMemoryGrowth, ours)
	}
	if got := ours.growth(controllerCPU); !(got <= maxCPUGrowth) {
		tb.Errorf("MISSED: ten times the nodes took %.1f times the CPU, want at most %v: %+v", got, maxCPUGrowth, ourRounds)
	}
	return ours, release
}

// medianRound returns the round with the median ratio of CPU times, and the first one's memory.
func medianRound(rounds []scale) scale {
	if len(rounds) == 0 {
		return scale{}
	}
	median := slices.SortedFunc(slices.Values(rounds), func(a, b scale) int {
		return cmp.Compare(a.growth(controllerCPU), b.growth(controllerCPU))
	})[len(rounds)/2]
	median.small.ControllerMiB, median.large.ControllerMiB = rounds[0].small.ControllerMiB, rounds[0].large.ControllerMiB
	return median
}

// TestUsage measures a cold start for BenchmarkScale. It asserts only that the
// promises hold, and that the method tells the controller from the fakes.
func TestUsage(t *testing.T) {
	s, named := scenario.Named(*usageScenario)
	if !named {
		s = scenario.All()[0]
		s.Nodes = 300
	}
	var samples bytes.Buffer
	if err := pprof.StartCPUProfile(&samples); err != nil {
		t.Fatal(err)
	}
	for range *usageRuns {
		checkPromises(t, play(t, s, false, nil))
	}
	pprof.StopCPUProfile()
	if *usageProfile != "" {
		writeFile(t, *usageProfile, samples.String())
	}
	controller, process := splitCPU(t, samples.Bytes())
	r := resources{ControllerCPUSeconds: controller.Seconds() / float64(*usageRuns), ProcessCPUSeconds: process.Seconds() / float64(*usageRuns)}
	if *usageMemory {
		r.ControllerMiB = controllerMiB(t, s)
	}
	t.Logf("%+v", r)
	handOver(t, r)
}

// controllerMiB returns what stopping the controller frees. It is largest either
// early, with all its nodes queued, or at the end, with all its routes known.
func controllerMiB(t *testing.T, s scenario.Scenario) (largest float64) {
	for _, stopAt := range []time.Duration{10 * time.Second, time.Hour} {
		play(t, s, false, func(o *trial.Options) {
			o.Deadline = stopAt
			o.AroundStop = func(stop func()) {
				with := collectedMiB()
				stop()
				time.Sleep(time.Minute) // for timers, which hold on to what they would call
				freed := with - collectedMiB()
				if largest = max(largest, freed); freed <= 0 || freed >= with {
					t.Errorf("stopping the controller freed %.1f MiB of %.1f, want a part", freed, with)
				}
			}
		})
	}
	return largest
}

// liveMiB returns the goroutines' stacks, and the heap that the last collection found in use.
func liveMiB() float64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64()+samples[1].Value.Uint64()) / (1 << 20)
}

func collectedMiB() float64 {
	runtime.GC()
	runtime.GC() // A sync.Pool takes two to empty.
	return liveMiB()
}

func splitCPU(t *testing.T, samples []byte) (controller, process time.Duration) {
	t.Helper()
	parsed, err := profile.ParseData(samples)
	if err != nil {
		t.Fatal(err)
	}
	for _, sample := range parsed.Sample {
		var stack []string
		for _, location := range sample.Location {
			for _, line := range location.Line {
				stack = append(stack, line.Function.Name)
			}
		}
		took := time.Duration(sample.Value[len(sample.Value)-1])
		if process += took; inController(stack) {
			controller += took
		}
	}
	return controller, process
}

// inController goes by the innermost function of this module on a stack. With
// none, client-go's goroutines are the controller's and the runtime's are not.
func inController(stack []string) bool {
	clientGo := false
	for _, function := range stack {
		if path, ours := strings.CutPrefix(function, "github.com/routepace/routepace/"); ours {
			return !strings.HasPrefix(path, "test/") && !strings.HasPrefix(path, "cmd/loadtest")
		}
		clientGo = clientGo || strings.HasPrefix(function, "k8s.io/client-go/")
	}
	return clientGo
}

func TestCPUIsChargedToTheInnermostOwner(t *testing.T) {
	const module = "github.com/routepace/routepace/"
	for name, test := range map[string]struct {
		stack []string
		want  bool
	}{
		"decoding a reply":           {[]string{"encoding/json.Unmarshal", module + "cloud/gce.call"}, true},
		"the fake, called by us":     {[]string{"encoding/json.Marshal", module + "test/fakegce.serve", module + "cloud/gce.call"}, false},
		"a patch in the fake server": {[]string{module + "test/fakekube.patch", module + "controller.patch"}, false},
		"the informer":               {[]string{"k8s.io/client-go/tools/cache.processDeltas"}, true},
		"the collector":              {[]string{"runtime.gcBgMarkWorker"}, false},
	} {
		if got := inController(test.stack); got != test.want {
			t.Errorf("%s: inController is %v, want %v", name, got, test.want)
		}
	}
}
