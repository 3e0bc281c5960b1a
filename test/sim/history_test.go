package sim

import (
	"fmt"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/routepace/routepace/test/fakegce"
)

// Histories are small and crowded, so that ranges and names collide all the time.
const (
	historyNodes  = 6
	historyRanges = 6
)

// history is a world and all that happens in it. It is plain data, so it can be
// printed, and shortened when it fails.
type history struct {
	Seed        int
	Behavior    fakegce.Behavior
	Quotas      fakegce.Quotas
	SlowestOp   time.Duration
	MaxInFlight int
	SharedVPC   bool
	Steps       []step
}

type stepKind string

const (
	join       stepKind = "join"
	leave      stepKind = "leave"
	rejoin     stepKind = "leave and join as before"
	replace    stepKind = "leave and hand the range on"
	restart    stepKind = "kill and restart"
	cloudFault stepKind = "cloud fault"
	outage     stepKind = "cloud outage"
	spendQuota stepKind = "neighbour spends the quota"
	kubeFault  stepKind = "API server fault"
	lagWatch   stepKind = "watch lags"
	dropWatch  stepKind = "watch freezes, then expires"
	loseRoute  stepKind = "route is deleted by hand"
	plantRoute stepKind = "stray route appears"
	meddle     stepKind = "condition is overwritten"
)

// step is one event, and the time that passes after it. Each kind reads the
// fields that it needs.
type step struct {
	Kind        stepKind
	Node, Range int
	// Wide doubles the range, so that it overlaps its neighbour.
	Wide, OtherZone, NoProviderID, DualStack, VMGoes bool

	Fault       string
	Method      fakegce.Method
	AfterEffect bool
	Times       int
	Lasts       time.Duration

	Then time.Duration
}

func (s step) String() string {
	var details string
	switch s.Kind {
	case join, replace, plantRoute:
		details = fmt.Sprintf("node-%d range=%d wide=%v otherZone=%v noProviderID=%v dualStack=%v", s.Node, s.Range, s.Wide, s.OtherZone, s.NoProviderID, s.DualStack)
	case leave, rejoin, loseRoute, meddle:
		details = fmt.Sprintf("node-%d vmGoes=%v", s.Node, s.VMGoes)
	case cloudFault:
		details = fmt.Sprintf("%s on %s afterEffect=%v times=%d", s.Fault, s.Method, s.AfterEffect, s.Times)
	case kubeFault:
		details = fmt.Sprintf("for %v afterEffect=%v", s.Lasts, s.AfterEffect)
	case restart, outage, lagWatch, dropWatch:
		details = fmt.Sprint("for ", s.Lasts)
	case spendQuota:
	}
	return fmt.Sprintf("%s %s, then %v", s.Kind, details, s.Then)
}

func (h history) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "seed %d: operations up to %v, %d slots, Shared VPC %v\n  %+v\n  %+v\n", h.Seed, h.SlowestOp, h.MaxInFlight, h.SharedVPC, h.Quotas, h.Behavior)
	for i, s := range h.Steps {
		fmt.Fprintf(&b, "  %2d. %s\n", i+1, s)
	}
	return b.String()
}

// evenly picks without rapid's bias towards the first values.
func evenly[T any](t *rapid.T, label string, values ...T) T {
	index := 0
	for range 8 {
		if index *= 2; rapid.Bool().Draw(t, label) {
			index++
		}
	}
	return values[index%len(values)]
}

func oneIn(t *rapid.T, label string, n int) bool {
	return evenly(t, label, append(make([]bool, n-1), true)...)
}

func upTo(t *rapid.T, label string, n int) int {
	values := make([]int, n)
	for i := range values {
		values[i] = i
	}
	return evenly(t, label, values...)
}

var steps = rapid.Custom(func(t *rapid.T) step {
	const ms, s = time.Millisecond, time.Second
	return step{
		Kind: evenly(t, "kind", join, join, join, join, join, leave, leave, rejoin, replace, replace, restart, restart,
			cloudFault, cloudFault, cloudFault, cloudFault, outage, spendQuota, kubeFault, lagWatch, dropWatch, loseRoute, plantRoute, meddle),
		Node:         upTo(t, "node", historyNodes),
		Range:        upTo(t, "range", historyRanges),
		Wide:         oneIn(t, "wide", 8),
		OtherZone:    oneIn(t, "otherZone", 4),
		NoProviderID: oneIn(t, "noProviderID", 5),
		DualStack:    oneIn(t, "dualStack", 6),
		VMGoes:       oneIn(t, "vmGoes", 2),
		Fault:        evenly(t, "fault", faultNames()...),
		Method: evenly(t, "method", fakegce.RoutesInsert, fakegce.RoutesInsert, fakegce.RoutesInsert, fakegce.RoutesDelete, fakegce.RoutesDelete,
			fakegce.RoutesGet, fakegce.RoutesList, fakegce.OperationsList, fakegce.OperationsWait, fakegce.InstancesAggregatedList),
		AfterEffect: oneIn(t, "afterEffect", 2),
		Times:       evenly(t, "times", 1, 1, 2, 5),
		Lasts:       evenly(t, "lasts", 0, 2*s, 10*s, 40*s, 100*s),
		Then:        evenly(t, "then", 0, 0, 10*ms, 30*ms, 200*ms, s, 2*s, 5*s, 10*s, 30*s, 65*s),
	}
})

var histories = rapid.Custom(func(t *rapid.T) history {
	coin := func(label string) bool { return oneIn(t, label, 2) }
	hidden := coin("unfinished inserts are hidden")
	return history{
		Behavior: fakegce.Behavior{
			HideQuotaLimit:        coin("HideQuotaLimit"),
			PluralMetadata:        coin("PluralMetadata"),
			RouteQuotaInOperation: coin("RouteQuotaInOperation"),
			ConflictInOperation:   coin("ConflictInOperation"),
			NotFoundInOperation:   coin("NotFoundInOperation"),
			BusyNameNotReady:      coin("BusyNameNotReady"),
			RerunFailedRequestID:  coin("RerunFailedRequestID"),
			UnlistCreating:        hidden,
			GetMissesCreating:     hidden && coin("GetMissesCreating"),
			UnlistDeleting:        coin("UnlistDeleting"),
			MissingNextHop:        fakegce.MissingNextHop(upTo(t, "MissingNextHop", 4)),
			Wait:                  evenly(t, "Wait", fakegce.WaitToDeadline, fakegce.WaitToDeadline, fakegce.WaitNotAtAll, fakegce.WaitRandomly),
			RouteListLag:          evenly(t, "RouteListLag", 0, 5*time.Second, 45*time.Second),
		},
		Quotas:      fakegce.Quotas{Reads: 600, Writes: 600, Operations: evenly(t, "operation limit", 0, 0, 0, 2), Routes: evenly(t, "route quota", 0, 0, 0, 7)},
		SlowestOp:   evenly(t, "slowest operation", 100*time.Millisecond, 5*time.Second, 25*time.Second, 50*time.Second),
		MaxInFlight: evenly(t, "slots", 1, 3, 200, 200),
		SharedVPC:   oneIn(t, "Shared VPC", 6),
		Steps:       rapid.SliceOfN(steps, 25, 50).Draw(t, "steps"),
	}
})

func historyOf(seed int) history {
	h := histories.Example(seed)
	h.Seed = seed
	return h
}
