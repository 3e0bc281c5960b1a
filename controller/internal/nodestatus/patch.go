package nodestatus

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Line is a queue of patches. Good news never waits behind marks, nor either behind
// patches that have failed.
type Line int

// The lines.
const (
	ReadyLine Line = iota
	MarkLine
	RetryLine
	LineCount
)

// patchState is the progress of a Node's condition towards the one we want.
type patchState struct {
	wanted  *condition // nil if nothing is due
	sending *condition // nil unless a patch is under way
	// written is set once this process has patched the Node, and withdrawn if its
	// last patch removed our mark. A later one is then another controller's.
	written, withdrawn bool

	notBefore time.Time
	failures  int
	// undone counts the times in a row that another writer changed the condition.
	undone     int
	lastUndone time.Time
	lastStatus v1.ConditionStatus // the last that we wanted
}

func (p *patchState) line() Line {
	switch {
	case p.failures > 0:
		return RetryLine
	case *p.wanted == routeCreated:
		return ReadyLine
	}
	return MarkLine
}

// want queues a patch if the status or the cause differs. Any writer's False will
// do for a routed Node. The zero condition asks for none.
func (s *Set) want(n *Node, wanted condition) {
	p := &n.patch
	if wanted.status != "" && wanted.status != p.lastStatus {
		p.lastStatus, p.notBefore, p.undone, p.failures = wanted.status, time.Time{}, 0, 0
	}
	met := wanted == condition{} || wanted == n.condition || wanted == routeCreated && n.Available()
	if p.wanted = nil; !met && !s.config.DryRun {
		p.wanted = new(wanted)
	}
	s.unpatched.include(n, p.wanted != nil || p.sending != nil)
	if p.wanted != nil && p.sending == nil {
		s.emit(Effect{Kind: Patch, Node: n, Line: p.line(), At: p.notBefore})
	}
}

// conditionChanged puts another writer's word right at once, but does not race one
// that insists.
func (s *Set) conditionChanged(n *Node, now time.Time) {
	s.emit(Effect{Kind: Refresh, Node: n})
	p := &n.patch
	if own := p.sending != nil && n.condition == *p.sending; own || n.Available() && p.lastStatus == v1.ConditionFalse {
		return
	}
	if now.Sub(p.lastUndone) > 2*s.config.Retry.Max {
		p.undone = 0
	}
	if p.undone > 0 {
		p.notBefore = now.Add(s.config.Retry.Delay(p.undone))
	}
	if p.undone > 0 && n.Available() && p.written && n.warned[Contested] == "" {
		s.Warn(n, Contested, fmt.Sprintf("Another writer keeps calling this Node available (reason %.64q), though it has no route. Its pods cannot be reached until it has", n.condition.reason))
	}
	p.undone, p.lastUndone = p.undone+1, now
	if n.condition.routeCreated() {
		s.vouch(n) // it may know of a route that we do not
		s.emit(Effect{Kind: Replan, Node: n})
	}
}

// PatchDue reports whether a worker of the line is to patch the Node now.
func (s *Set) PatchDue(n *Node, line Line, now time.Time) bool {
	p := &n.patch
	if !s.alive(n) || p.wanted == nil || p.sending != nil || p.line() != line {
		return false
	}
	if p.notBefore.After(now) {
		s.emit(Effect{Kind: Patch, Node: n, Line: line, At: p.notBefore})
	}
	return !p.notBefore.After(now)
}

// BeginPatch returns a patch that is due.
//
// A mark is tied to the version of the Node that it was decided on, so that a stale
// cache cannot call a working Node unavailable. That is needless after a fresh read,
// and a busy Node would outrun it again. The first mark of a Node without a route is
// exempt too: it is urgent, and new Nodes change often.
func (s *Set) BeginPatch(n *Node, fresh bool) Change {
	p := &n.patch
	change := Change{uid: n.UID(), from: n.condition, to: *p.wanted}
	if change.to != routeCreated && !fresh && (n.condition != condition{} || n.Worst().MayWork()) {
		change.version = n.version
	}
	p.sending = p.wanted
	return change
}

// Patched takes the Node that a patch has returned.
func (s *Set) Patched(n *Node, result *v1.Node, now time.Time) {
	p := &n.patch
	p.failures, p.written, p.withdrawn = 0, true, *p.sending == noCondition
	s.endPatch(n, result, now)
}

// Reread takes the Node as it was read after a patch had met a newer version.
func (s *Set) Reread(n *Node, current *v1.Node, now time.Time) {
	n.patch.sending = nil
	s.endPatch(n, current, now)
}

// PatchFailed returns how many have, in a row.
func (s *Set) PatchFailed(n *Node, now time.Time) int {
	p := &n.patch
	p.failures++
	p.notBefore = now.Add(s.config.PatchRetry.Delay(p.failures))
	s.endPatch(n, nil, now)
	return p.failures
}

func (s *Set) endPatch(n *Node, current *v1.Node, now time.Time) {
	if s.alive(n) && current != nil && current.UID == n.UID() && !older(current.ResourceVersion, n.version) {
		s.observe(n, current, now)
	}
	n.patch.sending = nil
	s.emit(Effect{Kind: Refresh, Node: n})
}
