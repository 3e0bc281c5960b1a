package schedule

import (
	"fmt"
	"strings"
	"testing"
)

var plenty = Slots{Allowed: 200}

// queues names each by the letter that its jobs' names begin with.
var queues = map[rune]Queue{'c': {Lane: Create}, 'd': {Lane: Clear}, 'u': {Lane: Cleanup}, 'r': {Create, true}, 'p': {Replay, true}}

func backlogOf(letters string) *Backlog {
	b := &Backlog{}
	for i, letter := range letters {
		b.Push(Job{Queue: queues[letter], Name: fmt.Sprint(string(letter), i)}, false)
	}
	return b
}

func always(turn Turn) func(Lane) Turn { return func(Lane) Turn { return turn } }

func drain(b *Backlog, slots Slots, turn Turn) (order string) {
	for jobs := b.Candidates(slots, always(turn)); len(jobs) > 0; jobs = b.Candidates(slots, always(turn)) {
		order += jobs[0].Name[:1]
		b.Start(jobs[0])
	}
	return order
}

func TestOrder(t *testing.T) {
	kept := func(name string) bool { return name == "p2" }
	for name, test := range map[string]struct {
		arrive, want string
		slots        Slots
		turn         Turn
	}{
		"waiting Nodes in order of arrival":     {"cdcd", "cdcd", plenty, Normal},
		"clean-up gets every fourth write":      {"uuucccccc", "cccucccuu", plenty, Normal},
		"but only a quarter of the slots":       {"uucccc", "ccccuu", Slots{Allowed: 200, InUse: 50, Cleaning: 50}, Normal},
		"and it leaves a twentieth free":        {"uuc", "c", Slots{Allowed: 200, InUse: 190, Cleaning: 190}, Normal},
		"first attempts go before retries":      {"rprcc", "ccrpr", plenty, Normal},
		"retries get every tenth write":         {"rr" + strings.Repeat("c", 12), "cccccccccrcccr", plenty, Normal},
		"only a replay has a slot of its own":   {"cppu", "p", Slots{Allowed: 2, InUse: 2, Kept: kept}, Normal},
		"an outage is probed with fresh routes": {"pruc", "cupr", plenty, ProbeFront},
	} {
		if got := drain(backlogOf(test.arrive), test.slots, test.turn); got != test.want {
			t.Errorf("%s: %s went as %s, want %s", name, test.arrive, got, test.want)
		}
	}
}

func TestPlaceInLine(t *testing.T) {
	b := backlogOf("ccc")
	wantFirst := func(turn Turn, want string) {
		t.Helper()
		if got := b.Candidates(plenty, always(turn))[0].Name; got != want {
			t.Errorf("%s is first, want %s", got, want)
		}
	}
	b.Push(Job{Name: "c0"}, false)
	wantFirst(Normal, "c0")
	wantFirst(ProbeBack, "c2")
	b.Push(Job{Name: "repair"}, true)
	wantFirst(Normal, "repair")
	b.Push(Job{Queue: queues['u'], Name: "repair"}, false)
	if wantFirst(Normal, "c0"); b.Len() != 4 {
		t.Errorf("%d jobs for four routes", b.Len())
	}
}
