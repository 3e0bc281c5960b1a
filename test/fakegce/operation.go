package fakegce

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

type operation struct {
	entry
	Operation
	project *project
	// target is nil in an operation on anything but a route. That has a path,
	// such as firewalls/allow-ssh.
	target *route
	path   string

	// The outcome is settled at the start, and shown at the end.
	failure     *Error
	takesEffect bool

	// done is made by the first waiter.
	done chan struct{}
}

var eventKinds = map[OperationKind]struct{ accepted, finished, failed EventKind }{
	Insert: {InsertAccepted, InsertFinished, InsertFailed},
	Delete: {DeleteAccepted, DeleteFinished, DeleteFailed},
}

func (op *operation) finished() bool { return !op.End.IsZero() }

func (s *Server) expired(op *operation, now time.Time) bool {
	return op.finished() && now.Sub(op.End) >= s.cfg.OperationRetention
}

// newOperation names operations as Compute does, by their time, so that the
// order of names is the order of creation.
func (s *Server) newOperation(p *project, caller, user string, kind OperationKind) *operation {
	op := &operation{entry: s.newEntry(""), project: p}
	op.key = fmt.Sprintf("operation-%013d-%013x-%08x-%08x", op.created.Add(op.skew).UnixMilli(), op.seq, s.rand.Uint32(), s.rand.Uint32())
	op.Operation = Operation{Name: op.key, Caller: caller, User: user, Kind: kind, Start: op.created}
	p.operations[op.Name] = op
	p.operationList.add(op)
	return op
}

// begin starts the operation of an accepted write and returns the first reply.
func (s *Server) begin(c *call, kind OperationKind, r *route, failure *Error) []byte {
	op := s.newOperation(c.project, c.record.Caller, c.user, kind)
	op.target, op.Route, op.RequestID = r, r.Route, c.record.RequestID
	op.failure, op.takesEffect = failure, failure == nil
	if failure == nil && c.fault.FailOperation != nil {
		op.failure, op.takesEffect = c.fault.FailOperation, c.fault.AfterEffect
	}
	if op.RequestID != "" {
		c.project.byRequestID[op.RequestID] = op
	}
	c.record.Operation = op.Name
	c.project.running[kind]++
	s.ledger.operations = append(s.ledger.operations, op)
	s.ledger.addInFlight(op.Caller, 1)
	s.notify(Event{Kind: eventKinds[kind].accepted, Caller: op.Caller, Operation: op.Name, Route: r.Route})

	var d time.Duration
	if operationTime := s.cfg.OperationTime; operationTime != nil {
		s.callOut(func() { d = operationTime(kind, op.Route) })
	}
	body := c.view.encode(op.json(c.view))
	if d <= 0 {
		s.finish(op)
	} else if d != Forever {
		s.after(d, func() { s.finish(op) })
	}
	return body
}

func (s *Server) finish(op *operation) {
	if op.finished() {
		return
	}
	op.End, op.Err = time.Now(), op.failure
	s.conclude(op)
	op.project.running[op.Kind]--
	s.ledger.addInFlight(op.Caller, -1)
	if op.done != nil {
		close(op.done)
	}
	kind := eventKinds[op.Kind].finished
	if op.Err != nil {
		kind = eventKinds[op.Kind].failed
	}
	s.notify(Event{Kind: kind, Caller: op.Caller, Operation: op.Name, Route: op.target.Route, Err: op.Err})
}

// FinishOperations ends the named operations now, or all running ones if none is named.
func (s *Server) FinishOperations(names ...string) {
	defer s.lock()()
	for _, op := range s.ledger.operations {
		if len(names) == 0 || slices.Contains(names, op.Name) {
			s.finish(op)
		}
	}
}

// AddForeignOperations puts n finished operations on firewalls into the default
// project's list, as its other users would. The ledger leaves them out.
func (s *Server) AddForeignOperations(n int) {
	defer s.lock()()
	for range n {
		op := s.newOperation(s.project(""), Neighbour, NeighbourUser, Insert)
		op.End = op.Start
	}
}

// DeleteOperations removes the named operations from the log, or all finished
// ones if none is named, as their owner may. Their requestIds are forgotten too.
func (s *Server) DeleteOperations(names ...string) {
	defer s.lock()()
	for _, p := range s.projects {
		p.forget(func(op *operation) bool { return slices.Contains(names, op.Name) || (len(names) == 0 && op.finished()) })
	}
}

// listLag is how long an operation is missing from lists.
func (s *Server) listLag(op *operation) time.Duration {
	lag := s.cfg.Behavior.OperationListLag
	if s.cfg.Behavior.OperationListLagVaries && lag > 0 {
		return time.Duration(op.id % uint64(lag))
	}
	return lag
}

var validRequestID = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// replay answers a write whose requestId is known, whatever its body. It
// returns neither body nor error for a write that is new.
func (s *Server) replay(c *call) ([]byte, *Error) {
	id := c.record.RequestID
	if id == "" {
		return nil, nil
	}
	if !validRequestID.MatchString(id) || strings.Trim(id, "0-") == "" {
		return nil, InvalidField("requestId", id, "Must be a UUID other than all zeros.")
	}
	op := c.project.byRequestID[id]
	if op == nil || s.expired(op, time.Now()) || (op.Err != nil && s.cfg.Behavior.RerunFailedRequestID) {
		return nil, nil
	}
	c.record.Operation, c.record.Replayed = op.Name, true
	return c.view.encode(op.json(c.view)), nil
}

