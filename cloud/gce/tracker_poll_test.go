package gce

import (
	"testing"
	"time"
)

func TestPollsComeSoonerOnlyWhereSomethingWaitsForThem(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range []struct {
		name          string
		load          load
		typical, want time.Duration
	}{
		{"Nodes wait for nothing else", unqueued, 20 * time.Second, 625 * ms},
		{"slots wait, and nothing has ended yet", slotsFull, 0, 1250 * ms},
		{"slots wait for slow operations", slotsFull, time.Minute, 1250 * ms},
		{"slots wait for usual ones", slotsFull, 17 * time.Second, 1000 * ms},
		{"slots wait for quick ones", slotsFull, time.Second, 625 * ms},
		{"a backlog, and nothing has ended yet", backlog, 0, 1750 * ms},
		{"a backlog of slow operations", backlog, time.Minute, 1750 * ms},
		{"a backlog of quick ones", backlog, time.Second, 1250 * ms},
	} {
		p := pace{poll: DefaultPacing().Poll}
		p.ended(test.typical)
		if got := p.interval(test.load); got != test.want {
			t.Errorf("%s: %v, want %v", test.name, got, test.want)
		}
	}
}
