package ccm

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/routepace/routepace/test/fakeroutes"
)

var (
	histories    = flag.Int("histories", 4, "how many random histories to run over each provider")
	firstHistory = flag.Int("first-history", 1, "the seed of the first")
)

func TestHistoriesOverRealProviders(t *testing.T) {
	for _, m := range models {
		for seed := *firstHistory; seed < *firstHistory+*histories; seed++ {
			t.Run(fmt.Sprintf("%s/%d", m.name, seed), func(t *testing.T) {
				onSite(t, m, func(s *site) { (&history{site: s, Rand: rand.New(rand.NewPCG(uint64(seed), 0))}).tell() })
			})
		}
	}
}

type history struct {
	*site
	*rand.Rand
	lastName int
}

// elders is how many Nodes nothing ever happens to.
const elders = 2

func pick[T any](h *history, choices ...T) T { return choices[h.IntN(len(choices))] }

func (h *history) tell() {
	h.period = pick(h, period, time.Minute)
	for range elders + h.IntN(4) {
		h.newNode()
	}
	h.start()
	h.wantSettled(5 * time.Minute)

	for range 5 + h.IntN(15) {
		h.pause()
		if h.IntN(8) > 0 {
			h.change(true)
			continue
		}
		h.stop()
		if h.IntN(2) == 0 {
			h.change(false)
		}
		h.start()
	}

	// A route that looks right may still be about to be deleted, or found missing.
	time.Sleep(noticeTime)
	h.cloud.FailWrites()
	h.wantSettled(5 * time.Minute)
	time.Sleep(2 * time.Minute)
	h.wantNoWrites(func() {})
	if h.logged(secondController) && !h.logged("== writes fail") {
		h.failf("a second controller is reported")
	}
}

func (h *history) pause() {
	longest := pick(h, 200*time.Millisecond, 3*time.Second, 20*time.Second, 2*time.Minute)
	time.Sleep(time.Duration(1 + h.Int64N(int64(longest))))
}

// freeRange returns one of the lowest, so that ranges are soon reused.
func (h *history) freeRange() string {
	var taken []string
	for _, name := range h.names() {
		taken = append(taken, h.member(name).podRange)
	}
	for i := 0; ; i++ {
		if podRange := fmt.Sprintf("10.0.%d.0/24", i); !slices.Contains(taken, podRange) && h.IntN(3) > 0 {
			return podRange
		}
	}
}

func (h *history) newNode() {
	h.lastName++
	h.join(h.cloud.AddMachine(fmt.Sprintf("node-%02d", h.lastName)), h.freeRange(), h.delay())
}

func (h *history) delay() time.Duration {
	return pick(h, 0, 0, 1013*time.Millisecond, 8017*time.Millisecond)
}

func (h *history) change(running bool) {
	names := h.names()[elders:]
	if len(names) == 0 {
		h.newNode()
		return
	}
	switch name := pick(h, names...); h.IntN(10) {
	case 0, 1:
		h.newNode()
	case 2:
		h.leave(name)
	case 3:
		h.destroy(name)
		h.pause()
		h.leave(name)
	case 4, 5: // registers again
		old := h.leave(name)
		if h.IntN(2) == 0 {
			h.pause()
		}
		h.join(old.Machine, pick(h, old.podRange, h.freeRange()), h.delay())
	case 6:
		h.replace(name, pick(h, h.member(name).podRange, h.freeRange()))
	case 7:
		if h.model.name != azure.name {
			h.readdress(name)
		} else if running {
			// Azure's list will never show this, so a controller has to see it happen.
			time.Sleep(noticeTime)
			h.readdress(name)
			time.Sleep(noticeTime)
		}
	case 8:
		h.removeRoutes(name)
	case 9:
		h.fault()
	}
}

func (h *history) fault() {
	switch h.IntN(3) {
	case 0:
		h.note("== lists fail")
		h.cloud.FailLists(pick(h, 3*time.Second, 40*time.Second))
	case 1:
		h.note("== the network is locked")
		h.cloud.Lock(pick(h, 3*time.Second, 40*time.Second))
	case 2:
		faults := []fakeroutes.Fault{pick(h, fakeroutes.Refused, fakeroutes.Lost), pick(h, fakeroutes.Refused, fakeroutes.Lost)}
		h.note("== writes fail: %v", faults)
		h.cloud.FailWrites(faults...)
	}
}
