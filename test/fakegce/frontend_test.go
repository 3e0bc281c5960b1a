package fakegce_test

import (
	"net/http"
	"testing"
	"time"

	"google.golang.org/api/option"

	"github.com/routepace/routepace/test/fakegce"
)

// behindFrontEnd makes the world's client go through a FrontEnd, in memory.
func (w *world) behindFrontEnd(pingAfter time.Duration) *fakegce.FrontEnd {
	front := fakegce.NewFrontEnd(w.Server)
	w.t.Cleanup(func() { w.Close(); front.Close() })
	w.api = newAPI(w.t, withToken(&http.Transport{
		DialContext: front.DialContext, TLSClientConfig: front.ClientTLS(), ForceAttemptHTTP2: true,
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: 5 * time.Second},
	}, fakegce.StaticToken))
	return front
}

func TestFrontEndClosesAConnectionThatPingsTooOften(t *testing.T) {
	for pingAfter, want := range map[time.Duration]fakegce.FrontEndStats{
		29 * time.Second: {Connections: 1, Pings: 2, ClosedForPings: 1},
		31 * time.Second: {Connections: 1, Pings: 3},
	} {
		inBubble(t, fakegce.Config{OperationTime: fakegce.Fixed(100 * time.Second)}, func(t *testing.T, w *world) {
			front := w.behindFrontEnd(pingAfter)
			_, err := w.api.GlobalOperations.Wait(project, must(w.insert(1)).Name).Do()
			equal(t, "the wait was answered", err == nil, want.ClosedForPings == 0)
			equal(t, "stats", front.Stats(), want)
		})
	}
}

func TestSilencedConnectionIsFoundOnlyByAPing(t *testing.T) {
	inBubble(t, fakegce.Config{}, func(t *testing.T, w *world) {
		front := w.behindFrontEnd(31 * time.Second)
		must(w.insert(1))
		front.Silence()
		start := time.Now()
		equal(t, "the insert failed", errOf(w.insert(2)) != nil, true)
		equal(t, "time lost", time.Since(start), 36*time.Second)
		equal(t, "route", w.state(2), fakegce.Absent)
		equal(t, "on a new connection", w.outcome(w.insert(2)), "ok")
	})
}

func TestFrontEndListensOnLoopback(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	front := fakegce.NewFrontEnd(w.Server)
	defer front.Close()
	client := withToken(&http.Transport{TLSClientConfig: front.ClientTLS(), ForceAttemptHTTP2: true}, fakegce.StaticToken)
	w.api = newAPI(t, client, option.WithEndpoint(must(front.Listen())+fakegce.APIPath))
	equal(t, "insert", w.outcome(w.insert(1)), "ok")
}
