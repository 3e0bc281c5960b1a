// Package retry decides what follows a failed write: how long its route backs off,
// and which gate closes. Rate limits are not here, since the buckets answer those
// themselves. A [Policy] has no lock, goroutine or clock.
package retry

import (
	"net/netip"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// Stage is where a write met its fate. What got past one says nothing of the next.
type Stage int

// The stages.
const (
	OnRequest Stage = iota
	InOperation
	stageCount
)

// outageRanges is how many ranges must fail in a row to make an outage. It takes
// more operations, since a few bad ones can fail before any good one has had time
// to finish.
var outageRanges = [stageCount]int{OnRequest: 5, InOperation: 25}

// Clean-up that has freed no route for so many probes of the route quota is stuck.
const cleanupPatience = 2

// Config holds the delays.
type Config struct {
	Retry, OutageProbe, DeniedProbe ratelimit.Backoff
	RouteQuotaProbe, OutageNotice   time.Duration
}

// wordsLast is long enough for a route at its longest delay to fail twice.
func (c Config) wordsLast() time.Duration { return 2 * c.Retry.Max }

// Asked returns the pause that an error asks for, capped so that one absurd value
// cannot stop work for good.
func (c Config) Asked(err error) time.Duration {
	const maxRetryDelays = 60
	return min(cloud.AsError(err).RetryAfter, maxRetryDelays*c.Retry.Max)
}

// Effect says that a gate has closed for a reason, or else opened.
type Effect struct {
	Gate   Gate
	Closed *cloud.Error
	// Due holds the ranges whose backoff has ended early.
	Due []netip.Prefix
}

// Policy is our response to the cloud's refusals.
type Policy struct {
	config   Config
	gates    [GateCount]gate
	setbacks map[string]*setback // by route name
	// room counts the creates that deletes have made room for under a full quota,
	// and freed all the routes that have ever gone.
	room, freed int
	freedAt     time.Time
	// failing holds the ranges that have failed since a write last got past the stage.
	failing [stageCount]map[netip.Prefix]bool
	passed  tally
	effects []Effect
}

// tally counts the writes that have got past each stage, by their gate for denials.
type tally [stageCount][GateCount]int

// setback is the run of failures of one write.
type setback struct {
	action   cloud.Action
	route    cloud.Route
	failures int
	retryAt  time.Time
	// gate ends the wait for retryAt when it opens. GateCount is none.
	gate   Gate
	reason reason
	// passedThen is the policy's tally when the write was first tried. If others have
	// got past since, its failures say nothing about the cloud.
	passedThen tally
}

// Ticket is how one attempt came through the gates.
type Ticket struct {
	action cloud.Action
	route  cloud.Route
	replay bool
	passes [GateCount]int
	room   bool
	// passed and freed are the policy's at that time.
	passed tally
	freed  int
}

// New returns a policy with open gates.
func New(config Config) *Policy {
	p := &Policy{config: config, setbacks: map[string]*setback{}, failing: [stageCount]map[netip.Prefix]bool{{}, {}}}
	p.gates[Outage].probe, p.gates[CreateDenied].probe, p.gates[DeleteDenied].probe = config.OutageProbe, config.DeniedProbe, config.DeniedProbe
	p.gates[RouteQuota].probe = ratelimit.Backoff{Initial: config.RouteQuotaProbe, Max: config.RouteQuotaProbe}
	return p
}

// Effects returns those since the last call.
func (p *Policy) Effects() []Effect {
	effects := p.effects
	p.effects = nil
	return effects
}

// gatesOf returns those that hold a write. Replays are few and settle a doubt, so
// only an outage stops them.
func gatesOf(action cloud.Action, replay, hasRoom bool) []Gate {
	switch {
	case replay:
		return []Gate{Outage}
	case action == cloud.Create && !hasRoom:
		return []Gate{Outage, CreateDenied, RouteQuota}
	}
	return []Gate{Outage, denied(action)}
}

// Passable returns when the gates next let a kind of write through. While clean-up
// gets on, the route quota is not probed: a create that took the room which deletes
// make would pass for a raised quota.
func (p *Policy) Passable(action cloud.Action, replay, cleaning bool) (at time.Time) {
	for _, which := range gatesOf(action, replay, p.room > 0) {
		g := &p.gates[which]
		at = latest(at, g.passable())
		if which == RouteQuota && cleaning && g.reason.told != nil && p.Reason(DeleteDenied) == nil {
			at = latest(at, latest(g.closed, p.freedAt).Add(cleanupPatience*p.config.RouteQuotaProbe))
		}
	}
	return at
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Probes counts those of the gate that holds a kind of write, if a run of bad routes
// could have closed it.
func (p *Policy) Probes(action cloud.Action, replay bool) (int, bool) {
	for _, which := range gatesOf(action, replay, true) {
		if p.Reason(which) != nil {
			return p.gates[which].probes, true
		}
	}
	return 0, false
}

// Admit takes a write through gates that are passable.
func (p *Policy) Admit(action cloud.Action, route cloud.Route, replay bool, now time.Time) *Ticket {
	t := &Ticket{action: action, route: route, replay: replay, passed: p.passed, freed: p.freed}
	if t.room = action == cloud.Create && !replay && p.room > 0; t.room {
		p.room--
	}
	for _, which := range gatesOf(action, replay, t.room) {
		t.passes[which] = p.gates[which].pass(now)
	}
	return t
}

// Admits reports whether no gate has closed on a write since it was admitted.
func (p *Policy) Admits(t *Ticket) bool {
	for _, which := range gatesOf(t.action, t.replay, t.room) {
		if !p.gates[which].admits(t.passes[which]) {
			return false
		}
	}
	return true
}

// Unused hands on what a create has not used, or learnt, of the route quota.
func (p *Policy) Unused(t *Ticket, now time.Time) {
	if g := &p.gates[RouteQuota]; g.reason.told != nil && t.room {
		p.room++
	} else if t.passes[RouteQuota] == g.episode {
		g.nextProbe = now
	}
	t.room, t.passes[RouteQuota] = false, 0
}

// Freed notes that a route has gone.
func (p *Policy) Freed(now time.Time) {
	p.freedAt = now
	if p.freed++; p.Reason(RouteQuota) != nil {
		p.room++
	}
}

// Passed opens the gates that a write has shown to be needless.
func (p *Policy) Passed(t *Ticket, at Stage, now time.Time) {
	if p.passed[at][denied(t.action)]++; at == InOperation {
		delete(p.setbacks, t.route.Name)
	}
	p.cloudWorks(t, at, now)
	p.probed(denied(t.action), t, at, now)
	p.probed(RouteQuota, t, at, now)
}

// cloudWorks notes that a stage gave a real answer, even if that was no.
func (p *Policy) cloudWorks(t *Ticket, at Stage, now time.Time) {
	clear(p.failing[at])
	p.probed(Outage, t, at, now)
	// An operation is fresh evidence when it ends, however long ago it was sent.
	if at == InOperation && p.gates[Outage].stage == InOperation {
		p.open(Outage, now)
	}
}

// Failed responds to an error by its kind.
func (p *Policy) Failed(t *Ticket, err *cloud.Error, at Stage, now time.Time) {
	s := p.setbackFor(t.action, t.route)
	if s.gate = GateCount; s.failures == 0 {
		s.passedThen = t.passed
	}
	if err.Kind != cloud.Transient {
		p.cloudWorks(t, at, now)
	}
	if err.Kind != cloud.RouteQuotaFull {
		t.room = t.room && err.Effect == cloud.NoEffect
		p.Unused(t, now)
	}

	delay := p.config.Retry.Delay(s.failures + 1)
	switch err.Kind {
	case cloud.TooManyOperations, cloud.RateLimited:
		if at == OnRequest {
			s.retryAt = now
			return // no fault of this route's, and the limits now pace it
		}
	case cloud.RouteQuotaFull:
		if p.Reason(RouteQuota) == nil {
			p.room = p.freed - t.freed // the refusal may be older than these deletes
		}
		if p.close(RouteQuota, t, err, at, now); err.Effect == cloud.NoEffect {
			delay = 0
		}
	case cloud.Denied, cloud.NoAccess:
		if s.gate = denied(t.action); p.alone(s, at) {
			break
		}
		if alone, together := p.count(s.gate, at); together > alone || p.Reason(s.gate) != nil {
			p.close(s.gate, t, err, at, now)
			delay = min(delay, p.config.DeniedProbe.Max)
		}
	case cloud.Transient:
		if s.gate = Outage; p.alone(s, at) {
			break
		}
		p.failing[at][t.route.Range] = true
		if alone, _ := p.count(Outage, at); len(p.failing[at]) >= outageRanges[at]+alone {
			p.close(Outage, t, err, at, now)
			delay = min(delay, p.config.OutageProbe.Max)
		}
	case cloud.Invalid, cloud.NoVM:
		delay = p.config.Retry.Max
	case cloud.NotFound, cloud.Conflict, cloud.Busy:
	}
	if err.RetryAfter > 0 {
		delay, s.gate = p.config.Asked(err), GateCount
	}
	s.failures++
	s.retryAt = now.Add(delay)
	if s.failures > 1 || !Routine(err) {
		s.reason.saw(err, t.route, p.config.wordsLast(), now)
	}
}

// alone reports whether other writes have got past a stage since one first failed.
func (p *Policy) alone(s *setback, at Stage) bool {
	if s.gate == Outage {
		return s.passedThen[at] != p.passed[at]
	}
	return s.passedThen[at][s.gate] != p.passed[at][s.gate]
}

// count sorts the writes that fail at a gate. The more of them have a fault of their
// own, the longer a run of failures it takes to show that all writes would fail.
func (p *Policy) count(which Gate, at Stage) (alone, together int) {
	for _, s := range p.setbacks {
		switch {
		case s.gate != which:
		case p.alone(s, at):
			alone++
		default:
			together++
		}
	}
	return alone, together
}

// Routine reports whether an error is no news the first time: the audit will most
// likely find our own route, or the next attempt work.
func Routine(err *cloud.Error) bool {
	return err.Kind == cloud.Conflict || err.Kind == cloud.NotFound || err.Kind == cloud.Busy
}

// Overdue records that a write is taking too long, until it fails for another reason.
func (p *Policy) Overdue(action cloud.Action, route cloud.Route, err *cloud.Error) {
	p.setbackFor(action, route).reason = reason{told: err}
}

// Failing reports whether the write of a name has failed more than once.
func (p *Policy) Failing(name string) bool {
	return p.setbacks[name] != nil && p.setbacks[name].failures > 1
}

// Setback is what is known of the failures of one write.
type Setback struct {
	Failures int
	RetryAt  time.Time
	Err      *cloud.Error
}

// Setback returns that of exactly this write, or the zero one.
func (p *Policy) Setback(action cloud.Action, route cloud.Route) Setback {
	if s := p.setbacks[route.Name]; s != nil && s.action == action && s.route.Same(route) {
		return Setback{s.failures, s.retryAt, s.reason.told}
	}
	return Setback{}
}

// Achieved forgets the failures of a route that has turned out to be there.
func (p *Policy) Achieved(route cloud.Route) {
	if p.Setback(cloud.Create, route) != (Setback{}) {
		delete(p.setbacks, route.Name)
	}
}

func (p *Policy) setbackFor(action cloud.Action, route cloud.Route) *setback {
	s := p.setbacks[route.Name]
	if s == nil || s.action != action || !s.route.Same(route) {
		s = &setback{action: action, route: route, gate: GateCount}
		p.setbacks[route.Name] = s
	}
	return s
}
