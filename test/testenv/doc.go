// Package testenv is the harness of the end-to-end tests: a real etcd and
// kube-apiserver, our commands as child processes, and a relay that breaks
// connections. Everything listens on loopback, and no child outlives the test
// process.
//
// A package's tests can share one cluster, one test at a time:
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
//
//	func TestJoin(t *testing.T) {
//		cluster := testenv.SharedCluster(t)
//		ccm := testenv.StartProcess(t, testenv.Build(t, "./cmd/cloud-controller-manager"),
//			[]string{"--kubeconfig=" + cluster.AdminKubeconfig}, "GCE_METADATA_HOST="+fakeHost)
//		ccm.WaitForLog(t, "Starting")
//	}
package testenv
