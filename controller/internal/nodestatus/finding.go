package nodestatus

import (
	"cmp"
	"time"

	"github.com/routepace/routepace/internal/cause"
)

// Diagnosis is what the checks have said of a stall.
type Diagnosis struct {
	// General is about every Node that ByNode does not name.
	General cause.Cause
	ByNode  map[string]cause.Cause
}

// finding is one Node's part of a diagnosis.
type finding struct {
	cause.Cause
	own bool
}

// Diagnosed tells the Nodes that have waited since before a time. No later Node
// hears of it, whatever its name.
func (s *Set) Diagnosed(d Diagnosis, before time.Time) {
	for n := range s.Unready() {
		if about, own := d.ByNode[n.Name()]; !n.waitingSince.After(before) {
			n.finding = &finding{cmp.Or(about, d.General), own}
			s.emit(Effect{Kind: Refresh, Node: n})
		}
	}
}

// Resumed withdraws what was said of all Nodes. A finding about one Node holds while
// that Node waits, or it would come and go.
func (s *Set) Resumed() {
	for n := range s.Unready() {
		if n.finding != nil && !n.finding.own {
			n.finding = nil
			s.emit(Effect{Kind: Refresh, Node: n})
		}
	}
}

// Finding returns what the Node has been told of a stall, if anything.
func (n *Node) Finding() cause.Cause {
	if n.finding == nil {
		return cause.Cause{}
	}
	return n.finding.Cause
}
