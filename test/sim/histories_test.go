package sim

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/routepace/routepace/cloud/gce"
	"github.com/routepace/routepace/ratelimit"
	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/fakekube"
	"github.com/routepace/routepace/test/rig"
)

var (
	historyCount = flag.Int("histories", 300, "how many random histories to run")
	firstSeed    = flag.Int("seed", 1, "the seed of the first history")
)

// calm is how long the controller has to converge once the faults stop: the
// route quota's probe, a periodic list, and a few operations with one slot.
const calm = 25 * time.Minute

func TestHistories(t *testing.T) {
	const shards = 4
	for shard := range shards {
		t.Run(fmt.Sprint("shard ", shard), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + shard; seed < *firstSeed+*historyCount; seed += shards {
				h := historyOf(seed)
				fouls, story := h.run(t)
				if *verbose {
					t.Logf("%s\n%s", h, story)
				}
				if len(fouls) > 0 {
					h, fouls, story = h.shorten(t, fouls, story)
					t.Fatalf("%s\n\n%s\n%s\n\nTo repeat it: go test ./test/sim -run TestHistories -histories=1 -seed=%d -story",
						strings.Join(fouls, "\n"), h, story, seed)
				}
			}
		})
	}
}

// shorten drops each step without which the history still fails. Goroutines and
// jitter are not seeded, so a failure may need a few runs to show again.
func (h history) shorten(t *testing.T, fouls []string, story string) (history, []string, string) {
	for i := len(h.Steps) - 1; i >= 0; i-- {
		shorter := h
		shorter.Steps = slices.Delete(slices.Clone(h.Steps), i, i+1)
		for range 2 {
			if again, itsStory := shorter.run(t); len(again) > 0 {
				h, fouls, story = shorter, again, itsStory
				break
			}
		}
	}
	return h, fouls, story
}

// run plays a history, and returns the promises that were broken.
func (h history) run(t *testing.T) (fouls []string, story string) {
	synctest.Test(t, func(t *testing.T) {
		p := &player{history: h, strikes: map[fakegce.Method][]*fakegce.Fault{}, recruits: map[int]recruit{}}
		p.world = newWorld(t, fakegce.Config{
			Seed: uint64(h.Seed), Latency: roundTrip, Behavior: h.Behavior, Quotas: h.Quotas, PageSize: 8,
			OperationTime: fakegce.Between(uint64(h.Seed), h.SlowestOp/2, h.SlowestOp),
		})
		p.begin()
		for _, s := range h.Steps {
			p.tell("step: %s", s)
			p.play(s)
			if p.pass(s.Then); p.fouled() {
				break
			}
		}
		if !p.fouled() {
			p.converge()
		}
		fouls, story = p.close(), p.tail(100)
	})
	return fouls, story
}

// player acts out a history.
type player struct {
	*world
	history  history
	project  string
	foreign  int
	recruits map[int]recruit // the live Nodes
	// watchesWellAt is when the last trouble with watches will be over.
	watchesWellAt time.Time
	thaw          *time.Timer

	faultsMu    sync.Mutex
	strikes     map[fakegce.Method][]*fakegce.Fault
	outageUntil time.Time
}

func (p *player) begin() {
	h := p.history
	p.settings.Limits.MaxInFlight = h.MaxInFlight
	// Small enough for a history to run into.
	p.settings.Limits.Write = ratelimit.Budget{QPS: 0.5, Burst: 3}
	if h.SharedVPC {
		p.project = "service-project"
		p.cloud.AddProject(p.project, 42)
		p.adjustGCE = func(o *gce.Options) { o.Project, o.NetworkProject = p.project, fakegce.DefaultProject }
	}
	p.foreign = p.plantForeignRoutes(podRange)
	p.setFault(func(r fakegce.Request) *fakegce.Fault {
		p.faultsMu.Lock()
		defer p.faultsMu.Unlock()
		if time.Now().Before(p.outageUntil) {
			return &fakegce.Fault{Err: fakegce.BackendError()}
		}
		due := p.strikes[r.Method]
		if len(due) == 0 {
			return nil
		}
		p.strikes[r.Method] = due[1:]
		p.tell("fault strikes %s %s", r.Method, r.Route)
		return due[0]
	})
	p.start()
}

