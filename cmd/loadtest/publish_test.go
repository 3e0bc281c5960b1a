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
	publishing = flag.Bool("publish", false, "run every scenario beside stock and the release, and rewrite the figures and the charts in docs/")
	reportDir  = flag.String("reports", "", "write each scenario's HTML report into this folder")
)

const (
	performancePage = "../../docs/performance.md"
	readmeChart     = "../../docs/img/nodes-ready.svg"
	sharingChart    = "../../docs/img/shared-project.svg"

	figuresBegin = "<!-- Written by -publish, down to the next comment. -->\n"
	figuresEnd   = "<!-- End of what -publish writes. -->\n"
)

// publish rewrites the docs' figures, missed targets included.
func publish(t *testing.T, results map[string]judge.Result, release testBinary) {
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
	for _, s := range scenario.All() {
		sections = append(sections, report.Markdown(results[s.Name]))
	}
	sections = append(sections, scaleSection(measureScale(t, release)))
	writeFile(t, performancePage, before+figuresBegin+"\n"+strings.Join(sections, "\n")+"\n"+figuresEnd+after)

	draw := func(path string, chart func(judge.Result) (string, error), of string) {
		svg, err := chart(results[of])
		if err != nil {
			t.Fatal(err)
		}
		writeFile(t, path, svg)
	}
	draw(readmeChart, report.NodesReadySVG, scenario.Default)
	draw(sharingChart, report.WhoWroteSVG, scenario.Sharing)
}

func scaleSection(ours, release scale) string {
	text := "### CPU time and memory of a cold start, under the virtual clock\n\n" +
		"| | 2000 nodes | 20,000 nodes | ratio | release, 2000 | release, 20,000 | ratio | target |\n|---|--:|--:|--:|--:|--:|--:|---|\n"
	row := func(label, format string, of func(resources) float64, limit float64) {
		text += "| " + label
		for _, s := range []scale{ours, release} {
			text += fmt.Sprintf(" | "+format+" | "+format+" | %.1f", of(s.small), of(s.large), s.growth(of))
		}
		switch {
		case limit == 0:
			text += " | |\n"
		case ours.growth(of) > limit:
			text += fmt.Sprintf(" | ≤ %g: MISSED |\n", limit)
		default:
			text += fmt.Sprintf(" | ≤ %g: met |\n", limit)
		}
	}
	row("Controller's CPU time", "%.2f s", controllerCPU, maxCPUGrowth)
	row("Controller's memory", "%.1f MiB", controllerMemory, maxMemoryGrowth)
	row("CPU time with the fakes", "%.2f s", func(r resources) float64 { return r.ProcessCPUSeconds }, 0)
	return text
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
