package sim

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/rig"
)

var ourName = regexp.MustCompile(`^prod-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func ours(route fakegce.Route) bool {
	return route.Network == fakegce.DefaultNetwork && ourName.MatchString(route.Name) &&
		(route.Description == "k8s-node-route" || route.Description == "k8s-node-route-ip")
}

// member is the truth about a live Node.
type member struct {
	name   string
	uid    types.UID
	vm     fakegce.VM
	ranges []netip.Prefix // those that are to be routed
	born   time.Time
	// skipped Nodes are not the controller's to touch.
	skipped bool
	// unroutable Nodes claim a range that must get no route. They may be told so.
	unroutable bool
	// calledReady is when the controller last said that the Node was ready.
	calledReady time.Time
	// seenBy is when the controller must have heard of the Node.
	seenBy time.Time
	// lacked is set if the Node has been without its routes since it was last called ready.
	lacked bool
	// wronged is the foul of its last mark, made at wrongedAt.
	wronged   string
	wrongedAt time.Time
}

func (m *member) reachedBy(route fakegce.Route) bool {
	return route.NextHopVM == m.vm.Ref() || route.NextHopIP.IsValid() && (route.NextHopIP == m.vm.IP || route.NextHopIP == m.vm.IPv6)
}

func (m *member) servedBy(route fakegce.Route) bool {
	return slices.Contains(m.ranges, route.Dest) && m.reachedBy(route)
}

// knownRoute is the truth about a route.
type knownRoute struct {
	fakegce.Route
	operation string // the last that changed it
	// accepted is the time of its insert, deleteBegan that of its last delete, and
	// deleteEnded when the last one failed.
	accepted, deleteBegan, deleteEnded time.Time
	// planted is set while the controller cannot be expected to know of the route.
	planted bool
	// vouched is set once the controller must know that the route is finished.
	vouched bool
	// idleSince is when the route last came to serve no Node, if it ever has.
	idleSince time.Time
	// noticed is when the controller showed that it knew of a planted route.
	noticed time.Time
	// placeless is when a controller started that could not learn the route's range.
	placeless time.Time
	// hiddenUntil is until when a controller that has just started may not know of it.
	hiddenUntil time.Time
	// deletes holds every attempt at deleting the route, replays too.
	deletes []attempt
}

func (k *knownRoute) mayBeUnlisted(b fakegce.Behavior) bool {
	lately := func(t time.Time) bool { return time.Since(t) < b.RouteListLag }
	return lately(k.accepted) ||
		b.UnlistCreating && (k.State == fakegce.Creating || lately(k.FinishedAt)) ||
		b.UnlistDeleting && (k.State == fakegce.Deleting || lately(k.deleteEnded))
}

// attempt is a request, which a fault may hold on its way.
type attempt struct{ sent, lands time.Time }

// deleteSent returns when the delete that lands at this instant was sent.
func (k *knownRoute) deleteSent() time.Time {
	now := time.Now()
	for _, a := range k.deletes {
		if a.lands.Equal(now) {
			return a.sent
		}
	}
	return now
}

// referee checks the promises at the instant of each change.
type referee struct {
	mu      sync.Mutex
	members map[string]*member
	routes  map[string]*knownRoute
	// gone holds the Nodes that have left.
	membersBy, gone index[*member]
	routesBy        index[*knownRoute]
	// vanished holds the routes that were taken away behind the controller's back,
	// until it writes on their range again.
	vanished []fakegce.Route
	// misreported holds the ranges of the routes whose deletes were said to fail
	// but did not, until the controller shows that it knows better.
	misreported []netip.Prefix
	// insertSent holds when each route's last insert was sent.
	insertSent map[string]time.Time
	// controller is the latest one's name in the ledger, once there has been one.
	controller string
	// unlisted holds the routes that only the list of operations can show to the
	// latest controller, until it has sent its first insert.
	unlisted []*knownRoute
	// braked holds the ranges whose routes the brake must keep.
	braked map[netip.Prefix]bool
	broken []string
}

func newReferee() *referee {
	return &referee{
		members: map[string]*member{}, routes: map[string]*knownRoute{},
		membersBy: index[*member]{}, gone: index[*member]{}, routesBy: index[*knownRoute]{},
		insertSent: map[string]time.Time{}, braked: map[netip.Prefix]bool{},
	}
}

func (r *referee) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *referee) foul(format string, args ...any) {
	r.broken = append(r.broken, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (r *referee) fouled() (fouled bool) {
	r.locked(func() { fouled = len(r.broken) > 0 })
	return fouled
}

// started notes a new controller, which can learn of every operation that has ended.
func (r *referee) started(caller string, behavior fakegce.Behavior) {
	r.locked(func() {
		r.controller, r.misreported, r.unlisted = caller, nil, nil
		for _, route := range r.routes {
			route.vouched = route.State == fakegce.Finished && !route.planted
			route.placeless = time.Time{}
			if route.mayBeUnlisted(behavior) {
				r.unlisted = append(r.unlisted, route)
				if time.Since(latest(route.accepted, route.deleteBegan)) < behavior.OperationListLag {
					route.hiddenUntil = time.Now().Add(2 * listLag)
					r.outOfSight(route)
				}
			}
			if behavior.UnlistCreating && route.State == fakegce.Creating && !r.namedAfterMember(route.Route) {
				route.placeless = time.Now()
			}
		}
	})
}

// outOfSight lets the user of a route that no list shows be marked, unless its name leads to it.
func (r *referee) outOfSight(route *knownRoute) {
	if m := r.userOf(route.Route); m != nil && !strings.HasSuffix(route.Name, string(m.uid)) {
		m.lacked = true
	}
}

func (r *referee) namedAfterMember(route fakegce.Route) bool {
	for _, m := range r.members {
		if strings.HasSuffix(route.Name, string(m.uid)) {
			return true
		}
	}
	return false
}

func (r *referee) joined(m *member) {
	r.locked(func() {
		if old := r.members[m.name]; old != nil {
			r.membersBy.remove(old, old.ranges...)
		}
		r.members[m.name] = m
		r.membersBy.add(m, m.ranges...)
		m.lacked = r.whyNotRouted(m, false) != "" || r.anyInDoubt(m) || overlap(m.ranges, r.misreported)
	})
}

func (r *referee) left(name string) {
	r.locked(func() {
		m := r.members[name]
		delete(r.members, name)
		r.membersBy.remove(m, m.ranges...)
		r.gone.add(m, m.ranges...)
		for route := range r.routesBy.near(m.ranges...) {
			if m.servedBy(route.Route) {
				route.idleSince = time.Now()
			}
		}
	})
}

// anyInDoubt reports whether the controller has reason not to count on a route
// that serves the Node.
func (r *referee) anyInDoubt(m *member) bool {
	for route := range r.routesBy.near(m.ranges...) {
		doomed := len(route.deletes) > 0 || !route.idleSince.IsZero() && time.Since(route.idleSince) > time.Second
		if (!route.vouched || doomed) && m.servedBy(route.Route) {
			return true
		}
	}
	return false
}

// whyNotRouted is promise 2's test. With excuses, it overlooks what the
// controller cannot know yet.
func (r *referee) whyNotRouted(m *member, excuses bool) string {
	if len(m.ranges) == 0 || m.skipped {
		return "it has no range for us to route"
	}
	for _, podRange := range m.ranges {
		routed := excuses && slices.ContainsFunc(r.vanished, func(route fakegce.Route) bool { return route.Dest == podRange && m.reachedBy(route) })
		for route := range r.routesBy.near(podRange) {
			switch {
			case !route.Dest.Overlaps(podRange) || !ours(route.Route):
			case route.Dest == podRange && m.reachedBy(route.Route):
				routed = routed || route.State == fakegce.Finished
			case !excuses || !route.planted:
				return fmt.Sprintf("route %s for %s covers its range %s", route.Name, route.Dest, podRange)
			}
		}
		if !routed {
			return fmt.Sprintf("no finished route carries %s to it", podRange)
		}
	}
	return ""
}

// patched judges a condition that the controller has written.
func (r *referee) patched(old, updated *v1.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.members[updated.Name]
	if m == nil || m.uid != updated.UID {
		return // the test is replacing the Node at this very instant
	}
	switch {
	case m.unroutable && !rig.Ready(updated):
	case m.skipped && rig.Condition(old).Reason == "NoRouteCreated" && rig.Condition(updated).Status == "":
	case m.skipped || len(m.ranges) == 0:
		r.foul("Node %s has no range for us to route, but was patched", m.name)
	case rig.Ready(updated):
		if why := r.whyNotRouted(m, true); why != "" {
			r.foul("promise 2: Node %s was called ready, but %s", m.name, why)
		}
		m.lacked, m.calledReady = r.whyNotRouted(m, false) != "", time.Now()
		r.misreported = slices.DeleteFunc(r.misreported, func(p netip.Prefix) bool { return slices.ContainsFunc(m.ranges, p.Overlaps) })
		for route := range r.routesBy.near(m.ranges...) {
			route.vouched = route.vouched || m.servedBy(route.Route)
		}
	case rig.Condition(old).Status != v1.ConditionTrue && !m.lacked && !r.contested(m):
		r.foul("promise 4: Node %s works, but was called unavailable: %s", m.name, rig.Condition(updated).Message)
		m.wronged, m.wrongedAt = r.broken[len(r.broken)-1], time.Now()
	}
}

func (r *referee) contested(m *member) bool {
	for other := range r.membersBy.near(m.ranges...) {
		if other != m && overlap(m.ranges, other.ranges) {
			return true
		}
	}
	return false
}

func overlap(a, b []netip.Prefix) bool {
	return slices.ContainsFunc(a, func(p netip.Prefix) bool { return slices.ContainsFunc(b, p.Overlaps) })
}

// requested notes the arrival of a call, before its fault, if any, can delay it.
func (r *referee) requested(request fakegce.Request, fault *fakegce.Fault) {
	r.locked(func() {
		switch {
		case request.Method == fakegce.RoutesInsert:
			r.insertSent[request.Route], r.unlisted = time.Now(), nil
		case request.Method == fakegce.OperationsList && fault != nil:
			for _, route := range r.unlisted {
				route.planted, route.vouched = true, false
				r.outOfSight(route)
			}
		}
		route := r.routes[request.Route]
		if request.Method != fakegce.RoutesDelete || route == nil {
			return
		}
		if fault != nil && fault.AfterEffect && (fault.Err != nil || fault.FailOperation != nil) {
			r.misreported = append(r.misreported, route.Dest)
		}
		sent := attempt{time.Now(), time.Now()}
		if fault != nil && !fault.AfterEffect {
			sent.lands = sent.lands.Add(fault.Delay)
		}
		route.deletes = append(route.deletes, sent)
		if m := r.userOf(route.Route); m != nil {
			m.lacked = true // as far as the controller can know
			// A patch that left after this delete can arrive before it.
			if time.Since(m.wrongedAt) <= roundTrip/2 {
				r.broken = slices.DeleteFunc(r.broken, func(foul string) bool { return foul == m.wronged })
			}
		}
	})
}

// routeChanged judges the controller's writes, and keeps the truth up to date.
func (r *referee) routeChanged(event fakegce.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	route := event.Route
	known := r.routes[route.Name]
	// A request that arrives after its sender was replaced is drift to the successor.
	posthumous := event.Caller != r.controller
	switch event.Kind {
	case fakegce.RoutePut:
		known = &knownRoute{accepted: event.Time, planted: r.controller != "", vouched: r.controller == "", idleSince: r.idleSince(route)}
	case fakegce.RouteRemoved:
		if r.controller != "" {
			r.vanished = append(r.vanished, route)
		}
	case fakegce.InsertAccepted:
		if route.State == fakegce.Absent {
			return
		}
		known = &knownRoute{accepted: event.Time, planted: posthumous, idleSince: r.idleSince(route)}
		if !posthumous {
			r.judgeInsert(route)
		}
	case fakegce.DeleteAccepted:
		if route.State == fakegce.Absent || known == nil {
			return
		}
		if known.deleteBegan = event.Time; posthumous {
			r.vanished = append(r.vanished, route)
			break
		}
		r.judgeDelete(known)
		if known.planted {
			known.planted, known.noticed = false, event.Time
		}
	default:
		if known == nil || known.operation != event.Operation {
			return // the operation was accepted only to fail, or its route has drifted
		}
		if event.Kind == fakegce.DeleteFailed {
			known.deleteEnded = event.Time
		}
	}
	if old := r.routes[route.Name]; old != nil {
		r.routesBy.remove(old, old.Dest)
	}
	if route.State == fakegce.Absent {
		delete(r.routes, route.Name)
	} else {
		known.Route, known.operation = route, event.Operation
		r.routes[route.Name] = known
		r.routesBy.add(known, route.Dest)
	}
	for m := range r.membersBy.near(route.Dest) {
		if !m.lacked && slices.ContainsFunc(m.ranges, route.Dest.Overlaps) {
			m.lacked = r.whyNotRouted(m, false) != ""
		}
	}
}

func (r *referee) userOf(route fakegce.Route) *member {
	for m := range r.membersBy.near(route.Dest) {
		if m.servedBy(route) {
			return m
		}
	}
	return nil
}

func (r *referee) inUse(route fakegce.Route) (used bool) {
	r.locked(func() { used = r.userOf(route) != nil })
	return used
}

// hasRoutes reports whether each of a Node's ranges has a route to it, whatever else covers them.
func (r *referee) hasRoutes(m *member) bool {
	served := map[netip.Prefix]bool{}
	for route := range r.routesBy.near(m.ranges...) {
		if m.servedBy(route.Route) {
			served[route.Dest] = true
		}
	}
	return len(served) == len(m.ranges)
}

// idleSince takes a new route for idle if it was made for a Node that has left,
// even if one that the controller has yet to hear of has taken that Node's place.
func (r *referee) idleSince(route fakegce.Route) time.Time {
	now, user := time.Now(), r.userOf(route)
	if user == nil || user.seenBy.After(now) && slices.ContainsFunc(slices.Collect(r.gone.near(route.Dest)), func(m *member) bool { return m.servedBy(route) }) {
		return now
	}
	return time.Time{}
}

func (r *referee) judgeInsert(route fakegce.Route) {
	if !ours(route) || route.Priority != 1000 || (route.Description == "k8s-node-route-ip") != route.NextHopIP.IsValid() {
		r.foul("promise 6: route %+v is not as stock writes it", route)
	}
	for other := range r.routesBy.near(route.Dest) {
		sameHop := other.Dest == route.Dest && other.NextHopVM == route.NextHopVM && other.NextHopIP == route.NextHopIP
		unknown := other.planted || latest(other.noticed, other.hiddenUntil).After(r.insertSent[route.Name])
		// Creates wait a minute at most for a route that could be anywhere.
		unknown = unknown || !other.placeless.IsZero() && time.Since(other.placeless) >= time.Minute && len(other.deletes) == 0
		if other.Dest.Overlaps(route.Dest) && !unknown && !sameHop && ours(other.Route) {
			r.foul("promise 2: route %s for %s was created while route %s for %s is %s", route.Name, route.Dest, other.Name, other.Dest, other.State)
		}
	}
	r.vanished = slices.DeleteFunc(r.vanished, func(gone fakegce.Route) bool { return gone.Dest == route.Dest })
}

func (r *referee) judgeDelete(route *knownRoute) {
	if !ours(route.Route) {
		r.foul("promise 4: route %s is someone else's, but was deleted", route.Name)
	}
	if r.braked[route.Dest] {
		r.foul("promise 4: the brake should have held route %s, but it was deleted", route.Name)
	}
	sent := route.deleteSent()
	for m := range r.membersBy.near(route.Dest) {
		// A Node that has only just taken over an idle route can lose the race for
		// it, but must not be called ready while the delete is on its way.
		unheardOf := !route.idleSince.IsZero() && m.seenBy.After(sent) && !m.calledReady.After(sent)
		if m.servedBy(route.Route) && !unheardOf && !r.yieldsToOlder(m, route.Dest) {
			r.foul("promise 4: route %s serves Node %s, but was deleted", route.Name, m.name)
		}
	}
}

// yieldsToOlder is promise 4's one exception.
func (r *referee) yieldsToOlder(m *member, podRange netip.Prefix) bool {
	for route := range r.routesBy.near(podRange) {
		if older := r.userOf(route.Route); older != nil && older != m && route.Dest.Overlaps(podRange) && !older.born.After(m.born) {
			return true
		}
	}
	return false
}

// judgeBudget is promise 1, for any minute and not only the quota's own.
func (r *referee) judgeBudget(calls []fakegce.Call, reads, writes float64) {
	type spender struct {
		caller string
		writes bool
	}
	windows, spent := map[spender][]fakegce.Call{}, map[spender]int{}
	for _, call := range calls {
		if !byController(call.Caller) {
			continue
		}
		who, budget := spender{call.Caller, call.Group == fakegce.GlobalWrites}, reads
		if who.writes {
			budget = writes
		}
		window := append(windows[who], call)
		for spent[who] += call.Tokens; call.Time.Sub(window[0].Time) > time.Minute; window = window[1:] {
			spent[who] -= window[0].Tokens
		}
		if windows[who] = window; float64(spent[who]) > budget {
			r.locked(func() {
				r.foul("promise 1: %+v spent %d tokens in the minute up to %v, of %v", who, spent[who], call.Time, budget)
			})
			return
		}
	}
}
