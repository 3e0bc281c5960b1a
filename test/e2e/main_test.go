// Package e2e runs the built commands against a real etcd and kube-apiserver and
// the fake Compute Engine, all on loopback.
//
// The tests share one cluster and several assert a time bound, so none of them
// runs in parallel with another.
package e2e

import (
	"testing"

	"github.com/routepace/routepace/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
