package fakegce_test

import (
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/routepace/routepace/test/fakegce"
)

func TestQuotaComesBackWithTheFixedMinute(t *testing.T) {
	inBubble(t, fakegce.Config{Quotas: fakegce.Quotas{Reads: 3, RegionalReads: 1, Minute: 6 * time.Second}}, func(t *testing.T, w *world) {
		w.AddVM(fakegce.VM{Name: "vm", Zone: "europe-west1-b"})
		heavy := func() error { return errOf(w.api.Instances.AggregatedList(project).Do()) }
		light := func() error { return errOf(w.api.Routes.List(project).Do()) }
		regional := func(zone string) string { return verdict(errOf(w.api.Instances.Get(project, zone, "vm").Do())) }
		pass(4 * time.Second)

		equal(t, "2 of 3", verdict(heavy()), "ok")
		refused := heavy()
		equal(t, "4 of 3", verdict(refused), "403 rateLimitExceeded")
		mentions(t, refused, `"quota_limit_value":"3"`, true)
		mentions(t, refused, `project_number:123456789012`, true)
		equal(t, "3 of 3", verdict(light()), "ok")
		equal(t, "write", verdict(errOf(w.insert(1))), "ok")
		sameItems(t, "regional reads", []string{regional(zone), regional(zone), regional("europe-west1-b")}, []string{"ok", "403 rateLimitExceeded", "ok"})
		pass(2*time.Second - 1)
		equal(t, "end of the minute", verdict(light()), "403 rateLimitExceeded")
		pass(1)

		w.Update(func(c *fakegce.Config) {
			c.Behavior = fakegce.Behavior{HideQuotaLimit: true, PluralMetadata: true, RefusalsUseQuota: true}
		})
		equal(t, "new minute", verdict(heavy()), "ok")
		refused = heavy()
		mentions(t, refused, "quota_limit_value", false)
		mentions(t, refused, `"metadatas"`, true)
		equal(t, "after a refusal that was charged", verdict(light()), "403 rateLimitExceeded")
	})
}

func TestNeighbourSharesTheQuota(t *testing.T) {
	inBubble(t, fakegce.Config{Quotas: fakegce.Quotas{Shared: 3, Writes: 10}}, func(t *testing.T, w *world) {
		equal(t, "neighbour first", w.Spend(fakegce.GlobalReads, 2), true)
		must(w.insert(1))
		mentions(t, errOf(w.insert(2)), "global_requests", true)
		equal(t, "neighbour last", w.Spend(fakegce.GlobalReads, 1), false)
		last := w.Calls()[3]
		equal(t, "caller", last.Caller, fakegce.Neighbour)
		equal(t, "refusal", last.Refusal, fakegce.RefusedRateQuota)

		pass(time.Minute)
		w.ExhaustQuota(fakegce.GlobalWrites)
		mentions(t, errOf(w.insert(2)), "global_writes", true)
	})
}

func TestConcurrentOperationsAreLimited(t *testing.T) {
	inBubble(t, fakegce.Config{Quotas: fakegce.Quotas{Operations: 2}}, func(t *testing.T, w *world) {
		w.put(0)
		must(w.insert(1))
		must(newAPI(t, w.Client("other")).Routes.Insert(project, route(2)).Do())
		mentions(t, errOf(w.insert(3)), "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED", true)
		mentions(t, errOf(w.api.Routes.Delete(project, name(0)).Do()), "routes_delete", true)
		w.Update(func(c *fakegce.Config) { c.Behavior.OperationLimitPerKind = true })
		must(w.api.Routes.Delete(project, name(0)).Do())
		pass(opTime)
		must(w.insert(3))
		sameItems(t, "now, peak, peak of one", []int{w.InFlight(), w.PeakInFlight(), w.PeakInFlightOf("other")}, []int{1, 3, 1})
	})
}

func TestPermissionsAndAPISwitch(t *testing.T) {
	w := newWorld(t, fakegce.Config{Denied: []fakegce.Method{fakegce.RoutesInsert}})
	equal(t, "denied", w.outcome(w.insert(1)), "403 forbidden")
	mentions(t, errOf(w.insert(1)), "compute.routes.create", true)
	test := w.api.Routes.TestIamPermissions(project, "any", &compute.TestPermissionsRequest{Permissions: []string{"compute.routes.create", "compute.routes.get"}})
	sameItems(t, "held", must(test.Do()).Permissions, []string{"compute.routes.get"})

	w.Update(func(c *fakegce.Config) { c.Denied, c.Behavior.IAMTestNeedsRoute = nil, true })
	equal(t, "allowed", w.outcome(w.insert(1)), "ok")
	equal(t, "test on a missing route", verdict(errOf(test.Do())), "404 notFound")
	w.Update(func(c *fakegce.Config) { c.APIDisabled = true })
	equal(t, "API off", w.outcome(w.insert(2)), "403 accessNotConfigured")
}
