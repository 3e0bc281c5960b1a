package deploy_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const troubleshootingURL = "https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#"

type ruleFile struct {
	Groups []struct {
		Rules []struct {
			Alert, Expr string
			Annotations map[string]string
		}
	}
}

func parseYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestEachAlertLinksToItsSection(t *testing.T) {
	var anchors []string
	punctuation := regexp.MustCompile(`[^a-z0-9 _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(read(t, "../docs/troubleshooting.md"), -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	rules := parseYAML[ruleFile](t, read(t, "chart/files/alerts.yaml")).Groups[0].Rules
	if len(rules) == 0 {
		t.Fatal("there are no alerts")
	}
	for _, rule := range rules {
		url := rule.Annotations["runbook_url"]
		if anchor, ok := strings.CutPrefix(url, troubleshootingURL); !ok || !slices.Contains(anchors, anchor) {
			t.Errorf("%s links to %q, which is none of the sections %v", rule.Alert, url, anchors)
		}
	}
}

func TestTheChartCarriesTheRulesAndTheDashboard(t *testing.T) {
	only := func(value string) string {
		return render(t, "--set=monitoring.labels.team=net,monitoring."+value+"=true", "--show-only=templates/monitoring.yaml")
	}

	want := parseYAML[ruleFile](t, strings.ReplaceAll(read(t, "chart/files/alerts.yaml"), `job="routepace"`, `job="shoot/routes"`))
	if diff := cmp.Diff(want, parseYAML[struct{ Spec ruleFile }](t, only("prometheusRule")).Spec); diff != "" {
		t.Errorf("the PrometheusRule (-want +got):\n%s", diff)
	}

	dashboard := parseYAML[struct {
		Metadata struct{ Labels map[string]string }
		Data     map[string]string
	}](t, only("dashboard"))
	if text := dashboard.Data["routepace.json"]; !json.Valid([]byte(text)) || strings.TrimSpace(text) != strings.TrimSpace(read(t, "chart/files/dashboard.json")) {
		t.Errorf("the ConfigMap does not hold the dashboard: %.300s", text)
	}
	if labels := dashboard.Metadata.Labels; labels["team"] != "net" || labels["grafana_dashboard"] != "1" {
		t.Errorf("the dashboard's labels are %v", labels)
	}
}
