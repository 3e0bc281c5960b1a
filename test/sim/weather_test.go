package sim

import (
	"slices"
	"sync"
	"time"

	"github.com/routepace/routepace/test/fakegce"
)

// weather holds the cloud's faults in a history: those that pass, and curses,
// which never do.
type weather struct {
	world     *world
	brokenLog string

	mu     sync.Mutex
	queued map[fakegce.Method][]*fakegce.Fault
	// downUntil has the empty method for the whole cloud.
	downUntil map[fakegce.Method]time.Time
	curses    map[curse]fakegce.Fault
}

type curse struct {
	method fakegce.Method
	route  string
}

func newWeather(w *world, brokenLog string) *weather {
	return &weather{
		world: w, brokenLog: brokenLog,
		queued: map[fakegce.Method][]*fakegce.Fault{}, downUntil: map[fakegce.Method]time.Time{}, curses: map[curse]fakegce.Fault{},
	}
}

// strike is the cloud's fault hook.
func (w *weather) strike(r fakegce.Request) *fakegce.Fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	fault, cursed := w.curses[curse{r.Method, r.Route}]
	switch due := w.queued[r.Method]; {
	case time.Now().Before(latest(w.downUntil[""], w.downUntil[r.Method])):
		fault = faults["503"]
	case r.Method == fakegce.OperationsList && w.brokenLog != "":
		fault = faults[w.brokenLog]
	case cursed:
	case len(due) > 0:
		w.world.tell("fault strikes %s %s", r.Method, r.Route)
		fault, w.queued[r.Method] = *due[0], due[1:]
	default:
		return nil
	}
	return &fault
}

// queue has a fault, if there is one, strike the next calls of a method.
func (w *weather) queue(method fakegce.Method, fault *fakegce.Fault, times int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if fault != nil {
		w.queued[method] = append(w.queued[method], slices.Repeat([]*fakegce.Fault{fault}, times)...)
	}
}

func (w *weather) breakDown(method fakegce.Method, lasts time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.downUntil[method] = time.Now().Add(lasts)
}

// curse has the fault of that name, if there is one, strike a route's writes for ever.
func (w *weather) curse(method fakegce.Method, route, name string, afterEffect bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if fault, ok := faults[name]; ok {
		fault.AfterEffect = afterEffect
		w.curses[curse{method, route}] = fault
	}
}

func (w *weather) cursed(method fakegce.Method, route string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, cursed := w.curses[curse{method, route}]
	return cursed
}

func (w *weather) hasCurses() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.curses) > 0
}

// clear ends the faults that pass.
func (w *weather) clear() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.queued)
	clear(w.downUntil)
}
