// Package schedule decides which write goes next. It holds names, not decisions:
// the controller plans again when a job's turn comes. A [Backlog] has no lock,
// goroutine or clock.
package schedule

import (
	"cmp"
	"container/list"
	"math"
	"net/netip"
	"slices"
)

const (
	// While Nodes wait, clean-up gets one write, and one slot, in cleanupShare.
	cleanupShare = 4
	// Clean-up leaves one slot in headroomShare, and at least one, for new Nodes.
	headroomShare = 20
	// While first attempts wait, retries get one write in retryShare: enough that a
	// stray fault does not send a Node to the end of a long line.
	retryShare = 10
)

// Lane groups the writes that can be held up by the same things.
type Lane int

// The lanes.
const (
	// Create holds routes that Nodes wait for, and Clear deletes that they wait for.
	Create Lane = iota
	Clear
	// Cleanup holds deletes that nobody waits for.
	Cleanup
	// Replay holds writes of unknown outcome, which may have a slot already.
	Replay
	laneCount
)

// Queue is a lane's first attempts, or its retries.
type Queue struct {
	Lane  Lane
	Retry bool
}

// Job names a route that may need a write.
type Job struct {
	Queue
	Name  string
	Range netip.Prefix
}

type queued struct {
	Job
	place int // in order of arrival, across queues
}

// Backlog holds the jobs that wait their turn, each route at most once. The zero
// value is empty.
type Backlog struct {
	queues   [laneCount][2]list.List
	byName   map[string]*list.Element
	arrivals int
	// latestStarted is the place of each lane's newest job to have begun.
	latestStarted [laneCount]int
	// These count the writes started since the last of each kind.
	sinceCleanup, sinceRetry int
}

func (b *Backlog) list(q Queue) *list.List {
	if q.Retry {
		return &b.queues[q.Lane][1]
	}
	return &b.queues[q.Lane][0]
}

// Push adds a job, which keeps its place if it has one. An urgent job goes first.
func (b *Backlog) Push(job Job, urgent bool) {
	if old := b.byName[job.Name]; old != nil && old.Value.(queued).Job == job {
		return
	}
	if b.Drop(job.Name); b.byName == nil {
		b.byName = map[string]*list.Element{}
	}
	if b.arrivals++; urgent {
		b.byName[job.Name] = b.list(job.Queue).PushFront(queued{Job: job})
	} else {
		b.byName[job.Name] = b.list(job.Queue).PushBack(queued{job, b.arrivals})
	}
}

// Drop removes the job of a name, if there is one.
func (b *Backlog) Drop(name string) {
	if element := b.byName[name]; element != nil {
		b.list(element.Value.(queued).Queue).Remove(element)
		delete(b.byName, name)
	}
	if len(b.byName) == 0 {
		b.byName = nil // a map never shrinks
	}
}

// Start removes a job whose write has begun.
func (b *Backlog) Start(job Job) {
	if element := b.byName[job.Name]; element != nil {
		b.latestStarted[job.Lane] = max(b.latestStarted[job.Lane], element.Value.(queued).place)
	}
	b.Drop(job.Name)
	if b.sinceCleanup++; job.Lane == Cleanup {
		b.sinceCleanup = 0
	}
	if b.sinceRetry++; job.Retry || !b.hasRetries() {
		b.sinceRetry = 0
	}
}

func (b *Backlog) hasRetries() bool {
	for lane := range laneCount {
		if b.list(Queue{lane, true}).Len() > 0 {
			return true
		}
	}
	return false
}

// Has reports whether a route has a job.
func (b *Backlog) Has(name string) bool { return b.byName[name] != nil }

// Len counts the jobs.
func (b *Backlog) Len() int { return len(b.byName) }

// Cleaning reports whether clean-up waits for its first attempts.
func (b *Backlog) Cleaning() bool { return b.list(Queue{Lane: Cleanup}).Len() > 0 }

// Slots is the state of the semaphore.
type Slots struct {
	InUse, Allowed int
	// Cleaning counts those that clean-up holds.
	Cleaning int
	// Kept reports whether a replay has kept the slot of its last attempt.
	Kept func(name string) bool
}

// Candidates returns the next job of each queue that can have a slot, best first.
// A lane that is gated takes routes that have not failed yet, in case the fault is
// the others' own.
func (b *Backlog) Candidates(slots Slots, gated func(Lane) bool) []Job {
	var heads []queued
	for lane := range laneCount {
		for i := range b.queues[lane] {
			if head, ok := next(&b.queues[lane][i], lane, slots); ok {
				heads = append(heads, head)
			}
		}
	}
	slices.SortFunc(heads, func(x, y queued) int {
		return cmp.Or(cmp.Compare(b.rank(x.Queue, slots, gated(x.Lane)), b.rank(y.Queue, slots, gated(y.Lane))), cmp.Compare(x.place, y.place))
	})
	jobs := make([]Job, len(heads))
	for i, head := range heads {
		jobs[i] = head.Job
	}
	return jobs
}

func next(jobs *list.List, lane Lane, slots Slots) (queued, bool) {
	element := jobs.Front()
	switch {
	case slots.InUse >= slots.Allowed && lane != Replay:
		element = nil
	case slots.InUse >= slots.Allowed:
		for element != nil && !slots.Kept(element.Value.(queued).Name) {
			element = element.Next()
		}
	case lane == Cleanup && slots.Cleaning >= max(slots.Allowed-max(slots.Allowed/headroomShare, 1), 1):
		element = nil
	}
	if element == nil {
		return queued{}, false
	}
	return element.Value.(queued), true
}

// Probe returns the job with which a queue tries a closed gate, after so many tries.
// Every other one is the newest, if that has come since the last such. The rest are
// spread over the line, so that no run of bad routes can keep the gate shut.
func (b *Backlog) Probe(q Queue, tries int) Job {
	jobs := b.list(q)
	if newest := jobs.Back().Value.(queued); tries%2 == 1 && newest.place > b.latestStarted[q.Lane] {
		return newest.Job
	}
	_, part := math.Modf(float64(tries) * math.Phi) // these steps leave the least gaps
	element := jobs.Front()
	for range int(part * float64(jobs.Len())) {
		element = element.Next()
	}
	return element.Value.(queued).Job
}

// rank puts waiting Nodes before clean-up, and first attempts before retries, but
// for the share of each.
func (b *Backlog) rank(q Queue, slots Slots, gated bool) int {
	const owed, first, second, last = 0, 1, 2, 3
	switch {
	case gated && q.Retry:
		return last
	case q.Lane == Cleanup && !gated && b.sinceCleanup >= cleanupShare-1 && slots.Cleaning < max(slots.Allowed/cleanupShare, 1) && !q.Retry:
		return owed
	case q.Retry && b.sinceRetry >= retryShare-1:
		return owed
	case q.Lane == Cleanup && q.Retry:
		return last
	case q.Lane == Cleanup, q.Retry:
		return second
	}
	return first
}
