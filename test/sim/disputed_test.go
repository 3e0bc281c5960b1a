package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/routepace/routepace/test/fakegce"
)

// The routes that the wrong cluster's Nodes overlap are kept while those Nodes are
// looked up. The few others must not pass for ordinary orphans meanwhile.
func TestBrakeCountsTheRoutesThatWaitForALookUp(t *testing.T) {
	simulate(t, func(w *world) {
		for i := range 30 {
			w.cloud.PutRoute(w.node(i).stockRoute())
		}
		for i := range 22 {
			w.join(w.newNode(fakegce.VM{Name: fmt.Sprint("other-", i)}, podRange(i)).markedReady())
		}
		w.pass(time.Minute)
		w.setFault(fakegce.Times(1, fakegce.Fault{Delay: 10 * time.Second}, fakegce.InstancesAggregatedList))
		w.start()
		w.pass(3 * time.Minute)
		equal(w, "deletes", w.calls(fakegce.RoutesDelete), 0)
		equal(w, "held", w.metric("routepace_brake_held", "deletes"), 30)
	})
}
