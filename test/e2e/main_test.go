// Package e2e runs the built commands against a real etcd and kube-apiserver and
// the fake Compute Engine, all on loopback.
//
// The tests share one cluster, so none of them runs in parallel with another. They
// check order and outcome, never time: where a wait must not be what ends, they make
// it longer than their patience. BenchmarkDelays times the same scenes.
package e2e

import (
	"testing"

	"github.com/routepace/routepace/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
