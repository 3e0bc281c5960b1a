package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/routepace/routepace/test/testenv"
)

const (
	scrapeInterval = time.Minute
	// Every alert must fire within this time of its cause.
	alertDeadline = 30 * time.Minute
)

// scrape has each instance's /metrics at one time.
type scrape struct {
	Time  time.Time
	Pages map[string]string
}

// steady returns the scrapes of instances whose pages stay as they are.
func steady(pages ...string) (scrapes []scrape) {
	instances := map[string]string{}
	for i, page := range pages {
		instances[fmt.Sprint("pod-", i)] = page
	}
	start := time.Now().Truncate(time.Second)
	for elapsed := time.Duration(0); elapsed <= alertDeadline; elapsed += scrapeInterval {
		scrapes = append(scrapes, scrape{start.Add(elapsed), instances})
	}
	return scrapes
}

func (c *ccm) metrics(token string) string {
	c.t.Helper()
	c.waitPage("/metrics", token, http.StatusOK)
	_, page, err := c.get("/metrics", token)
	must(c.t, err)
	return page
}

// labelMatcher is one part of a PromQL selector.
type labelMatcher struct{ Name, Op, Value string }

// prometheusAnswer is what hack/promcheck prints.
type prometheusAnswer struct {
	Selectors [][]labelMatcher
	Fired     []string
}

// askPrometheus has Prometheus's own code evaluate the chart's alerts, and the queries.
func askPrometheus(t *testing.T, scrapes []scrape, queries ...string) (answer prometheusAnswer) {
	t.Helper()
	input, err := json.Marshal(map[string]any{"rules": string(readDeployFile(t, "chart/files/alerts.yaml")), "queries": queries, "scrapes": scrapes})
	must(t, err)
	var stderr bytes.Buffer
	check := exec.Command("go", "tool", "promcheck")
	check.Dir, check.Stdin, check.Stderr = filepath.Join(testenv.ModuleRoot(t), "hack", "promcheck"), bytes.NewReader(input), &stderr
	output, err := check.Output()
	if err != nil {
		t.Fatalf("hack/promcheck: %v\n%s", err, &stderr)
	}
	must(t, json.Unmarshal(output, &answer))
	return answer
}
