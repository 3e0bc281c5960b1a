package e2e

import (
	"flag"
	"testing"
	"time"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

var coldStartNodes = flag.Int("cold-start-nodes", 2000, "how many Nodes BenchmarkColdStart routes")

// BenchmarkColdStart measures the whole process at its default flags and in real
// time, which is about a minute for every 550 Nodes. Run it without -race:
//
//	go test ./test/e2e -run '^$' -bench ColdStart -benchtime 1x -timeout 1h -cold-start-nodes 20000
func BenchmarkColdStart(b *testing.B) {
	nodes := nodesUpTo(*coldStartNodes)
	binary := testenv.BuildRelease(b, "cloud-controller-manager")
	for b.Loop() {
		b.StopTimer()
		w := newWorldIn(b, testenv.StartCluster(b), fakegce.Config{
			Latency:       40 * time.Millisecond,
			OperationTime: fakegce.Between(1, 15*time.Second, 25*time.Second),
			Quotas:        fakegce.Quotas{Reads: 1500, Writes: 1500, RegionalReads: 1500},
		})
		w.binary = binary
		finished := make(chan struct{}, len(nodes))
		w.cloud.SetObserver(func(event fakegce.Event) {
			if event.Kind == fakegce.InsertFinished {
				finished <- struct{}{}
			}
		})
		w.join(nodes...)
		b.StartTimer()

		start := time.Now()
		c := w.startCCM("--cluster-cidr=10.0.0.0/8")
		for range nodes {
			select {
			case <-finished:
			case <-time.After(testenv.Patience):
				b.Fatalf("no route was finished for %v", testenv.Patience)
			}
		}
		w.waitRouted(nodes...)
		b.ReportMetric(time.Since(start).Seconds(), "last-ready-s")
		b.ReportMetric(cpuOf(c).Seconds(), "cpu-s")
		b.ReportMetric(memoryOf(c, "VmHWM"), "peak-MiB")
		b.ReportMetric(float64(len(w.cloud.Calls()))/float64(len(nodes)), "calls/route")
		c.terminate()
	}
}
