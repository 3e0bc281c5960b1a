package fakegce

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"
)

// Where the Server's endpoints are, below its base URL.
const (
	APIPath      = "/compute/v1/"
	OAuthPath    = "/token"
	TokenURLPath = "/token-url"

	// ServiceUsagePath ends the endpoint for serviceusage/v1beta1, which adds the version itself.
	ServiceUsagePath  = "/"
	TokenExchangePath = "/v1/token"

	metadataPath    = "/computeMetadata/v1/"
	usagePath       = "/v1beta1/"
	impersonatePath = "/v1/projects/-/serviceAccounts/"
)

const maxRequestBody = 1 << 20

var errDropped = &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}

// reply is an HTTP response that has not been sent yet.
type reply struct {
	status  int
	header  http.Header
	body    []byte
	refusal Refusal
}

func newReply(status int, contentType string, body []byte) reply {
	return reply{status: status, header: http.Header{"Content-Type": {contentType}}, body: body}
}

func jsonReply(status int, body []byte) reply {
	return newReply(status, "application/json; charset=UTF-8", body)
}

func marshal(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("fakegce: encoding %T: %v", v, err))
	}
	return data
}

// ServeHTTP serves over a socket. The ledger's caller is the User-Agent.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	rep, err := s.serve(r, r.UserAgent())
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), rep.header)
	w.WriteHeader(rep.status)
	_, _ = w.Write(rep.body) // It fails only if the caller has left.
}

// Transport serves in memory, for any host. The ledger's caller is the User-Agent.
// Unlike http.Transport it does not ask for gzip.
func (s *Server) Transport() http.RoundTripper { return transport{server: s} }

// TransportFor is Transport with a caller's name for the ledger.
func (s *Server) TransportFor(caller string) http.RoundTripper {
	return transport{server: s, caller: caller}
}

// Client returns an in-memory client that sends [StaticToken].
func (s *Server) Client(caller string) *http.Client {
	return &http.Client{Transport: transport{server: s, caller: caller, addToken: true}}
}

type transport struct {
	server   *Server
	caller   string
	addToken bool
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer func() { _ = r.Body.Close() }()
	}
	sent, caller := r, t.caller
	if t.addToken {
		sent = r.Clone(r.Context())
		sent.Header.Set("Authorization", "Bearer "+StaticToken)
	}
	if caller == "" {
		caller = r.UserAgent()
	}
	rep, err := t.server.serve(sent, caller)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", rep.status, http.StatusText(rep.status)),
		StatusCode:    rep.status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        rep.header,
		Body:          io.NopCloser(bytes.NewReader(rep.body)),
		ContentLength: int64(len(rep.body)),
		Request:       r,
	}, nil
}

// serve answers one request. An error means that the caller gets no reply.
func (s *Server) serve(r *http.Request, caller string) (reply, error) {
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = io.ReadAll(io.LimitReader(r.Body, maxRequestBody)); err != nil {
			return reply{}, err
		}
	}
	s.mu.RLock()
	latency, skew := s.cfg.Latency, s.cfg.ClockSkew
	s.mu.RUnlock()

	if err := s.sleep(r.Context(), latency/2, nil); err != nil {
		return reply{}, err
	}
	serve := s.serveAuth
	switch {
	case strings.HasPrefix(r.URL.Path, "/compute/"):
		serve = s.serveCompute
	case strings.HasPrefix(r.URL.Path, usagePath):
		serve = s.serveUsage
	}
	rep, err := serve(r, body, caller)
	if err == nil {
		rep.header.Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
	}
	if err := s.sleep(r.Context(), latency-latency/2, nil); err != nil {
		return reply{}, err
	}
	if err == nil && wantsGzip(r) {
		rep.compress()
	}
	return rep, err
}

// wantsGzip is Google's rule: the User-Agent must ask as well.
func wantsGzip(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") && strings.Contains(r.UserAgent(), "gzip")
}

func (r *reply) compress() {
	// The level is valid and a bytes.Buffer takes every write, so nothing here fails.
	var buf bytes.Buffer
	w, _ := gzip.NewWriterLevel(&buf, gzip.BestSpeed)
	_, _ = w.Write(r.body)
	_ = w.Close()
	r.body = buf.Bytes()
	r.header.Set("Content-Encoding", "gzip")
}
