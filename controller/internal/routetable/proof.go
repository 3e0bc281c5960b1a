package routetable

import (
	"net/netip"
	"time"

	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
)

// proof is the case for deleting a route. A Node that uses the route wipes it out.
type proof struct {
	nodeDeleted time.Time // when we saw its Node go
	until       time.Time // a fresh list of Nodes agreed, and counts until then
	asked       bool      // the last sweep asked about it, so the next one is due anyway
	held        bool      // by the brake
}

func (p proof) weigh(now time.Time) plan.Evidence {
	switch {
	case !p.nodeDeleted.IsZero() || now.Before(p.until):
		return plan.Proven
	case p.held:
		return plan.Braked
	}
	return plan.Unproven
}

// Sweep is the table as it was before a fresh list of Nodes. It is a copy, for use
// without the table.
type Sweep struct {
	Input   plan.Input
	entries map[string]swept
}

type swept struct {
	*entry // only to be compared
	tenure cluster.Tenure
	proof  proof
}

// SweepDue returns when the next sweep is due, or zero.
func (t *Table) SweepDue() time.Time { return t.sweepDue }

// BeginSweep is to be repeated until a sweep has ended.
func (t *Table) BeginSweep(now time.Time) Sweep {
	var all []*cell
	for _, c := range t.cells.All() {
		all = append(all, c)
	}
	s := Sweep{Input: t.input(merge(all), now), entries: make(map[string]swept, len(t.entries))}
	for name, e := range t.entries {
		s.entries[name] = swept{e, e.tenure, e.proof}
	}
	t.sweepDue = time.Time{}
	return s
}

// Suspected returns the routes that the cache's Nodes do not want, and that have no
// other proof, and those that are not the cluster's.
func (s Sweep) Suspected(rules plan.Rules) (suspected, outside map[string]bool) {
	suspected, outside = cluster.Orphans(rules, s.Input)
	for name := range suspected {
		if !s.entries[name].proof.nodeDeleted.IsZero() {
			delete(suspected, name)
		}
	}
	return suspected, outside
}

// Ballots is [cluster.Ballots], with what we have seen of each route since.
func (s Sweep) Ballots(unwanted, outside map[string]bool, disputed map[netip.Prefix]bool) []cluster.Ballot {
	ballots := cluster.Ballots(s.Input.Routes, unwanted, outside, disputed)
	for i, b := range ballots {
		ballots[i].Tenure, ballots[i].Held = s.entries[b.Name].tenure, s.entries[b.Name].proof.held
	}
	return ballots
}

// EndSweep takes the routes that were suspected, those that the fresh Nodes do not
// want either, and those of them that the brake holds.
func (t *Table) EndSweep(s Sweep, suspected, unwanted, held map[string]bool, now time.Time) {
	if t.sweepDue.IsZero() && len(suspected) > 0 {
		t.sweepDue = now.Add(t.config.Period)
	}
	t.asked = suspected
	for _, route := range s.Input.Routes {
		name := route.Name
		e := t.entries[name]
		if then := s.entries[name]; e != then.entry || e.tenure != then.tenure || !e.Same(route.Route) || !suspected[name] && !e.proof.asked {
			continue
		}
		// Only the brake, or a Node that uses the route, lets a held one go.
		e.proof = proof{nodeDeleted: e.proof.nodeDeleted, asked: suspected[name], held: held[name] || e.proof.held && !unwanted[name]}
		if unwanted[name] && !held[name] {
			e.proof.until = now.Add(2 * t.config.Period) // so that the next sweep renews it in time
		}
		t.replan(e, now)
	}
}

// Held counts the routes whose deletes the brake holds.
func (t *Table) Held() (held int) {
	for name := range t.asked {
		if e := t.entries[name]; e != nil && e.proof.held {
			held++
		}
	}
	return held
}
