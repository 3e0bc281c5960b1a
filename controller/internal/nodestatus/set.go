// Package nodestatus says which condition and events each Node should have, and
// why. A [Set] has no lock, goroutine or clock. Its methods take an event and the
// time, and leave what has to happen next in [Set.Effects].
package nodestatus

import (
	"container/list"
	"iter"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
	"github.com/routepace/routepace/internal/cluster"
	"github.com/routepace/routepace/ratelimit"
)

// Config is what a [Set] cannot learn.
type Config struct {
	Rules  plan.Rules
	Target func(cloud.Node) (cloud.Target, error)
	// CanLookUp is set if the provider is a [cloud.VMFinder].
	CanLookUp bool
	DryRun    bool
	// Retry spaces look-ups, and answers to another writer. PatchRetry spaces
	// patches that fail.
	Retry, PatchRetry ratelimit.Backoff
}

// Effect is something that the set needs done, or has to report.
type Effect struct {
	Kind EffectKind
	Node *Node
	// Old and New are for Respecified and Deleted. Either may be nil.
	Old, New *plan.Node
	// Line and At are for Patch.
	Line Line
	At   time.Time
	// Reason and Message are for Warn.
	Reason  Reason
	Message string
}

// EffectKind says which.
type EffectKind int

// The kinds of effect.
const (
	// Respecified says that the Node's claims have changed, and Deleted that they
	// have ended because we saw it deleted.
	Respecified EffectKind = iota
	Deleted
	// Replan asks for new verdicts on the Node, and Refresh for [Set.Refresh].
	Replan
	Refresh
	// Patch asks for [Set.BeginPatch] at a time.
	Patch
	// Warn asks for an event.
	Warn
	// Readied says that a Node which has lacked a route since At is ready.
	Readied
)

// Node is what we know of one Node.
type Node struct {
	// described is the Node's own word, and spec what a look-up has made of it. They
	// are replaced and never changed, so plans may keep them.
	described, spec *plan.Node
	ranges          []rangeStatus // one for each of spec.Ranges
	lookup          lookup

	condition condition
	// version is the newest resource version that we know, and watched the
	// informer's, which our own requests get ahead of.
	version, watched string
	patch            patchState

	state State
	// These are zero unless the state is an unready one.
	waitingSince time.Time
	place        *list.Element
	// lackedRoute tells a wait for a route from the adoption of one.
	lackedRoute bool
	// wasRouted is set once the Node has been seen with its routes, and so may have pods.
	wasRouted bool
	// finding is nil unless the checks have run during its wait, and on its present word.
	finding *finding
	// warned holds the message of the last event of each reason.
	warned map[Reason]string
}

// rangeStatus is the last verdict on one of a Node's ranges.
type rangeStatus struct {
	plan.Verdict // zero until the range has been planned
	// vouched is set while a route that the Node is said to have may be absent only
	// from a stale list.
	vouched bool
}

// Name returns the Node's.
func (n *Node) Name() string { return n.described.Name }

// UID returns the Node's.
func (n *Node) UID() types.UID { return n.described.UID }

// Spec returns the Node as the planner is to see it.
func (n *Node) Spec() *plan.Node { return n.spec }

// Available reports whether its condition has the status False, whoever wrote it.
func (n *Node) Available() bool { return n.condition.status == v1.ConditionFalse }

// WasRouted reports whether pods may depend on its routes.
func (n *Node) WasRouted() bool { return n.wasRouted }

// Trusted reports whether the Node has been routed all along, so that nothing about
// its routes has to be confirmed.
func (n *Node) Trusted() bool { return (n.wasRouted || n.Available()) && !n.lackedRoute }

// Set holds the Nodes, and the subsets that would otherwise take a scan.
type Set struct {
	config Config
	byName map[string]*Node
	counts map[State]int
	// The spared are those whose conditions the brake leaves alone, and the unfound
	// those whose VMs are to be looked up.
	unpatched, spared, unfound subset
	// unready is in order of waitingSince.
	unready   list.List
	lookupDue time.Time
	started   bool
	effects   []Effect
}

