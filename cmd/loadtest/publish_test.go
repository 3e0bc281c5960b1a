package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/routepace/routepace/cmd/loadtest/internal/judge"
	"github.com/routepace/routepace/cmd/loadtest/internal/report"
	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
)

var (
	publishing = flag.Bool("publish", false, "run every scenario with the baseline, and rewrite the figures and the chart in docs/")
	reportDir  = flag.String("reports", "", "write each scenario's HTML report into this folder")
)

const (
	performancePage = "../../docs/performance.md"
	readmeChart     = "../../docs/img/nodes-ready.svg"

	figuresBegin = "<!-- Written by -publish, down to the next comment. -->\n"
	figuresEnd   = "<!-- End of what -publish writes. -->\n"
)

// publish rewrites the docs' figures, missed targets included.
func publish(t *testing.T, results []judge.Result) {
	t.Helper()
	if len(results) != len(scenario.All()) {
		t.Fatalf("-publish needs all %d scenarios, but %d ran", len(scenario.All()), len(results))
	}
	before, rest, _ := strings.Cut(readFile(t, performancePage), figuresBegin)
	_, after, found := strings.Cut(rest, figuresEnd)
	if !found {
		t.Fatalf("%s lacks the comments around its figures", performancePage)
	}
	sections := []string{fmt.Sprintf("Measured on %s, with %s and seed %d.\n", machine(), runtime.Version(), *seed)}
	for _, result := range results {
		sections = append(sections, report.Markdown(result))
	}
	sections = append(sections, scaleSection(measureScale(t)))
	writeFile(t, performancePage, before+figuresBegin+"\n"+strings.Join(sections, "\n")+"\n"+figuresEnd+after)

	chart, err := report.NodesReadySVG(results[0])
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, readmeChart, chart)
}

func scaleSection(small, large resources) string {
	row := func(label, format string, small, large, limit float64) string {
		target := ""
		if limit > 0 {
			target = fmt.Sprintf("≤ %g: met", limit)
			if large/small > limit {
				target = fmt.Sprintf("≤ %g: MISSED", limit)
			}
		}
		return fmt.Sprintf("| %s | "+format+" | "+format+" | %.1f | %s |\n", label, small, large, large/small, target)
	}
	return "### CPU time and memory of a cold start, under the virtual clock\n\n| | 2000 nodes | 20,000 nodes | ratio | target |\n|---|--:|--:|--:|---|\n" +
		row("Controller's CPU time", "%.2f s", small.ControllerCPUSeconds, large.ControllerCPUSeconds, maxCPUGrowth) +
		row("Controller's memory", "%.1f MiB", small.ControllerMiB, large.ControllerMiB, maxMemoryGrowth) +
		row("CPU time with the fakes", "%.2f s", small.ProcessCPUSeconds, large.ProcessCPUSeconds, 0) +
		row("Peak memory with the fakes", "%.1f MiB", small.ProcessMiB, large.ProcessMiB, 0)
}

func machine() string {
	text := fmt.Sprintf("%s/%s with %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	info, _ := os.ReadFile("/proc/cpuinfo") // Only Linux has it.
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		text += fmt.Sprintf(" (%s)", model[1])
	}
	return text
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}
