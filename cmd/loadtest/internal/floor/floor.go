// Package floor replays operations with no overhead: no round trip, no poll, no
// patch and no refusal. Each starts, in order, at the first instant that the
// limits allow. A schedule that knew the operations' times in advance could end
// a little sooner, by starting the longest first; no controller knows them.
package floor

import (
	"container/heap"
	"errors"
	"math"
	"time"

	"github.com/routepace/routepace/ratelimit"
)

// Operation is an insert or a delete.
type Operation struct {
	Delete bool
	// Due is when the need for it arises.
	Due   time.Duration
	Takes time.Duration
	// Frees is the index of the insert that waits for this delete's range, if Blocks.
	Frees  int
	Blocks bool
}

// Limits hold the operations back.
type Limits struct {
	Writes ratelimit.Budget
	// Project, if set, is a second bucket: what the project's share leaves.
	Project ratelimit.Budget
	Slots   int
	// WriteQuota is the writes in each fixed minute, or zero for any number.
	WriteQuota int
	// RouteQuota is the most routes, or zero for any number. Routes exist at the start.
	RouteQuota, Routes int
	// RaisedAt, if set, is when RouteQuota ends.
	RaisedAt time.Duration
	// RestartAt, if set, is when Writes is full again, as a new process's is.
	RestartAt time.Duration
}

// Span is when an operation runs.
type Span struct{ Start, End time.Duration }

// ErrRouteQuota says that the inserts cannot all fit.
var ErrRouteQuota = errors.New("the route quota cannot hold the routes")

// Replay returns the span of each operation. Inserts go before deletes.
func Replay(operations []Operation, limits Limits) ([]Span, error) {
	r := replay{
		operations: operations, limits: limits,
		spans:    make([]Span, len(operations)),
		waitsFor: make([]int, len(operations)),
		buckets:  []bucket{{Budget: limits.Writes}},
	}
	if limits.Project.QPS > 0 {
		r.buckets = append(r.buckets, bucket{Budget: limits.Project})
	}
	if limits.RaisedAt > 0 {
		heap.Push(&r.events, event{at: limits.RaisedAt, operation: raise})
	}
	if limits.RestartAt > 0 {
		heap.Push(&r.events, event{at: limits.RestartAt, operation: restart})
	}
	for i, operation := range operations {
		heap.Push(&r.events, event{at: operation.Due, operation: i})
		r.waitsFor[i]++
		if operation.Blocks {
			r.waitsFor[operation.Frees]++
		}
	}
	for {
		queue := r.nextQueue()
		switch {
		case len(r.events) > 0 && (queue == nil || r.events[0].at <= r.nextWrite()):
			r.handle(heap.Pop(&r.events).(event))
		case queue != nil:
			r.start((*queue)[0])
			*queue = (*queue)[1:]
		case len(r.inserts) > 0:
			return nil, ErrRouteQuota
		default:
			return r.spans, nil
		}
	}
}

type replay struct {
	operations []Operation
	limits     Limits // Routes is kept current
	spans      []Span

	now    time.Duration
	events events
	// waitsFor counts what an operation needs before it joins inserts or deletes.
	waitsFor         []int
	inserts, deletes []int
	running          int

	buckets        []bucket
	minute         time.Duration
	writesInMinute int
}

// bucket is full again at fullAt, in nanoseconds.
type bucket struct {
	ratelimit.Budget
	fullAt float64
}

func (b *bucket) interval() float64 { return float64(time.Second) / b.QPS }

func (b *bucket) nextToken() time.Duration {
	return time.Duration(math.Round(max(0, b.fullAt-float64(b.Burst-1)*b.interval())))
}

func (b *bucket) take(now time.Duration) { b.fullAt = max(b.fullAt, float64(now)) + b.interval() }

// nextQueue returns the queue whose head needs nothing but a token, or nil.
func (r *replay) nextQueue() *[]int {
	switch {
	case r.running >= r.limits.Slots:
		return nil
	case len(r.inserts) > 0 && (r.limits.RouteQuota == 0 || r.limits.Routes < r.limits.RouteQuota):
		return &r.inserts
	case len(r.deletes) > 0:
		return &r.deletes
	}
	return nil
}

// nextWrite returns the first instant at which the buckets and the quota allow a write.
func (r *replay) nextWrite() time.Duration {
	at := r.now
	for _, b := range r.buckets {
		at = max(at, b.nextToken())
	}
	if r.limits.WriteQuota > 0 && r.writesInMinute >= r.limits.WriteQuota {
		return max(at, r.minute+time.Minute)
	}
	return at
}

func (r *replay) start(i int) {
	r.now = r.nextWrite()
	for b := range r.buckets {
		r.buckets[b].take(r.now)
	}
	if minute := r.now.Truncate(time.Minute); minute != r.minute {
		r.minute, r.writesInMinute = minute, 0
	}
	r.writesInMinute++
	r.running++
	if !r.operations[i].Delete {
		r.limits.Routes++
	}
	r.spans[i] = Span{r.now, r.now + r.operations[i].Takes}
	heap.Push(&r.events, event{at: r.spans[i].End, operation: i, ended: true})
}

func (r *replay) handle(e event) {
	r.now = max(r.now, e.at)
	switch {
	case e.operation == raise:
		r.limits.RouteQuota = 0
	case e.operation == restart:
		r.buckets[0].fullAt = 0
	case e.ended:
		r.end(r.operations[e.operation])
	default:
		r.satisfy(e.operation)
	}
}

func (r *replay) end(operation Operation) {
	r.running--
	if operation.Delete {
		r.limits.Routes--
	}
	if operation.Blocks {
		r.satisfy(operation.Frees)
	}
}

func (r *replay) satisfy(i int) {
	if r.waitsFor[i]--; r.waitsFor[i] > 0 {
		return
	}
	if r.operations[i].Delete {
		r.deletes = append(r.deletes, i)
	} else {
		r.inserts = append(r.inserts, i)
	}
}

// These stand for an operation in the events that concern none.
const (
	raise   = -1
	restart = -2
)

// event is an operation falling due, or ending.
type event struct {
	at        time.Duration
	operation int
	ended     bool
}

// events is a heap, earliest first and then in the operations' order.
type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].operation < e[j].operation
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
