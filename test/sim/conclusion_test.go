package sim

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/rig"
)

const (
	// idleLimit is how long work may be left with no operation succeeding: the
	// longest backoff, a wait without the log, and one operation.
	idleLimit = 4 * time.Minute
	// unloggedTime is how long it may take for a stale list to show a change.
	unloggedTime = 11 * time.Minute
	// joinSlack is what a lasting fault may add to a healthy Node's operation.
	joinSlack = 30 * time.Second
)

// conclude ends the faults that pass, and checks progress: the cluster comes
// right, a new Node waits for no other, and a restart changes nothing.
func (p *player) conclude() {
	p.tell("test: the faults stop")
	p.weather.clear()
	p.kube.SetFault(nil)
	p.kube.SetWatchLag(0)
	p.cloud.Update(func(c *fakegce.Config) { c.Quotas.Routes = 0 })
	p.recallHerd(len(p.herd.absent) / 2)
	p.buryHerd(len(p.herd.absent))
	for _, check := range []func() string{p.converge, p.admitNewcomer, p.restartInPeace} {
		if wrong := check(); wrong != "" {
			p.referee.locked(func() { p.referee.foul("%s", wrong) })
			return
		}
	}
}

// converge waits until all has been in order for a while, as long as the
// controller keeps getting somewhere.
func (p *player) converge() string {
	const steady, longest = 2 * time.Minute, 2 * time.Hour
	limit := idleLimit
	if p.slotsAreScarce() {
		limit *= 3
	}
	began := time.Now()
	busy, wrongAt := latest(began, p.watchesWellAt), latest(began, p.watchesWellAt)
	for time.Since(wrongAt) < steady {
		p.pass(20 * time.Second)
		wrong := p.disorder()
		if wrong == "" {
			continue
		}
		wrongAt = latest(wrongAt, time.Now())
		p.answerTheBrake()
		busy = latest(busy, p.lastSuccess(), p.unloggedAt.Add(unloggedTime))
		if time.Since(busy) > limit || time.Since(began) > longest {
			return "no progress: " + wrong
		}
	}
	return ""
}

// slotsAreScarce reports whether lasting faults can fill every slot.
func (p *player) slotsAreScarce() bool {
	return p.weather.hasCurses() && (p.scene.MaxInFlight < 200 || p.cloud.Config().Quotas.Operations > 0)
}

func (p *player) lastSuccess() (at time.Time) {
	for _, op := range p.cloud.Operations() {
		if op.Err == nil {
			at = latest(at, op.End)
		}
	}
	return at
}

// answerTheBrake does as the manual says, once the herd is no longer the reason.
func (p *player) answerTheBrake() {
	if p.settings.BrakeFraction == 1 || p.heldDeletes() == 0 || time.Since(p.unloggedAt) < unloggedTime {
		return
	}
	if count(p.cloud.Routes(), func(route fakegce.Route) bool { return ours(route) && !p.isHerds(route) && !p.referee.inUse(route) }) >= p.heldDeletes() {
		p.tell("test: the operator lifts the brake")
		p.settings.BrakeFraction, p.unloggedAt = 1, time.Now()
		p.restart()
	}
}

func (p *player) isHerds(route fakegce.Route) bool {
	return route.Dest.Addr().Is4() && !route.Dest.Addr().Less(podRange(firstHerdNode).Addr())
}

func (p *player) admitNewcomer() string {
	if p.slotsAreScarce() {
		return ""
	}
	node := p.join(p.newNode(fakegce.VM{Project: p.project, Name: "newcomer"}, podRange(50)))
	limit := p.scene.SlowestOp + joinSlack
	p.pass(limit)
	if routes := p.cloud.RoutesTo(podRange(50)); len(routes) != 1 || routes[0].State != fakegce.Finished || !p.ready(node.Name) {
		return fmt.Sprintf("promise 3: a healthy Node is not ready after %v, with slots free: %s", limit, p.condition(node.Name).Message)
	}
	return ""
}

