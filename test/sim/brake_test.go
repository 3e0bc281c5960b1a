package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/fakekube"
)

func TestBrakeOnDeletes(t *testing.T) {
	for name, test := range map[string]struct {
		orphans, routed int
		vmsExist        bool
		fraction        float64
		held            bool
	}{
		"most routes, live VMs": {orphans: 30, routed: 5, vmsExist: true, fraction: 0.5, held: true},
		"their VMs are gone":    {orphans: 30, routed: 5, fraction: 0.5},
		"only ten":              {orphans: 10, vmsExist: true, fraction: 0.5},
		"only half":             {orphans: 20, routed: 20, vmsExist: true, fraction: 0.5},
		"brake off":             {orphans: 30, vmsExist: true, fraction: 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.listEveryMinute()
				w.settings.BrakeFraction = test.fraction
				for i := 100; i < 100+test.orphans; i++ {
					if w.orphan(podRange(i), nodeName(i)); test.vmsExist {
						w.cloud.AddVM(fakegce.VM{Name: nodeName(i)})
					}
				}
				w.inherit(0, test.routed)
				w.start()
				w.pass(30 * time.Second)
				if !test.held {
					equal(w, "routes", len(w.cloud.Routes()), test.routed)
					equal(w, "lists of Nodes: the informer's and one sweep's", w.kube.Count(fakekube.List, fakekube.Nodes), 2)
					return
				}
				w.joinNodes(200, 300) // routes that we make must not dilute the held ones
				w.join(w.newNode(fakegce.VM{Name: "blocked"}, podRange(100)))
				w.pass(5 * time.Minute)
				equal(w, "deletes", w.calls(fakegce.RoutesDelete), 0)
				equal(w, "held", w.metric("routepace_brake_held", "deletes"), 30)
				w.wantLogged("The brake is on", "--route-brake-fraction=1")
				w.wantMarked("blocked", "brake")

				for i := 100; i < 130; i++ {
					w.cloud.RemoveVM(fakegce.VMRef{Name: nodeName(i)})
				}
				w.allReadyWithin(80 * time.Second)
				equal(w, "held once the VMs are gone", w.metric("routepace_brake_held", "deletes"), 0)
			})
		})
	}
}

// strand adds Nodes' routes and VMs, as a controller with another cluster's
// kubeconfig finds them, and returns the Nodes that it cannot see.
func (w *world) strand(from, to int) []recruit {
	var nodes []recruit
	for i := from; i < to; i++ {
		node := w.node(i).markedReady()
		w.cloud.PutRoute(node.stockRoute())
		nodes = append(nodes, node)
	}
	return nodes
}

func (w *world) heldDeletes() int { return int(w.metric("routepace_brake_held", "deletes")) }

func TestBrakeIsNotOutvoted(t *testing.T) {
	for name, scene := range map[string]func(*world) []recruit{
		"by our own first creates": func(w *world) []recruit {
			stranded := w.strand(1000, 1020)
			w.pass(time.Minute)
			w.joinNodes(0, 100)
			w.start()
			return stranded
		},
		"by those of our predecessor, which had the same wrong flags": func(w *world) []recruit {
			stranded := w.strand(1000, 1020)
			w.pass(time.Minute)
			w.joinNodes(0, 100)
			w.start()
			w.allReadyWithin(time.Minute)
			w.pass(10 * time.Minute)
			w.restart()
			return stranded
		},
		"by routes that are too new to be trusted": func(w *world) []recruit {
			stranded := w.strand(1000, 1008)
			w.pass(2 * time.Second)
			stranded = append(stranded, w.strand(1008, 1020)...)
			w.start()
			return stranded
		},
		"by routes that are audited a batch at a time": func(w *world) []recruit {
			w.start()
			w.pass(time.Second)
			return w.strand(1000, 1100)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.listEveryMinute()
				stranded := scene(w)
				w.pass(5 * time.Minute)
				equal(w, "deletes", w.calls(fakegce.RoutesDelete), 0)
				equal(w, "held", w.heldDeletes(), len(stranded))
				equal(w, "ready Nodes", w.readyNodes(), len(w.kube.Nodes()))
				for _, node := range stranded {
					w.cloud.RemoveVM(node.truth.vm.Ref())
				}
				w.routesWithin(2*time.Minute, len(w.kube.Nodes()))
			})
		})
	}
}

