package generic_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

func TestWhichListedRoutesServeANode(t *testing.T) {
	type routes = []*cloudprovider.Route
	with := func(enabled bool, addresses ...v1.NodeAddress) *cloudprovider.Route {
		route := routeToA()
		route.EnableNodeAddresses, route.TargetNodeAddresses = enabled, addresses
		return route
	}
	blackhole := routeToA()
	blackhole.Blackhole = true

	for name, test := range map[string]struct {
		routes          routes
		listed, serving int
	}{
		"plain":                      {routes{routeToA()}, 1, 1},
		"host bits":                  {routes{{TargetNode: "a", DestinationCIDR: "10.0.1.7/24"}}, 1, 1},
		"another Node":               {routes{{TargetNode: "b", DestinationCIDR: "10.0.1.0/24"}}, 1, 0},
		"no Node":                    {routes{{DestinationCIDR: "10.0.1.0/24"}}, 1, 0},
		"blackhole":                  {routes{blackhole}, 1, 0},
		"blackhole beside a route":   {routes{blackhole, routeToA()}, 2, 1},
		"twice":                      {routes{routeToA(), routeToA()}, 1, 1},
		"addresses in another order": {routes{with(true, hostname, internal)}, 1, 1},
		"old addresses":              {routes{with(true, hostname)}, 1, 0},
		"no addresses":               {routes{with(true)}, 1, 0},
		"old addresses, not enabled": {routes{with(false, hostname)}, 1, 1},
		"twins that disagree":        {routes{with(true, hostname), with(true, internal, hostname), with(true, internal, hostname)}, 1, 0},
		"nil and unreadable":         {routes{nil, {TargetNode: "a", DestinationCIDR: "pl-123"}}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(test.routes...)
				target, err := r.Target(nodeA)
				if err != nil {
					t.Fatal(err)
				}
				listed, serving := r.mustList(t), 0
				for _, route := range listed {
					if route.Range == podRange && target.ReachedBy(route.NextHop) {
						serving++
						if other := r.RouteName(nodeA, podRange, 3); route.Name != r.name() || other != r.name() {
							t.Errorf("the route is listed as %q, but its choices of name are %q and %q", route.Name, r.name(), other)
						}
					}
				}
				if len(listed) != test.listed || serving != test.serving {
					t.Errorf("%d of %+v serve the Node, want %d of %d", serving, listed, test.serving, test.listed)
				}
			})
		})
	}
}

func TestOnlyRoutesThatHaveBeenTheClustersAreListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(routeToA())
		for i, step := range []struct {
			foreign bool
			listed  int
		}{{true, 0}, {false, 1}, {true, 1}, {true, 1}} {
			r.table.foreign = step.foreign
			if routes := r.mustList(t); len(routes) != step.listed {
				t.Errorf("list %d has %v, want %d routes", i, routes, step.listed)
			}
		}
	})
}

func TestABurstOfGetsSharesOneList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(routeToA())
		var gets sync.WaitGroup
		for range 10 {
			gets.Go(func() {
				if route, err := r.Get(t.Context(), r.name()); err != nil || route.Range != podRange {
					t.Errorf("Get gave %+v, %v", route, err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		gets.Wait()
		r.wantCalls(t, "list", 1)
	})
}

func TestGetNeverUsesAListThatBeganBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.table.during = slow("list", 10*time.Second)
		go func() {
			if _, err := r.Get(t.Context(), r.name()); !errors.Is(err, cloud.ErrNoRoute) {
				t.Errorf("the get before the create gave %v, want ErrNoRoute", err)
			}
		}()
		time.Sleep(time.Second)
		if err := r.table.CreateRoute(t.Context(), clusterName, "someone else's", routeToA()); err != nil {
			t.Fatal(err)
		}
		if _, err := r.Get(t.Context(), r.name()); err != nil {
			t.Errorf("the get after the create: %v", err)
		}
	})
}

func TestACallerWhoLeavesDoesNotFailThoseWhoShareItsList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(routeToA())
		r.table.during = slow("list", 10*time.Second)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() {
			if _, err := r.List(impatient); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the caller who left got %v", err)
			}
		}()
		synctest.Wait()
		if routes := r.mustList(t); len(routes) != 1 {
			t.Errorf("listed %v, want one route", routes)
		}
	})
}

func TestAListThatIgnoresItsContextTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.table.during = slow("list", time.Hour)
		start := time.Now()
		_, err := r.List(t.Context())
		if took := time.Since(start).Truncate(time.Second); took != requestTimeout || err == nil || !strings.Contains(err.Error(), "--route-request-timeout") {
			t.Errorf("List gave %v after %v, want an error that names the flag after %v", err, took, requestTimeout)
		}
		time.Sleep(time.Hour)
	})
}

func TestListsPayTheReadBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.limits.Refused(ratelimit.Read, ratelimit.Refusal{Reason: errors.New("over quota"), RetryAfter: time.Minute})
		start := time.Now()
		r.mustList(t)
		if waited := r.table.times("list")[0].Sub(start); waited < time.Minute {
			t.Errorf("the list left after %v, although its bucket was closed for a minute", waited)
		}
	})
}
