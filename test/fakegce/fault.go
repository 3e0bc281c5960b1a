package fakegce

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"
)

// Fault is what goes wrong with one call. Set at most one of Err, Raw, Drop and
// Hang; Delay and FailOperation combine with any of them.
type Fault struct {
	// Err replaces the reply.
	Err *Error
	// Raw replaces the reply with any bytes.
	Raw *RawReply
	// Drop resets the connection, or over HTTP/2 the stream.
	Drop bool
	// Hang sends nothing until the caller gives up.
	Hang bool
	// Delay holds the call, or with AfterEffect its reply.
	Delay time.Duration
	// FailOperation ends the operation of an accepted write with this error.
	FailOperation *Error

	// AfterEffect lets the call take effect first, so that only its reply
	// suffers. With FailOperation, the route is made or deleted all the same.
	AfterEffect bool
	// LandLate makes a call whose caller gave up during its Delay take effect
	// when the Delay ends. Otherwise such a call is lost.
	LandLate bool
}

// RawReply is a reply that need not make sense.
type RawReply struct {
	Status      int    // 200 by default
	ContentType string // JSON by default
	Body        []byte
}

// SetFault replaces the hook that picks a fault, or nil, for each Compute call
// that has passed authentication, the rate quota and permissions. Calls to the
// hook never overlap. It may use any method of the Server, but must not block.
func (s *Server) SetFault(hook func(Request) *Fault) {
	defer s.lock()()
	s.faults[computeService] = hook
}

// SetAuthFault is SetFault for the metadata server and the token endpoints.
func (s *Server) SetAuthFault(hook func(Request) *Fault) {
	defer s.lock()()
	s.faults[authService] = hook
}

// SetServiceUsageFault is SetFault for Service Usage.
func (s *Server) SetServiceUsageFault(hook func(Request) *Fault) {
	defer s.lock()()
	s.faults[usageService] = hook
}

// Always is a fault hook that strikes every call of the methods, or of all
// methods if none is given.
func Always(f Fault, methods ...Method) func(Request) *Fault {
	return func(r Request) *Fault {
		if len(methods) > 0 && !slices.Contains(methods, r.Method) {
			return nil
		}
		return &f
	}
}

// Times is Always for the first n such calls.
func Times(n int, f Fault, methods ...Method) func(Request) *Fault {
	always := Always(f, methods...)
	return func(r Request) *Fault {
		fault := always(r)
		if fault == nil || n <= 0 {
			return nil
		}
		n--
		return fault
	}
}

func (s *Server) faultFor(r Request, of service) Fault {
	s.mu.RLock()
	hook := s.faults[of]
	s.mu.RUnlock()
	if hook == nil {
		return Fault{}
	}
	s.hookMu.Lock()
	defer s.hookMu.Unlock()
	if f := hook(r); f != nil {
		return *f
	}
	return Fault{}
}

func (f Fault) replacesReply() bool { return f.Err != nil || f.Raw != nil || f.Drop || f.Hang }

// withFault runs a call as the fault allows. If the call is to land late, late
// runs in its place, with the lock held.
func (s *Server) withFault(ctx context.Context, f Fault, run func() (reply, error), late func()) (reply, error) {
	if f.AfterEffect {
		rep, err := run()
		if err == nil {
			err = s.sleep(ctx, f.Delay, nil)
		}
		if err != nil || !f.replacesReply() {
			return rep, err
		}
		return s.faultReply(ctx, f)
	}

	start := time.Now()
	if err := s.sleep(ctx, f.Delay, nil); err != nil {
		if f.LandLate && f.Delay != Forever && !f.replacesReply() {
			defer s.lock()()
			s.after(f.Delay-time.Since(start), late)
		}
		return reply{}, err
	}
	if f.replacesReply() {
		return s.faultReply(ctx, f)
	}
	return run()
}

func (s *Server) faultReply(ctx context.Context, f Fault) (reply, error) {
	switch {
	case f.Hang:
		return reply{}, s.sleep(ctx, Forever, nil)
	case f.Drop:
		return reply{}, errDropped
	case f.Raw != nil:
		rep := newReply(cmp.Or(f.Raw.Status, http.StatusOK), cmp.Or(f.Raw.ContentType, "application/json"), f.Raw.Body)
		rep.refusal = RefusedGarbled
		return rep, nil
	default:
		defer s.rlock()()
		return s.errorReply(f.Err), nil
	}
}
