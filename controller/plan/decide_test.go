package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/routepace/routepace/cloud"
)

var testRules = Rules{ClusterCIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, BrakeFraction: 0.5}

// node returns a Node on the VM of its own name.
func node(name, podRange string) Node {
	return Node{Node: cloud.Node{Name: name}, Ranges: []netip.Prefix{netip.MustParsePrefix(podRange)}, Target: cloud.Target{VM: cloud.VM(name)}}
}

func (n Node) unresolved() Node {
	n.Target, n.Unresolved = cloud.Target{}, cloud.ErrNeedsLookup
	return n
}

func (n Node) skipped() Node {
	n.Ranges, n.Unmanaged, n.Skipped = nil, n.Ranges, true
	return n
}

// route returns a finished route, named for its VM, with all the proof that a delete needs.
func route(vm, podRange string) Route {
	return Route{Route: cloud.Route{Name: "to-" + vm, Range: netip.MustParsePrefix(podRange), NextHop: cloud.NextHop{VM: cloud.VM(vm)}}, Evidence: Proven}
}

func (r Route) in(state State) Route         { r.State = state; return r }
func (r Route) with(evidence Evidence) Route { r.Evidence = evidence; return r }
func (r Route) madeForOurNode() Route        { r.OurNode = true; return r }

// input takes the Nodes oldest first.
func input(nodes []Node, routes []Route) Input {
	in := Input{Routes: routes, Name: func(c Claim) string { return "to-" + c.Node.Name }}
	for i := range nodes {
		nodes[i].Created = time.Unix(int64(i), 0)
		in.Claims = append(in.Claims, nodes[i].Claims()...)
	}
	slices.Reverse(in.Claims)
	return in
}

