package controller

import (
	"net/netip"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// outageRanges is how many ranges must fail in a row to make an outage.
const outageRanges = 5

// gate holds writes back for a refusal that is about all of them.
type gate struct {
	*ratelimit.Gate
	// late is set if the refusal came from an operation. To be accepted then
	// proves nothing, and only a finished probe opens the gate.
	late bool
}

// pushback is our response to the cloud's refusals of writes. Rate limits are
// not here: the buckets answer those themselves.
type pushback struct {
	outage     gate
	routeQuota gate
	denied     map[cloud.Action]*gate
	// room counts the creates that deletes have made room for under a full quota.
	room int
	// failing holds the ranges that have failed since the cloud last answered a write.
	failing map[netip.Prefix]bool
	// accepted counts the writes that the cloud has taken.
	accepted map[cloud.Action]int
	probes   int
	setbacks map[string]*setback // by route name
}

// setback is the run of failures of one write.
type setback struct {
	action   cloud.Action
	route    cloud.Route
	failures int
	retryAt  time.Time
	// err is the first error of its kind, so that what people read is stable.
	err *cloud.Error
	// acceptedThen is pushback.accepted when the write was first tried. If others
	// have got through since, its failures say nothing about the cloud.
	acceptedThen int
	// gated is set if a gate that opens ends the wait for retryAt.
	gated bool
}

// passes is how a write came through the gates.
type passes struct {
	outage, denied, routeQuota ratelimit.Pass
	room                       bool
	accepted                   int // pushback.accepted at that time
}

func newPushback(pacing Pacing) pushback {
	return pushback{
		outage:     gate{Gate: ratelimit.NewGate(pacing.OutageProbe)},
		routeQuota: gate{Gate: ratelimit.NewGate(ratelimit.Backoff{Initial: pacing.RouteQuotaProbe, Max: pacing.RouteQuotaProbe})},
		denied: map[cloud.Action]*gate{
			cloud.Create: {Gate: ratelimit.NewGate(pacing.DeniedProbe)},
			cloud.Delete: {Gate: ratelimit.NewGate(pacing.DeniedProbe)},
		},
		failing:  map[netip.Prefix]bool{},
		accepted: map[cloud.Action]int{},
		setbacks: map[string]*setback{},
	}
}

// admit takes a write through its gates, which the dispatcher has found passable.
func (p *pushback) admit(w *write) {
	w.passes = passes{accepted: p.accepted[w.Action]}
	if p.outage.Reason() != nil {
		p.probes++
	}
	w.passes.outage, _ = p.outage.Try()
	w.passes.denied, _ = p.denied[w.Action].Try()
	switch {
	case w.job.lane != createLane:
	case p.room > 0:
		p.room--
		w.passes.room = true
	default:
		w.passes.routeQuota, _ = p.routeQuota.Try()
	}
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
func (p *pushback) probeFromBack() bool { return p.outage.Reason() != nil && p.probes%2 == 1 }

func (p *pushback) routeDeleted() {
	if p.routeQuota.Reason() != nil {
		p.room++
	}
}

// returnRoom gives back the room that a write did not use.
func (p *pushback) returnRoom(w *write) {
	if w.passes.room {
		w.passes.room = false
		p.routeDeleted()
	}
}

// setbackOf returns the failures of exactly this write, or nil.
func (p *pushback) setbackOf(action cloud.Action, route cloud.Route) *setback {
	if s := p.setbacks[route.Name]; s != nil && s.action == action && s.route.Same(route) {
		return s
	}
	return nil
}

func (p *pushback) retryTime(action cloud.Action, route cloud.Route) time.Time {
	if s := p.setbackOf(action, route); s != nil {
		return s.retryAt
	}
	return time.Time{}
}

func (p *pushback) setbackFor(w *write) *setback {
	s := p.setbackOf(w.Action, w.Route)
	if s == nil {
		s = &setback{action: w.Action, route: w.Route}
		p.setbacks[w.Route.Name] = s
	}
	return s
}

// writeAccepted opens the gates that a probe has got past.
func (c *Controller) writeAccepted(w *write) {
	c.pushback.accepted[w.Action]++
	c.cloudAnswered(w)
	c.openGates(w, false)
}

// writeWorked ends a write's run of failures.
func (c *Controller) writeWorked(w *write) {
	delete(c.pushback.setbacks, w.Route.Name)
	c.openGates(w, true)
}

func (c *Controller) cloudAnswered(w *write) {
	clear(c.pushback.failing)
	if c.pushback.outage.Open(w.passes.outage) {
		c.log.Info("The cloud answers again")
		c.gateOpened()
	}
}

func (c *Controller) openGates(w *write, finished bool) {
	if denied := c.pushback.denied[w.Action]; (finished || !denied.late) && denied.Open(w.passes.denied) {
		c.log.Info("We are allowed to write again", "action", w.Action)
		c.gateOpened()
	}
	if quota := &c.pushback.routeQuota; (finished || !quota.late) && quota.Open(w.passes.routeQuota) {
		c.pushback.room = 0
		c.log.Info("The route quota has room again")
		c.gateOpened()
	}
}

// gateOpened lets the work that failed with the cloud go at once.
func (c *Controller) gateOpened() {
	now := time.Now()
	for _, s := range c.pushback.setbacks {
		if s.gated && s.retryAt.After(now) {
			s.retryAt = now
			c.replan(s.route.Range)
		}
	}
	c.announceObstacle()
	c.dispatchDue.ring()
}

func (c *Controller) closeGate(g *gate, err *cloud.Error, late bool, message string) {
	g.late = late
	if g.Close(err) {
		c.log.Error(err, message)
	}
	c.announceObstacle()
}

// pushBack responds to a failed write, by the kind of its error. Late is set if
// the write was accepted and its operation failed.
func (c *Controller) pushBack(w *write, err *cloud.Error, late bool) {
	p, pacing := &c.pushback, c.options.Pacing
	s := p.setbackFor(w)
	if s.failures == 0 {
		s.acceptedThen = w.passes.accepted
	}
	ownFault := !late && s.acceptedThen != p.accepted[w.Action]
	s.gated = false
	if err.Kind != cloud.Transient {
		c.cloudAnswered(w)
	}
	if err.Kind != cloud.RouteQuotaFull && err.Effect == cloud.NoEffect {
		p.returnRoom(w)
	}

	delay := c.options.Retry.Delay(s.failures + 1)
	switch err.Kind {
	case cloud.TooManyOperations:
		inUse, _, _ := c.options.Limits.Slots.Usage()
		c.options.Limits.Slots.Shrink(inUse - c.backlog.unsent)
		fallthrough
	case cloud.RateLimited:
		if !late {
			s.retryAt = time.Now()
			return // no fault of this route's, and the limits now pace it
		}
	case cloud.RouteQuotaFull:
		c.closeGate(&p.routeQuota, err, late, "The route quota is full; holding creates back")
		if w.entry == nil || w.entry.refused == cloud.Create {
			delay = 0
		}
	case cloud.Denied, cloud.NoAccess:
		if s.gated = true; !ownFault {
			c.closeGate(p.denied[w.Action], err, late, "We may not "+string(w.Action)+" routes; holding those writes back")
			delay = min(delay, pacing.DeniedProbe.Max)
		}
	case cloud.Transient:
		if s.gated = !late; late || ownFault {
			break
		}
		if p.failing[w.Route.Range] = true; len(p.failing) >= outageRanges {
			c.closeGate(&p.outage, err, false, "The cloud fails every write; holding them back")
			delay = min(delay, pacing.OutageProbe.Max)
		}
	case cloud.Invalid, cloud.NoVM:
		delay = c.options.Retry.Max
	case cloud.NotFound, cloud.Conflict:
	}
	if err.RetryAfter > 0 {
		delay, s.gated = c.askedDelay(err), false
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

// blame tells the Node that waits for a write why it has not worked.
func (c *Controller) blame(w *write, err *cloud.Error) {
	s := c.pushback.setbackFor(w)
	if s.err != nil && s.err.Kind == err.Kind {
		return
	}
	s.err = err
	if w.step.Node == nil {
		return
	}
	if n := c.nodes.byName[w.step.Node.Name]; n != nil {
		c.refresh(n)
	}
}

// forgetSetbacks drops the failures of writes that nobody has tried for long.
func (c *Controller) forgetSetbacks(now time.Time) {
	for name, s := range c.pushback.setbacks {
		e := c.table.entries[name]
		wanted := c.backlog.byName[name] != nil || e != nil && (e.busy || e.refused != "")
		if !wanted && now.Sub(s.retryAt) > 2*c.options.Retry.Max {
			delete(c.pushback.setbacks, name)
		}
	}
}