func TestBrakeHoldsInASharedVPC(t *testing.T) {
	for name, test := range map[string]struct {
		vmsIn string
		// firstRange is that of the other cluster's Nodes.
		firstRange int
	}{
		"VMs in our project":          {serviceProject, 100},
		"VMs in another":              {"third-project", 100},
		"VMs in the host project":     {fakegce.DefaultProject, 100},
		"Nodes that want their range": {"third-project", 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.shareVPC()
				w.cloud.AddProject("third-project", 43)
				var vms []fakegce.VM
				for i := range 30 {
					node := w.newNode(fakegce.VM{Project: test.vmsIn, Name: nodeName(i)}, podRange(i))
					w.cloud.PutRoute(node.addressRoute())
					vms = append(vms, node.truth.vm)
				}
				w.pass(time.Minute)
				for i := range 3 {
					w.join(w.newNode(fakegce.VM{Project: serviceProject, Name: nodeName(100 + i)}, podRange(test.firstRange+i)))
				}
				w.start()
				w.pass(15 * time.Minute)
				equal(w, "deletes", w.calls(fakegce.RoutesDelete), 0)
				equal(w, "held", w.heldDeletes(), 30)
				for _, vm := range vms {
					w.cloud.RemoveVM(vm.Ref())
				}
				w.routesWithin(12*time.Minute, 3)
			})
		})
	}
}

func TestBrakeHoldsWhileVMsCannotBeListed(t *testing.T) {
	for name, hideVMs := range map[string]func(*world){
		"forbidden": func(w *world) { w.deny(fakegce.InstancesAggregatedList) },
		"503":       func(w *world) { w.setFault(fakegce.Always(faults["503"], fakegce.InstancesAggregatedList)) },
		"their zone does not answer": func(w *world) {
			w.cloud.Update(func(c *fakegce.Config) { c.UnreachableZones = []string{fakegce.DefaultZone} })
		},
	} {
		for _, shared := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", Shared VPC: ", shared), func(t *testing.T) {
				simulate(t, func(w *world) {
					if shared {
						w.shareVPC()
						for i := range 30 {
							w.cloud.PutRoute(w.newNode(fakegce.VM{Project: serviceProject, Name: nodeName(i)}, podRange(i)).addressRoute())
						}
					} else {
						w.strand(0, 30)
					}
					w.pass(time.Minute)
					hideVMs(w)
					w.start()
					w.pass(5 * time.Minute)
					equal(w, "deletes", w.calls(fakegce.RoutesDelete), 0)
					equal(w, "held", w.heldDeletes(), 30)
				})
			})
		}
	}
}

func TestBrakeHoldsUntilTheLastNodeReturns(t *testing.T) {
	simulate(t, func(w *world) {
		away := w.strand(0, 30)
		w.pass(time.Minute)
		w.start()
		w.pass(time.Minute)
		for _, returning := range []int{16, 9, 4, 1} {
			for _, node := range away[:returning] {
				w.join(node)
			}
			away = away[returning:]
			w.pass(11 * time.Minute)
			equal(w, "held", w.heldDeletes(), len(away))
		}
		equal(w, "writes", w.writes(), 0)
	})
}

func TestBrakeGaugeOfDeletesClears(t *testing.T) {
	for name, recovery := range map[string]func(*world, recruit){
		"the Nodes return":             func(w *world, r recruit) { w.join(r) },
		"the VMs go":                   func(w *world, r recruit) { w.cloud.RemoveVM(r.truth.vm.Ref()) },
		"someone deletes the routes":   func(w *world, r recruit) { w.deleteAs(operator, r.stockRoute().Name) },
		"the routes go without a word": func(w *world, r recruit) { w.cloud.RemoveRoute(r.stockRoute().Name) },
		"the Nodes return, skipped": func(w *world, r recruit) {
			r.Spec.ProviderID, r.truth.skipped = "aws:///eu-west-1a/i-0abc", true
			w.join(r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.listEveryMinute()
				stranded := w.strand(0, 30)
				w.pass(time.Minute)
				w.start()
				w.pass(90 * time.Second)
				equal(w, "held", w.heldDeletes(), 30)
				for _, node := range stranded {
					recovery(w, node)
				}
				w.within(150*time.Second, "the gauge clears", func() bool { return w.heldDeletes() == 0 })
			})
		})
	}
}

