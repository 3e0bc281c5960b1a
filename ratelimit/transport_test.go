package ratelimit

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// slowServer takes its time over the header, and as long again over the body.
type slowServer struct {
	delay    time.Duration
	requests int
}

func (s *slowServer) RoundTrip(req *http.Request) (*http.Response, error) {
	s.requests++
	if err := Sleep(req.Context(), s.delay); err != nil {
		return nil, err
	}
	body, writer := io.Pipe()
	go func() { writer.CloseWithError(Sleep(req.Context(), s.delay)) }()
	return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: body}, nil
}

func fetch(ctx context.Context, transport *Transport) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1/", nil)
	if err != nil {
		return err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.ReadAll(resp.Body)
	return err
}

func TestTransport(t *testing.T) {
	errStale := errors.New("no longer wanted")
	for name, test := range map[string]struct {
		call     *Call
		delay    time.Duration
		err      error
		requests int
	}{
		"the timeout starts after the token": {call: &Call{Class: Write, Cost: 1}, delay: 14 * time.Second, requests: 1},
		"the timeout covers the header":      {call: &Call{Cost: 1}, delay: time.Minute, err: ErrTimeout, requests: 1},
		"the timeout covers the body":        {call: &Call{Cost: 1}, delay: 20 * time.Second, err: ErrTimeout, requests: 1},
		"a long poll gets extra time":        {call: &Call{Cost: 1, ExtraTime: 2 * time.Minute}, delay: time.Minute, requests: 1},
		"the last check can stop a request":  {call: &Call{Cost: 1, BeforeSend: func() error { return errStale }}, err: errStale},
		"no request avoids the buckets":      {err: errNoCall},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, limits, ctx := &slowServer{delay: test.delay}, newTestLimits(), t.Context()
				limits.Refused(Write, Refusal{Reason: errQuota, RetryAfter: 5 * time.Minute})
				if test.call != nil {
					ctx = WithCall(ctx, test.call)
				}
				err := fetch(ctx, &Transport{Base: server, Limits: limits, Timeout: 30 * time.Second})
				if !errors.Is(err, test.err) || server.requests != test.requests {
					t.Errorf("got %v after %d requests, want %v after %d", err, server.requests, test.err, test.requests)
				}
			})
		})
	}
}
