package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/routepace/routepace/ratelimit"
	"github.com/routepace/routepace/test/fakegce"
)

func hasFilter(call fakegce.Call) bool { return strings.Contains(call.Query, "filter=") }

// refuseFilters fails the calls of a list that have one.
func (w *world) refuseFilters(method fakegce.Method, refusal *fakegce.Error) {
	w.setFault(func(r fakegce.Request) *fakegce.Fault {
		for _, call := range slices.Backward(w.cloud.Calls()) {
			if r.Method == method && call.Method == method && call.End.IsZero() && hasFilter(call) {
				return &fakegce.Fault{Err: refusal}
			}
		}
		return nil
	})
}

var filterQuotaSpent = fakegce.RateLimited("filtered_list_cost_overhead", 75)

// The referee objects to a Node that is ready before its route.
func TestRefusedFilterIsNotTakenForNoOperation(t *testing.T) {
	for name, test := range map[string]struct {
		refusal *fakegce.Error
		others  int
		blind   bool
	}{
		"its quota":                {filterQuotaSpent, 1100, false},
		"invalid":                  {fakegce.InvalidField("filter", "x", "Invalid list filter expression."), 1100, false},
		"too many to read without": {filterQuotaSpent, 6000, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.operationsTake(130 * time.Second)
				w.joinNodes(0, 1)
				w.settle()
				w.cloud.AddForeignOperations(test.others)
				w.pass(75 * time.Second)
				w.cloud.AddForeignOperations(1)
				w.refuseFilters(fakegce.OperationsList, test.refusal)
				w.restart()
				w.allReadyWithin(3 * time.Minute)
				equal(w, "blind", len(w.logged("Cannot list operations")) > 0, test.blind)
			})
		})
	}
}

func TestFilterOfRoutesIsTriedAgain(t *testing.T) {
	simulate(t, func(w *world) {
		w.refuseFilters(fakegce.RoutesList, filterQuotaSpent)
		w.settle()
		w.setFault(nil)
		from := len(w.cloud.Calls())
		w.pass(90 * time.Minute)
		between(w, "filtered lists", count(w.cloud.CallsFrom(from), hasFilter), 1, 6)
	})
}

func TestOperationThatOthersBuryEndsThoughWaitsFail(t *testing.T) {
	for _, fault := range []string{"forbidden", "503"} {
		t.Run(fault, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.setFault(fakegce.Always(brokenOperationLists[fault], fakegce.OperationsWait))
				w.operationsTake(90 * time.Second)
				w.joinNodes(0, 1)
				w.settle()
				w.operationsTake(operationTime)
				w.joinNodes(1, 700)
				w.allReadyWithin(110 * time.Second)
			})
		})
	}
}

func TestWaitForPollTokensIsNotABrokenList(t *testing.T) {
	for name, scene := range map[string]func(*world){
		"trickle": func(w *world) {
			for i := range 40 {
				w.joinNodes(2*i, 2*i+2)
				w.pass(13 * time.Second)
			}
		},
		"restart in a busy project": func(w *world) {
			w.stop()
			for range 180 {
				w.cloud.AddForeignOperations(15)
				w.pass(time.Second)
			}
			w.start()
			w.joinNodes(0, 5)
			for range 300 {
				w.cloud.AddForeignOperations(15)
				w.pass(time.Second)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				// The chart's projectShare=0.05.
				w.settings.Limits.Poll = ratelimit.Budget{QPS: 0.4, Burst: 2}
				w.settings.Limits.Write = ratelimit.Budget{QPS: 0.6, Burst: 1}
				w.settings.Limits.Read = ratelimit.Budget{QPS: 0.2, Burst: 2}
				w.settings.Limits.MaxInFlight = 10
				w.settle()
				scene(w)
				w.allReadyWithin(10 * time.Minute)
				if lines := w.logged("Cannot list operations"); len(lines) > 0 {
					w.t.Errorf("no call failed, but %d lines say so (%d that it is over): %s", len(lines), len(w.logged("listed again")), lines[0])
				}
			})
		})
	}
}

func TestNetworksOwnLimitIsReadOncePermitted(t *testing.T) {
	simulate(t, func(w *world) {
		w.cloud.Update(func(c *fakegce.Config) { c.Quotas.Routes, c.ServiceUsage.DefaultRoutes = 1000, 250 })
		w.deny(fakegce.NetworksGet)
		w.settle()
		w.deny()
		w.pass(16 * time.Minute)
		between(w, "networks.get calls", w.calls(fakegce.NetworksGet), 2, 2)
	})
}
