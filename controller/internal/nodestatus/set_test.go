package nodestatus

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cause"
	"github.com/routepace/routepace/ratelimit"
)

var (
	calico   = condition{status: v1.ConditionFalse, reason: "CalicoIsUp"}
	kubelets = condition{status: v1.ConditionTrue, reason: reasonNoRouteCreated, message: "Node created without a route"}
	waiting  = condition{status: v1.ConditionTrue, reason: reasonNoRouteCreated, message: "Waiting for the route for 10.0.1.0/24 to be created"}
	none     = condition{}
)

// bench is a set with one Node.
type bench struct {
	*Set
	object  *v1.Node
	version int
	now     time.Time
}

func newBench(c condition) *bench {
	b := &bench{now: time.Unix(1e9, 0), Set: New(Config{
		Rules:     plan.Rules{ClusterCIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}},
		CanLookUp: true, Retry: ratelimit.Backoff{Initial: time.Second, Max: time.Minute}, PatchRetry: ratelimit.Backoff{Initial: time.Second, Max: time.Second},
		Target: func(n cloud.Node) (cloud.Target, error) {
			if n.ProviderID == "foreign" {
				return cloud.Target{}, cloud.ErrForeignNode
			}
			return cloud.Target{VM: cloud.VM(n.ProviderID)}, nil
		},
	})}
	b.Start(nil)
	b.object = &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "a"}, Spec: v1.NodeSpec{ProviderID: "vm", PodCIDR: "10.0.1.0/24"}}
	b.Watched(b.with(c), b.now)
	return b
}

func (b *bench) with(c condition) *v1.Node {
	b.version++
	b.object = b.object.DeepCopy()
	b.object.ResourceVersion = fmt.Sprint(b.version)
	b.object.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeNetworkUnavailable, Status: c.status, Reason: c.reason, Message: c.message}}
	return b.object
}

func (b *bench) node() *Node { return b.Get("a") }

// judge returns the condition that is wanted once the Node has a standing.
func (b *bench) judge(standing plan.Standing, c Circumstances) condition {
	for _, podRange := range b.node().spec.Ranges {
		v := plan.Verdict{Claim: plan.Claim{Node: b.node().spec, Range: podRange}, Standing: standing}
		b.Vouched(v)
		b.Judged(v)
	}
	b.Refresh(b.node(), c, b.now)
	return ptr.Deref(b.node().patch.wanted, condition{})
}

func (b *bench) patch() Change {
	change := b.BeginPatch(b.node(), false)
	b.Patched(b.node(), b.with(change.to), b.now)
	return change
}

func (b *bench) warnings(reason Reason) int {
	return len(slices.DeleteFunc(b.Effects(), func(e Effect) bool { return e.Kind != Warn || e.Reason != reason }))
}

func TestWantedCondition(t *testing.T) {
	full := &cloud.Error{Kind: cloud.RouteQuotaFull, Message: "full"}
	blocked := noRouteCreated(cause.OfError(netip.MustParsePrefix("10.0.1.0/24"), "", full))
	for name, test := range map[string]struct {
		has      condition
		standing plan.Standing
		c        Circumstances
		want     condition
		state    State
	}{
		"a new Node is marked":                   {none, plan.Pending, Circumstances{}, waiting, Waiting},
		"another's mark will do":                 {kubelets, plan.Pending, Circumstances{}, none, Waiting},
		"unless there is more to say":            {kubelets, plan.Pending, Circumstances{Obstacle: full}, blocked, Failing},
		"a routed Node is made ready":            {waiting, plan.Routed, Circumstances{}, routeCreated, Waiting},
		"but not while a route could cover it":   {waiting, plan.Routed, Circumstances{MayBeCovered: true}, none, Waiting},
		"any False will do for a routed Node":    {calico, plan.Routed, Circumstances{}, none, Ready},
		"but not for one without a route":        {calico, plan.Pending, Circumstances{}, waiting, Waiting},
		"a Node that may be working is left":     {routeCreated, plan.Unknown, Circumstances{}, none, Waiting},
		"also if an unplaced route may be its":   {none, plan.Pending, Circumstances{MayBeServed: true}, none, Waiting},
		"or a route of another cluster name is":  {calico, plan.Elsewhere, Circumstances{}, none, Held},
		"or the route in its way may have gone":  {none, plan.Shared, Circumstances{OtherMayBeGone: true}, none, Waiting},
		"a Node that has lost its route is told": {routeCreated, plan.Pending, Circumstances{}, waiting, Waiting},
	} {
		b := newBench(test.has)
		if got := b.judge(test.standing, test.c); got != test.want || b.node().State() != test.state {
			t.Errorf("%s: %s and %+v, want %s and %+v", name, b.node().State(), got, test.state, test.want)
		}
	}
}

func TestSkippedNodeLosesOnlyOurMarkAndOnlyOnce(t *testing.T) {
	stalled := noRouteCreated(cause.Cause{Kind: cause.Stalled, Message: "Nothing has progressed for 1m0s"})
	for has, want := range map[condition]condition{waiting: noCondition, stalled: noCondition, kubelets: none, routeCreated: none} {
		b := newBench(has)
		b.object.Spec.ProviderID = "foreign"
		b.Watched(b.with(has), b.now)
		if got := b.judge("", Circumstances{}); got != want {
			t.Fatalf("with %+v: wanted %+v", has, got)
		}
		if want == none {
			continue
		}
		if patch, _ := b.patch().JSON(b.now); !strings.Contains(string(patch), `[{"type":"NetworkUnavailable","$patch":"delete"}]`) {
			t.Errorf("the patch is %s", patch)
		}
		if b.Watched(b.with(has), b.now); b.judge("", Circumstances{}) != none {
			t.Error("we fight whoever manages the Node now")
		}
	}
}

