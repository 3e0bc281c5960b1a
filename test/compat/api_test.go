package compat_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/routepace/routepace/test/compat"
	"github.com/routepace/routepace/test/testenv"
)

const module = "github.com/routepace/routepace"

func TestReleasedGoAPI(t *testing.T) {
	apidiff := strings.TrimSpace(run(t, filepath.Join(testenv.ModuleRoot(t), "hack", "apidiff"), "go", "tool", "-n", "apidiff"))
	// The packages are in the build cache as this test was built.
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -race")
	}
	baseline := compat.Path(t, "api.export.gz")
	if compat.Recording() {
		run(t, compat.Tree(t), apidiff, "-write", baseline)
	}
	lost := func(tree string) []string {
		return strings.FieldsFunc(run(t, tree, apidiff, baseline), func(r rune) bool { return r == '\n' })
	}
	compat.WantKept(t, lost(compat.Tree(t)))

	compat.WantCaught(t, func() []string {
		broken := t.TempDir()
		write(t, filepath.Join(broken, "go.mod"), "module "+module+"\n")
		write(t, filepath.Join(broken, "ratelimit", "budget.go"), "package ratelimit\n\ntype Budget struct{ QPS int }\n")
		return lost(broken)
	}, "Budget.QPS: changed from float64 to int", "Budget.Burst: removed", "routepace/controller: removed")
}

// run returns a command's standard output.
func run(t *testing.T, folder, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = folder, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return string(output)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}
