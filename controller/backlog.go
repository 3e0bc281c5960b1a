package controller

import (
	"container/list"
	"net/netip"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// lane is a queue of writes that can be held up by the same things.
type lane int

const (
	replayLane   lane = iota // writes of unknown outcome
	createLane               // routes that Nodes wait for
	clearingLane             // deletes that Nodes wait for
	cleanupLane              // deletes that nobody waits for
	laneCount
)

func laneOf(step plan.Step) lane {
	switch {
	case step.Verb == plan.Create:
		return createLane
	case step.Node != nil:
		return clearingLane
	}
	return cleanupLane
}

// job names a route that may need a write. It holds no decision: the dispatcher
// plans again when its turn comes, and drops it if nothing is left to do.
type job struct {
	name     string
	podRange netip.Prefix
	lane     lane
	place    int // in order of arrival, across lanes
}

// backlog holds the jobs that wait for a slot, each route at most once.
type backlog struct {
	lanes    [laneCount]list.List
	byName   map[string]*list.Element
	arrivals int

	// sinceCleanup counts the writes started since the last clean-up.
	sinceCleanup int
	// cleaning counts the slots that clean-up holds.
	cleaning int
	// unsent counts the writes that hold a slot and wait for a token: one at most.
	unsent int
	// rehearsed holds the writes that a dry run has logged.
	rehearsed map[cloud.Route]bool
}

func (b *backlog) push(j job, first bool) {
	if old := b.byName[j.name]; old != nil {
		if queued := old.Value.(job); queued.lane == j.lane && queued.podRange == j.podRange {
			return
		}
		b.drop(j.name)
	}
	if b.byName == nil {
		b.byName = map[string]*list.Element{}
	}
	b.arrivals++
	if first {
		b.byName[j.name] = b.lanes[j.lane].PushFront(j)
		return
	}
	j.place = b.arrivals
	b.byName[j.name] = b.lanes[j.lane].PushBack(j)
}

func (b *backlog) drop(name string) {
	if element := b.byName[name]; element != nil {
		b.lanes[element.Value.(job).lane].Remove(element)
		delete(b.byName, name)
	}
}

// peek returns the job at the front of a lane, or at its back.
func (b *backlog) peek(l lane, last bool) (job, bool) {
	element := b.lanes[l].Front()
	if last {
		element = b.lanes[l].Back()
	}
	if element == nil {
		return job{}, false
	}
	return element.Value.(job), true
}

func (b *backlog) size() int { return len(b.byName) }

// schedule queues a step, or has its range planned again when it falls due.
func (c *Controller) schedule(step plan.Step, now time.Time) {
	if c.options.DryRun {
		c.rehearse(step)
		return
	}
	if wait := c.dueTime(step).Sub(now); wait > 0 {
		c.ranges.AddAfter(step.Route.Range, wait)
		return
	}
	c.backlog.push(job{name: step.Route.Name, podRange: step.Route.Range, lane: laneOf(step)}, c.skipsLine(step))
	c.dispatchDue.ring()
}

// urgentAttempts is how often a repair may skip the line. No more, or many that
// always fail could take every token.
const urgentAttempts = 3

// skipsLine picks out the Nodes that have had their wait in line: one that has
// lost its route, and whose pods are cut off, and one whose way has just been cleared.
func (c *Controller) skipsLine(step plan.Step) bool {
	failed := c.pushback.setbackOf(actionOf(step), step.Route)
	switch {
	case step.Node == nil:
		return false
	case c.nodes.byName[step.Node.Name].wasReady && (failed == nil || failed.failures < urgentAttempts):
		return true
	case step.Verb == plan.Create:
		_, status := c.statusOf(plan.Claim{Node: step.Node, Range: step.Route.Range})
		return status.Standing == plan.Blocked
	}
	return false
}

func (c *Controller) scheduleReplay(e *entry, now time.Time) {
	if wait := c.pushback.retryTime(e.unanswered.Action, e.Route).Sub(now); wait > 0 {
		c.ranges.AddAfter(e.Range, wait)
		return
	}
	c.backlog.push(job{name: e.Name, podRange: e.Range, lane: replayLane}, false)
	c.dispatchDue.ring()
}

// dueTime returns the earliest time for a step.
func (c *Controller) dueTime(step plan.Step) time.Time {
	due := c.pushback.retryTime(actionOf(step), step.Route)
	if laneOf(step) == cleanupLane {
		if graceEnd := c.table.entries[step.Route.Name].nodeDeleted.Add(c.options.Pacing.ReturnGrace); graceEnd.After(due) {
			return graceEnd
		}
	}
	return due
}

// rehearse logs, once, a write that a dry run leaves out.
func (c *Controller) rehearse(step plan.Step) {
	if c.backlog.rehearsed == nil {
		c.backlog.rehearsed = map[cloud.Route]bool{}
	}
	if !c.backlog.rehearsed[step.Route] {
		c.backlog.rehearsed[step.Route] = true
		c.log.Info("Dry run: would "+string(step.Verb)+" route", describe(step)...)
	}
}
