package ratelimit

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// ErrTimeout is the error of a request that outlasted the [Transport]'s timeout.
var ErrTimeout = errors.New("the request timed out")

var errNoCall = errors.New("the request names no bucket to pay")

type callKey struct{}

// WithCall returns a context whose requests are charged as call describes.
func WithCall(ctx context.Context, call *Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

// Transport makes every request pay its bucket, and refuses one whose context
// did not come from [WithCall]. It never retries.
type Transport struct {
	Base   http.RoundTripper
	Limits *Limits
	// Timeout covers a request and its reply's body, but not the wait for tokens.
	Timeout time.Duration
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	call, _ := req.Context().Value(callKey{}).(*Call)
	err := errNoCall
	if call != nil {
		err = t.Limits.Admit(req.Context(), call)
	}
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // a RoundTripper must, even when it fails
		}
		return nil, err
	}

	ctx, cancel := context.WithTimeoutCause(req.Context(), t.Timeout+call.ExtraTime, ErrTimeout)
	resp, err := t.Base.RoundTrip(req.WithContext(ctx))
	if err != nil {
		defer cancel()
		return nil, causeOr(ctx, err)
	}
	resp.Body = &timedBody{ReadCloser: resp.Body, ctx: ctx, cancel: cancel}
	return resp, nil
}

func causeOr(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

// timedBody keeps a request's timeout running until its reply is closed.
type timedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelFunc
}

func (b *timedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = causeOr(b.ctx, err)
	}
	return n, err
}

func (b *timedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
