package report

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/internal/nodestatus"
	"github.com/routepace/routepace/internal/cause"
)

// rateWindow is how many progress lines the rate is averaged over.
const rateWindow = 3

// Progress follows snapshots that are a period apart, and notices a stall.
type Progress struct {
	period, patience time.Duration
	// history holds the count of readied Nodes at each of the last lines.
	history []int
	// moves is how much had happened at movedAt, when that last changed or there
	// was nothing to do.
	moves   int
	movedAt time.Time

	// diagnosing is set from the time that the present stall was noticed.
	diagnosing bool
	// general is what the checks said of all Nodes, and holds until something moves.
	// A finding about one Node holds while that Node waits, or it would come and go.
	general cause.Cause
	byNode  map[string]cause.Cause
}

// NewProgress returns one that calls it a stall when nothing has moved for patience.
func NewProgress(period, patience time.Duration, now time.Time) *Progress {
	return &Progress{period: period, patience: patience, history: []int{0}, movedAt: now}
}

// Line is one progress line.
type Line struct {
	Ready, Total int
	PerSecond    float64
	TimeLeft     string
	Bottleneck
	// Stalled is set once for each stall that has no known reason.
	Stalled bool
}

// Tick returns the line for a snapshot, unless there is no work.
func (p *Progress) Tick(s Snapshot) (Line, bool) {
	idle := s.Started && (s.DryRun || s.Nodes.Unready+s.Nodes.Unpatched+s.InUse+s.Queued == 0)
	if moves := s.Readied + s.Written; idle || moves != p.moves {
		p.moves, p.movedAt, p.diagnosing, p.general = moves, s.Now, false, cause.Cause{}
	}
	if idle {
		p.history, p.byNode = []int{s.Readied}, nil
		return Line{}, false
	}

	rate := float64(s.Readied-p.history[0]) / (float64(len(p.history)) * p.period.Seconds())
	p.history = append(p.history[max(len(p.history)-rateWindow+1, 0):], s.Readied)
	ready := s.States[nodestatus.Ready]
	line := Line{Ready: ready, Total: ready + s.Nodes.Unready, PerSecond: math.Round(rate*10) / 10, TimeLeft: "unknown", Bottleneck: s.Bottleneck()}
	// The recent rate says nothing of Nodes that wait for a person.
	if waiting := s.States[nodestatus.Waiting]; rate > 0 && waiting > 0 && line.Limit != limitRouteQuota && line.Limit != limitPermissions && line.Limit != limitOutage {
		line.TimeLeft = time.Duration(float64(waiting) / rate * float64(time.Second)).Round(time.Second).String()
	}
	line.Stalled = !line.known && !p.diagnosing && s.Now.Sub(p.movedAt) >= p.patience
	p.diagnosing = p.diagnosing || line.Stalled
	return line, true
}

// Diagnosed takes the checks that were run for a stall, and returns those that
// failed. It reports false if things have moved since.
func (p *Progress) Diagnosed(findings []cloud.Finding, s Snapshot) (failed []cloud.Finding, current bool) {
	if !p.diagnosing || s.Readied+s.Written != p.moves {
		return nil, false
	}
	p.byNode = map[string]cause.Cause{}
	for _, finding := range findings {
		if finding.Health != cloud.Failed {
			continue
		}
		for _, name := range finding.Nodes {
			p.byNode[name] = cause.OfFinding(finding)
		}
		if failed = append(failed, finding); len(finding.Nodes) == 0 {
			p.general = cmp.Or(p.general, cause.OfFinding(finding))
		}
	}
	p.general = cmp.Or(p.general, cause.Cause{Kind: cause.Stalled, Remedy: "run routectl explain on this Node",
		Message: fmt.Sprintf("Nothing has progressed for %v, and no check explains it. The limit is %s", p.patience, s.Bottleneck().Limit)})
	return failed, true
}

// HasFindings reports whether [Progress.Finding] has anything to say.
func (p *Progress) HasFindings() bool { return p.general.Kind != "" || len(p.byNode) > 0 }

// Finding returns what is known of the wait of a Node that has been through the stall.
func (p *Progress) Finding(node string) cause.Cause { return cmp.Or(p.byNode[node], p.general) }