func (p *player) fouled() (fouled bool) {
	p.referee.locked(func() { fouled = len(p.referee.broken) > 0 })
	return fouled
}

func (s step) podRange() netip.Prefix {
	if s.Wide {
		return netip.PrefixFrom(podRange(s.Range).Addr(), 23).Masked()
	}
	return podRange(s.Range)
}

func (p *player) play(s step) {
	old, live := p.recruits[s.Node]
	switch s.Kind {
	case join:
		p.depart(s)
		p.arrive(s, s.podRange())
	case leave:
		p.depart(s)
	case rejoin:
		if live {
			p.leave(old.Name)
			truth := *old.truth
			again := recruit{old.DeepCopy(), &truth}
			again.UID = uuid.NewUUID()
			p.recruits[s.Node] = p.join(again)
		}
	case replace:
		if p.depart(s); live {
			s.Node = (s.Node + 1) % historyNodes
			p.depart(s)
			p.arrive(s, old.truth.ranges[0])
		}
	case restart:
		p.stop()
		p.pass(s.Lasts)
		p.start()
	case cloudFault:
		if fault := faultFor(s); fault != nil {
			p.faultsMu.Lock()
			p.strikes[s.Method] = append(p.strikes[s.Method], slices.Repeat([]*fakegce.Fault{fault}, s.Times)...)
			p.faultsMu.Unlock()
		}
	case outage:
		p.faultsMu.Lock()
		p.outageUntil = time.Now().Add(s.Lasts)
		p.faultsMu.Unlock()
	case spendQuota:
		p.cloud.ExhaustQuota([]fakegce.QuotaGroup{fakegce.GlobalReads, fakegce.GlobalWrites}[s.Node%2])
	case kubeFault:
		until := time.Now().Add(s.Lasts)
		p.kube.SetFault(func(call fakekube.Call) *fakekube.Fault {
			if call.Verb == fakekube.Watch || !time.Now().Before(until) {
				return nil
			}
			return &fakekube.Fault{Err: errors.New("the API server is unwell"), AfterEffect: s.AfterEffect}
		})
		p.troubleWatches(s.Lasts)
	case lagWatch:
		p.kube.SetWatchLag(s.Lasts / 4)
		p.watchDelay = max(p.watchDelay, s.Lasts/4+time.Second)
		p.troubleWatches(s.Lasts / 4)
	case dropWatch:
		p.dropWatches(s.Lasts)
	case loseRoute:
		for _, route := range p.cloud.RoutesTo(podRange(s.Range)) {
			if ours(route) && route.State == fakegce.Finished {
				p.cloud.RemoveRoute(route.Name)
			}
		}
	case plantRoute:
		p.orphan(s.podRange(), "stray")
	case meddle:
		if live {
			status := []v1.ConditionStatus{v1.ConditionTrue, v1.ConditionFalse}[s.Range%2]
			p.update(old.Name, func(n *v1.Node) {
				n.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeNetworkUnavailable, Status: status, Reason: "SomeoneElse"}}
			})
		}
	}
}

func (p *player) depart(s step) {
	if node, live := p.recruits[s.Node]; live {
		delete(p.recruits, s.Node)
		if p.leave(node.Name); s.VMGoes {
			p.cloud.RemoveVM(node.truth.vm.Ref())
		}
	}
}

func (p *player) arrive(s step, first netip.Prefix) {
	vm := fakegce.VM{Project: p.project, Name: nodeName(s.Node), IPv6: netip.MustParseAddr(fmt.Sprintf("fd20:%d::1", s.Node+1))}
	if s.OtherZone {
		vm.Zone, vm.IPv6 = "us-central1-b", netip.MustParseAddr(fmt.Sprintf("fd21:%d::1", s.Node+1))
	}
	ranges := []netip.Prefix{first}
	if s.DualStack {
		ranges = append(ranges, netip.MustParsePrefix(fmt.Sprintf("fd00:64:0:%d::/64", s.Range+1)))
	}
	node := p.newNode(vm, ranges...)
	if s.NoProviderID {
		node.Spec.ProviderID = ""
	}
	p.recruits[s.Node] = p.join(node)
}

func (p *player) join(node recruit) recruit {
	p.world.join(node)
	p.troubleWatches(0)
	return node
}

// relistTime covers an informer's backoff before it lists again.
const relistTime = time.Minute

// troubleWatches tells the referee that Nodes may reach the controller late.
func (p *player) troubleWatches(lasts time.Duration) {
	now := time.Now()
	if well := now.Add(lasts + relistTime); lasts > 0 && well.After(p.watchesWellAt) {
		p.watchesWellAt = well
	}
	p.referee.locked(func() {
		for _, m := range p.referee.members {
			if m.seenBy.After(now) && p.watchesWellAt.After(m.seenBy) {
				m.seenBy = p.watchesWellAt
			}
		}
	})
}

func (p *player) dropWatches(lasts time.Duration) {
	if p.thaw != nil {
		p.thaw.Stop()
	}
	p.kube.FreezeWatches()
	p.troubleWatches(lasts + time.Second)
	p.thaw = time.AfterFunc(lasts, func() {
		p.kube.ExpireWatches()
		p.kube.ThawWatches()
	})
}

// converge stops the faults, and expects the cluster to come right and stay so,
// across a restart too.
func (p *player) converge() {
	p.tell("test: the faults stop")
	p.setFault(nil)
	p.kube.SetFault(nil)
	p.kube.SetWatchLag(0)
	p.cloud.Update(func(c *fakegce.Config) { c.Quotas.Routes = 0 })
	// Long enough for the last freeze to end, and for a stale list to catch up.
	p.pass(4 * time.Minute)
	for deadline := time.Now().Add(calm); p.disorder() != "" && time.Now().Before(deadline); {
		p.pass(30 * time.Second)
	}
	if wrong := p.disorder(); wrong != "" {
		p.referee.locked(func() { p.referee.foul("no convergence: %s", wrong) })
		return
	}
	p.pass(2 * time.Minute)
	writes, ready := p.writes(), p.readyNodes()
	p.stop()
	p.start()
	p.pass(90 * time.Second)
	if wrong := p.disorder(); wrong != "" || p.writes() != writes || p.readyNodes() != ready {
		p.referee.locked(func() {
			p.referee.foul("promise 5: a restart changed things, with %d writes: %s", p.writes()-writes, wrong)
		})
	}
}

// disorder returns something that is not yet as it should end up, or "".
func (p *player) disorder() string {
	nodes, routes := p.kube.Nodes(), p.cloud.Routes()
	r := p.referee
	r.mu.Lock()
	defer r.mu.Unlock()
	if foreign := len(routes) - count(routes, ours); foreign != p.foreign {
		return fmt.Sprintf("%d of %d foreign routes are left", foreign, p.foreign)
	}
	for _, route := range routes {
		if ours(route) && (route.State != fakegce.Finished || r.userOf(route) == nil) {
			return fmt.Sprintf("route %s for %s is left over", route.Name, route.Dest)
		}
	}
	for _, node := range nodes {
		m := r.members[node.Name]
		why, condition := r.whyNotRouted(m, false), rig.Condition(node)
		switch {
		case why == "" && condition.Reason != "RouteCreated":
			return fmt.Sprintf("Node %s is routed, but its condition is %+v", m.name, condition)
		case why != "" && !r.yieldsToRouted(m):
			return fmt.Sprintf("Node %s has no rival, but %s", m.name, why)
		case why != "" && (rig.Ready(node) || !strings.Contains(condition.Message, "holds")):
			return fmt.Sprintf("Node %s has a rival, but its condition is %+v", m.name, condition)
		}
	}
	return ""
}

// yieldsToRouted reports whether another Node has a route for addresses of this one's.
func (r *referee) yieldsToRouted(m *member) bool {
	for _, route := range r.routes {
		if user := r.userOf(route.Route); user != nil && user != m && slices.ContainsFunc(m.ranges, route.Dest.Overlaps) {
			return true
		}
	}
	return false
}
