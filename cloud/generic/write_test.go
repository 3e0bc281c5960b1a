package generic_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/api"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

func TestCreateAsksForWhatStockDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.mustSend(t, cloud.Create)
		want := []*cloudprovider.Route{{TargetNode: "a", DestinationCIDR: "10.0.1.0/24", TargetNodeAddresses: nodeA.Addresses}}
		if diff := cmp.Diff(want, r.table.routes); diff != "" {
			t.Fatalf("routes (-want +got):\n%s", diff)
		}
		if want := []string{"test/uid-a"}; !slices.Equal(r.table.hints, want) {
			t.Errorf("cluster and hint are %v, want %v", r.table.hints, want)
		}
		if &r.table.routes[0].TargetNodeAddresses[0] == &nodeA.Addresses[0] {
			t.Error("the cloud was handed the Node's own addresses, which it could change")
		}
	})
}

func TestDeletePaysForEachOfTheCloudsRoutesAndSparesOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := &cloudprovider.Route{TargetNode: "b", DestinationCIDR: podRange.String()}
		r := newRig(routeToA(), other, routeToA(), routeToA())
		r.mustList(t)
		r.mustSend(t, cloud.Delete)

		if left := r.table.all(); len(left) != 1 || left[0] != other {
			t.Errorf("left %v, want only the route to b", left)
		}
		r.wantCalls(t, "list", 2) // one before, and one to confirm
		if times := r.table.times("delete"); len(times) != 3 || times[2].Sub(times[0]) < 2*time.Second {
			t.Errorf("deletes left at %v, want three at one a second", times)
		}
	})
}

func TestDeleteListsAfterItsToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.mustSend(t, cloud.Create)
		time.Sleep(time.Minute)
		write, lists := r.write(cloud.Delete), len(r.table.times("list"))
		write.BeforeSend = func() error {
			r.wantCalls(t, "list", lists) // other writes wait until now
			return nil
		}
		if _, err := r.Send(t.Context(), write); err != nil || len(r.table.all()) != 0 {
			t.Errorf("the delete gave %v and left %v", err, r.table.all())
		}

		r.mustSend(t, cloud.Delete) // of a route that is gone
		r.wantCalls(t, "delete", 1)
	})
}

func TestASlowListDoesNotBringBackTheValuesOfAReplacedRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(routeToA())
		r.mustList(t)
		r.table.during = slow("list", 10*time.Second)
		go func() { _, _ = r.List(t.Context()) }()
		time.Sleep(time.Second)
		r.mustSend(t, cloud.Delete)
		r.mustSend(t, cloud.Create)
		time.Sleep(time.Minute)

		r.mustSend(t, cloud.Delete)
		if left := r.table.all(); len(left) != 0 {
			t.Errorf("left %v", left)
		}
	})
}

func TestAWriteThatNeverReachesTheCloudHasNoEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, cause := newRig(routeToA()), errors.New("no")
		r.table.during = func(string) error { return cause }
		overtaken := r.write(cloud.Create)
		overtaken.BeforeSend = func() error { return cause }

		for _, write := range []cloud.Write{overtaken, r.write(cloud.Delete)} {
			if _, err := r.Send(t.Context(), write); !errors.Is(err, cause) || cloud.AsError(err).Effect != cloud.NoEffect {
				t.Errorf("%s gave %#v, want the cause and no effect", write.Action, err)
			}
			r.wantCalls(t, string(write.Action), 0)
		}
	})
}

func TestFailuresOfTheCloud(t *testing.T) {
	for name, test := range map[string]struct {
		fail       func(string) error
		retryAfter time.Duration
	}{
		"error":      {fail: func(string) error { return errors.New("broken") }},
		"panic":      {fail: func(string) error { panic("broken") }},
		"RetryError": {func(string) error { return fmt.Errorf("wrapped: %w", api.NewRetryError("broken", time.Minute)) }, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(routeToA())
				r.mustList(t)
				r.table.during = test.fail
				var counted []string
				r.limits.Observe(ratelimit.Observer{
					Waited: func(ratelimit.Class, time.Duration) {},
					Finished: func(class ratelimit.Class, result ratelimit.Result) {
						counted = append(counted, fmt.Sprint(class, " ", result))
					},
				})
				check := func(call string, err error, effect cloud.Effect) {
					t.Helper()
					got := cloud.AsError(err)
					if got == nil || got.Kind != cloud.Transient || got.Effect != effect || got.RetryAfter != test.retryAfter || !strings.Contains(got.Message, "broken") {
						t.Errorf("%s gave %#v, want a transient error with effect %d and a pause of %v", call, got, effect, test.retryAfter)
					}
				}

				_, err := r.Send(t.Context(), r.write(cloud.Delete))
				check("delete", err, cloud.Unclear)
				_, err = r.Send(t.Context(), r.write(cloud.Create))
				check("create", err, cloud.Unclear)
				_, err = r.Get(t.Context(), r.name())
				check("get", err, cloud.NoEffect)
				if want := []string{"write transient", "write transient", "read transient"}; !slices.Equal(counted, want) {
					t.Errorf("counted %q, want %q", counted, want)
				}
			})
		})
	}
}
