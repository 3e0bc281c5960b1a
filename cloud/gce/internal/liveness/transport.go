// Package liveness drops connections that have died, without HTTP/2's pings.
//
// Google's front end closes a connection that is pinged twice in 30 s, which is
// too seldom to save a waiting request. So a connection that keeps a request
// waiting in silence is asked "OPTIONS *", HTTP's own no-op (RFC 9110, section
// 9.3.7). That carries no credentials and spends no quota. Any byte counts as an
// answer, so a slow request on a live connection is left alone.
package liveness

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"
)

// Check is how long a connection may keep a request waiting in silence before it
// is probed, and how long it then has to answer. Both are positive.
type Check struct{ Idle, Timeout time.Duration }

// Transport takes over base, which must have a DialContext and send no pings.
func (c Check) Transport(base *http.Transport) http.RoundTripper {
	t := &transport{base: base}
	dial := base.DialContext
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		raw, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return newConn(raw, c), nil
	}
	return t
}

type transport struct{ base *http.Transport }

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	var current atomic.Pointer[exchange]
	// The connection must hear of a cancellation before net/http acts on it.
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(req.Context()))
	stop := context.AfterFunc(req.Context(), func() {
		current.Load().cancelling()
		cancel(context.Cause(req.Context()))
	})
	finish := func() {
		stop()
		current.Swap(nil).finish()
		cancel(nil)
	}
	if err := context.Cause(req.Context()); err != nil {
		cancel(err)
	}
	resp, err := t.base.RoundTrip(req.WithContext(onConn(ctx, func(c *conn, info httptrace.GotConnInfo) {
		var next exchange
		switch {
		case isHTTP2(info.Conn):
			next = c.beginStream(t.prober(req.URL))
		case info.Reused:
			next = c.beginAlone(t.base.CloseIdleConnections)
		}
		// net/http moves a request that a connection has turned down to another.
		current.Swap(&next).finish()
	})))
	if err != nil {
		finish()
		return nil, err
	}
	resp.Body = &body{ReadCloser: resp.Body, finish: finish}
	return resp, nil
}

// prober returns the probe of the server that a URL names.
func (t *transport) prober(server *url.URL) probe {
	return func(ctx context.Context, sentOn func(*conn)) {
		req := &http.Request{Method: http.MethodOptions, URL: &url.URL{Scheme: server.Scheme, Host: server.Host, Path: "*"}, Header: http.Header{}}
		if resp, err := t.RoundTrip(req.WithContext(onConn(ctx, func(c *conn, _ httptrace.GotConnInfo) { sentOn(c) }))); err == nil {
			_ = resp.Body.Close()
		}
	}
}

// onConn returns a context whose request reports each connection that it gets.
func onConn(ctx context.Context, got func(*conn, httptrace.GotConnInfo)) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		// A proxy may add a second layer of TLS.
		for layer := info.Conn; ; {
			switch c := layer.(type) {
			case *tls.Conn:
				layer = c.NetConn()
				continue
			case *conn:
				got(c, info)
			}
			return
		}
	}})
}

func isHTTP2(c net.Conn) bool {
	secure, ok := c.(*tls.Conn)
	return ok && secure.ConnectionState().NegotiatedProtocol == "h2"
}

type body struct {
	io.ReadCloser
	finish func()
}

func (b *body) Close() error {
	defer b.finish()
	return b.ReadCloser.Close()
}
