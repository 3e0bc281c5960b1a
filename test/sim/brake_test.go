package sim

import (
	"testing"
	"time"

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

func TestBrakeIsNotOutvoted(t *testing.T) {
	plant := func(w *world, from, to int) {
		for i := from; i < to; i++ {
			w.cloud.PutRoute(w.node(i).stockRoute())
		}
	}
	for name, scene := range map[string]func(*world){
		"by our own first creates": func(w *world) {
			plant(w, 1000, 1020)
			w.pass(time.Minute)
			w.joinNodes(0, 100)
			w.start()
		},
		"by routes that are too new to be trusted": func(w *world) {
			plant(w, 1000, 1008)
			w.pass(2 * time.Second)
			plant(w, 1008, 1020)
			w.start()
		},
		"by routes that are audited a batch at a time": func(w *world) {
			w.start()
			w.pass(time.Second)
			plant(w, 1000, 1100)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				scene(w)
				w.pass(5 * time.Minute)
				equal(w, "deletes", w.calls(fakegce.RoutesDelete), 0)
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
