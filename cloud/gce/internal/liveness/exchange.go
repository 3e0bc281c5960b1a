package liveness

import (
	"context"
	"time"
)

// exchange is what a connection wants to hear of one request. Either may be nil.
type exchange struct{ onCancel, onFinish func() }

func (e *exchange) cancelling() {
	if e != nil && e.onCancel != nil {
		e.onCancel()
	}
}

func (e *exchange) finish() {
	if e != nil && e.onFinish != nil {
		e.onFinish()
	}
}

// silence returns a test of whether nothing has come since now.
func (c *conn) silence() func() bool {
	before := c.reads.Load()
	return func() bool { return c.reads.Load() == before }
}

// beginAlone begins a request on an HTTP/1.1 connection that has been used before.
// That has no room for a probe, so the request gets three times as long instead.
// The idle connections go with it, and a new one is never cut short, so a server
// that is merely slow answers the next attempt.
func (c *conn) beginAlone(closeIdle func()) exchange {
	silent := c.silence()
	timer := time.AfterFunc(3*(c.check.Idle+c.check.Timeout), func() {
		if silent() {
			closeIdle()
			c.drop()
		}
	})
	return exchange{onFinish: func() { timer.Stop() }}
}

// beginStream begins a request on an HTTP/2 connection.
func (c *conn) beginStream(send probe) exchange {
	if c.waiting.Add(1) == 1 {
		c.stir()
	}
	c.watch.Do(func() { go c.watchOver(send) })
	silent := c.silence()
	return exchange{
		onFinish: func() { c.waiting.Add(-1) },
		// net/http sends a ping when it cancels a request since which nothing has come.
		// If it is too soon for another, something must come first.
		onCancel: func() {
			if silent() && c.life.Err() == nil && !c.mayPing() {
				c.breakSilence(send, silent)
			}
		},
	}
}

// breakSilence returns once the connection has answered a probe, or is dropped.
func (c *conn) breakSilence(send probe, silent func() bool) {
	dropIfSilent := func() {
		if silent() {
			c.drop()
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer time.AfterFunc(c.check.Timeout, func() { dropIfSilent(); cancel() }).Stop()
	send(ctx, func(*conn) {})
	dropIfSilent()
}