// planWait says how long globalOperations.wait holds the call, and what ends it sooner.
func (s *Server) planWait(c *call) (time.Duration, <-chan struct{}) {
	defer s.lock()()
	op := c.project.operations[c.name]
	if op == nil || op.finished() || s.cfg.Behavior.Wait == WaitNotAtAll {
		return 0, nil
	}
	if op.done == nil {
		op.done = make(chan struct{})
	}
	if s.cfg.Behavior.Wait == WaitRandomly {
		share := s.rand.Float64()
		return time.Duration(share * share * share * float64(s.cfg.WaitDeadline)), op.done
	}
	return s.cfg.WaitDeadline, op.done
}

func (s *Server) getOperation(c *call) ([]byte, *Error) {
	op := c.project.operations[c.name]
	if op == nil || s.expired(op, time.Now()) {
		return nil, NotFound("projects/" + c.project.id + "/global/operations/" + c.name)
	}
	return c.view.encode(op.json(c.view)), nil
}

func (s *Server) listOperations(c *call) ([]byte, *Error) {
	now := time.Now()
	return listing[*operation]{
		kind: "compute#operationList", items: &c.project.operationList, fields: operationFields,
		visible: func(op *operation) bool { return now.Sub(op.Start) >= s.listLag(op) && !s.expired(op, now) },
		encode: func(op *operation, v view) []byte {
			return op.listed.get(v, op.progress(), func() any { return op.json(v) })
		},
	}.reply(s, c)
}

var operationSchema = mustMask("kind,id,name,description,selfLink,operationType,targetLink,targetId,clientOperationId," +
	"status,statusMessage,user,progress,insertTime,startTime,endTime,creationTimestamp,zone,region,operationGroupId," +
	"httpErrorStatusCode,httpErrorMessage,warnings(code,message,data(key,value))," +
	"error/errors(code,message,location,errorDetails(errorInfo/*,quotaInfo/*,help/*,localizedMessage/*))")

var operationFields = filterFields[*operation]{
	"name":              func(op *operation, _ view) string { return op.Name },
	"id":                func(op *operation, _ view) string { return strconv.FormatUint(op.id, 10) },
	"operationType":     func(op *operation, _ view) string { return string(op.Kind) },
	"status":            func(op *operation, _ view) string { return op.status() },
	"progress":          func(op *operation, _ view) string { return strconv.Itoa(op.progress()) },
	"clientOperationId": func(op *operation, _ view) string { return op.RequestID },
	"user":              func(op *operation, _ view) string { return op.User },
	"insertTime":        func(op *operation, _ view) string { return op.stamp(op.Start) },
	"startTime":         func(op *operation, _ view) string { return op.stamp(op.Start) },
	"endTime":           func(op *operation, _ view) string { return op.stamp(op.End) },
	"targetId":          func(op *operation, _ view) string { return strconv.FormatUint(op.targetID(), 10) },
	"targetLink":        (*operation).targetLink,
}

type operationJSON struct {
	Kind                string                          `json:"kind"`
	ID                  uint64                          `json:"id,string"`
	Name                string                          `json:"name"`
	ClientOperationID   string                          `json:"clientOperationId,omitempty"`
	OperationType       OperationKind                   `json:"operationType"`
	TargetLink          string                          `json:"targetLink"`
	TargetID            uint64                          `json:"targetId,string,omitempty"`
	Status              string                          `json:"status"`
	User                string                          `json:"user"`
	Progress            int                             `json:"progress"`
	InsertTime          string                          `json:"insertTime"`
	StartTime           string                          `json:"startTime"`
	EndTime             string                          `json:"endTime,omitempty"`
	Error               map[string][]operationErrorJSON `json:"error,omitempty"`
	HTTPErrorStatusCode int                             `json:"httpErrorStatusCode,omitempty"`
	HTTPErrorMessage    string                          `json:"httpErrorMessage,omitempty"`
	SelfLink            string                          `json:"selfLink"`
}

func (op *operation) status() string {
	if op.finished() {
		return "DONE"
	}
	return "RUNNING"
}

func (op *operation) progress() int {
	if op.finished() {
		return 100
	}
	return 0
}

func (op *operation) targetID() uint64 {
	if op.target == nil {
		return op.seq
	}
	return op.target.id
}

func (op *operation) targetLink(v view) string {
	if op.target == nil {
		return v.link(op.project.id, "/global/"+cmp.Or(op.path, fmt.Sprintf("firewalls/rule-%d", op.seq)))
	}
	return op.target.link(v)
}

func (op *operation) json(v view) operationJSON {
	start := op.stamp(op.Start)
	out := operationJSON{
		Kind: "compute#operation", ID: op.id, Name: op.Name, ClientOperationID: op.RequestID, OperationType: op.Kind,
		TargetLink: op.targetLink(v), TargetID: op.targetID(), Status: op.status(), Progress: op.progress(),
		User: op.User, InsertTime: start, StartTime: start, EndTime: op.stamp(op.End),
		SelfLink: v.link(op.project.id, "/global/operations/"+op.Name),
	}
	if op.Err != nil {
		out.Error = map[string][]operationErrorJSON{"errors": {op.Err.inOperation(op.project.number)}}
		out.HTTPErrorStatusCode, out.HTTPErrorMessage = op.Err.Status, strings.ToUpper(http.StatusText(op.Err.Status))
	}
	return out
}
