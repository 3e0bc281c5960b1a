package testenv

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Relay forwards TCP connections from a loopback port to a target, and breaks
// them the way networks do.
type Relay struct {
	// Address is the host:port to connect to.
	Address string

	target  string
	running sync.WaitGroup

	mu         sync.Mutex
	listener   net.Listener // nil while refusing
	swallowNew bool
	links      []*link
	accepted   int
}

// A link is one relayed connection. Once it has lost bytes it never recovers.
type link struct {
	client, server net.Conn // server is nil if the link was born swallowing
	swallowing     atomic.Bool
}

// StartRelay returns an open relay to a host:port. It lasts as long as the test.
func StartRelay(t testing.TB, target string) *Relay {
	t.Helper()
	r := &Relay{Address: FreeAddress(t), target: target}
	r.Open(t)
	t.Cleanup(func() {
		r.Refuse()
		r.running.Wait()
	})
	return r
}

// Open makes new connections work, after Refuse or SwallowAll.
func (r *Relay) Open(t testing.TB) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.swallowNew = false
	if r.listener != nil {
		return
	}
	listener, err := net.Listen("tcp", r.Address)
	must(t, "opening the relay", err)
	r.listener = listener
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.connect(listener, client)
		}
	})
}

// Refuse closes every connection, and refuses new ones until Open.
func (r *Relay) Refuse() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listener != nil {
		_ = r.listener.Close()
		r.listener = nil
	}
	for _, l := range r.links {
		l.close()
	}
	r.links = nil
}

// SwallowExisting makes the present connections drop all bytes, both ways and
// for good, without closing. New connections work.
func (r *Relay) SwallowExisting() { r.swallow(false) }

// SwallowAll is SwallowExisting for new connections too, until Open.
func (r *Relay) SwallowAll() { r.swallow(true) }

func (r *Relay) swallow(newToo bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.swallowNew = newToo
	for _, l := range r.links {
		l.swallowing.Store(true)
	}
}

// Accepted returns how many connections have been made so far.
func (r *Relay) Accepted() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted
}

// connect dials under the lock, which takes no time on loopback, so that no
// connection is half made when the relay changes its behaviour.
func (r *Relay) connect(from net.Listener, client net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := &link{client: client}
	if r.listener != from {
		l.close()
		return
	}
	r.accepted++
	if r.swallowNew {
		l.swallowing.Store(true)
	} else {
		server, err := net.Dial("tcp", r.target)
		if err != nil {
			l.close()
			return
		}
		l.server = server
		r.running.Go(func() { l.pump(server, client) })
	}
	r.running.Go(func() { l.pump(client, l.server) })
	r.links = append(r.links, l)
}

// pump copies one way. A swallowing link does not pass on a close either.
func (l *link) pump(from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 && !l.swallowing.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			if !l.swallowing.Load() {
				l.close()
			}
			return
		}
	}
}

func (l *link) close() {
	_ = l.client.Close()
	if l.server != nil {
		_ = l.server.Close()
	}
}