func TestBrakeGaugeOfConditionsClears(t *testing.T) {
	for name, fate := range map[string]func(*world){
		"is deleted":       func(w *world) { w.leave("node-0") },
		"is skipped":       func(w *world) { w.deselect("node-0") },
		"has no VM":        func(w *world) { w.cloud.RemoveVM(fakegce.VMRef{Name: "node-0"}) },
		"cannot be routed": func(*world) {},
	} {
		t.Run("the last Node "+name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.settings.NodeSelector = selector
				for i := range 30 {
					w.join(w.node(i).markedReady())
				}
				w.cloud.AddSubnet(fakegce.Subnet{Name: "clash", Range: podRange(0)})
				w.start()
				w.pass(4 * time.Second)
				equal(w, "spared", w.metric("routepace_brake_held", "conditions"), 30)
				fate(w)
				w.pass(3 * time.Minute)
				equal(w, "routes", len(w.cloud.Routes()), 29)
				equal(w, "spared", w.metric("routepace_brake_held", "conditions"), 0)
			})
		})
	}
}

func TestBrakeCatchesAWrongNameWhateverTheReason(t *testing.T) {
	for _, reason := range []string{"RouteCreated", "CalicoIsUp", "CiliumIsUp", "FlannelIsUp", ""} {
		t.Run(reason, func(t *testing.T) {
			simulate(t, func(w *world) {
				for i := range 30 {
					w.cloud.PutRoute(w.join(w.node(i).withCondition(v1.ConditionFalse, reason)).stockRoute())
				}
				w.pass(time.Minute)
				w.settings.ClusterName = "prdo"
				w.start()
				w.pass(15 * time.Minute)
				equal(w, "writes", w.writes(), 0)
				equal(w, "patches", w.patches(), 0)
				equal(w, "spared", w.metric("routepace_brake_held", "conditions"), 30)
				w.wantLogged("The brake is on", `"prod"`)
			})
		})
	}
}

func TestBrakeCountsOurOwnOlderRoutes(t *testing.T) {
	simulate(t, func(w *world) {
		w.joinNodes(0, 100)
		w.start()
		w.allReadyWithin(30 * time.Second)
		w.kube.FreezeWatches()
		for i := range 15 {
			w.leave(nodeName(i))
		}
		w.kube.ExpireWatches()
		w.kube.ThawWatches()
		w.pass(time.Minute)
		equal(w, "routes", len(w.cloud.Routes()), 85)
	})
}

func TestBrakeTellsSeenDeletionsFromAnEmptyList(t *testing.T) {
	for _, seen := range []bool{true, false} {
		simulate(t, func(w *world) {
			w.inherit(0, 30)
			w.start()
			w.pass(time.Second)
			want := 0
			if !seen {
				w.kube.FreezeWatches()
				want = 30
			}
			for i := range 30 {
				w.leave(nodeName(i))
			}
			if !seen {
				w.kube.ExpireWatches()
				w.kube.ThawWatches()
			}
			w.pass(3 * time.Minute)
			equal(w, "routes", len(w.cloud.Routes()), want)
		})
	}
}

