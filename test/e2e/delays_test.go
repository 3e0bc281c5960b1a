package e2e

import (
	"testing"
	"time"
)

// BenchmarkDelays times the binary's waits at its default flags, and fails if the
// longest of any is over its target. Run it without -race, on an idle machine:
//
//	go test ./test/e2e -run '^$' -bench Delays -benchtime 3x
func BenchmarkDelays(b *testing.B) {
	measure := func(name string, target time.Duration, scene func(testing.TB) time.Duration) {
		b.Run(name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				round(b, func(t testing.TB) { longest = max(longest, scene(t)) })
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(longest.Seconds(), "longest-s")
			if longest > target {
				b.Errorf("took %v, and the target is %v", longest, target)
			}
		})
	}
	for name, takeDown := range outages {
		measure("healthz while "+name, 2*time.Second, func(t testing.TB) time.Duration {
			return startInTheDark(t, takeDown, "--authentication-skip-lookup=false")
		})
		measure("first insert after "+name, 2*time.Second, func(t testing.TB) time.Duration {
			return meetLateAPIServer(t, takeDown, 3*time.Second) // client-go's own backoff would be past the target by then
		})
	}
	measure("handover", 5*time.Second, func(t testing.TB) time.Duration { return handOver(t, elect) })
	measure("exit for a rival", 2*time.Second, func(t testing.TB) time.Duration { return loseLeaseToRival(t, elect) })
	measure("exit without renewal", 15*time.Second, func(t testing.TB) time.Duration { return loseAPIServer(t, elect) })
	for _, to := range []peer{theCloud, theAPIServer} {
		measure("dead connection to "+string(to), 25*time.Second, func(t testing.TB) time.Duration { return loseConnection(t, to, elect) })
	}
}

// round runs one round of a benchmark and then its clean-up, so that the next
// finds no process of the last, and can have the shared cluster.
func round(b *testing.B, play func(testing.TB)) {
	s := &scope{TB: b}
	defer func() {
		for i := len(s.cleanups) - 1; i >= 0; i-- {
			s.cleanups[i]()
		}
	}()
	play(s)
}

type scope struct {
	testing.TB
	cleanups []func()
}

func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }
