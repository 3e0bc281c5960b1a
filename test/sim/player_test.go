package sim

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/ratelimit"
	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/fakekube"
)

// player acts out a history.
type player struct {
	*world
	scene   scene
	weather *weather
	project string
	foreign int
	crowd   map[int]recruit // the live Nodes
	herd    herd

	// watchesWellAt is when the last trouble with watches will be over.
	watchesWellAt time.Time
	// unloggedAt is the time of the last change that only a list of routes shows.
	unloggedAt    time.Time
	thaw, cniRest *time.Timer
}

func newPlayer(w *world, scene scene) *player {
	p := &player{world: w, scene: scene, weather: newWeather(w, scene.BrokenLog), crowd: map[int]recruit{}}
	p.settings.Limits.MaxInFlight = scene.MaxInFlight
	// Small enough for a history to run into.
	p.settings.Limits.Write = ratelimit.Budget{QPS: 0.5, Burst: 3}
	if scene.SharedVPC {
		p.project = serviceProject
		p.shareVPC()
	}
	if scene.PeriodGiven {
		p.listEveryMinute()
	}
	p.foreign = p.plantForeignRoutes(podRange)
	p.cloud.AddVM(fakegce.VM{Name: "stray"})
	if scene.Herd {
		p.raiseHerd()
	}
	p.cni.insist(scene.CNI)
	p.setFault(p.weather.strike)
	p.start()
	return p
}

func (s step) podRange() netip.Prefix {
	if s.Wide {
		return netip.PrefixFrom(podRange(s.Range).Addr(), 23).Masked()
	}
	return podRange(s.Range)
}

// absence is how long a Node stays away: no time, or until its route is about
// to go, is going or is gone.
func (s step) absence() time.Duration { return s.Lasts / 4 }

func (s step) status() v1.ConditionStatus {
	return []v1.ConditionStatus{v1.ConditionTrue, v1.ConditionFalse, ""}[s.Range%3]
}

func (p *player) play(s step) {
	old, live := p.crowd[s.Node]
	switch s.Kind {
	case join:
		p.depart(s)
		p.arrive(s, s.podRange())
	case leave:
		if live {
			p.weather.curse(fakegce.RoutesDelete, old.stockRoute().Name, s.Curse, false)
		}
		p.depart(s)
	case rejoin:
		if live {
			p.leave(old.Name)
			p.pass(s.absence())
			p.crowd[s.Node] = p.join(old.again())
		}
	case replace:
		if p.depart(s); live {
			s.Node = (s.Node + 1) % crowdNodes
			p.depart(s)
			p.arrive(s, old.truth.ranges[0])
		}
	case restart:
		p.restartAfter(func() { p.pass(s.Lasts) })
	case cloudFault:
		p.weather.queue(s.Method, faultFor(s), s.Times)
	case outage:
		p.weather.breakDown("", s.Lasts)
	case logOutage:
		p.weather.breakDown(fakegce.OperationsList, s.Lasts)
	case floodLog:
		p.cloud.AddForeignOperations(80)
	case spendQuota:
		p.cloud.ExhaustQuota([]fakegce.QuotaGroup{fakegce.GlobalReads, fakegce.GlobalWrites}[s.Node%2])
	case kubeFault:
		p.upsetAPIServer(s)
	case lagWatch:
		p.kube.SetWatchLag(s.Lasts / 4)
		p.watchDelay = max(p.watchDelay, s.Lasts/4+time.Second)
		p.troubleWatches(s.Lasts / 4)
	case dropWatch:
		p.dropWatches(s.Lasts)
	case loseRoute:
		p.cut(s.podRange(), s.Unlogged)
	case plantRoute:
		p.plant(s)
	case meddle:
		p.setCondition(nodeName(s.Node), s.status(), "SomeoneElse")
	case cniInsists:
		p.letCNIInsist(s.Lasts)
	case herdHides, herdLeaves, herdReturns, herdDies, herdIsCut:
		p.moveHerd(s)
	}
}

func (p *player) restartAfter(meanwhile func()) {
	p.stop()
	meanwhile()
	p.brakeAnew()
	p.start()
}

func (p *player) depart(s step) {
	if node, live := p.crowd[s.Node]; live {
		delete(p.crowd, s.Node)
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
	p.weather.curse(fakegce.RoutesInsert, node.stockRoute().Name, s.Curse, s.AfterEffect)
	p.crowd[s.Node] = p.join(node)
}

func (p *player) join(node recruit) recruit {
	p.world.join(node)
	p.troubleWatches(0)
	return node
}

// cut deletes our finished routes for a range. The cloud may refuse the operator too.
func (p *player) cut(podRange netip.Prefix, unlogged bool) {
	for _, route := range p.cloud.RoutesTo(podRange) {
		switch {
		case !ours(route) || route.State != fakegce.Finished:
		case unlogged:
			p.unloggedAt = time.Now()
			p.cloud.RemoveRoute(route.Name)
		default:
			_, _ = p.cloud.As(operator).DeleteRoute(route.Name)
		}
	}
}

func (p *player) plant(s step) {
	if route := orphanRoute(s.podRange(), "stray"); s.Unlogged {
		p.unloggedAt = time.Now()
		p.cloud.PutRoute(route)
	} else {
		_, _ = p.cloud.As(operator).InsertRoute(route)
	}
}

func (p *player) letCNIInsist(lasts time.Duration) {
	if p.cniRest != nil {
		p.cniRest.Stop()
	}
	if p.cni.insist(true); !p.scene.CNI {
		p.cniRest = time.AfterFunc(lasts, func() { p.cni.insist(false) })
	}
}

func (p *player) upsetAPIServer(s step) {
	until := time.Now().Add(s.Lasts)
	p.kube.SetFault(func(call fakekube.Call) *fakekube.Fault {
		if call.Verb == fakekube.Watch || !time.Now().Before(until) {
			return nil
		}
		return &fakekube.Fault{Err: errors.New("the API server is unwell"), AfterEffect: s.AfterEffect}
	})
	p.troubleWatches(s.Lasts)
}

// relistTime covers an informer's backoff before it lists again.
const relistTime = time.Minute

// troubleWatches tells the referee that Nodes may reach the controller late.
func (p *player) troubleWatches(lasts time.Duration) {
	now := time.Now()
	if lasts > 0 {
		p.watchesWellAt = latest(p.watchesWellAt, now.Add(lasts+relistTime))
	}
	p.referee.locked(func() {
		for _, m := range p.referee.members {
			if m.seenBy.After(now) {
				m.seenBy = latest(m.seenBy, p.watchesWellAt)
			}
		}
	})
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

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
