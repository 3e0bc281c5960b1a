package kube

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// client-go's variables, in whole seconds.
const (
	idleVariable    = "HTTP2_READ_IDLE_TIMEOUT_SECONDS"
	timeoutVariable = "HTTP2_PING_TIMEOUT_SECONDS"
)

const (
	// libraryPingTimeout is what the HTTP/2 library makes of a ping timeout of 0.
	libraryPingTimeout = 15 * time.Second
	// libraryDialTimeout is client-go's.
	libraryDialTimeout = 30 * time.Second
)

// streamWindow is how much of one reply may wait in memory to be read. The library's
// 4 MiB fill up whenever many Nodes change at once.
const streamWindow = 512 << 10

// Pings is the health check of an HTTP/2 connection: one that is silent for Idle
// is pinged, and dropped if it does not answer within Timeout. An Idle of 0 turns
// the check off.
type Pings struct{ Idle, Timeout time.Duration }

// WithEnvironment lets each of client-go's two variables, where set, override its flag.
func (p Pings) WithEnvironment() (Pings, error) {
	for _, setting := range []struct {
		variable string
		value    *time.Duration
	}{{idleVariable, &p.Idle}, {timeoutVariable, &p.Timeout}} {
		text := os.Getenv(setting.variable)
		if text == "" {
			continue
		}
		seconds, err := strconv.ParseInt(text, 10, 32)
		if err != nil || seconds < 0 {
			return p, fmt.Errorf("%s must be a whole number of seconds, not %q", setting.variable, text)
		}
		*setting.value = time.Duration(seconds) * time.Second
	}
	p.Timeout = cmp.Or(p.Timeout, libraryPingTimeout)
	return p, nil
}

// NoticeWithin reports whether a dead connection is dropped in less than limit.
func (p Pings) NoticeWithin(limit time.Duration) bool {
	return p.Idle > 0 && p.Idle+p.Timeout < limit
}

// setUpTimeout gives a connection that cannot be set up as long as one that fell silent.
func (p Pings) setUpTimeout() time.Duration {
	if p.Idle == 0 {
		return libraryDialTimeout
	}
	return p.Idle + p.Timeout
}

// Apply is a [rest.Config.WrapTransport] that sets the check, and the window of
// a stream, on the transport beneath rt. rest.Config has no field for either.
func (p Pings) Apply(rt http.RoundTripper) http.RoundTripper {
	inner := rt
	for {
		wrapper, ok := inner.(utilnet.RoundTripperWrapper)
		if !ok {
			break
		}
		inner = wrapper.WrappedRoundTripper()
	}
	transport, ok := inner.(*http.Transport)
	if !ok || inner == http.DefaultTransport {
		return rt
	}
	var config http.HTTP2Config
	if transport.HTTP2 != nil {
		config = *transport.HTTP2
	}
	if config.SendPingTimeout == p.Idle && config.PingTimeout == p.Timeout {
		return rt // client-go has handed out this transport before, so it may be in use
	}
	// An Idle of 0 defers to client-go's own setting, which came from the same variable.
	config.SendPingTimeout, config.PingTimeout = p.Idle, p.Timeout
	config.MaxReceiveBufferPerStream = streamWindow
	transport.HTTP2, transport.TLSHandshakeTimeout = &config, p.setUpTimeout()
	return rt
}
