package fakegce_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/googleapi"

	"github.com/routepace/routepace/test/fakegce"
)

func TestFaultsStrikeBeforeOrAfterTheEffect(t *testing.T) {
	for _, tc := range []struct {
		name    string
		fault   fakegce.Fault
		want    string
		refusal fakegce.Refusal
	}{
		{"error", fakegce.Fault{Err: fakegce.BackendError()}, "503 backendError", fakegce.RefusedServerFault},
		{"peering", fakegce.Fault{Err: fakegce.PeeringInProgress()}, "400 badRequest", fakegce.RefusedPeering},
		{"drop", fakegce.Fault{Drop: true}, "connection reset", fakegce.RefusedDropped},
		{"hang", fakegce.Fault{Hang: true}, "deadline exceeded", fakegce.RefusedAbandoned},
		{"long delay", fakegce.Fault{Delay: time.Hour}, "deadline exceeded", fakegce.RefusedAbandoned},
		{"garbage", fakegce.Fault{Raw: &fakegce.RawReply{Body: []byte("<html>")}}, "invalid character", fakegce.RefusedGarbled},
		{"operation", fakegce.Fault{FailOperation: fakegce.ResourceRateExceeded("x")}, "operation 403 RESOURCE_OPERATION_RATE_EXCEEDED", ""},
	} {
		for when, after := range map[string]bool{"before": false, "after": true} {
			t.Run(tc.name+" "+when, func(t *testing.T) {
				inBubble(t, fakegce.Config{}, func(t *testing.T, w *world) {
					fault := tc.fault
					fault.AfterEffect = after
					w.put(0)
					w.SetFault(fakegce.Always(fault, fakegce.RoutesInsert, fakegce.RoutesDelete))
					within := func() context.Context {
						ctx, cancel := context.WithTimeout(t.Context(), time.Second)
						t.Cleanup(cancel)
						return ctx
					}
					for _, got := range []string{
						w.outcome(w.api.Routes.Insert(project, route(1)).Context(within()).Do()),
						w.outcome(w.api.Routes.Delete(project, name(0)).Context(within()).Do()),
					} {
						if !strings.Contains(got, tc.want) {
							t.Errorf("got %q, want %q in it", got, tc.want)
						}
					}
					equal(t, "ledger", w.Calls()[0].Refusal, tc.refusal)
					pass(2 * time.Hour)
					if after {
						w.wantListed("both took effect", name(1))
					} else {
						w.wantListed("neither took effect", name(0))
					}
				})
			})
		}
	}
}

func TestCallCanLandAfterItsCallerLeft(t *testing.T) {
	inBubble(t, fakegce.Config{}, func(t *testing.T, w *world) {
		w.SetFault(fakegce.Always(fakegce.Fault{Delay: time.Minute, LandLate: true}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		equal(t, "timed out", errors.Is(errOf(w.api.Routes.Insert(project, route(1)).Context(ctx).Do()), context.DeadlineExceeded), true)
		pass(58 * time.Second)
		equal(t, "on its way", w.state(1), fakegce.Absent)
		pass(time.Second)
		equal(t, "landed", w.state(1), fakegce.Creating)
	})
}

func TestHookSeesTheRouteAndMayChangeTheWorld(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.SetFault(func(r fakegce.Request) *fakegce.Fault {
		if r.Dest == dest(1) {
			return &fakegce.Fault{Err: fakegce.RateLimited(fakegce.GlobalWrites, 200).WithRetryAfter(7 * time.Second)}
		}
		w.RemoveVM(fakegce.VMRef{Name: "vm"})
		return nil
	})
	refusal, ok := errors.AsType[*googleapi.Error](errOf(w.insert(1)))
	if !ok {
		t.Fatal("the insert was not refused")
	}
	equal(t, "Retry-After", refusal.Header.Get("Retry-After"), "7")
	mentions(t, errOf(w.insert(2)), "resource.nextHopInstance", true)
}
