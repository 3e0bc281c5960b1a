package generic_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/generic"
)

func TestWhichOtherNamesMeanTheNode(t *testing.T) {
	const uid = "0b8e7c1e-52f4-4d0b-9a56-3c1d2e4f5a6b"
	node := cloud.Node{
		Name: "a.example.test", UID: uid, ProviderID: "aws:///us-east-1a/i-0123",
		Addresses: []v1.NodeAddress{internal, {Type: v1.NodeInternalDNS, Address: "box.corp.test"}},
	}
	for _, test := range []struct {
		target, routeName string
		means             bool
	}{
		{target: "a", means: true},
		{target: "A.Example.Test", means: true},
		{target: "i-0123", means: true},
		{target: "box.corp.test", means: true},
		{target: "172.16.0.1", means: true},
		{target: "ip-172-16-0-1.ec2.internal", means: true},
		{target: "other", routeName: "172.16.0.1-10.0.1.0/24", means: true},
		{target: "other", routeName: "test-" + uid, means: true},
		{target: "other", routeName: "172.16.0.11-10.0.1.0/24"},
		{target: "a-old"},
		{target: "172.16.0.2"},
	} {
		t.Run(test.target+" "+test.routeName, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(&cloudprovider.Route{Name: test.routeName, TargetNode: types.NodeName(test.target), DestinationCIDR: podRange.String()})
				target, _ := r.Target(node)
				route := r.mustList(t)[0]
				if target.ReachedBy(route.NextHop) != test.means || (route.ListedAs == test.target) != test.means {
					t.Errorf("listed %+v; want it to reach the Node under another name: %t", route, test.means)
				}
			})
		})
	}
}

func TestWhichRoutesOfAvailableNodesAStartAdopts(t *testing.T) {
	// The routes are for the ranges of node-0 and node-1, in that order.
	for name, test := range map[string]struct {
		targets, want []string
		unavailable   bool
	}{
		"all renamed":            {targets: []string{"x", "y"}, want: []string{"node-0", "node-1"}},
		"but not yet available":  {targets: []string{"x", "y"}, want: []string{"x", "y"}, unavailable: true},
		"all to one machine":     {targets: []string{"x", "x"}, want: []string{"x", "x"}},
		"one alone":              {targets: []string{"x"}, want: []string{"x"}},
		"one of two":             {targets: []string{"x", "node-1"}, want: []string{"x", "node-1"}},
		"one that spells it out": {targets: []string{"Prod_node-0", "node-1"}, want: []string{"node-0", "node-1"}},
		"one that nearly does":   {targets: []string{"node-0", "node-10"}, want: []string{"node-0", "node-10"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				available := map[netip.Prefix]types.NodeName{}
				r := newRigWith(generic.Options{Available: func() map[netip.Prefix]types.NodeName { return available }})
				for i, target := range test.targets {
					node, text := fmt.Sprint("node-", i), fmt.Sprintf("10.0.%d.0/24", i)
					if !test.unavailable {
						available[netip.MustParsePrefix(text)] = types.NodeName(node)
					}
					_, _ = r.Target(cloud.Node{Name: node})
					r.table.routes = append(r.table.routes, &cloudprovider.Route{TargetNode: types.NodeName(target), DestinationCIDR: text})
				}
				var got []string
				for _, route := range r.mustList(t) {
					got = append(got, string(route.NextHop.VM))
				}
				if !slices.Equal(got, test.want) {
					t.Errorf("the routes lead to %q, want %q", got, test.want)
				}
			})
		})
	}
}

func TestADeleteWithoutEffectFailsOnceNoCacheCanExplainIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lag = 20 * time.Second
		r := newRigWith(generic.Options{ListLag: lag}, routeToA())
		r.table.deaf = true
		start := time.Now()
		_, err := r.Send(t.Context(), r.write(cloud.Delete))
		if took := time.Since(start); err == nil || cloud.AsError(err).Effect != cloud.Unclear || took < lag || took > lag+10*time.Second {
			t.Errorf("the delete gave %#v after %v, want an unclear failure after %v", err, took, lag)
		}
	})
}

