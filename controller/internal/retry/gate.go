package retry

import (
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// Gate holds writes back for a refusal that is about all of them. It lets single
// probes through, spaced by the clock, so that one that hangs cannot keep it shut.
type Gate int

// The gates.
const (
	Outage Gate = iota
	RouteQuota
	CreateDenied
	DeleteDenied
	GateCount
)

// String is the gate's label in metrics.
func (g Gate) String() string {
	return [...]string{"outage", "route_quota", "create_denied", "delete_denied"}[g]
}

func denied(action cloud.Action) Gate {
	if action == cloud.Create {
		return CreateDenied
	}
	return DeleteDenied
}

type gate struct {
	probe  ratelimit.Backoff
	reason reason // zero while open
	// stage is that of the refusal. A probe has to get past it to open the gate.
	stage Stage
	// episode counts the times that the gate has closed, and probes those let
	// through in this one.
	episode, probes   int
	closed, nextProbe time.Time
}

// passable returns when a write can next get through.
func (g *gate) passable() time.Time {
	if g.reason.told == nil {
		return time.Time{}
	}
	return g.nextProbe
}

// pass returns the episode that a write probes, or zero.
func (g *gate) pass(now time.Time) int {
	if g.reason.told == nil || g.nextProbe.After(now) {
		return 0
	}
	g.probes++
	g.nextProbe = now.Add(g.probe.Delay(g.probes + 1))
	return g.episode
}

func (g *gate) admits(pass int) bool { return g.reason.told == nil || pass == g.episode }

func (p *Policy) close(which Gate, t *Ticket, err *cloud.Error, at Stage, now time.Time) {
	g := &p.gates[which]
	if g.reason.told == nil {
		g.episode++
		g.probes, g.closed, g.nextProbe = 0, now, now.Add(g.probe.Delay(1))
	}
	if g.stage = at; g.reason.saw(err, t.route, p.config.wordsLast(), now) {
		p.effects = append(p.effects, Effect{Gate: which, Closed: err})
	}
}

// open lets the work that failed with the cloud go at once.
func (p *Policy) open(which Gate, now time.Time) {
	if p.Reason(which) == nil {
		return
	}
	if p.gates[which].reason = (reason{}); which == RouteQuota {
		p.room = 0
	}
	effect := Effect{Gate: which}
	for _, s := range p.setbacks {
		if s.gate == which && s.retryAt.After(now) {
			s.retryAt = now
			effect.Due = append(effect.Due, s.route.Range)
		}
	}
	p.effects = append(p.effects, effect)
}

// probed opens a gate if a probe has got far enough. A write that left earlier
// proves nothing.
func (p *Policy) probed(which Gate, t *Ticket, at Stage, now time.Time) {
	if g := &p.gates[which]; at >= g.stage && t.passes[which] == g.episode {
		p.open(which, now)
	}
}

// Reason returns why a gate is closed, or nil.
func (p *Policy) Reason(which Gate) *cloud.Error { return p.gates[which].reason.told }

// Obstacle returns what to tell the Nodes that wait for a kind of write, or nil.
// An outage is told only once it has lasted.
func (p *Policy) Obstacle(action cloud.Action, now time.Time) *cloud.Error {
	switch {
	case p.Reason(denied(action)) != nil:
		return p.Reason(denied(action))
	case action == cloud.Create && p.Reason(RouteQuota) != nil:
		return p.Reason(RouteQuota)
	case !now.Before(p.OutageNoticed()):
		return p.Reason(Outage)
	}
	return nil
}

// OutageNoticed returns the time from which the last outage is told.
func (p *Policy) OutageNoticed() time.Time { return p.gates[Outage].closed.Add(p.config.OutageNotice) }

// Forget drops the refusals that no write has come back to for long, so that a
// later Node is not told of a cause that may be gone.
func (p *Policy) Forget(wanted func(name string) bool, anyQueued bool, now time.Time) {
	for which := range GateCount {
		if g := &p.gates[which]; !anyQueued && now.Sub(g.nextProbe) > 2*g.probe.Max {
			p.open(which, now)
		}
	}
	for name, s := range p.setbacks {
		if now.Sub(s.retryAt) > 2*p.config.Retry.Max && !wanted(name) {
			delete(p.setbacks, name)
		}
	}
}
