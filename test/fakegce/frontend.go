package fakegce

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// PingInterval is the least time between two pings on a connection that
// Google's front end puts up with.
const PingInterval = 30 * time.Second

// FrontEnd stands before a Server as Google's does: it speaks HTTP/2 over TLS,
// and closes a connection that pings too often. It is reached in memory with
// [FrontEnd.DialContext], which works under testing/synctest, or on loopback
// after [FrontEnd.Listen].
type FrontEnd struct {
	tls    *tls.Config
	server *http.Server

	mu    sync.Mutex
	conns []*frontConn
	stats FrontEndStats
}

// FrontEndStats counts what a FrontEnd has seen.
type FrontEndStats struct {
	Connections, Pings int
	// ClosedForPings counts the connections that it closed.
	ClosedForPings int
}

// NewFrontEnd returns a FrontEnd for a handler, which is usually a Server.
// Close the Server first, so that no handler is left waiting.
func NewFrontEnd(handler http.Handler) *FrontEnd {
	// TLS ends below the HTTP server, so that the frames can be read in between.
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &FrontEnd{
		tls:    &tls.Config{Certificates: []tls.Certificate{certificate()}, NextProtos: []string{"h2"}, SessionTicketsDisabled: true},
		server: &http.Server{Handler: handler, Protocols: &protocols, ErrorLog: log.New(io.Discard, "", 0)},
	}
}

// The dates suit the clock of testing/synctest too.
var certificate = sync.OnceValue(func() tls.Certificate {
	template := &x509.Certificate{
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC),
		DNSNames: []string{"localhost", "*.googleapis.com"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	public, private, _ := ed25519.GenerateKey(rand.Reader) // crypto/rand does not fail.
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		panic(fmt.Sprintf("fakegce: making a certificate: %v", err))
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
})

// CertificatePEM returns what a client must trust, as for SSL_CERT_FILE. It is
// good for 127.0.0.1, localhost and *.googleapis.com.
func (f *FrontEnd) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate().Certificate[0]})
}

// ClientTLS returns a configuration that trusts the FrontEnd.
func (f *FrontEnd) ClientTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(f.CertificatePEM())
	return &tls.Config{RootCAs: roots}
}

// DialContext connects in memory, whatever the address.
func (f *FrontEnd) DialContext(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	// Serve returns at the second Accept, and the connection is served on.
	_ = f.server.Serve(&oneConn{conn: f.adopt(server)})
	return client, nil
}

// Listen serves on a free loopback port, and returns the base URL.
func (f *FrontEnd) Listen() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() { _ = f.server.Serve(adopting{listener, f}) }() // It ends at Close.
	return "https://" + listener.Addr().String(), nil
}

// Silence makes the connections that exist lose every byte from now on, with no
// sign to either end. New ones work.
func (f *FrontEnd) Silence() {
	for _, c := range f.connections() {
		c.wire.silent.Store(true)
	}
}

// Stats returns the counts so far.
func (f *FrontEnd) Stats() FrontEndStats {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stats
}

// Close ends all connections, and stops listening.
func (f *FrontEnd) Close() {
	for _, c := range f.connections() {
		_ = c.Close()
	}
	_ = f.server.Close()
}

func (f *FrontEnd) connections() []*frontConn {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.conns
}

func (f *FrontEnd) adopt(conn net.Conn) net.Conn {
	w := &wire{Conn: conn}
	c := &frontConn{Conn: tls.Server(w, f.tls), wire: w, front: f, frames: pingScanner{skip: prefaceLength}}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.conns = append(f.conns, c)
	f.stats.Connections++
	return c
}

func (f *FrontEnd) countPing(tooSoon bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stats.Pings++
	if tooSoon {
		f.stats.ClosedForPings++
	}
}

type adopting struct {
	net.Listener
	front *FrontEnd
}

func (l adopting) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.front.adopt(conn), nil
}

// oneConn is a listener with one connection to give.
type oneConn struct{ conn net.Conn }

func (l *oneConn) Accept() (conn net.Conn, _ error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (*oneConn) Close() error   { return nil }
func (*oneConn) Addr() net.Addr { return &net.TCPAddr{} }
