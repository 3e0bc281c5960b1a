package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

// BenchmarkFootprint measures the binary while it lists and routes 2000 Nodes, and
// then through a heartbeat of each and a fresh list before a delete. Run it
// without -race:
//
//	go test ./test/e2e -run '^$' -bench Footprint -benchtime 1x
func BenchmarkFootprint(b *testing.B) {
	const nodes = 2000
	testenv.Build(b, ccmPackage)
	// An API server that cannot stream the first list of Nodes sends it in pages.
	for _, streamed := range []bool{true, false} {
		b.Run(fmt.Sprintf("streamed=%t", streamed), func(b *testing.B) {
			w := newWorld(b, fakegce.Config{OperationTime: fakegce.Fixed(time.Second)})
			w.env = append(w.env, fmt.Sprintf("KUBE_FEATURE_WatchListClient=%t", streamed))
			for b.Loop() {
				b.StopTimer()
				w.cluster.Reset(b)
				for _, route := range w.cloud.Routes() {
					w.cloud.RemoveRoute(route.Name)
				}
				for i := range nodes {
					w.register(realistic(w.newNode(i)))
				}
				b.StartTimer()
				measureFootprint(b, w, nodes)
			}
		})
	}
}

func measureFootprint(b *testing.B, w *world, nodes int) {
	c := w.serveCCM(append(delegateTo(w.cluster.AdminKubeconfig), elect, "--route-reconciliation-period=10s",
		"--route-write-qps=100", "--route-write-burst=100", "--kube-api-qps=200", "--kube-api-burst=200")...)
	c.WaitForLog(b, logWorking)
	b.ReportMetric(memoryOf(c, "VmHWM"), "listed-peak-MiB")

	for done := false; !done; time.Sleep(time.Second) { // scraping faster would be most of the load
		if c.Exited() {
			b.Fatal("the process has ended")
		}
		done = c.checkPage("/metrics", w.cluster.AdminToken, 200, fmt.Sprintf(`routepace_nodes{state="ready"} %d`, nodes)) == nil
	}
	w.waitRouted(nodesUpTo(nodes)...)
	b.ReportMetric(memoryOf(c, "VmHWM"), "routed-peak-MiB")
	b.ReportMetric(cpuOf(c).Seconds(), "routed-cpu-s")

	for i := range nodes {
		w.heartbeat(i)
	}
	w.putOrphanRoute(nodes)
	w.waitNoRoute(nodes)
	b.ReportMetric(memoryOf(c, "VmHWM"), "final-peak-MiB")
	b.ReportMetric(memoryOf(c, "RssAnon"), "final-anon-MiB")
	b.ReportMetric(cpuOf(c).Seconds(), "final-cpu-s")
	c.terminate()
}

// memoryOf returns a field of /proc/PID/status in MiB.
func memoryOf(c *ccm, field string) float64 {
	c.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID()))
	must(c.t, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	must(c.t, err)
	return kibibytes / 1024
}

// cpuOf returns the user and system time used so far.
func cpuOf(c *ccm) (used time.Duration) {
	c.t.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.PID()))
	must(c.t, err)
	_, afterName, _ := strings.Cut(string(stat), ") ")
	const utime, stime, tick = 11, 12, 10 * time.Millisecond // proc(5)
	for _, field := range []int{utime, stime} {
		ticks, err := strconv.Atoi(strings.Fields(afterName)[field])
		must(c.t, err)
		used += time.Duration(ticks) * tick
	}
	return used
}

// realistic adds what a kubelet reports, with its default maximum of 50 images.
func realistic(node *v1.Node) *v1.Node {
	node.Labels = map[string]string{
		v1.LabelHostname: node.Name, v1.LabelOSStable: "linux", v1.LabelArchStable: "amd64",
		v1.LabelTopologyRegion: "us-central1", v1.LabelTopologyZone: fakegce.DefaultZone, v1.LabelInstanceTypeStable: "n2-standard-8",
		v1.LabelFailureDomainBetaRegion: "us-central1", v1.LabelFailureDomainBetaZone: fakegce.DefaultZone, v1.LabelInstanceType: "n2-standard-8",
	}
	node.Annotations = map[string]string{
		"node.alpha.kubernetes.io/ttl":                           "300",
		"volumes.kubernetes.io/controller-managed-attach-detach": "true",
		"csi.volume.kubernetes.io/nodeid":                        `{"pd.csi.storage.gke.io":"` + node.Spec.ProviderID + `"}`,
	}
	status := &node.Status
	status.Addresses = append(status.Addresses,
		v1.NodeAddress{Type: v1.NodeInternalDNS, Address: node.Name + ".c.test-project.internal"},
		v1.NodeAddress{Type: v1.NodeHostName, Address: node.Name})
	status.Capacity = v1.ResourceList{
		v1.ResourceCPU: resource.MustParse("8"), v1.ResourceMemory: resource.MustParse("32Gi"), v1.ResourcePods: resource.MustParse("110"),
		v1.ResourceEphemeralStorage: resource.MustParse("100Gi"), "hugepages-1Gi": {}, "hugepages-2Mi": {},
	}
	status.Allocatable = status.Capacity
	digest := func(parts ...any) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(fmt.Sprint(parts...)))) }
	id := digest(node.Name)[:32]
	status.NodeInfo = v1.NodeSystemInfo{
		MachineID: id, SystemUUID: id, BootID: id, KernelVersion: "6.8.0-1015-gcp", OSImage: "Ubuntu 24.04.1 LTS",
		ContainerRuntimeVersion: "containerd://2.0.0", KubeletVersion: "v1.34.0", OperatingSystem: "linux", Architecture: "amd64",
	}
	for _, kind := range []v1.NodeConditionType{v1.NodeMemoryPressure, v1.NodeDiskPressure, v1.NodePIDPressure, v1.NodeReady} {
		status.Conditions = append(status.Conditions, v1.NodeCondition{
			Type: kind, Status: v1.ConditionFalse, Reason: "KubeletHasNo" + string(kind), Message: "kubelet has sufficient resources available",
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		})
	}
	for i := range 50 {
		image := fmt.Sprintf("registry.example.invalid/platform/services/service-%02d", i)
		status.Images = append(status.Images, v1.ContainerImage{Names: []string{image + "@sha256:" + digest(i), image + ":v1.42.7"}, SizeBytes: 250 << 20})
	}
	return node
}
