package fakegce

import (
	"cmp"
	"time"
)

// Principal is another user of a project. Its writes spend the write quota and
// show in the operation log, and the ledger has them with its address as the
// caller. They need no permission, take no latency and meet no fault. Each
// returns the name of its operation, or the refusal.
type Principal struct {
	server        *Server
	user, project string
}

// As returns the principal of that address, in the default project.
func (s *Server) As(user string) Principal { return Principal{server: s, user: user} }

// In returns the same principal in another project.
func (p Principal) In(project string) Principal {
	p.project = project
	return p
}

// Write is a change to a global resource that the fake does not keep. The zero
// value inserts a new firewall rule.
type Write struct {
	// Target follows global/ in the operation's targetLink: images/base, say.
	Target string
	// Kind is the operationType, which may be any: patch, setLabels and so on.
	Kind OperationKind
	// Time is how long the operation runs.
	Time time.Duration
}

// Write starts an operation that only the log shows: [Server.Operations] and
// the limit on operations in flight leave it out.
func (p Principal) Write(w Write) (string, *Error) {
	s := p.server
	return p.call(Request{Method: OtherWrite}, func(c *call) *Error {
		op := s.newOperation(c.project, p.user, p.user, cmp.Or(w.Kind, Insert))
		op.path, c.record.Operation = w.Target, op.Name
		if w.Time <= 0 {
			op.End = op.Start
		} else if w.Time != Forever {
			s.after(w.Time, func() { op.End = time.Now() })
		}
		return nil
	})
}

// InsertRoute is routes.insert, with all of its checks. Project is ignored.
func (p Principal) InsertRoute(r Route) (string, *Error) {
	s := p.server
	return p.call(Request{Method: RoutesInsert, Route: r.Name, Dest: r.Dest}, func(c *call) *Error {
		r.Project, r.Network, r.Priority = c.project.id, cmp.Or(r.Network, s.cfg.Network), cmp.Or(r.Priority, defaultPriority)
		if r.NextHopVM.Name != "" {
			r.NextHopVM = s.fullRef(r.NextHopVM)
		}
		c.body = marshal((&route{Route: r}).json(view{}, 0))
		_, err := s.insertRoute(c)
		return err
	})
}

// DeleteRoute is routes.delete, with all of its checks.
func (p Principal) DeleteRoute(name string) (string, *Error) {
	return p.call(Request{Method: RoutesDelete, Route: name}, func(c *call) *Error {
		if r := c.project.routes[name]; r != nil {
			c.record.Dest = r.Dest
		}
		_, err := p.server.deleteRoute(c)
		return err
	})
}

func (p Principal) call(request Request, run func(*call) *Error) (string, *Error) {
	s := p.server
	defer s.lock()()
	c := &call{target: target{name: request.Route}, user: p.user, project: s.project(p.project)}
	request.Caller, request.Project = p.user, c.project.id
	c.record = &Call{Request: request, Group: GlobalWrites, Tokens: 1}
	err := s.callDirectly(c.record, func() *Error { return run(c) })
	return c.record.Operation, err
}
