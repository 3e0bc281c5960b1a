package controller

import (
	"net/netip"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// stage is where a write met its fate. What got past one stage says nothing
// about the next.
type stage int

const (
	onRequest stage = iota
	inOperation
	stageCount
)

// outageRanges is how many ranges must fail in a row to make an outage. It takes
// more operations, since a few bad ones can fail before any good one has had
// time to finish.
var outageRanges = [stageCount]int{onRequest: 5, inOperation: 25}

// gate holds writes back for a refusal that is about all of them.
type gate struct {
	*ratelimit.Gate
	// stage is that of the refusal. A probe has to get past it to open the gate.
	stage stage
	// closed and opened are for the log.
	closed, opened string
}

// tally counts the writes that have got past each stage.
type tally [stageCount]struct{ creates, deletes int }

// pushback is our response to the cloud's refusals of writes. Rate limits are
// not here: the buckets answer those themselves.
type pushback struct {
	outage, routeQuota *gate
	denied             map[cloud.Action]*gate

	// room counts the creates that deletes have made room for under a full quota,
	// and freed all the routes that have ever gone.
	room, freed int
	// spareProbe is a probe of the route quota that failed for another reason.
	spareProbe ratelimit.Pass
	// failing holds the ranges that have failed since a write last got past the stage.
	failing      [stageCount]map[netip.Prefix]bool
	passed       tally
	outageProbes int
	setbacks     map[string]*setback // by route name
}

// passes is how a write came through the gates.
type passes struct {
	outage, denied, routeQuota ratelimit.Pass
	room                       bool
	// passed and freed are the pushback's at that time.
	passed tally
	freed  int
}

func newPushback(pacing Pacing) pushback {
	denied := func(action cloud.Action) *gate {
		return &gate{
			Gate:   ratelimit.NewGate(pacing.DeniedProbe),
			closed: "We may not " + string(action) + " routes; holding those writes back",
			opened: "We may " + string(action) + " routes again",
		}
	}
	return pushback{
		outage: &gate{
			Gate:   ratelimit.NewGate(pacing.OutageProbe),
			closed: "The cloud fails every write; holding them back",
			opened: "The cloud takes writes again",
		},
		routeQuota: &gate{
			Gate:   ratelimit.NewGate(ratelimit.Backoff{Initial: pacing.RouteQuotaProbe, Max: pacing.RouteQuotaProbe}),
			closed: "The route quota is full; holding creates back",
			opened: "The route quota has room again",
		},
		denied:   map[cloud.Action]*gate{cloud.Create: denied(cloud.Create), cloud.Delete: denied(cloud.Delete)},
		failing:  [stageCount]map[netip.Prefix]bool{{}, {}},
		setbacks: map[string]*setback{},
	}
}

// admit takes a write through its gates, which the dispatcher has found passable.
func (p *pushback) admit(w *write) {
	w.passes = passes{passed: p.passed, freed: p.freed}
	if p.outage.Reason() != nil {
		p.outageProbes++
	}
	w.passes.outage, _ = p.outage.Try()
	w.passes.denied, _ = p.denied[w.Action].Try()
	switch {
	case w.job.lane != createLane:
	case p.room > 0:
		p.room--
		w.passes.room = true
	case p.hasSpareProbe():
		w.passes.routeQuota, p.spareProbe = p.spareProbe, ratelimit.Pass{}
	default:
		w.passes.routeQuota, _ = p.routeQuota.Try()
	}
}

func (p *pushback) hasSpareProbe() bool {
	return p.routeQuota.Reason() != nil && p.routeQuota.Admits(p.spareProbe)
}

// stillAdmits reports whether no gate has closed on a write since admit. Replays
// are few and settle a doubt, so only an outage stops them.
func (p *pushback) stillAdmits(w *write) bool {
	return p.outage.Admits(w.passes.outage) &&
		(w.job.lane == replayLane || p.denied[w.Action].Admits(w.passes.denied)) &&
		(w.job.lane != createLane || w.passes.room || p.routeQuota.Admits(w.passes.routeQuota))
}

// probeFromBack takes every other probe from the far end of its lane, so that a
// run of bad routes at the front cannot pass for an outage.
func (p *pushback) probeFromBack() bool { return p.outage.Reason() != nil && p.outageProbes%2 == 1 }

func (p *pushback) routeDeleted() {
	if p.freed++; p.routeQuota.Reason() != nil {
		p.room++
	}
}

// handBack passes on what a create has not learnt, or used, of the route quota.
func (p *pushback) handBack(w *write, mayHaveRoute bool) {
	if w.passes.room && !mayHaveRoute && p.routeQuota.Reason() != nil {
		p.room++
	}
	if w.passes.routeQuota != (ratelimit.Pass{}) {
		p.spareProbe = w.passes.routeQuota
	}
	w.passes.room, w.passes.routeQuota = false, ratelimit.Pass{}
}

// gotPast opens the gates that a write has shown to be needless.
func (c *Controller) gotPast(w *write, at stage) {
	p := &c.pushback
	if w.Action == cloud.Create {
		p.passed[at].creates++
	} else {
		p.passed[at].deletes++
	}
	c.cloudWorks(w, at)
	c.openGate(p.denied[w.Action], w.passes.denied, at)
	c.openGate(p.routeQuota, w.passes.routeQuota, at)
}

// cloudWorks notes that a stage gave a real answer, even if that was no.
func (c *Controller) cloudWorks(w *write, at stage) {
	p := &c.pushback
	clear(p.failing[at])
	c.openGate(p.outage, w.passes.outage, at)
	// An operation is fresh evidence when it ends, however long ago it was sent.
	if at == inOperation && p.outage.stage == inOperation && p.outage.Reset() {
		c.gateOpened(p.outage)
	}
}

func (c *Controller) openGate(g *gate, pass ratelimit.Pass, at stage) {
	if at >= g.stage && g.Open(pass) {
		c.gateOpened(g)
	}
}

// gateOpened lets the work that failed with the cloud go at once.
func (c *Controller) gateOpened(g *gate) {
	c.log.Info(g.opened)
	now := time.Now()
	for _, s := range c.pushback.setbacks {
		if s.gate == g && s.retryAt.After(now) {
			s.retryAt = now
			c.replan(s.route.Range)
		}
	}
	c.gatesChanged()
}

func (c *Controller) closeGate(g *gate, err *cloud.Error, at stage) {
	g.stage = at
	if g.Close(err) {
		c.log.Error(err, g.closed)
	}
	c.announceObstacle()
}

func (c *Controller) gatesChanged() {
	if c.pushback.routeQuota.Reason() == nil {
		c.pushback.room = 0
	}
	c.announceObstacle()
	c.dispatchDue.ring()
}

// resetDesertedGates forgets refusals that no work has come to probe, so that a
// later Node is not told of a cause that may be long gone.
func (c *Controller) resetDesertedGates() {
	if c.backlog.size() > 0 {
		return
	}
	p := &c.pushback
	for _, g := range []*gate{p.outage, p.routeQuota, p.denied[cloud.Create], p.denied[cloud.Delete]} {
		if g.Deserted() && g.Reset() {
			c.gatesChanged()
		}
	}
}

// pushBack responds to a failed write, by the kind of its error.
func (c *Controller) pushBack(w *write, err *cloud.Error, at stage) {
	p, pacing := &c.pushback, c.options.Pacing
	s := p.setbackFor(w)
	if s.failures == 0 {
		s.passedThen = w.passes.passed
	}
	s.gate = nil
	if err.Kind != cloud.Transient {
		c.cloudWorks(w, at)
	}
	if err.Kind != cloud.RouteQuotaFull {
		p.handBack(w, err.Effect != cloud.NoEffect)
	}

	delay := c.options.Retry.Delay(s.failures + 1)
	switch err.Kind {
	case cloud.TooManyOperations:
		inUse, _, _ := c.options.Limits.Slots.Usage()
		c.options.Limits.Slots.Shrink(inUse - c.backlog.unsent)
		fallthrough
	case cloud.RateLimited:
		if at == onRequest {
			s.retryAt = time.Now()
			return // no fault of this route's, and the limits now pace it
		}
	case cloud.RouteQuotaFull:
		if p.routeQuota.Reason() == nil {
			p.room = p.freed - w.passes.freed // the refusal may be older than these deletes
		}
		c.closeGate(p.routeQuota, err, at)
		if w.entry == nil || w.entry.refused == cloud.Create {
			delay = 0
		}
	case cloud.Denied, cloud.NoAccess:
		if s.gate = p.denied[w.Action]; !s.overtakenByItsKind(p.passed, at) {
			c.closeGate(s.gate, err, at)
			delay = min(delay, pacing.DeniedProbe.Max)
		}
	case cloud.Transient:
		if s.gate = p.outage; s.overtaken(p.passed, at) {
			break
		}
		if p.failing[at][w.Route.Range] = true; len(p.failing[at]) >= outageRanges[at] {
			c.closeGate(p.outage, err, at)
			delay = min(delay, pacing.OutageProbe.Max)
		}
	case cloud.Invalid, cloud.NoVM:
		delay = c.options.Retry.Max
	case cloud.NotFound, cloud.Conflict:
	}
	if err.RetryAfter > 0 {
		delay, s.gate = c.askedDelay(err), nil
	}
	s.failures++
	s.retryAt = time.Now().Add(delay)
	// A first conflict is no news: the audit will most likely find our own route.
	if err.Kind != cloud.Conflict && err.Kind != cloud.NotFound || s.failures > 1 {
		c.blame(w, err)
	}
}

// askedDelay returns the pause that an error asks for, capped so that one absurd
// value cannot stop work for good. It needs no lock.
func (c *Controller) askedDelay(err error) time.Duration {
	const maxRetryDelays = 60
	return min(cloud.AsError(err).RetryAfter, maxRetryDelays*c.options.Retry.Max)
}
