package gce

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/gce/internal/environ"
	"github.com/routepace/routepace/ratelimit"
)

const (
	// maxReplyBytes is some thirty times a full page of routes with no field mask.
	maxReplyBytes = 16 << 20
	// spareConnections serves an HTTP/1.1 proxy, where a burst of writes needs a
	// connection each.
	spareConnections   = 32
	spareConnectionAge = 90 * time.Second
)

func networkTransport(options Options) *http.Transport {
	// A connection that cannot be set up is given as long as one that fell silent.
	setUp := options.IdleTimeout + options.PingTimeout
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: setUp}).DialContext,
		TLSHandshakeTimeout: setUp,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: spareConnections,
		IdleConnTimeout:     spareConnectionAge,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: options.IdleTimeout, PingTimeout: options.PingTimeout},
	}
}

// apiClient returns the only client that reaches Compute Engine.
func (p *Provider) apiClient(base http.RoundTripper) *http.Client {
	return &http.Client{
		Transport: &ratelimit.Transport{
			Base:    &authorized{base: base, provider: p},
			Limits:  p.options.Limits,
			Timeout: p.options.RequestTimeout,
		},
		// The API never redirects, and our token is for no other host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// authorized signs requests and bounds replies. It sits below the rate limits,
// so that an access token cannot expire while its request waits there.
type authorized struct {
	base     http.RoundTripper
	provider *Provider
}

func (a *authorized) RoundTrip(req *http.Request) (*http.Response, error) {
	token, err := a.provider.token(req.Context())
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := a.base.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	switch resp.StatusCode {
	case http.StatusUnauthorized:
		a.provider.tokens.Invalidate()
	case http.StatusNoContent: // the client library would read it as an empty list
		_ = resp.Body.Close()
		return nil, errMalformed
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxReplyBytes)
	return resp, nil
}

func (p *Provider) token(ctx context.Context) (string, error) {
	token, err := p.tokens.Token(ctx)
	if err == nil {
		return token, nil
	}
	failure := &cloud.Error{Kind: cloud.Transient, Message: "no access token: " + p.describe(err), Err: err}
	if errors.Is(err, environ.ErrNoCredentials) {
		failure.Kind, failure.Remedy = cloud.NoAccess, p.credentialsRemedy()
	}
	return "", failure
}

func (p *Provider) credentialsRemedy() string {
	return fmt.Sprintf("check the credentials in use (%s); token-url in --cloud-config chooses them", p.tokens.Source())
}
