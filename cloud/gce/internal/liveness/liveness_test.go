package liveness

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// Package gce tests HTTP/2, against the fake of Google's front end.
func TestHTTP1GivesUpOnOldConnectionsButNotOnNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A connection answers its first request after 25 s, and no other.
		base := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go func() {
				if _, err := http.ReadRequest(bufio.NewReader(server)); err == nil {
					time.Sleep(25 * time.Second)
					_, _ = io.WriteString(server, "HTTP/1.1 204 No Content\r\n\r\n")
					_, _ = io.Copy(io.Discard, server)
				}
			}()
			return client, nil
		}}
		defer base.CloseIdleConnections()
		client := &http.Client{Transport: Check{Idle: 4 * time.Second, Timeout: 3 * time.Second}.Transport(base), Timeout: time.Minute}
		post := func(want error, after time.Duration) {
			start := time.Now()
			resp, err := client.Post("http://127.0.0.1/", "", nil)
			if err == nil {
				err = resp.Body.Close()
			}
			if !errors.Is(err, want) || time.Since(start) != after {
				t.Errorf("got %v after %v, want %v after %v", err, time.Since(start), want, after)
			}
		}

		var both sync.WaitGroup
		both.Go(func() { post(nil, 25*time.Second) })
		both.Go(func() { post(nil, 25*time.Second) })
		both.Wait()
		post(ErrDead, 21*time.Second)
		post(nil, 25*time.Second)
	})
}
