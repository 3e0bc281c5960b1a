package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/routepace/routepace/test/testenv"
)

func TestTheBinaryHoldsNoFakeAndNoTerminalLibrary(t *testing.T) {
	list := exec.Command("go", "list", "-deps", ccmPackage)
	list.Dir = testenv.ModuleRoot(t)
	output, err := list.Output()
	must(t, err)
	wantContains(t, string(output), "routepace/controller\n")
	for name := range strings.Lines(string(output)) {
		for _, banned := range []string{"routepace/test/", "progressbar", "tablewriter", "go-pretty", "chart", "gonum", "pgregory.net"} {
			if strings.Contains(name, banned) {
				t.Errorf("the binary imports %s", strings.TrimSpace(name))
			}
		}
	}
}

// Once anything that the binary can reach looks up a method by a name or index that is
// not constant, the linker keeps every exported method: 30 MB, and as much memory.
func TestTheLinkerCanDropUnusedMethods(t *testing.T) {
	if culprits := methodLookups(t, "./test/e2e/testdata/templated"); len(culprits) == 0 {
		t.Fatal("the linker no longer marks text/template, so this test cannot fail")
	}
	if culprits := methodLookups(t, ccmPackage); len(culprits) > 0 {
		t.Errorf("these look up methods; github.com/aarzilli/whydeadcode shows what reaches them:\n%s", strings.Join(culprits, "\n"))
	}
}

// methodLookups links a command with a release's build tags, and returns the
// functions that the linker marks.
func methodLookups(t *testing.T, pkg string) []string {
	t.Helper()
	root := testenv.ModuleRoot(t)
	makefile, err := os.ReadFile(filepath.Join(root, "Makefile"))
	must(t, err)
	_, tags, _ := strings.Cut(string(makefile), "\nTAGS := ")
	tags, _, _ = strings.Cut(tags, "\n")

	build := exec.Command("go", "build", testenv.RaceFlag(), "-buildvcs=false", "-tags="+tags, "-ldflags=-s -w -dumpdep", "-o", filepath.Join(t.TempDir(), "binary"), pkg)
	build.Dir = root
	edges, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%.2000s", err, edges)
	}
	var culprits []string
	for line := range strings.Lines(string(edges)) {
		if _, reached, _ := strings.Cut(line, " -> "); strings.Contains(reached, "<ReflectMethod>") {
			culprits = append(culprits, strings.TrimSpace(reached))
		}
	}
	return culprits
}
