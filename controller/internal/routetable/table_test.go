package routetable

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
	"github.com/routepace/routepace/ratelimit"
)

const (
	lag  = 3 * time.Second
	hold = time.Minute
)

var (
	clusterCIDR = netip.MustParsePrefix("10.0.0.0/8")
	errDenied   = &cloud.Error{Kind: cloud.Denied}
	lostReply   = &cloud.Error{Kind: cloud.Transient, Effect: cloud.Unanswered}
)

func podRange(i int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 0}), 24)
}

func node(name string, podRange netip.Prefix) *plan.Node {
	return &plan.Node{Node: cloud.Node{Name: name, UID: types.UID(name)}, Ranges: []netip.Prefix{podRange}, Target: cloud.Target{VM: cloud.VM(name)}}
}

func routeTo(n *plan.Node) cloud.Route {
	return cloud.Route{Name: n.Name + "-0", Range: n.Ranges[0], NextHop: cloud.NextHop{VM: n.Target.VM}}
}

// bench is a table, and the time.
type bench struct {
	*Table
	t   testing.TB
	now time.Time
}

// started returns a table whose start is long over.
func started(t testing.TB, routes ...cloud.Route) *bench {
	b := starting(t, cluster.Cloud{Listing: cloud.Listing{Routes: routes}})
	b.now = b.now.Add(time.Hour)
	b.CaughtUp(nil, b.now)
	b.Effects()
	return b
}

func starting(t testing.TB, state cluster.Cloud) *bench {
	b := &bench{t: t, now: time.Unix(1e9, 0), Table: New(Config{
		Rules: plan.Rules{ClusterCIDRs: []netip.Prefix{clusterCIDR}, BrakeFraction: 0.5},
		Name:  func(n cloud.Node, _ netip.Prefix, choice int) string { return fmt.Sprint(n.Name, "-", choice) },
		Lag:   lag, Hold: hold, Period: time.Minute, ReadRetry: ratelimit.Backoff{Initial: time.Second, Max: time.Second},
	})}
	b.Start(state, b.now)
	return b
}

func (b *bench) decide(podRange netip.Prefix) Decision { return b.Decide(podRange, nil, b.now) }

func (b *bench) wantPhase(name string, want Phase) {
	b.t.Helper()
	if got := b.Phase(name); got != want {
		b.t.Fatalf("%s is in phase %d, want %d", name, got, want)
	}
}

func (b *bench) wantSteps(podRange netip.Prefix, want ...string) {
	b.t.Helper()
	var got []string
	for _, step := range b.decide(podRange).Steps {
		got = append(got, string(step.Verb)+" "+step.Route.Name)
	}
	if !slices.Equal(got, want) {
		b.t.Fatalf("steps %q, want %q", got, want)
	}
}

func (b *bench) effects(kind EffectKind) []Effect {
	return slices.DeleteFunc(b.Effects(), func(e Effect) bool { return e.Kind != kind })
}

// audit lets time pass until the route's audit is due, and answers it. It returns the wait.
func (b *bench) audit(route cloud.Route, blind, getErr error) time.Duration {
	b.t.Helper()
	due := b.effects(Audit)
	if len(due) == 0 {
		b.t.Fatalf("no audit of %s was asked for", route.Name)
	}
	wait := max(due[len(due)-1].At.Sub(b.now), 0)
	if wait > 0 && b.BeginAudit(route.Name, b.now) != NoRead {
		b.t.Fatal("an audit began before its time")
	}
	b.now = b.now.Add(wait)
	b.BeginAudit(route.Name, b.now)
	b.wantPhase(route.Name, Auditing)
	b.Effects()
	_ = b.Got(route.Name, Look{Operations: cluster.Operations{Blind: blind}, Began: b.now}, route, getErr, b.now)
	return wait
}

func (b *bench) fail(action cloud.Action, route cloud.Route, failure *cloud.Error) {
	b.Sending(cloud.Write{Action: action, Route: route, RequestID: "ours"}, b.now)
	b.Failed(route.Name, failure, b.now, b.now)
}

func TestEveryPhaseLeadsBothToPresentAndToAbsent(t *testing.T) {
	for from := Absent; from <= Auditing; from++ {
		reached := map[Phase]bool{}
		for queue := []Phase{from}; len(queue) > 0; queue = queue[1:] {
			for _, to := range transitions[queue[0]] {
				if !reached[to] {
					reached[to], queue = true, append(queue, to)
				}
			}
		}
		if !reached[Present] || !reached[Absent] {
			t.Errorf("phase %d leads only to %v", from, reached)
		}
		if _, direct := transitions[from][confirmed]; direct && !from.busy() {
			t.Errorf("phase %d becomes Present without a write or an audit", from)
		}
	}
}

