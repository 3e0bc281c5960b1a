package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/routepace/routepace/cmd/loadtest/internal/figure"
	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/trial"
)

var (
	usageScenario = flag.String("usage-scenario", "", "the scenario that TestUsage measures (default: a small cold start)")
	usageRuns     = flag.Int("usage-runs", 1, "how many runs TestUsage averages")
	usageFile     = flag.String("usage-file", "", "where TestUsage writes what it measured")
	usageProfile  = flag.String("usage-profile", "", "where TestUsage writes its CPU profile")
)

// What ten times the nodes may cost, as multiples of the default scenario's.
const (
	maxCPUGrowth    = 12
	maxMemoryGrowth = 10
)

const scaleRounds = 5

// resources is what one cold start took. The process's include the fakes and the judging.
type resources struct {
	ControllerCPUSeconds, ProcessCPUSeconds float64
	ControllerMiB, ProcessMiB               float64
	ToFloor                                 float64
}

// BenchmarkScale compares a cold start of 20,000 nodes with one of 2000. It fails
// if either misses a target, or if the controller's memory grows too fast. CPU
// time is only reported, since the machine's own speed is not steady enough.
func BenchmarkScale(b *testing.B) {
	var small, large resources
	for b.Loop() {
		small, large = measureScale(b)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(large.ToFloor, "20k-to-floor")
	for size, r := range map[string]resources{"2k": small, "20k": large} {
		b.ReportMetric(r.ControllerCPUSeconds, size+"-controller-cpu-s")
		b.ReportMetric(r.ControllerMiB, size+"-controller-MiB")
		b.ReportMetric(r.ProcessCPUSeconds, size+"-process-cpu-s")
		b.ReportMetric(r.ProcessMiB, size+"-process-peak-MiB")
	}
	cpu, memory := growth(small, large)
	b.ReportMetric(cpu, "cpu-ratio")
	b.ReportMetric(memory, "memory-ratio")
}

func growth(small, large resources) (cpu, memory float64) {
	return large.ControllerCPUSeconds / small.ControllerCPUSeconds, large.ControllerMiB / small.ControllerMiB
}

// measureScale runs TestUsage in a fresh process for each size. That gives each a
// clean heap, and gives a benchmark the *testing.T that synctest needs. It returns
// the round with the median ratio of CPU times.
func measureScale(tb testing.TB) (small, large resources) {
	tb.Helper()
	self, err := os.Executable()
	if err != nil {
		tb.Fatal(err)
	}
	measure := func(name string, runs int) (r resources) {
		file := filepath.Join(tb.TempDir(), "usage.json")
		output, err := exec.CommandContext(tb.Context(), self, "-test.run=^TestUsage$",
			"-usage-scenario="+name, fmt.Sprint("-usage-runs=", runs), "-usage-file="+file).CombinedOutput()
		if err != nil {
			tb.Errorf("%s: %v\n%s", name, err, output)
		}
		data, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(data, &r)
		}
		if err != nil {
			tb.Fatal(err)
		}
		return r
	}
	type round struct{ small, large resources }
	rounds := make([]round, scaleRounds)
	for i := range rounds {
		// Ten small runs give the profiler as many samples as one large one.
		rounds[i] = round{measure(scenario.Default, 10), measure(scenario.Large, 1)}
	}
	slices.SortFunc(rounds, func(a, b round) int {
		return cmp.Compare(a.large.ControllerCPUSeconds/a.small.ControllerCPUSeconds, b.large.ControllerCPUSeconds/b.small.ControllerCPUSeconds)
	})
	small, large = rounds[scaleRounds/2].small, rounds[scaleRounds/2].large
	cpu, memory := growth(small, large)
	if memory > maxMemoryGrowth {
		tb.Errorf("ten times the nodes took %.1f times the memory, want at most %d\n 2k: %+v\n20k: %+v", memory, maxMemoryGrowth, small, large)
	}
	if cpu > maxCPUGrowth {
		tb.Logf("MISSED: ten times the nodes took %.1f times the CPU, and the target is at most %d", cpu, maxCPUGrowth)
	}
	return small, large
}

// TestUsage measures a cold start for BenchmarkScale. It asserts only that the
// method tells the controller from the fakes.
func TestUsage(t *testing.T) {
	s, named := scenario.Named(*usageScenario)
	if !named {
		s = scenario.All()[0]
		s.Nodes = 300
	}
	var r resources
	sample := func(trial.Progress) { r.ProcessMiB = max(r.ProcessMiB, liveMiB()) }

	var samples bytes.Buffer
	if err := pprof.StartCPUProfile(&samples); err != nil {
		t.Fatal(err)
	}
	for range *usageRuns {
		result := play(t, s, false, func(o *trial.Options) { o.Progress = sample })
		check(t, result)
		r.ToFloor = result.Ours.Figures[figure.ToFloor]
	}
	pprof.StopCPUProfile()
	if *usageProfile != "" {
		writeFile(t, *usageProfile, samples.String())
	}
	controller, process := splitCPU(t, samples.Bytes())
	r.ControllerCPUSeconds, r.ProcessCPUSeconds = controller.Seconds()/float64(*usageRuns), process.Seconds()/float64(*usageRuns)

	// The controller is largest either early, with all its nodes queued, or at the end, with all its routes known.
	for _, stopAt := range []time.Duration{10 * time.Second, time.Hour} {
		play(t, s, false, func(o *trial.Options) {
			o.Deadline = stopAt
			o.AroundStop = func(stop func()) {
				with := collectedMiB()
				stop()
				time.Sleep(time.Minute) // for timers, which hold on to what they would call
				r.ControllerMiB, r.ProcessMiB = max(r.ControllerMiB, with-collectedMiB()), max(r.ProcessMiB, with)
			}
		})
	}

	if *usageFile != "" {
		data, err := json.Marshal(r)
		if err == nil {
			err = os.WriteFile(*usageFile, data, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if r.ControllerMiB <= 0 || r.ControllerMiB >= r.ProcessMiB {
		t.Errorf("stopping the controller freed %.1f MiB of %.1f, want a part", r.ControllerMiB, r.ProcessMiB)
	}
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
