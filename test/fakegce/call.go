package fakegce

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// call is a Compute call in progress.
type call struct {
	target
	record *Call
	query  url.Values
	header http.Header
	body   []byte

	user    string
	project *project
	view    view
	fault   Fault
}

func (s *Server) serveCompute(r *http.Request, body []byte, caller string) (reply, error) {
	c := &call{target: findTarget(r), query: r.URL.Query(), header: r.Header, body: body}
	c.record = &Call{Request: Request{Caller: caller}, UserAgent: r.UserAgent(), Query: r.URL.RawQuery}

	rep, admitted := s.admit(c)
	var err error
	if admitted {
		c.fault = s.faultFor(c.record.Request, computeService)
		rep, err = s.withFault(r.Context(), c.fault,
			func() (reply, error) { return s.execute(r.Context(), c) },
			func() { s.run(c) })
	}
	s.settle(c.record, c.fault, rep, err)
	return rep, err
}

// admit enters the call in the ledger and makes the checks that all methods share.
func (s *Server) admit(c *call) (refusal reply, admitted bool) {
	defer s.lock()()
	s.enter(computeService, c.record)
	if c.endpoint == nil {
		return notFoundPage(), false
	}
	c.project = s.projects[c.label]
	c.describe()
	if err := s.check(c); err != nil {
		return s.errorReply(err), false
	}
	return reply{}, true
}

// describe fills in what the ledger and the fault hook know before the call runs.
func (c *call) describe() {
	rec := c.record
	rec.Method, rec.Group, rec.Tokens = c.endpoint.method, c.endpoint.group, c.endpoint.tokens
	rec.Project, rec.RequestID = c.label, c.query.Get("requestId")
	if c.project == nil {
		return
	}
	rec.Project = c.project.id
	switch rec.Method {
	case RoutesInsert:
		var body routeJSON
		if json.Unmarshal(c.body, &body) == nil {
			rec.Route = body.Name
			rec.Dest, _ = netip.ParsePrefix(body.DestRange) // The method itself refuses a bad one.
		}
	case RoutesDelete, RoutesGet, RoutesTestIAMPermissions:
		rec.Route = c.name
		if r := c.project.routes[c.name]; r != nil {
			rec.Dest = r.Dest
		}
	case OperationsGet, OperationsWait:
		rec.Operation = c.name
		if op := c.project.operations[c.name]; op != nil {
			rec.Route, rec.Dest = op.Route.Name, op.Route.Dest
		}
	case InstancesGet:
		rec.VM = c.name
	default:
	}
}

func (s *Server) check(c *call) *Error {
	scopes := []Scope{ScopeCloudPlatform, ScopeCompute}
	if c.endpoint.group != GlobalWrites {
		scopes = append(scopes, ScopeComputeReadOnly)
	}
	user, refusal := s.authorize(c.header, scopes...)
	if refusal != nil {
		return refusal
	}
	c.user = cmp.Or(s.cfg.Principals[c.record.Caller], user)
	if s.cfg.OutsidePerimeter {
		return OutsidePerimeter()
	}
	if c.project == nil {
		return NotFound("projects/" + c.label)
	}
	if s.cfg.APIDisabled {
		return APIDisabled()
	}
	if err := s.charge(c.project, c.record, c.region()); err != nil {
		return err
	}
	if slices.Contains(s.cfg.Denied, c.endpoint.method) {
		return PermissionDenied(c.endpoint.permission, "projects/"+c.project.id)
	}

	c.view = view{project: c.project.id, label: c.project.id, selector: c.query.Get("fields")}
	if s.cfg.Behavior.EchoProjectNumber {
		c.view.label = c.label
	}
	var err error
	if c.view.mask, err = parseMask(c.view.selector, c.endpoint.schema); err != nil {
		return invalidParameter("Invalid field selection " + err.Error())
	}
	return nil
}

func (c *call) region() string {
	if strings.HasPrefix(c.endpoint.path, "zones/") {
		return regionOf(c.scope)
	}
	return c.scope
}

func (s *Server) execute(ctx context.Context, c *call) (reply, error) {
	if c.endpoint.method == OperationsWait {
		limit, done := s.planWait(c)
		if err := s.sleep(ctx, limit, done); err != nil {
			return reply{}, err
		}
	}
	defer s.lock()()
	return s.run(c), nil
}

// run makes the call take effect. It needs the lock.
func (s *Server) run(c *call) reply {
	s.sweep(c.project, time.Now())
	body, err := c.endpoint.handle(s, c)
	if err != nil {
		return s.errorReply(err)
	}
	return jsonReply(http.StatusOK, body)
}

// serveSimple answers a call to a service that has no rate quota and no
// operations. handle runs with the lock held.
func (s *Server) serveSimple(r *http.Request, to service, request Request, handle func() reply) (reply, error) {
	rec := &Call{Request: request, UserAgent: r.UserAgent(), Query: r.URL.RawQuery}
	unlock := s.lock()
	s.enter(to, rec)
	unlock()

	fault := s.faultFor(request, to)
	rep, err := s.withFault(r.Context(), fault, func() (reply, error) {
		defer s.lock()()
		return handle(), nil
	}, func() {})
	s.settle(rec, fault, rep, err)
	return rep, err
}

func notFoundPage() reply {
	rep := newReply(http.StatusNotFound, "text/html; charset=UTF-8", []byte("<!DOCTYPE html><title>Error 404 (Not Found)</title>"))
	rep.refusal = RefusedNotFound
	return rep
}

func (s *Server) testPermissions(c *call) ([]byte, *Error) {
	var body struct {
		Permissions []string `json:"permissions,omitempty"`
	}
	if err := json.Unmarshal(c.body, &body); err != nil {
		return nil, parseError(err)
	}
	if s.cfg.Behavior.IAMTestNeedsRoute && c.project.routes[c.name] == nil {
		return nil, NotFound(routePath(c.project.id, c.name))
	}
	body.Permissions = slices.DeleteFunc(body.Permissions, func(p string) bool { return s.denied[p] })
	return c.view.encode(body), nil
}

// deniedPermissions returns the permissions behind the methods.
func deniedPermissions(methods []Method) map[string]bool {
	denied := map[string]bool{}
	for _, e := range endpoints {
		if slices.Contains(methods, e.method) {
			denied[e.permission] = true
		}
	}
	return denied
}