func TestCreateBlocksItsRangeUntilItEnds(t *testing.T) {
	b, a := started(t), node("a", podRange(1))
	b.Claim(a, b.now)
	b.wantSteps(podRange(1), "create a-0")
	b.Sending(cloud.Write{Action: cloud.Create, Route: routeTo(a)}, b.now)
	b.Withdraw(a, true, b.now)
	b.Claim(node("heir", podRange(1)), b.now)
	b.wantSteps(podRange(1))
	b.Effects()
	b.Succeeded("a-0", b.now)
	if len(b.effects(Replan)) == 0 {
		t.Error("the end of a write woke nobody")
	}
	b.wantSteps(podRange(1), "delete a-0")
}

func TestFailedCreateOfADeletedNodeFreesItsRangeWhenThatIsSafe(t *testing.T) {
	for name, test := range map[string]struct {
		failure *cloud.Error
		blind   error
		want    time.Duration
	}{
		"unanswered":        {lostReply, nil, lag},
		"unclear":           {&cloud.Error{Kind: cloud.Busy, Effect: cloud.Unclear}, nil, lag},
		"refused":           {&cloud.Error{Kind: cloud.Invalid}, nil, lag},
		"unanswered, blind": {lostReply, errDenied, hold},
	} {
		t.Run(name, func(t *testing.T) {
			b, a := started(t), node("a", podRange(1))
			b.Claim(a, b.now)
			b.fail(cloud.Create, routeTo(a), test.failure)
			b.Withdraw(a, true, b.now)
			b.Claim(node("heir", podRange(1)), b.now)
			var waited time.Duration
			for len(b.decide(podRange(1)).Steps) == 0 {
				waited += b.audit(routeTo(a), test.blind, cloud.ErrNoRoute)
			}
			if b.wantSteps(podRange(1), "create heir-0"); waited != test.want {
				t.Errorf("the heir waited %v, want %v", waited, test.want)
			}
		})
	}
}

func TestUnansweredDeleteIsReplayedOnlyWhileItIsWanted(t *testing.T) {
	a := node("a", podRange(1))
	b := started(t, routeTo(a))
	b.Claim(a, b.now)
	b.Withdraw(a, true, b.now)
	b.fail(cloud.Delete, routeTo(a), lostReply)
	if len(b.decide(podRange(1)).Replays) != 1 {
		t.Fatal("it is not replayed")
	}
	b.Claim(a, b.now)
	if d := b.decide(podRange(1)); len(d.Replays) != 0 || d.Verdicts[0].Standing != plan.Unknown {
		t.Fatalf("once the Node is back: %+v", d)
	}
	waited := b.audit(routeTo(a), errDenied, nil)
	for b.Confirm("a-0", b.now) {
		waited += b.audit(routeTo(a), errDenied, nil)
	}
	if b.wantPhase("a-0", Present); waited != hold {
		t.Errorf("without the operations it was believed after %v, want %v", waited, hold)
	}
}

func TestInheritedRouteIsConfirmedWhateverTheCloudsClockSays(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, 0, time.Hour} {
		route := routeTo(node("a", podRange(1)))
		route.Created = time.Unix(1e9, 0).Add(skew)
		b := starting(t, cluster.Cloud{Listing: cloud.Listing{Routes: []cloud.Route{route}}})
		b.Confirm(route.Name, b.now)
		if waited := b.audit(route, nil, nil); waited != lag {
			t.Errorf("skew %v: waited %v, want %v", skew, waited, lag)
		}
		b.wantPhase(route.Name, Present)
	}
}

func TestNewsOfADelete(t *testing.T) {
	for name, test := range map[string]struct {
		op      cloud.Operation
		want    Phase
		drifted int
	}{
		"of the route that we know": {cloud.Operation{RouteID: 7, Done: true}, Absent, 1},
		"still running":             {cloud.Operation{RouteID: 7}, Writing, 1},
		"without an ID":             {cloud.Operation{Done: true}, Doubted, 1},
		"that failed":               {cloud.Operation{RouteID: 7, Done: true, Err: errDenied}, Doubted, 0},
		"of an earlier route":       {cloud.Operation{RouteID: 6, Done: true, Started: time.Unix(50, 0)}, Listed, 0},
	} {
		t.Run(name, func(t *testing.T) {
			a := node("a", podRange(1))
			route := routeTo(a)
			route.ID, route.Created = 7, time.Unix(100, 0)
			b := started(t, route)
			b.Claim(a, b.now)
			test.op.ID, test.op.Action, test.op.RouteName = "op", cloud.Delete, route.Name
			b.Heard(test.op, b.now)
			b.Heard(test.op, b.now)
			if b.wantPhase(route.Name, test.want); len(b.effects(Drifted)) != test.drifted {
				t.Errorf("it was not reported %d times", test.drifted)
			}
		})
	}
}

func TestNewsDuringAWriteSpoilsItsResult(t *testing.T) {
	for request, want := range map[string]Phase{"ours": Present, "theirs": Doubted} {
		b, route := started(t), routeTo(node("a", podRange(1)))
		b.Sending(cloud.Write{Action: cloud.Create, Route: route, RequestID: "ours"}, b.now)
		b.Heard(cloud.Operation{ID: "op", Action: cloud.Delete, RouteName: route.Name, RequestID: request}, b.now)
		b.Succeeded(route.Name, b.now)
		b.wantPhase(route.Name, want)
	}
}

