package controller

import (
	"time"

	"github.com/routepace/routepace/cloud"
)

// setback is the run of failures of one write.
type setback struct {
	action   cloud.Action
	route    cloud.Route
	failures int
	retryAt  time.Time
	// gate, if set, ends the wait for retryAt when it opens.
	gate *gate
	// err is the first error of its kind, so that what people read is stable.
	err *cloud.Error
	// passedThen is pushback.passed when the write was first tried.
	passedThen tally
}

// overtaken reports whether other writes have got past a stage since this one
// was first tried. Its failures there then say nothing about the cloud.
func (s *setback) overtaken(passed tally, at stage) bool { return s.passedThen[at] != passed[at] }

// overtakenByItsKind is overtaken for a permission, which is for one method.
func (s *setback) overtakenByItsKind(passed tally, at stage) bool {
	if s.action == cloud.Create {
		return s.passedThen[at].creates != passed[at].creates
	}
	return s.passedThen[at].deletes != passed[at].deletes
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

// blame tells the Node that waits for a write why it has not worked.
func (c *Controller) blame(w *write, err *cloud.Error) {
	s := c.pushback.setbackFor(w)
	if s.err != nil && s.err.Kind == err.Kind {
		return
	}
	if s.err = err; !w.Route.Range.IsValid() {
		return
	}
	for _, claim := range c.table.around(w.Route.Range).claims {
		if claim.Range.Overlaps(w.Route.Range) {
			c.refresh(c.nodes.byName[claim.Node.Name])
		}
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