func TestDecide(t *testing.T) {
	const one, two, wide, outside = "10.0.1.0/24", "10.0.2.0/24", "10.0.0.0/22", "192.168.0.0/24"
	a, b := node("a", one), node("b", one)
	for name, test := range map[string]struct {
		nodes  []Node
		routes []Route
		want   []string
	}{
		"missing":            {[]Node{a}, nil, []string{"a pending", "create to-a"}},
		"adopted":            {[]Node{a}, []Route{route("a", one)}, []string{"a routed"}},
		"being created":      {[]Node{a}, []Route{route("a", one).in(Creating)}, []string{"a pending"}},
		"being deleted":      {[]Node{a}, []Route{route("a", one).in(Deleting)}, []string{"a blocked"}},
		"in doubt":           {[]Node{a}, []Route{route("a", one).in(Unsure)}, []string{"a unknown"}},
		"known only by name": {[]Node{a}, []Route{route("", one).in(Unsure)}, []string{"a unknown"}},

		"delete comes before create":   {[]Node{a}, []Route{route("x", one)}, []string{"a blocked", "delete to-x for a"}},
		"a wider route blocks":         {[]Node{a}, []Route{route("a", wide)}, []string{"a blocked", "delete to-a for a"}},
		"a narrower route blocks":      {[]Node{node("a", wide)}, []Route{route("x", two)}, []string{"a blocked", "delete to-x for a"}},
		"two next hops":                {[]Node{a}, []Route{route("a", one), route("x", one)}, []string{"a shared", "delete to-x for a"}},
		"the cache alone is no proof":  {[]Node{a}, []Route{route("x", one).with(Unproven)}, []string{"a blocked", "confirm to-x for a"}},
		"the brake holds":              {[]Node{a}, []Route{route("x", one).with(Braked)}, []string{"a held", "hold to-x for a"}},
		"an unfinished route must end": {[]Node{a}, []Route{route("x", one).in(Creating)}, []string{"a blocked"}},

		"orphan":                     {nil, []Route{route("x", one)}, []string{"delete to-x"}},
		"outside the cluster":        {nil, []Route{route("x", outside)}, []string{"leave to-x"}},
		"wider than the cluster":     {nil, []Route{route("x", "10.0.0.0/7")}, []string{"leave to-x"}},
		"outside, but made for ours": {nil, []Route{route("x", outside).madeForOurNode()}, []string{"delete to-x"}},
		"outside, but in the way":    {[]Node{node("a", outside)}, []Route{route("x", outside)}, []string{"a blocked", "delete to-x for a"}},

		"skipped Node":               {[]Node{a.skipped()}, []Route{route("x", one)}, []string{"leave to-x"}},
		"unresolved with a route":    {[]Node{a.unresolved()}, []Route{route("x", one)}, []string{"a unknown", "leave to-x"}},
		"unresolved without a route": {[]Node{a.unresolved()}, nil, []string{"a no-target"}},

		"the older gets the range":     {[]Node{a, b}, nil, []string{"a pending", "b conflict", "create to-a"}},
		"the routed one keeps it":      {[]Node{a, b}, []Route{route("b", one)}, []string{"a conflict", "b routed"}},
		"of two routed, the older":     {[]Node{a, b}, []Route{route("a", one), route("b", one)}, []string{"a shared", "b conflict", "delete to-b for a"}},
		"a doubt costs nobody a route": {[]Node{a, b}, []Route{route("a", one).in(Unsure), route("b", one)}, []string{"a unknown", "b shared"}},
		"nor does an unresolved rival": {[]Node{a.unresolved(), b}, []Route{route("x", one), route("b", one)}, []string{"a unknown", "b shared", "leave to-x for b"}},
		"a loser blocks nobody": {
			[]Node{node("wide", wide), a, node("c", two)}, []Route{route("a", one)},
			[]string{"a routed", "c pending", "create to-c", "wide conflict"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan := testRules.Decide(input(test.nodes, test.routes))
			var got []string
			for _, step := range plan.Steps {
				text := fmt.Sprint(step.Verb, " ", step.Route.Name)
				if step.Verb != Create && step.Node != nil {
					text += " for " + step.Node.Name
				}
				got = append(got, text)
			}
			for _, verdict := range plan.Verdicts {
				got = append(got, fmt.Sprint(verdict.Node.Name, " ", verdict.Standing))
			}
			if slices.Sort(got); !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestYoungerRoutedNodeMayWorkUntilTheConflictIsProven(t *testing.T) {
	const podRange = "10.0.1.0/24"
	for evidence, mayWork := range map[Evidence]bool{Unproven: true, Braked: true, Proven: false} {
		plan := testRules.Decide(input([]Node{node("a", podRange), node("b", podRange)}, []Route{route("a", podRange), route("b", podRange).with(evidence)}))
		if loser := plan.Verdicts[1]; loser.Standing != Conflict || loser.MayWork() != mayWork {
			t.Errorf("with evidence %d the younger is %s and MayWork is %v, want a conflict and %v", evidence, loser.Standing, loser.MayWork(), mayWork)
		}
	}
}

func TestNodeRanges(t *testing.T) {
	target := func(cloud.Node) (cloud.Target, error) { return cloud.Target{VM: "vm"}, nil }
	for name, test := range map[string]struct {
		rules             Rules
		spec              v1.NodeSpec
		ranges, unmanaged string
		malformed         bool
	}{
		"only the old field":  {spec: v1.NodeSpec{PodCIDR: "10.0.1.0/24"}, ranges: "[10.0.1.0/24]", unmanaged: "[]"},
		"sloppy and repeated": {spec: v1.NodeSpec{PodCIDRs: []string{"010.0.1.7/24", "10.0.1.0/24", "FD00:0::/64"}}, ranges: "[10.0.1.0/24 fd00::/64]", unmanaged: "[]"},
		"one family": {
			rules: Rules{Families: []v1.IPFamily{v1.IPv6Protocol}},
			spec:  v1.NodeSpec{PodCIDRs: []string{"10.0.1.0/24", "fd00::/64"}}, ranges: "[fd00::/64]", unmanaged: "[10.0.1.0/24]",
		},
		"not selected": {
			rules: Rules{Selector: labels.SelectorFromSet(labels.Set{"pool": "b"})},
			spec:  v1.NodeSpec{PodCIDRs: []string{"10.0.1.0/24", "junk"}}, ranges: "[]", unmanaged: "[10.0.1.0/24]",
		},
		"malformed": {spec: v1.NodeSpec{PodCIDRs: []string{"junk", "10.0.1.0/24"}}, ranges: "[10.0.1.0/24]", unmanaged: "[]", malformed: true},
	} {
		n := test.rules.Node(&v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"pool": "a"}}, Spec: test.spec}, target)
		if fmt.Sprint(n.Ranges) != test.ranges || fmt.Sprint(n.Unmanaged) != test.unmanaged || (n.Malformed != nil) != test.malformed {
			t.Errorf("%s: got ranges %v, unmanaged %v and error %v", name, n.Ranges, n.Unmanaged, n.Malformed)
		}
	}
}

func BenchmarkDecide(b *testing.B) {
	for _, size := range []int{1, 2000, 20000} {
		b.Run(fmt.Sprint(size, " nodes"), func(b *testing.B) {
			var nodes []Node
			var routes []Route
			for i := range size {
				name, podRange := fmt.Sprint("n", i), fmt.Sprintf("10.%d.%d.0/24", i/256, i%256)
				nodes, routes = append(nodes, node(name, podRange)), append(routes, route(name, podRange))
			}
			in := input(nodes, routes)
			for b.Loop() {
				if plan := testRules.Decide(in); len(plan.Steps) > 0 {
					b.Fatalf("a settled cluster has steps: %v", plan.Steps[0])
				}
			}
		})
	}
}