type subset map[*Node]struct{}

func (s subset) include(n *Node, member bool) {
	if member {
		s[n] = struct{}{}
	} else {
		delete(s, n)
	}
}

// New returns an empty set.
func New(config Config) *Set {
	return &Set{config: config, byName: map[string]*Node{}, counts: map[State]int{}, unpatched: subset{}, spared: subset{}, unfound: subset{}}
}

// Effects returns those since the last call.
func (s *Set) Effects() []Effect {
	effects := s.effects
	s.effects = nil
	return effects
}

func (s *Set) emit(effect Effect) { s.effects = append(s.effects, effect) }

// Get returns the Node of a name, or nil.
func (s *Set) Get(name string) *Node { return s.byName[name] }

// Specs returns Nodes as the planner sees them.
func Specs(nodes iter.Seq[*Node]) iter.Seq[*plan.Node] {
	return func(yield func(*plan.Node) bool) { nodes(func(n *Node) bool { return yield(n.spec) }) }
}

// All returns every Node.
func (s *Set) All() iter.Seq[*Node] { return maps.Values(s.byName) }

// Unready returns the Nodes that wait, from the longest wait down.
func (s *Set) Unready() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for place := s.unready.Front(); place != nil; {
			n := place.Value.(*Node)
			if place = place.Next(); !yield(n) { // n may stop waiting meanwhile
				return
			}
		}
	}
}

func (s *Set) setWaiting(n *Node, waiting bool, now time.Time) {
	if waiting && n.place == nil {
		n.waitingSince, n.place = now, s.unready.PushBack(n)
	} else if !waiting && n.place != nil {
		s.unready.Remove(n.place)
		n.waitingSince, n.place = time.Time{}, nil
	}
}

// Spared returns the Nodes whose conditions the brake leaves alone.
func (s *Set) Spared() iter.Seq[*plan.Node] { return Specs(maps.Keys(s.spared)) }

// Counts is the sizes of the subsets.
type Counts struct{ All, Unready, Unpatched, Spared int }

// Counts returns them.
func (s *Set) Counts() Counts {
	return Counts{len(s.byName), s.unready.Len(), len(s.unpatched), len(s.spared)}
}

// States counts the Nodes in each.
func (s *Set) States() map[State]int { return maps.Clone(s.counts) }

// alive reports whether a Node that was picked before some I/O is still ours.
func (s *Set) alive(n *Node) bool { return s.byName[n.Name()] == n }

// Start says that the routes are known, and which Nodes the brake spares.
func (s *Set) Start(spared []*plan.Node) {
	s.started = true
	for _, spec := range spared {
		if n := s.byName[spec.Name]; n != nil && n.UID() == spec.UID {
			s.spared.include(n, true)
		}
	}
	for n := range s.All() {
		s.emit(Effect{Kind: Replan, Node: n})
		s.emit(Effect{Kind: Refresh, Node: n})
	}
}

// LiftBrake spares no Node any longer once too few are left to suggest the wrong
// cluster, unless another's route serves one. They have faults of their own, and
// must not go on being called available.
func (s *Set) LiftBrake(otherCluster func(plan.Claim) string) {
	if len(cluster.OtherPrefixes(s.Spared(), otherCluster)) == 0 && len(s.config.Rules.Stranded(slices.Collect(s.Spared()), nil)) == 0 {
		clear(s.spared)
	}
}

// unspare replans those that wait after the last, since other prefixes no longer count.
func (s *Set) unspare(n *Node) {
	_, spared := s.spared[n]
	if delete(s.spared, n); spared && len(s.spared) == 0 {
		for waiting := range s.Unready() {
			s.emit(Effect{Kind: Replan, Node: waiting})
		}
	}
}

