package fakegce

import (
	"errors"
	"net/netip"
	"time"
)

// Request is what is known of a call when it arrives.
type Request struct {
	Caller  string
	Method  Method
	Project string
	// Route and Dest are set where the call concerns one route, be it through
	// its operation. Dest is unset if there is no such route.
	Route string
	Dest  netip.Prefix
	// VM is the name in instances.get.
	VM string
	// Operation is the one asked about, or in the ledger the one that a write returned.
	Operation string
	RequestID string
}

// Call is a line of the ledger.
type Call struct {
	Request
	// Time is when the call arrived, and Minute the start of the quota window
	// that holds it. End is zero while the call is in progress.
	Time, Minute, End time.Time
	// Tokens is the method's price in Group, whether or not the call was refused.
	Tokens int
	Group  QuotaGroup
	// Status is zero if no reply was sent.
	Status  int
	Refusal Refusal
	// Faulted says that a Fault was injected.
	Faulted bool
	// Replayed says that the requestId was known, and no new operation began.
	Replayed         bool
	UserAgent, Query string
}

// OperationKind is what an operation does to its route.
type OperationKind string

// The kinds of operation.
const (
	Insert OperationKind = "insert"
	Delete OperationKind = "delete"
)

// Operation is an accepted write.
type Operation struct {
	Name   string
	Caller string
	// User is the principal that the log shows.
	User string
	Kind OperationKind
	// Route is the route as it was when the write had been accepted.
	Route     Route
	RequestID string
	// End is zero, and Err nil, while it runs.
	Start, End time.Time
	Err        *Error
}

// EventKind is a change in a route's state.
type EventKind string

// The kinds of event.
const (
	InsertAccepted EventKind = "insert accepted"
	InsertFinished EventKind = "insert finished"
	InsertFailed   EventKind = "insert failed"
	DeleteAccepted EventKind = "delete accepted"
	DeleteFinished EventKind = "delete finished"
	DeleteFailed   EventKind = "delete failed"
	RoutePut       EventKind = "put"     // by Server.PutRoute
	RouteRemoved   EventKind = "removed" // by Server.RemoveRoute, or replaced by Server.PutRoute
)

// Event is what an observer is told.
type Event struct {
	Kind EventKind
	Time time.Time
	// Caller and Operation are empty for RoutePut and RouteRemoved.
	Caller, Operation string
	// Route is in its state after the change. That is Absent throughout for a
	// write that was accepted only to fail, as with Behavior.ConflictInOperation.
	Route Route
	Err   *Error
}

// service is a part of the cloud with a ledger and a fault hook of its own.
type service int

const (
	computeService service = iota
	authService
	usageService
	services // how many there are
)

type ledger struct {
	calls      [services][]*Call
	operations []*operation
	inFlight   gauge
	byCaller   map[string]*gauge
}

type gauge struct{ now, peak int }

func (g *gauge) add(n int) {
	g.now += n
	g.peak = max(g.peak, g.now)
}

func (l *ledger) addInFlight(caller string, n int) {
	if l.byCaller[caller] == nil {
		l.byCaller[caller] = &gauge{}
	}
	l.byCaller[caller].add(n)
	l.inFlight.add(n)
}

// SetObserver replaces the function that is told of each change to a route. It
// is called in order, just after the change and before any caller can learn of
// it. It may use the Server's methods that only read (Routes, VM, Calls and so
// on); one that changes anything would deadlock. It must not block.
func (s *Server) SetObserver(observer func(Event)) {
	defer s.lock()()
	s.observer = observer
}

func (s *Server) notify(e Event) {
	if observer := s.observer; observer != nil {
		e.Time = time.Now()
		s.callOut(func() { observer(e) })
	}
}

// Calls returns every Compute call in order of arrival.
func (s *Server) Calls() []Call { return s.CallsFrom(0) }

// CallsFrom returns Calls()[n:] without copying the rest.
func (s *Server) CallsFrom(n int) []Call {
	defer s.rlock()()
	calls := s.ledger.calls[computeService]
	return copyCalls(calls[min(n, len(calls)):])
}

// AuthCalls returns every call to the metadata server and the token endpoints.
func (s *Server) AuthCalls() []Call {
	defer s.rlock()()
	return copyCalls(s.ledger.calls[authService])
}

// ServiceUsageCalls returns every call to Service Usage.
func (s *Server) ServiceUsageCalls() []Call {
	defer s.rlock()()
	return copyCalls(s.ledger.calls[usageService])
}

func copyCalls(calls []*Call) []Call {
	out := make([]Call, len(calls))
	for i, c := range calls {
		out[i] = *c
	}
	return out
}

// Operations returns every operation on a route, expired ones too, oldest first.
func (s *Server) Operations() []Operation {
	defer s.rlock()()
	out := make([]Operation, len(s.ledger.operations))
	for i, op := range s.ledger.operations {
		out[i] = op.Operation
	}
	return out
}

// InFlight returns the number of running operations.
func (s *Server) InFlight() int {
	defer s.rlock()()
	return s.ledger.inFlight.now
}

// PeakInFlight returns the most operations that ever ran at once.
func (s *Server) PeakInFlight() int {
	defer s.rlock()()
	return s.ledger.inFlight.peak
}

// PeakInFlightOf is PeakInFlight for one caller's operations.
func (s *Server) PeakInFlightOf(caller string) int {
	defer s.rlock()()
	if g := s.ledger.byCaller[caller]; g != nil {
		return g.peak
	}
	return 0
}

// enter puts a call that has just arrived into the ledger. It needs the lock.
func (s *Server) enter(to service, rec *Call) {
	rec.Time = time.Now()
	rec.Minute = s.minuteOf(rec.Time)
	s.ledger.calls[to] = append(s.ledger.calls[to], rec)
}

// settle records how a call ended.
func (s *Server) settle(rec *Call, f Fault, rep reply, err error) {
	defer s.lock()()
	rec.End, rec.Faulted = time.Now(), f != Fault{}
	switch {
	case err == nil:
		rec.Status, rec.Refusal = rep.status, rep.refusal
	case errors.Is(err, errDropped):
		rec.Refusal = RefusedDropped
	default:
		rec.Refusal = RefusedAbandoned
	}
}