func TestWriterThatInsistsIsBackedOffFromAndNamedOnce(t *testing.T) {
	b := newBench(calico)
	patches := 0
	for range 600 {
		if b.judge(plan.Pending, Circumstances{}); b.PatchDue(b.node(), MarkLine, b.now) {
			patches++
			b.patch()
			b.Watched(b.with(calico), b.now)
		}
		b.now = b.now.Add(time.Second)
	}
	if warnings := b.warnings(Contested); patches < 10 || patches > 20 || warnings != 1 {
		t.Errorf("%d patches and %d events in ten minutes", patches, warnings)
	}
}

func TestMarkCarriesAVersionUnlessTheNodeWasJustRead(t *testing.T) {
	b := newBench(routeCreated)
	b.judge(plan.Pending, Circumstances{})
	if got := b.BeginPatch(b.node(), false).version; got != "1" {
		t.Errorf("version %q", got)
	}
	b.Reread(b.node(), b.with(routeCreated), b.now)
	if got := b.BeginPatch(b.node(), true).version; got != "" {
		t.Errorf("version %q after a fresh read", got)
	}
	b.PatchFailed(b.node(), b.now)
	if later := b.now.Add(time.Second); b.PatchDue(b.node(), MarkLine, later) || !b.PatchDue(b.node(), RetryLine, later) {
		t.Error("a retry waits with the first attempts")
	}
}

func TestStaleEventDoesNotUndoOurPatchButARestoredStoreDoes(t *testing.T) {
	b := newBench(none)
	b.version = 10
	b.Watched(b.with(kubelets), b.now)
	stale := b.with(kubelets)
	b.judge(plan.Routed, Circumstances{})
	b.patch()
	if b.Watched(stale, b.now); !b.node().Available() {
		t.Error("an event from before the patch has undone it")
	}
	b.version = 3
	if b.Watched(b.with(kubelets), b.now); b.node().Available() {
		t.Error("a restored Node is ignored")
	}
}

func TestWorkingNodesWordCountsOnlyOnceTheCloudAgrees(t *testing.T) {
	if b := newBench(waiting); b.Distrust(b.node(), b.now) {
		t.Error("a new Node costs a look-up")
	}
	for name, test := range map[string]struct {
		found cloud.Found
		want  cloud.VM
	}{
		"corrected":  {cloud.Found{Target: cloud.Target{VM: "real"}, Warning: "wrong zone"}, "real"},
		"no such VM": {cloud.Found{Err: &cloud.Error{Kind: cloud.NoVM}}, ""},
	} {
		b := newBench(calico)
		if !b.Distrust(b.node(), b.now) || !errors.Is(b.node().Spec().Unresolved, cloud.ErrNeedsLookup) || !b.LookupDue().Equal(b.now) {
			t.Fatalf("%s: its word is taken", name)
		}
		b.LookedUp(b.BeginLookups(b.now)[0], test.found, true, b.now)
		b.judge(plan.Unknown, Circumstances{})
		if got, events := b.node().Spec().Target.VM, b.warnings(Misdescribed); got != test.want || events != 1 {
			t.Errorf("%s: target %q and %d events", name, got, events)
		}
	}
}

func TestStallIsToldOnlyToThoseThatWentThroughItAndWithdrawnAfterwards(t *testing.T) {
	b := newBench(waiting)
	b.judge(plan.Pending, Circumstances{})
	stalled := Diagnosis{General: cause.Cause{Kind: cause.Stalled, Message: "Nothing has progressed"}}
	if b.Diagnosed(stalled, b.now.Add(-time.Second)); b.judge(plan.Pending, Circumstances{}) != none {
		t.Fatal("a newcomer is told of it")
	}
	if b.Diagnosed(stalled, b.now); !b.judge(plan.Pending, Circumstances{}).tellsOfStall() {
		t.Fatal("the Node is not told of it")
	}
	b.patch()
	b.Resumed()
	if got := b.judge(plan.Pending, Circumstances{UnderWay: true}); got != waiting {
		t.Errorf("afterwards it is to have %+v", got)
	}
}

func TestFindingAboutANodeHoldsUntilItsWordChanges(t *testing.T) {
	b := newBench(waiting)
	b.judge(plan.Pending, Circumstances{})
	noVM := cause.Cause{Kind: cause.CheckFailed, Message: "no such VM"}
	b.Diagnosed(Diagnosis{ByNode: map[string]cause.Cause{"a": noVM}}, b.now)
	if b.Resumed(); b.node().Finding() != noVM {
		t.Fatal("it has gone with the stall")
	}
	b.object.Spec.ProviderID = "another-vm"
	if b.Watched(b.with(waiting), b.now); b.node().Finding().Kind != "" {
		t.Error("it has outlived the provider ID")
	}
}

func TestAFreshNodeIsCopiedOnlyIfItsWordHasChanged(t *testing.T) {
	b := newBench(none)
	fresh := b.object.DeepCopy()
	if claims := b.Claims(fresh); len(claims) != 1 || claims[0].Node != b.node().Spec() {
		t.Errorf("unchanged, it has the claims %+v, want one of the Node that is known", claims)
	}
	fresh.Spec.ProviderID = "another"
	if claims := b.Claims(fresh); len(claims) != 1 || claims[0].Node.Target.VM != "another" {
		t.Errorf("changed, it has the claims %+v, want one for its new VM", claims)
	}
}
