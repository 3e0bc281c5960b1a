package main

import (
	"net/netip"

	"github.com/routepace/routepace/controller/plan"
)

// forecast is what a controller would do until nothing is left to do.
type forecast struct {
	steps []forecastStep
	// verdicts is where each range would stand in the end.
	verdicts []plan.Verdict
}

type forecastStep struct {
	plan.Step
	// after names the route whose delete or operation has to end first, if any.
	after string
}

// maxRounds is ample: an operation ends, its route is deleted, another is created.
const maxRounds = 8

// forecast plans, supposes that every write works, and plans again. A single
// plan would miss each create that has to wait for a delete.
func (s *snapshot) forecast() forecast {
	var f forecast
	waitsFor := map[netip.Prefix]string{}
	in := s.input()
	for round := 1; ; round++ {
		p := s.rules.Decide(in)
		routes, changed := afterWrites(in.Routes, p.Steps)
		last := !changed || round == maxRounds
		for _, step := range p.Steps {
			switch {
			case step.Verb == plan.Create:
				f.steps = append(f.steps, forecastStep{step, waitsFor[step.Route.Range]})
			case step.Verb == plan.Delete && s.stateOf(step.Route.Name) == plan.Creating:
				f.steps = append(f.steps, forecastStep{step, step.Route.Name})
			case step.Verb == plan.Delete, last: // every round repeats what is held or left
				f.steps = append(f.steps, forecastStep{Step: step})
			}
		}
		if last {
			f.verdicts = p.Verdicts
			return f
		}
		for _, verdict := range p.Verdicts {
			if verdict.Standing == plan.Blocked {
				waitsFor[verdict.Range] = verdict.Other
			}
		}
		in = s.inputWith(routes)
	}
}

// afterWrites returns the routes once a plan's writes and all operations have ended.
func afterWrites(before []plan.Route, steps []plan.Step) (after []plan.Route, changed bool) {
	deleted := map[string]bool{}
	for _, step := range steps {
		switch step.Verb {
		case plan.Create:
			after, changed = append(after, plan.Route{Route: step.Route, Evidence: plan.Proven, OurNode: true}), true
		case plan.Delete:
			deleted[step.Route.Name], changed = true, true
		default:
		}
	}
	for _, route := range before {
		changed = changed || route.State != plan.Finished
		if route.State != plan.Deleting && !deleted[route.Name] {
			route.State = plan.Finished
			after = append(after, route)
		}
	}
	return after, changed
}
