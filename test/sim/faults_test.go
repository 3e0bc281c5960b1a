package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/routepace/routepace/test/fakegce"
)

// faults holds every way in which a call can go wrong, by name.
var faults = func() map[string]fakegce.Fault {
	const route = "projects/test-project/global/routes/some-route"
	all := map[string]fakegce.Fault{
		"reset":        {Drop: true},
		"silence":      {Hang: true},
		"slow":         {Delay: 8 * time.Second},
		"late arrival": {Delay: 32 * time.Second, LandLate: true},
		"garbled":      {Raw: &fakegce.RawReply{Body: []byte("<html>")}},
	}
	for name, err := range map[string]*fakegce.Error{
		"rate limited":        fakegce.RateLimited(fakegce.GlobalWrites, 600),
		"retry after":         fakegce.RateLimited(fakegce.GlobalReads, 0).WithRetryAfter(20 * time.Second),
		"too many operations": fakegce.TooManyOperations(fakegce.Insert),
		"route quota":         fakegce.RouteQuotaExceeded(250),
		"denied":              fakegce.PermissionDenied("compute.something", route),
		"API off":             fakegce.APIDisabled(),
		"no credentials":      fakegce.NoCredentials(),
		"name taken":          fakegce.AlreadyExists(route),
		"not found":           fakegce.NotFound(route),
		"not ready":           fakegce.NotReady(route),
		"peering":             fakegce.PeeringInProgress(),
		"hides a subnet":      fakegce.HidesSubnet("10.64.0.0/24", "10.64.0.0/16"),
		"cross-project":       fakegce.CrossProjectNextHop("projects/other/zones/z/instances/vm"),
		"resource rate":       fakegce.ResourceRateExceeded(route),
		"503":                 fakegce.BackendError(),
		"500":                 fakegce.InternalError(),
	} {
		all[name] = fakegce.Fault{Err: err}
		all[name+" in the operation"] = fakegce.Fault{FailOperation: err}
	}
	return all
}()

var faultNames = slices.Sorted(maps.Keys(faults))

// curses names the faults that can stay with one route for ever.
var curses = []string{"503", "500 in the operation", "silence", "reset", "not ready", "resource rate in the operation", "hides a subnet", "denied"}

// faultFor returns a step's fault, or nil if no controller could survive it.
func faultFor(s step) *fakegce.Fault {
	fault := faults[s.Fault]
	fault.AfterEffect = s.AfterEffect && !fault.LandLate
	if s.Method == fakegce.RoutesGet && fault.Err != nil && fault.Err.Kind == fakegce.RefusedNotFound {
		return nil // not a fault but a lie, from the last source that there is
	}
	return &fault
}