func TestListRaisesADoubtUnlessItOverlapsOurWrite(t *testing.T) {
	old, fresh := routeTo(node("old", podRange(1))), routeTo(node("fresh", podRange(2)))
	near, far := routeTo(node("near", podRange(3))), routeTo(node("far", netip.MustParsePrefix("192.168.0.0/24")))
	b := started(t, old)
	b.BeginList()
	b.Sending(cloud.Write{Action: cloud.Create, Route: fresh}, b.now)
	b.Succeeded(fresh.Name, b.now)
	b.Compare(cloud.Listing{Routes: []cloud.Route{near, far}}, b.now)
	for name, want := range map[string]Phase{old.Name: Doubted, fresh.Name: Present, near.Name: Doubted, far.Name: Listed} {
		b.wantPhase(name, want)
	}
}

func TestOperationOfUnknownRangeHoldsCreatesUntilItsNodeIsFound(t *testing.T) {
	running := cloud.Operation{ID: "op", Action: cloud.Create, RouteName: "a-0"}
	b := starting(t, cluster.Cloud{Operations: cluster.Operations{Latest: map[string]cloud.Operation{"a-0": running}}})
	b.CaughtUp(nil, b.now)
	if got := b.CreatesHeldUntil().Sub(b.now); got != hold || !b.Uncharted(b.now).MayCover {
		t.Fatalf("creates are held for %v", got)
	}
	b.Claim(node("a", podRange(1)), b.now)
	if b.wantSteps(podRange(1)); !b.CreatesHeldUntil().IsZero() {
		t.Error("creates are still held")
	}
}

func TestProofExpiresAndTheNextSweepIsDue(t *testing.T) {
	b := started(t, routeTo(node("a", podRange(1))))
	b.wantSteps(podRange(1), "confirm a-0")
	if !b.SweepDue().Equal(b.now) {
		t.Fatal("no sweep is due")
	}
	sweep := b.BeginSweep(b.now)
	suspected, _ := sweep.Suspected(b.config.Rules)
	b.EndSweep(sweep, suspected, suspected, nil, b.now)
	b.wantSteps(podRange(1), "delete a-0")
	b.now = b.now.Add(time.Hour)
	if b.wantSteps(podRange(1), "confirm a-0"); b.SweepDue().IsZero() {
		t.Error("nothing will renew the proof")
	}
}

// crowded returns a table in which one Node claims what all the others lie in.
func crowded(t testing.TB, size int, wideIsOldest bool) (*bench, []*plan.Node) {
	b, wide := started(t), node("wide", clusterCIDR)
	if !wideIsOldest {
		wide.Created = b.now
	}
	b.Claim(wide, b.now)
	nodes := make([]*plan.Node, size)
	for i := range nodes {
		nodes[i] = node(fmt.Sprint("x", i), podRange(i))
		b.Claim(nodes[i], b.now)
	}
	b.decide(clusterCIDR)
	return b, nodes
}

func TestCrowdIsPlannedInPartsThatAgreeWithTheWhole(t *testing.T) {
	for _, wideIsOldest := range []bool{false, true} {
		b, nodes := crowded(t, 10*crowd, wideIsOldest)
		whole := 0
		for _, n := range nodes[:len(nodes)-crowd] {
			d := b.decide(n.Ranges[0])
			if len(d.Verdicts) > 1 {
				whole++
			}
			v := d.Verdicts[slices.IndexFunc(d.Verdicts, func(v plan.Verdict) bool { return v.Node == n })]
			if lost := v.Standing == plan.Conflict; lost != wideIsOldest {
				t.Fatalf("wide is oldest: %v, but %s is %s", wideIsOldest, n.Name, v.Standing)
			}
			b.Withdraw(n, true, b.now)
			whole += min(len(b.decide(n.Ranges[0]).Verdicts), 1)
		}
		if whole > len(nodes)/10 {
			t.Errorf("wide is oldest: %v: %d plans of the whole crowd", wideIsOldest, whole)
		}
	}
}

func TestWideClaimLosesToARoutedNodeThatIsPlannedAlone(t *testing.T) {
	b, nodes := crowded(t, 2*crowd, true)
	b.Sending(cloud.Write{Action: cloud.Create, Route: routeTo(nodes[5])}, b.now)
	b.Succeeded(routeTo(nodes[5]).Name, b.now)
	b.decide(podRange(5))
	b.wantSteps(podRange(9), "create x9-0")
}

// BenchmarkChange shows that one change costs the same in any cluster, even under
// one Node's claim to all of it.
func BenchmarkChange(b *testing.B) {
	for _, size := range []int{2000, 20000} {
		b.Run(fmt.Sprint(size, " Nodes"), func(b *testing.B) {
			table, nodes := crowded(b, size, false)
			for i := 0; b.Loop(); i++ {
				if d := table.decide(nodes[i%size].Ranges[0]); len(d.Verdicts) != 1 {
					b.Fatalf("%d verdicts", len(d.Verdicts))
				}
				table.Effects()
			}
		})
	}
}
