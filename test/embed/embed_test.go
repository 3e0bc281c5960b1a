// Package embed_test uses routepace as others do: by its module path, from
// outside the checkout.
package embed_test

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routepace/routepace/test/testenv"
)

const noMetadata = "GCE_METADATA_HOST=127.0.0.1:1"

func TestAnotherModuleEmbedsTheController(t *testing.T) {
	p, root, host := publish(t), testenv.ModuleRoot(t), t.TempDir()
	must(t, os.CopyFS(host, os.DirFS(filepath.Join(root, "examples", "custom-ccm"))))
	env := p.env(run(t, root, nil, "go", "env", "GOPROXY"))
	run(t, host, env, "go", "mod", "init", "example.com/host")
	run(t, host, env, "go", "mod", "edit", "-require="+modulePath+"@"+p.version)
	run(t, host, env, "go", "build", raceFlag(), "-mod=mod", "-buildvcs=false", "-o", "ccm", ".")

	cluster := testenv.StartCluster(t)
	nodes := cluster.Admin.CoreV1().Nodes()
	_, err := nodes.Create(t.Context(), &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: v1.NodeSpec{PodCIDR: "10.244.1.0/24"}}, metav1.CreateOptions{})
	must(t, err)
	// The example's own command line, and a flag that only we have.
	ccm := testenv.StartProcess(t, filepath.Join(host, "ccm"), []string{
		"--kubeconfig=" + cluster.AdminKubeconfig, "--cloud-provider=example", "--cluster-cidr=10.244.0.0/16",
		"--controllers=route", "--leader-elect=false", "--secure-port=0", "--route-write-qps=5",
	}, noMetadata)

	ccm.WaitForLog(t, `route="10.244.1.0/24@a"`)
	testenv.Eventually(t, "the Node to be routed", func() error {
		node, err := nodes.Get(t.Context(), "a", metav1.GetOptions{})
		if err == nil && (len(node.Status.Conditions) != 1 || node.Status.Conditions[0].Reason != "RouteCreated") {
			err = fmt.Errorf("its conditions are %+v", node.Status.Conditions)
		}
		return err
	})
}

func TestGoInstallOfEachCommand(t *testing.T) {
	if replaced := replacements(t); len(replaced) > 0 {
		t.Fatalf("go install refuses a go.mod with replace directives: %v", replaced)
	}
	p, root, bin := publish(t), testenv.ModuleRoot(t), t.TempDir()
	commands, err := os.ReadDir(filepath.Join(root, "cmd"))
	must(t, err)
	if len(commands) == 0 {
		t.Fatal("cmd/ is empty")
	}
	// go install asks the proxies about every prefix of a command's path. With the
	// dependencies at hand, the module cache can answer instead of the network.
	run(t, root, nil, "go", "mod", "download")
	run(t, root, nil, "go", "mod", "graph")
	env := append(p.env(fileURL(filepath.Join(p.modCache, "cache", "download"))), "GOBIN="+bin)

	for _, command := range commands {
		t.Run(command.Name(), func(t *testing.T) {
			run(t, t.TempDir(), env, "go", "install", raceFlag(), modulePath+"/cmd/"+command.Name()+"@"+p.version)

			binary := filepath.Join(bin, command.Name())
			info, err := buildinfo.ReadFile(binary)
			must(t, err)
			if info.Main.Version != p.version {
				t.Errorf("it was built from %s, want %s", info.Main.Version, p.version)
			}
			help := testenv.StartProcess(t, binary, []string{"--help"}, noMetadata)
			if code := help.Wait(t); code != 0 || !strings.Contains(help.Output(), command.Name()) {
				t.Errorf("--help exited with %d", code)
			}
			ask := "--version"
			if command.Name() == "routectl" {
				ask = "version"
			}
			if said := run(t, bin, []string{noMetadata}, binary, ask); !slices.Contains(strings.Fields(said), p.version) {
				t.Errorf("it says %q, want %s", said, p.version)
			}
		})
	}
}
