package main

import (
	"context"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/trial"
	"github.com/routepace/routepace/test/testenv"
)

func TestRealAPIServer(t *testing.T) {
	cluster := testenv.StartCluster(t)
	nodes := cluster.Admin.CoreV1().Nodes()
	// The deadline only ends a run that is stuck.
	args := []string{"--kubeconfig", cluster.AdminKubeconfig, "--nodes=12", "--operation-time=1s", "--deadline=1h", "--route-request-timeout=1h"}
	wantNodes := func(want ...string) {
		t.Helper()
		list, err := nodes.List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, node := range list.Items {
			got = append(got, node.Name)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("the cluster has the Nodes %v, want %v", got, want)
		}
	}

	// Between them, these make every kind of change to a Node.
	for name, speed := range map[string]string{"late-provider-ids": "30", "spot-wave": "30", "idle": "600"} {
		runCommand(t.Context(), trial.Run, append(args, "--scenario", name, "--speed", speed)...).want(t, exitKept, "a real API server")
		wantNodes()
	}

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	interrupted := func(ctx context.Context, s scenario.Scenario, options trial.Options) (*trial.Record, error) {
		options.Progress = func(trial.Progress) {
			if ctx.Err() != nil {
				return
			}
			if _, err := nodes.Create(ctx, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "not-ours"}}, metav1.CreateOptions{}); err != nil {
				t.Error(err)
			}
			interrupt()
		}
		return trial.Run(ctx, s, options)
	}
	runCommand(ctx, interrupted, args...).want(t, exitNoRun, "interrupted")
	wantNodes("not-ours")

	runCommand(t.Context(), trial.Run, args...).want(t, exitNoRun, "--kubeconfig: the cluster already has Nodes, such as not-ours")
	wantNodes("not-ours")
}