// Watched takes a Node from the informer.
func (s *Set) Watched(object *v1.Node, now time.Time) {
	n := s.byName[object.Name]
	if n != nil && n.UID() != object.UID {
		s.Gone(object.Name, true)
		n = nil
	}
	if n == nil {
		n = &Node{condition: conditionOf(object)}
		s.byName[object.Name] = n
	}
	// Versions go back when the API server's store is restored.
	if !older(object.ResourceVersion, n.version) || older(object.ResourceVersion, n.watched) {
		s.observe(n, object, now)
	}
	n.watched = object.ResourceVersion
}

func older(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

func (s *Set) observe(n *Node, object *v1.Node, now time.Time) {
	n.version = object.ResourceVersion
	if described := s.config.Rules.Node(object, s.config.Target); n.spec == nil || !sameWord(&described, n.described) {
		n.lookup, n.described, n.finding = n.lookup.after(n.described, &described), &described, nil
		s.respecify(n, now)
	}
	if current := conditionOf(object); current != n.condition {
		n.condition = current
		s.conditionChanged(n, now)
	}
}

func sameWord(a, b *plan.Node) bool {
	return a.ProviderID == b.ProviderID && a.Skipped == b.Skipped && (a.Malformed == nil) == (b.Malformed == nil) &&
		slices.Equal(a.Addresses, b.Addresses) && slices.Equal(a.Ranges, b.Ranges) && slices.Equal(a.Unmanaged, b.Unmanaged)
}

// respecify gives a Node new claims, which have yet to be planned.
func (s *Set) respecify(n *Node, now time.Time) {
	old, spec := n.spec, n.lookup.apply(n.described)
	n.spec, n.ranges = spec, make([]rangeStatus, len(spec.Ranges))
	s.vouch(n)
	s.queueLookup(n, now)
	s.emit(Effect{Kind: Respecified, Node: n, Old: old, New: n.spec})
	s.emit(Effect{Kind: Refresh, Node: n})
}

// vouch notes the word of a route controller that a Node is routed. A CNI says so
// of any Node, which counts only for those that were there before our first list.
func (s *Set) vouch(n *Node) {
	for i := range n.ranges {
		n.ranges[i].vouched = n.condition.routeCreated() || n.Available() && !s.started
	}
}

// Gone forgets a Node. Seen tells its deletion from a list that lacks it, which a
// restored or replaced API server would give too.
func (s *Set) Gone(name string, seen bool) {
	n := s.byName[name]
	if n == nil {
		return
	}
	kind := Respecified
	if seen {
		kind = Deleted
	}
	s.emit(Effect{Kind: kind, Node: n, Old: n.spec})
	s.counts[n.state]--
	delete(s.byName, name)
	s.setWaiting(n, false, time.Time{})
	s.unspare(n)
	delete(s.unpatched, n)
	delete(s.unfound, n)
}

func (s *Set) statusOf(claim plan.Claim) (*Node, *rangeStatus) {
	n := s.byName[claim.Node.Name]
	return n, &n.ranges[slices.Index(n.spec.Ranges, claim.Range)]
}

// Vouched reports, once, whether a claim that seems to have no route is said to have one.
func (s *Set) Vouched(v plan.Verdict) bool {
	n, status := s.statusOf(v.Claim)
	if !status.vouched || v.Standing == plan.Unknown {
		return false
	}
	status.vouched = false
	_, spared := s.spared[n]
	return !v.MayWork() && !spared
}

// Judged records a verdict, and returns the last one.
func (s *Set) Judged(v plan.Verdict) (*Node, plan.Verdict) {
	n, status := s.statusOf(v.Claim)
	last := status.Verdict
	status.Verdict = v
	return n, last
}

// LongestWaiting returns the Node that has waited longest among some, and since when.
func (s *Set) LongestWaiting(counts func(*Node) bool) (*Node, time.Time) {
	for n := range s.Unready() {
		if counts(n) {
			return n, n.waitingSince
		}
	}
	return nil, time.Time{}
}