func TestBrakeOnConditions(t *testing.T) {
	t.Run("no routes at all", func(t *testing.T) {
		simulate(t, func(w *world) {
			for i := range 30 {
				w.join(w.node(i).markedReady())
			}
			w.start()
			w.pass(2 * time.Second)
			equal(w, "spared", w.metric("routepace_brake_held", "conditions"), 30)
			w.pass(time.Minute)
			equal(w, "routes", len(w.cloud.Routes()), 30)
			equal(w, "patches", w.patches(), 0)
			equal(w, "spared once routed", w.metric("routepace_brake_held", "conditions"), 0)
		})
	})
	t.Run("routes under another prefix", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.listEveryMinute()
			var first string
			for i := range 30 {
				route := w.join(w.node(i).markedReady()).stockRoute()
				route.Name = "prod-eu-" + string(uuid.NewUUID())
				if w.cloud.PutRoute(route); i == 0 {
					first = route.Name
				}
			}
			w.start()
			w.pass(5 * time.Minute)
			equal(w, "writes", w.writes(), 0)
			equal(w, "patches", w.patches(), 0)
			w.wantLogged("The brake is on", `"prefix"="prod-eu"`)
			w.cloud.RemoveRoute(first)
			w.pass(70 * time.Second)
			equal(w, "writes once one of them is gone", w.writes(), 1)
		})
	})
	t.Run("only a few lack routes", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.inherit(0, 30)
			w.join(w.node(30).markedReady())
			w.start()
			w.pass(time.Second)
			w.wantMarked("node-30")
			w.allReadyWithin(operationTime + time.Second)
		})
	})
}

func TestBrakeOnConditionsIsNotOutvotedByOurOwnRoutes(t *testing.T) {
	for name, test := range map[string]struct {
		// theirs is how many Nodes have a route with another prefix, and the rest how
		// many get one of ours before and after those were made.
		before, theirs, after, spared int
	}{
		"as many again":        {theirs: 30, after: 30, spared: 30},
		"many more":            {before: 5, theirs: 12, after: 100, spared: 12},
		"they never were most": {before: 30, theirs: 30},
		"they are only ten":    {theirs: 10, after: 30},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.inherit(100, 100+test.before)
				for i := range test.theirs {
					route := w.join(w.node(i).markedReady()).stockRoute()
					route.Name = strings.Replace(route.Name, "prod-", "prod-eu-", 1)
					w.cloud.PutRoute(route)
				}
				w.pass(time.Minute)
				w.inherit(200, 200+test.after)
				w.start()
				w.pass(2 * time.Minute)
				equal(w, "spared", w.metric("routepace_brake_held", "conditions"), float64(test.spared))
				equal(w, "writes", w.writes(), test.theirs-test.spared)
				equal(w, "patches", w.patches(), 2*(test.theirs-test.spared))
			})
		})
	}
}

func TestHeldRouteOutlastsAnotherNodeOnItsRange(t *testing.T) {
	for name, disguise := range map[string]func(*world, recruit){
		"whose VM is not found": func(w *world, r recruit) { r.Spec.ProviderID = ""; w.cloud.RemoveVM(r.truth.vm.Ref()) },
		"of another cloud":      func(_ *world, r recruit) { r.Spec.ProviderID, r.truth.skipped = "aws:///eu-west-1a/i-0abc", true },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				stranded := w.strand(0, 20)
				w.pass(time.Minute)
				w.start()
				w.pass(30 * time.Second)
				w.joinAll(stranded[:19])
				other := w.newNode(fakegce.VM{Name: "other"}, podRange(19))
				disguise(w, other)
				w.join(other)
				w.pass(2 * time.Minute)
				w.leave(other.Name)
				w.pass(2 * time.Minute)
				equal(w, "held", w.heldDeletes(), 1)
				equal(w, "deletes", w.calls(fakegce.RoutesDelete), 0)
				w.cloud.RemoveVM(stranded[19].truth.vm.Ref())
				w.routesWithin(80*time.Second, 19)
			})
		})
	}
}

func TestNoNodeWaitsForAnotherPrefixOnceTheBrakeIsOff(t *testing.T) {
	simulate(t, func(w *world) {
		var nodes []recruit
		for i := range 12 {
			node := w.node(i).markedReady()
			route := node.stockRoute()
			route.Name = "old-" + string(node.UID)
			w.cloud.PutRoute(route)
			nodes = append(nodes, w.join(node))
		}
		w.pass(time.Minute)
		w.settle()
		for _, node := range nodes { // a rolling restart
			w.leave(node.Name)
			w.join(node.again())
			w.pass(10 * time.Second)
		}
		for _, node := range nodes {
			w.cloud.RemoveRoute("old-" + string(node.UID))
		}
		equal(w, "the brake", w.metric("routepace_brake_held"), 0)
		w.allReadyWithin(operationTime)
	})
}
