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
	// deleteSent is when the latest delete, whose request ID is deleteID, was first sent.
	deleteID   string
	deleteSent time.Time
}

// referee checks the promises at the instant of each change.
type referee struct {
	mu      sync.Mutex
	members map[string]*member
	gone    []*member
	routes  map[string]*knownRoute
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
	broken     []string
}

func newReferee() *referee {
	return &referee{members: map[string]*member{}, routes: map[string]*knownRoute{}, insertSent: map[string]time.Time{}}
}

func (r *referee) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *referee) foul(format string, args ...any) {
	r.broken = append(r.broken, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

// started notes a new controller, which can learn of every operation that has ended.
func (r *referee) started(caller string, behavior fakegce.Behavior) {
	r.locked(func() {
		r.controller, r.misreported = caller, nil
		for _, route := range r.routes {
			route.vouched = route.State == fakegce.Finished && !route.planted
			route.placeless = time.Time{}
			if behavior.UnlistCreating && route.State == fakegce.Creating && !r.namedAfterMember(route.Route) {
				route.placeless = time.Now()
			}
		}
	})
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
		r.members[m.name] = m
		m.lacked = r.whyNotRouted(m, false) != "" || r.anyInDoubt(m) || overlap(m.ranges, r.misreported)
	})
}

func (r *referee) left(name string) {
	r.locked(func() {
		m := r.members[name]
		delete(r.members, name)
		r.gone = append(r.gone, m)
		for _, route := range r.routes {
			if m.servedBy(route.Route) {
				route.idleSince = time.Now()
			}
		}
	})
}

// anyInDoubt reports whether the controller has reason not to count on a route
// that serves the Node.
func (r *referee) anyInDoubt(m *member) bool {
	for _, route := range r.routes {
		doomed := route.deleteID != "" || !route.idleSince.IsZero() && time.Since(route.idleSince) > time.Second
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
		for _, route := range r.routes {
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
	case m.skipped || len(m.ranges) == 0:
		r.foul("Node %s has no range for us to route, but was patched", m.name)
	case rig.Ready(updated):
		if why := r.whyNotRouted(m, true); why != "" {
			r.foul("promise 2: Node %s was called ready, but %s", m.name, why)
		}
		m.lacked = r.whyNotRouted(m, false) != ""
		r.misreported = slices.DeleteFunc(r.misreported, func(p netip.Prefix) bool { return slices.ContainsFunc(m.ranges, p.Overlaps) })
		for _, route := range r.routes {
			route.vouched = route.vouched || m.servedBy(route.Route)
		}
	case rig.Condition(old).Status != v1.ConditionTrue && !m.lacked && !r.contested(m):
		r.foul("promise 4: Node %s works, but was called unavailable: %s", m.name, rig.Condition(updated).Message)
		m.wronged, m.wrongedAt = r.broken[len(r.broken)-1], time.Now()
	}
}

func (r *referee) contested(m *member) bool {
	for _, other := range r.members {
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
		if request.Method == fakegce.RoutesInsert {
			r.insertSent[request.Route] = time.Now()
		}
		route := r.routes[request.Route]
		if request.Method != fakegce.RoutesDelete || route == nil {
			return
		}
		if fault != nil && fault.AfterEffect && (fault.Err != nil || fault.FailOperation != nil) {
			r.misreported = append(r.misreported, route.Dest)
		}
		if route.deleteID == request.RequestID {
			return
		}
		route.deleteID, route.deleteSent = request.RequestID, time.Now()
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
		known = &knownRoute{planted: r.controller != "", vouched: r.controller == "", idleSince: r.idleSince(route)}
	case fakegce.RouteRemoved:
		if r.controller != "" {
			r.vanished = append(r.vanished, route)
		}
	case fakegce.InsertAccepted:
		if route.State == fakegce.Absent {
			return
		}
		known = &knownRoute{planted: posthumous, idleSince: r.idleSince(route)}
		if !posthumous {
			r.judgeInsert(route)
		}
	case fakegce.DeleteAccepted:
		if route.State == fakegce.Absent || known == nil {
			return
		}
		if posthumous {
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
	}
	if route.State == fakegce.Absent {
		delete(r.routes, route.Name)
	} else {
		known.Route, known.operation = route, event.Operation
		r.routes[route.Name] = known
	}
	for _, m := range r.members {
		if !m.lacked && slices.ContainsFunc(m.ranges, route.Dest.Overlaps) {
			m.lacked = r.whyNotRouted(m, false) != ""
		}
	}
}

func (r *referee) userOf(route fakegce.Route) *member {
	for _, m := range r.members {
		if m.servedBy(route) {
			return m
		}
	}
	return nil
}

// idleSince takes a new route for idle if it was made for a Node that has left,
// even if one that the controller has yet to hear of has taken that Node's place.
func (r *referee) idleSince(route fakegce.Route) time.Time {
	now, user := time.Now(), r.userOf(route)
	if user == nil || user.seenBy.After(now) && slices.ContainsFunc(r.gone, func(m *member) bool { return m.servedBy(route) }) {
		return now
	}
	return time.Time{}
}

func (r *referee) judgeInsert(route fakegce.Route) {
	if !ours(route) || route.Priority != 1000 || (route.Description == "k8s-node-route-ip") != route.NextHopIP.IsValid() {
		r.foul("promise 6: route %+v is not as stock writes it", route)
	}
	for _, other := range r.routes {
		sameHop := other.Dest == route.Dest && other.NextHopVM == route.NextHopVM && other.NextHopIP == route.NextHopIP
		unknown := other.planted || other.noticed.After(r.insertSent[route.Name])
		// Creates wait a minute at most for a route that could be anywhere.
		unknown = unknown || !other.placeless.IsZero() && time.Since(other.placeless) >= time.Minute && other.deleteID == ""
		if ours(other.Route) && other.Dest.Overlaps(route.Dest) && !unknown && !sameHop {
			r.foul("promise 2: route %s for %s was created while route %s for %s is %s", route.Name, route.Dest, other.Name, other.Dest, other.State)
		}
	}
	r.vanished = slices.DeleteFunc(r.vanished, func(gone fakegce.Route) bool { return gone.Dest == route.Dest })
}

func (r *referee) judgeDelete(route *knownRoute) {
	if !ours(route.Route) {
		r.foul("promise 4: route %s is someone else's, but was deleted", route.Name)
	}
	for _, m := range r.members {
		// A Node that has only just taken over an idle route can lose the race for it.
		unheardOf := !route.idleSince.IsZero() && m.seenBy.After(route.deleteSent)
		if m.servedBy(route.Route) && !unheardOf && !r.yieldsToOlder(m, route.Dest) {
			r.foul("promise 4: route %s serves Node %s, but was deleted", route.Name, m.name)
		}
	}
}

// yieldsToOlder is promise 4's one exception.
func (r *referee) yieldsToOlder(m *member, podRange netip.Prefix) bool {
	for _, route := range r.routes {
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
		if call.Caller == fakegce.Neighbour {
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