func TestADeleteSparesARouteThatHasComeToLeadToAnotherNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(routeToA())
		r.mustList(t)
		time.Sleep(time.Minute)
		r.table.routes = []*cloudprovider.Route{{TargetNode: "b", DestinationCIDR: podRange.String()}}

		if _, err := r.Send(t.Context(), r.write(cloud.Delete)); cloud.KindOf(err) != cloud.Conflict {
			t.Errorf("the delete gave %v, want a conflict", err)
		}
		r.wantCalls(t, "delete", 0)
		if route, err := r.Get(t.Context(), r.name()); err != nil || route.NextHop.VM != "b" {
			t.Errorf("Get gave %+v, %v; want the route to b", route, err)
		}
	})
}

func TestADeleteGoesByAnOldListWhileTheRouteBreaksNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(routeToA())
		r.mustList(t)
		time.Sleep(time.Minute)
		r.table.during = func(method string) error {
			if method == "list" && len(r.table.all()) > 0 {
				return errors.New("node with instanceID not found")
			}
			return nil
		}
		r.mustSend(t, cloud.Delete)
		r.wantCalls(t, "delete", 1)
	})
}

func TestOnlyWritesOfOneNodeAndFamilyWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.table.during = slow("create", time.Minute)
		go func() {
			if _, err := r.Send(t.Context(), r.write(cloud.Create)); err != nil {
				t.Errorf("the first create: %v", err)
			}
		}()
		synctest.Wait()
		for _, test := range []struct {
			podRange string
			want     cloud.Kind
		}{{"10.0.2.0/24", cloud.Busy}, {"fd00::/64", ""}} {
			write := r.write(cloud.Create)
			write.Route.Range = netip.MustParsePrefix(test.podRange)
			write.Route.Name = r.RouteName(nodeA, write.Route.Range, 0)
			if _, err := r.Send(t.Context(), write); cloud.KindOf(err) != test.want {
				t.Errorf("the create for %s gave %v, want the kind %q", test.podRange, err, test.want)
			}
		}
	})
}

func TestHowErrorsAreSorted(t *testing.T) {
	conflict := fmt.Errorf("upserting: %w", apierrors.NewConflict(v1.Resource("nodes"), "a", errors.New("try later")))
	says := func(kind cloud.Kind) func(error) cloud.Kind { return func(error) cloud.Kind { return kind } }
	for name, test := range map[string]struct {
		err    error
		sort   func(error) cloud.Kind
		kind   cloud.Kind
		effect cloud.Effect
	}{
		"a Conflict":             {conflict, nil, cloud.Busy, cloud.NoEffect},
		"a code in the text":     {errors.New("network is in use (locked, 5f1c)"), nil, cloud.Busy, cloud.Unclear},
		"part of a word":         {errors.New("the account is blocked"), nil, cloud.Transient, cloud.Unclear},
		"the host's word":        {conflict, says(cloud.Denied), cloud.Denied, cloud.Unclear},
		"the host says busy":     {errors.New("x"), says(cloud.Busy), cloud.Busy, cloud.NoEffect},
		"the host says nothing":  {conflict, says(""), cloud.Busy, cloud.NoEffect},
		"the host makes one up":  {errors.New("x"), says("sad"), cloud.Transient, cloud.Unclear},
		"the host's code panics": {errors.New("x"), func(error) cloud.Kind { panic("no") }, cloud.Transient, cloud.Unclear},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRigWith(generic.Options{SortError: test.sort})
				r.table.during = func(string) error { return test.err }
				_, err := r.Send(t.Context(), r.write(cloud.Create))
				if got := cloud.AsError(err); !errors.Is(err, test.err) || got.Kind != test.kind || got.Effect != test.effect {
					t.Errorf("got %#v, want the kind %q and the effect %d", got, test.kind, test.effect)
				}
			})
		})
	}
}
