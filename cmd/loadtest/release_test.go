package main

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/routepace/routepace/cmd/loadtest/internal/judge"
)

var (
	besideRelease = flag.Bool("release", false, "also measure the released commit, "+releasedCommit+"; needs git and its history")
	resultFile    = flag.String("result-file", "", "where a test writes what it measured, for the process that started it")
)

const (
	releasedCommit = "e6a0d78"
	root           = "../.."
)

// testBinary is the path of a build of these tests.
type testBinary string

func thisBinary(tb testing.TB) testBinary {
	tb.Helper()
	self, err := os.Executable()
	if err != nil {
		tb.Fatal(err)
	}
	return testBinary(self)
}

// buildRelease builds today's load test, fakes and judge around the released controller.
func buildRelease(tb testing.TB) testBinary {
	tb.Helper()
	// The build cache knows a package by its folder, so this is the same one each time.
	dir, err := filepath.Abs(filepath.Join(root, "bin", "release"))
	run := func(in, name string, args ...string) {
		command := exec.CommandContext(tb.Context(), name, args...)
		command.Dir = in
		if output, err := command.CombinedOutput(); err != nil {
			tb.Fatalf("building the release: %v: %v\n%s", command, err, output)
		}
	}
	must := func(err error) {
		if err != nil {
			tb.Fatalf("building the release: %v", err)
		}
	}
	must(errors.Join(err, os.RemoveAll(dir), os.MkdirAll(dir, 0o755)))
	tb.Cleanup(func() { must(os.RemoveAll(dir)) })
	in := func(path string) string { return filepath.Join(dir, path) }
	run(root, "git", "archive", "--output", in("release.tar"), releasedCommit)
	run(dir, "tar", "-xf", "release.tar")

	for _, path := range []string{"cmd/loadtest", "internal/release", "test/fakegce", "test/fakekube"} {
		must(os.RemoveAll(in(path)))
		must(os.CopyFS(in(path), os.DirFS(filepath.Join(root, path))))
	}
	// The rig wires a controller up, so it has to be the release's own.
	must(os.Rename(in("internal/rig"), in("test/rig")))
	must(os.Rename(in("cmd/loadtest/internal/scenario/testdata/settings.go"), in("cmd/loadtest/internal/scenario/settings.go")))
	must(os.Remove(in("cmd/loadtest/kubeconfig_test.go")))
	run(dir, "go", "test", "-c", "-vet=off", "-ldflags=-w", "-o", "release.test", "./cmd/loadtest")
	return testBinary(in("release.test"))
}

// measure runs one test in a process of its own, and reads what that passes to
// handOver. The test may fail: the release misses some of today's targets.
func (b testBinary) measure(tb testing.TB, into any, args ...string) (output []byte, passed bool) {
	tb.Helper()
	file := filepath.Join(tb.TempDir(), "result.json")
	output, failure := exec.CommandContext(tb.Context(), string(b), append(args, "-result-file="+file)...).CombinedOutput()
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		tb.Fatalf("%s %s: %v\n%s", b, strings.Join(args, " "), err, output)
	}
	return output, failure == nil
}

func handOver(t *testing.T, result any) {
	t.Helper()
	if *resultFile == "" {
		return
	}
	data, err := json.Marshal(result)
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, *resultFile, string(data))
}

// play returns the figures and promises of one scenario.
func (b testBinary) play(t *testing.T, name string) *judge.Run {
	t.Helper()
	var run judge.Run
	b.measure(t, &run, "-test.run=^TestScenarios$/^"+name+"$", "-large", "-seed="+flag.Lookup("seed").Value.String())
	return &run
}
