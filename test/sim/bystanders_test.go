package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/test/fakegce"
)

// Until a write works, these look like an outage.
func TestHealthyNodesBetweenSickOnes(t *testing.T) {
	simulate(t, func(w *world) {
		w.settle()
		before, after := w.recruits(100, 200), w.recruits(200, 300)
		w.setFault(onRoutes(fakegce.Fault{Err: fakegce.BackendError()}, fakegce.RoutesInsert, slices.Concat(before, after)...))
		w.joinAll(before)
		w.pass(time.Second)
		w.joinNodes(0, 20)
		w.pass(time.Second)
		w.joinAll(after)
		w.within(90*time.Second, "the healthy Nodes are ready", func() bool { return w.readyNodes() == 20 })
	})
}

func TestOnePoolInThreeIsHealthy(t *testing.T) {
	simulate(t, func(w *world) {
		w.settle()
		var sick []recruit
		all := w.recruits(0, 600)
		for i, n := range all {
			if i/50%3 != 1 {
				sick = append(sick, n)
			}
		}
		w.setFault(onRoutes(fakegce.Fault{Err: fakegce.BackendError()}, fakegce.RoutesInsert, sick...))
		w.joinAll(all)
		w.within(150*time.Second, "the healthy Nodes are ready", func() bool { return w.readyNodes() == 200 })
	})
}

func TestFailingGetsDelayNoOtherAudit(t *testing.T) {
	for _, sick := range []int{3, 30} {
		t.Run(fmt.Sprint(sick), func(t *testing.T) {
			simulate(t, func(w *world) {
				healthy := w.inherit(0, 1)[0]
				w.settle()
				bad := w.recruits(100, 100+sick)
				insert := onRoutes(fakegce.Fault{Err: fakegce.NotReady("projects/test-project/global/routes/that-route")}, fakegce.RoutesInsert, bad...)
				get := onRoutes(fakegce.Fault{Err: fakegce.BackendError()}, fakegce.RoutesGet, bad...)
				w.setFault(func(r fakegce.Request) *fakegce.Fault {
					if r.Method == fakegce.RoutesGet {
						return get(r)
					}
					return insert(r)
				})
				w.joinAll(bad)
				w.pass(5 * time.Minute)
				w.leave(healthy.Name)
				w.join(healthy.again())
				w.readyWithin(4*time.Second, healthy.Name)
			})
		})
	}
}

func TestAuditsOfSickNodesDelayNoOther(t *testing.T) {
	simulate(t, func(w *world) {
		healthy := w.inherit(0, 1)[0]
		w.settle()
		bad := w.recruits(100, 500)
		w.setFault(onRoutes(fakegce.Fault{Err: fakegce.NotReady("projects/test-project/global/routes/that-route")}, fakegce.RoutesInsert, bad...))
		w.joinAll(bad)
		w.pass(10 * time.Minute)
		w.leave(healthy.Name)
		w.join(healthy.again())
		w.readyWithin(10*time.Second, healthy.Name)
	})
}

func TestLookUpInOneProjectDelaysNoOther(t *testing.T) {
	simulate(t, func(w *world) {
		w.shareVPC()
		w.cloud.AddProject("other-project", 43)
		w.setFault(func(r fakegce.Request) *fakegce.Fault {
			if r.Method == fakegce.InstancesAggregatedList && r.Project == "other-project" {
				return &fakegce.Fault{Err: fakegce.BackendError()}
			}
			return nil
		})
		w.settle()
		sick := w.newNode(fakegce.VM{Project: "other-project", Name: "sick"}, podRange(0))
		sick.Status.Addresses = append(sick.Status.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: "192.168.0.9"})
		w.join(sick)
		w.pass(time.Minute)
		healthy := w.newNode(fakegce.VM{Project: serviceProject, Name: "healthy"}, podRange(1))
		healthy.Spec.ProviderID = ""
		w.join(healthy)
		w.readyWithin(20*time.Second, "healthy")
	})
}
