package report

import (
	"strings"
	"testing"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/internal/nodestatus"
	"github.com/routepace/routepace/controller/internal/retry"
	"github.com/routepace/routepace/internal/cause"
	"github.com/routepace/routepace/ratelimit"
)

// busy is a controller that waits for fifty operations.
func busy() Snapshot {
	return Snapshot{
		Now: time.Unix(1e9, 0), Started: true, NodesSynced: true, InUse: 50, Allowed: 200, Ceiling: 200,
		Nodes: nodestatus.Counts{All: 50, Unready: 50}, States: map[nodestatus.State]int{nodestatus.Waiting: 50},
		Buckets: map[ratelimit.Class]ratelimit.Status{},
	}
}

func TestBottleneck(t *testing.T) {
	waitFor := func(class ratelimit.Class, current float64) func(*Snapshot) {
		return func(s *Snapshot) {
			s.Buckets[class] = ratelimit.Status{Waiting: true, Configured: 4, Current: current, Limit: "the project's limit"}
		}
	}
	for want, change := range map[string]func(*Snapshot){
		"the cloud's operations: 50 are running":   func(*Snapshot) {},
		"our poll budget: --route-poll-qps is 4":   waitFor(ratelimit.Poll, 4),
		"our read budget: --route-read-qps is 4":   waitFor(ratelimit.Read, 4),
		"our write budget: --route-write-qps is 4": waitFor(ratelimit.Write, 4),
		"the cloud's rate quota: we write 2 times a second, though --route-write-qps is 4: the project's limit": waitFor(ratelimit.Write, 2),
		"the slots: --route-max-in-flight is 200":       func(s *Snapshot) { s.Queued = 1 },
		"the route quota: full":                         func(s *Snapshot) { s.Gates[retry.RouteQuota] = &cloud.Error{Message: "full"} },
		"permissions: no":                               func(s *Snapshot) { s.Started, s.ListErr = false, &cloud.Error{Kind: cloud.Denied, Message: "no"} },
		"the API server: waiting for the list of Nodes": func(s *Snapshot) { s.Started, s.NodesSynced = false, false },
		"Nodes that need attention: a: overlaps":        func(s *Snapshot) { s.InUse, s.Faulty, s.Longest = 0, true, "a: overlaps" },
	} {
		s := busy()
		if change(&s); string(s.Bottleneck().Limit)+": "+s.Bottleneck().Detail != want {
			t.Errorf("got %+v, want %s", s.Bottleneck(), want)
		}
	}
}

func TestTimeLeftIsUnknownBehindAGate(t *testing.T) {
	for want, gate := range map[string]*cloud.Error{"20s": nil, "unknown": {Message: "full"}} {
		s := busy()
		s.Readied, s.Gates[retry.RouteQuota] = 25, gate
		if line, _ := NewProgress(10*time.Second, time.Minute, s.Now).Tick(s); line.TimeLeft != want {
			t.Errorf("got %s, want %s", line.TimeLeft, want)
		}
	}
}

func TestStallIsNoticedOnceAndEndsWhenAnythingMoves(t *testing.T) {
	s := busy()
	p := NewProgress(10*time.Second, time.Minute, s.Now)
	for tick := 1; tick <= 20; tick++ {
		s.Now = s.Now.Add(10 * time.Second)
		if line, _ := p.Tick(s); line.Stalled != (tick == 6) {
			t.Errorf("tick %d: stalled is %v", tick, line.Stalled)
		}
	}
	findings := []cloud.Finding{{Check: "vm", Health: cloud.Failed, Nodes: []string{"a"}}, {Check: "network", Health: cloud.Passed}}
	if failed, _ := p.Diagnosed(findings, s); len(failed) != 1 || p.Finding("a").Kind != cause.CheckFailed || p.Finding("b").Kind != cause.Stalled {
		t.Errorf("a is told %v, and b %v", p.Finding("a"), p.Finding("b"))
	}
	s.Written++
	p.Tick(s)
	if _, current := p.Diagnosed(findings, s); current || p.Finding("a").Kind == "" || p.Finding("b").Kind != "" {
		t.Errorf("afterwards a is told %v, and b %v", p.Finding("a"), p.Finding("b"))
	}
}

func TestClusterOfSkippedNodesIsReportedOnce(t *testing.T) {
	s := busy()
	s.States = map[nodestatus.State]int{nodestatus.Skipped: 50}
	if news := s.NewsSince(busy()); len(news) != 1 || !strings.Contains(news[0], "provider ID") || len(s.NewsSince(s)) != 0 {
		t.Errorf("got %q", news)
	}
}
