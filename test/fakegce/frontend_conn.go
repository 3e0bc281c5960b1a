package fakegce

import (
	"errors"
	"net"
	"sync/atomic"
	"time"
)

// From RFC 9113, sections 3.4, 4.1 and 6.7.
const (
	prefaceLength     = 24
	frameHeaderLength = 9
	pingFrame         = 0x6
	ackFlag           = 0x1
)

var errTooManyPings = errors.New("fakegce: too many pings")

// wire is the part of a connection below TLS.
type wire struct {
	net.Conn
	silent atomic.Bool
}

func (w *wire) Read(p []byte) (int, error) {
	for {
		if n, err := w.Conn.Read(p); err != nil || !w.silent.Load() {
			return n, err
		}
	}
}

func (w *wire) Write(p []byte) (int, error) {
	if w.silent.Load() {
		return len(p), nil
	}
	return w.Conn.Write(p)
}

// frontConn is the part above TLS, where the client's pings are counted.
type frontConn struct {
	net.Conn
	wire     *wire
	front    *FrontEnd
	frames   pingScanner
	lastPing time.Time
}

func (c *frontConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	for range c.frames.scan(p[:n]) {
		tooSoon := time.Since(c.lastPing) < PingInterval
		c.lastPing = time.Now()
		if c.front.countPing(tooSoon); tooSoon {
			_ = c.Close()
			return 0, errTooManyPings
		}
	}
	return n, err
}

// Close sends no TLS alert, which would wait for a peer that may not be reading.
func (c *frontConn) Close() error { return c.wire.Close() }

// pingScanner finds the pings in a stream of frames that arrives in any pieces.
type pingScanner struct {
	// skip is how many bytes come before the next header, and header what has come of that.
	skip   int
	header []byte
}

func (s *pingScanner) scan(data []byte) (pings int) {
	for len(data) > 0 {
		skipped := min(s.skip, len(data))
		s.skip, data = s.skip-skipped, data[skipped:]
		taken := min(frameHeaderLength-len(s.header), len(data))
		s.header, data = append(s.header, data[:taken]...), data[taken:]
		if h := s.header; len(h) == frameHeaderLength {
			if h[3] == pingFrame && h[4]&ackFlag == 0 {
				pings++
			}
			s.skip, s.header = int(h[0])<<16|int(h[1])<<8|int(h[2]), h[:0]
		}
	}
	return pings
}
