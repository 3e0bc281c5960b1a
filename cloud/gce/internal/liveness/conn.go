package liveness

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// ErrDead is the error of the requests on a connection that was dropped.
var ErrDead = errors.New("the connection stopped answering")

// pingSpacing is just over what Google's front end asks for.
const pingSpacing = 31 * time.Second

// A probe sends a request that any server answers at once, and says on which connection.
type probe func(ctx context.Context, sentOn func(*conn))

// conn is a connection that knows when it last heard anything.
type conn struct {
	net.Conn
	check Check
	watch sync.Once
	// life ends with the connection. Its cause is ErrDead if we dropped it.
	life context.Context
	end  context.CancelCauseFunc
	// stirred starts the silence anew: a byte has come, or a first request waits.
	stirred chan struct{}

	reads, waiting atomic.Int64
	lastPing       atomic.Pointer[time.Time]
}

func newConn(raw net.Conn, check Check) *conn {
	c := &conn{Conn: raw, check: check, stirred: make(chan struct{}, 1)}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.reads.Add(1)
		c.stir()
	}
	if err != nil && errors.Is(context.Cause(c.life), ErrDead) {
		err = ErrDead
	}
	return n, err
}

func (c *conn) Close() error {
	c.end(nil)
	return c.Conn.Close()
}

func (c *conn) drop() {
	c.end(ErrDead)
	_ = c.Conn.Close()
}

func (c *conn) stir() {
	select {
	case c.stirred <- struct{}{}:
	default:
	}
}

// silentFor waits, and reports whether nothing stirred on the open connection meanwhile.
func (c *conn) silentFor(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.stirred:
	case <-c.life.Done():
	}
	return false
}

func (c *conn) watchOver(send probe) {
	for c.life.Err() == nil {
		if c.silentFor(c.check.Idle) && c.waiting.Load() > 0 && !c.answers(send) {
			c.drop()
		}
	}
}

func (c *conn) answers(send probe) bool {
	var here atomic.Bool
	go func() {
		// Whichever connection carries the probe has been judged by then.
		ctx, cancel := context.WithTimeout(context.Background(), 2*(c.check.Idle+c.check.Timeout))
		defer cancel()
		send(ctx, func(on *conn) { here.Store(on == c) })
	}()
	if !c.silentFor(c.check.Timeout) {
		return true
	}
	// A connection that is full or draining takes no probe. It gets as long again.
	return !here.Load() && (!c.silentFor(c.check.Idle) || !c.silentFor(c.check.Timeout))
}

// mayPing reports whether a ping may go now, and if so takes it as sent.
func (c *conn) mayPing() bool {
	now, last := time.Now(), c.lastPing.Load()
	return (last == nil || now.Sub(*last) >= pingSpacing) && c.lastPing.CompareAndSwap(last, &now)
}