func (p *player) restartInPeace() string {
	if p.scene.BrokenLog != "" && p.cloud.Config().Behavior.UnlistDeleting && p.weather.hasCurses() {
		return "" // nothing need show a route whose deletes keep failing
	}
	writes := func() int {
		return count(p.cloud.Calls(), func(call fakegce.Call) bool {
			return byController(call.Caller) && call.Group == fakegce.GlobalWrites && !p.weather.cursed(call.Method, call.Route) &&
				(call.Method != fakegce.RoutesInsert || !p.tiedWithAStuckNode(call.Dest))
		})
	}
	before := writes()
	p.restart()
	p.pass(90 * time.Second)
	if wrong := p.disorder(); wrong != "" || writes() != before {
		return fmt.Sprintf("promise 5: a restart changed things, with %d writes: %s", writes()-before, wrong)
	}
	return ""
}

// tiedWithAStuckNode reports whether a range is claimed by Nodes of one age, of which
// one can get no route. Which of them is tried depends on who was seen first.
func (p *player) tiedWithAStuckNode(podRange netip.Prefix) (tied bool) {
	p.referee.locked(func() {
		for m := range p.referee.membersBy.near(podRange) {
			for other := range p.referee.membersBy.near(podRange) {
				tied = tied || other != m && other.born.Equal(m.born) && overlap(m.ranges, other.ranges) && p.stuck(other)
			}
		}
	})
	return tied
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
		used := r.userOf(route) != nil
		cursed := p.weather.cursed(fakegce.RoutesDelete, route.Name) || used && p.weather.cursed(fakegce.RoutesInsert, route.Name)
		if ours(route) && !cursed && (route.State != fakegce.Finished || !used) {
			return fmt.Sprintf("route %s for %s is left over", route.Name, route.Dest)
		}
	}
	for _, node := range nodes {
		if wrong := p.disorderOf(node); wrong != "" {
			return fmt.Sprintf("Node %s %s; its condition is %+v", node.Name, wrong, rig.Condition(node))
		}
	}
	return ""
}

// disorderOf needs the referee's lock.
func (p *player) disorderOf(node *v1.Node) string {
	r := p.referee
	m := r.members[node.Name]
	why, condition := r.whyNotRouted(m, false), rig.Condition(node)
	switch stuck := p.stuck(m); {
	case why == "" && !stuck && !rig.Ready(node):
		return "is routed, but not ready"
	case why == "":
	case !stuck && !p.hasRival(m):
		return "has no rival, but " + why
	case p.scene.CNI, stuck && r.hasRoutes(m):
	case condition.Status != v1.ConditionTrue || condition.Reason != "NoRouteCreated":
		return "is not marked, but " + why
	case !stuck && !strings.Contains(condition.Message, "holds") && !strings.Contains(condition.Message, "could not be deleted"):
		return "is not told of its rival"
	}
	return ""
}

// stuck reports whether a fault that never ends keeps a Node from being routed.
func (p *player) stuck(m *member) bool {
	for _, route := range p.referee.routes {
		if p.weather.cursed(fakegce.RoutesDelete, route.Name) && !m.servedBy(route.Route) && slices.ContainsFunc(m.ranges, route.Dest.Overlaps) {
			return true
		}
	}
	return p.weather.cursed(fakegce.RoutesInsert, "prod-"+string(m.uid))
}

// hasRival reports whether another Node has a route for addresses of this one's,
// or has the better claim to them and is stuck.
func (p *player) hasRival(m *member) bool {
	r := p.referee
	for _, route := range r.routes {
		if user := r.userOf(route.Route); user != nil && user != m && slices.ContainsFunc(m.ranges, route.Dest.Overlaps) {
			return true
		}
	}
	for _, other := range r.members {
		if other != m && overlap(m.ranges, other.ranges) && p.stuck(other) {
			return true
		}
	}
	return false
}
