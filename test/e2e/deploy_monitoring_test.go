package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

// labelMatcher is one part of a PromQL selector, as hack/promcheck prints it.
type labelMatcher struct{ Name, Op, Value string }

func TestDeployAlertsAndDashboardNameRealMetrics(t *testing.T) {
	selectors := parsePromQL(t, string(readDeployFile(t, "chart/files/alerts.yaml")), dashboardQueries(t))

	w := newWorld(t, fakegce.Config{})
	c := w.runPod(w.deploy(deployment{}))
	w.join(0)
	w.waitRouted(0)
	c.waitPage("/metrics", w.scraperToken(), http.StatusOK)
	_, page, err := c.get("/metrics", w.scraperToken())
	must(t, err)

	for _, selector := range selectors {
		metric := selector[slices.IndexFunc(selector, func(m labelMatcher) bool { return m.Name == "__name__" })].Value
		var series string
		for line := range strings.Lines(page) {
			if rest, ok := strings.CutPrefix(line, metric); ok && strings.ContainsAny(rest[:1], "{ ") {
				series += strings.Replace(rest, "{", ",", 1)
			}
		}
		if series == "" {
			t.Errorf("%s is not exported", metric)
			continue
		}
		for _, m := range selector {
			if m.Name == "__name__" || m.Name == "job" { // Prometheus adds the job
				continue
			}
			for value := range strings.SplitSeq(m.Value, "|") {
				if !strings.Contains(series, ","+m.Name+`="`+value+`"`) {
					t.Errorf("no series of %s has %s=%q", metric, m.Name, value)
				}
			}
		}
	}
}

func TestDeployPodMonitorFindsThePodAndItsToken(t *testing.T) {
	byKind := map[string]map[string]any{}
	for _, object := range renderChart(t, "kube-system", "monitoring.podMonitor=true") {
		byKind[object.GetKind()] = object.Object
	}
	field := func(object any, path ...string) any {
		value, found, err := unstructured.NestedFieldNoCopy(object.(map[string]any), path...)
		if err != nil || !found {
			t.Fatalf("no %v in %v", path, object)
		}
		return value
	}
	first := func(list any) any { return list.([]any)[0] }
	pod, endpoint := field(byKind["DaemonSet"], "spec", "template"), first(field(byKind["PodMonitor"], "spec", "podMetricsEndpoints"))

	for name, value := range field(byKind["PodMonitor"], "spec", "selector", "matchLabels").(map[string]any) {
		if got := field(pod, "metadata", "labels", name); got != value {
			t.Errorf("it selects %s=%v, but the pod has %v", name, value, got)
		}
	}
	if got, want := field(endpoint, "port"), field(first(field(first(field(pod, "spec", "containers")), "ports")), "name"); got != want {
		t.Errorf("it scrapes the port %v, but the pod has %v", got, want)
	}
	if got, want := field(endpoint, "authorization", "credentials", "name"), field(byKind["Secret"], "metadata", "name"); got != want {
		t.Errorf("it reads the Secret %v, but the chart makes %v", got, want)
	}
}

// dashboardQueries fills in Grafana's variables.
func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	must(t, json.Unmarshal(readDeployFile(t, "chart/files/dashboard.json"), &dashboard))
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	return queries
}

// parsePromQL fails the test unless Prometheus accepts the rules and the queries.
func parsePromQL(t *testing.T, rules string, queries []string) (selectors [][]labelMatcher) {
	t.Helper()
	input, err := json.Marshal(map[string]any{"rules": rules, "queries": queries})
	must(t, err)
	var stderr bytes.Buffer
	check := exec.Command("go", "run", ".")
	check.Dir, check.Stdin, check.Stderr = filepath.Join(testenv.ModuleRoot(t), "hack", "promcheck"), bytes.NewReader(input), &stderr
	output, err := check.Output()
	if err != nil {
		t.Fatalf("hack/promcheck: %v\n%s", err, &stderr)
	}
	must(t, json.Unmarshal(output, &selectors))
	if len(queries) == 0 || len(selectors) <= len(queries) {
		t.Fatalf("found %d selectors in the rules and %d queries", len(selectors), len(queries))
	}
	return selectors
}
