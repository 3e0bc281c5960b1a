package compat_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/routepace/routepace/test/compat"
	"github.com/routepace/routepace/test/testenv"
)

// Each values file in testdata/installs must render all that the release rendered.
func TestReleasedChartValues(t *testing.T) {
	chart, defaults := filepath.Join(compat.Tree(t), "deploy", "chart"), compat.Path(t, "chart-defaults.yaml")
	if compat.Recording() {
		write(t, defaults, read(t, filepath.Join(chart, "values.yaml")))
	}
	lost := func(chart string) []string { return compat.Lost(t, "chart.txt", renderedFacts(t, chart)) }
	compat.WantKept(t, lost(chart))

	// helm upgrade --reuse-values gives the new templates the old chart's defaults.
	upgraded := t.TempDir()
	must(t, os.CopyFS(upgraded, os.DirFS(chart)))
	write(t, filepath.Join(upgraded, "values.yaml"), read(t, defaults))
	compat.WantKept(t, lost(upgraded))

	compat.WantCaught(t, func() []string {
		helpers := filepath.Join(upgraded, "templates", "_helpers.tpl")
		write(t, helpers, strings.ReplaceAll(read(t, helpers), ".Values.projectShare", "1"))
		return lost(upgraded)
	}, "--route-write-qps=3")
}

func TestEveryReleasedChartValueIsInAnInstall(t *testing.T) {
	set := map[string]bool{}
	for _, install := range installs(t) {
		compat.Walk("", decode(t, read(t, install)), func(path string, _ any) { set[path] = true })
	}
	compat.Walk("", decode(t, read(t, compat.Path(t, "chart-defaults.yaml"))), func(path string, _ any) {
		if !set[path] {
			t.Errorf("no file in testdata/installs sets %s", path)
		}
	})
}

func installs(t *testing.T) []string {
	t.Helper()
	files, err := filepath.Glob(compat.Path(t, "installs/*.yaml"))
	must(t, err)
	return files
}

func decode(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	must(t, yaml.Unmarshal([]byte(text), &object))
	return object
}

// content is where objects carry what any release may improve.
var content = []string{".data.routepace.json", ".spec.groups[].rules[].expr", ".spec.groups[].rules[].for", ".spec.groups[].rules[].annotations."}

// renderedFacts notes every field of every object of every install.
func renderedFacts(t *testing.T, chart string) (facts []string) {
	t.Helper()
	for _, install := range installs(t) {
		manifests := run(t, chart, testenv.Helm(t), "template", "routes", ".", "--namespace=shoot", "--values="+install)
		for manifest := range strings.SplitSeq(manifests, "\n---\n") {
			object := decode(t, manifest+"\n")
			metadata, _ := object["metadata"].(map[string]any)
			name := fmt.Sprintf("%s: %v %v/%v ", strings.TrimSuffix(filepath.Base(install), ".yaml"), object["kind"], cmp.Or(metadata["namespace"], ""), metadata["name"])
			compat.Walk("", object, func(path string, value any) {
				switch value.(type) {
				case map[string]any, []any:
					return
				}
				if !slices.ContainsFunc(content, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
					text, err := json.Marshal(value)
					must(t, err)
					facts = append(facts, name+path+" = "+string(text))
				}
			})
		}
	}
	return facts
}
