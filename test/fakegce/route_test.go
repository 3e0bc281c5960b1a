package fakegce_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/routepace/routepace/test/fakegce"
)

func TestRouteLivesFromInsertToDelete(t *testing.T) {
	inBubble(t, fakegce.Config{Latency: 40 * time.Millisecond}, func(t *testing.T, w *world) {
		var seen []fakegce.EventKind
		w.SetObserver(func(e fakegce.Event) {
			seen = append(seen, e.Kind)
			equal(t, "state read by the observer at "+string(e.Kind), w.state(1), e.Route.State)
			equal(t, "event's caller", e.Caller, "test")
		})
		start := time.Now()
		op := must(w.insert(1))
		equal(t, "round trip", time.Since(start), 40*time.Millisecond)
		equal(t, "first status", op.Status, "RUNNING")
		equal(t, "target", op.TargetLink, projectLink+"/global/routes/"+name(1))
		equal(t, "insertTime", op.InsertTime, "1999-12-31T16:00:00.020-08:00")
		equal(t, "delete while creating", w.outcome(w.api.Routes.Delete(project, name(1)).Do()), "400 resourceNotReady")

		equal(t, "insert", w.outcome(op, nil), "ok")
		equal(t, "time to finish", time.Since(start), opTime+40*time.Millisecond)
		got := must(w.api.Routes.Get(project, name(1)).Do())
		equal(t, "id", got.Id, op.TargetId)
		equal(t, "priority", got.Priority, 1000)
		equal(t, "network", got.Network, projectLink+"/global/networks/default")
		equal(t, "next hop", got.NextHopInstance, projectLink+"/zones/"+zone+"/instances/vm")

		equal(t, "delete", w.outcome(w.api.Routes.Delete(project, name(1)).Do()), "ok")
		equal(t, "get after delete", verdict(errOf(w.api.Routes.Get(project, name(1)).Do())), "404 notFound")
		sameItems(t, "events", seen, []fakegce.EventKind{
			fakegce.InsertAccepted, fakegce.InsertFinished, fakegce.DeleteAccepted, fakegce.DeleteFinished,
		})

		first, ops := w.Calls()[0], w.Operations()
		equal(t, "ledger's request", first.Request, fakegce.Request{
			Caller: "test", Method: fakegce.RoutesInsert, Project: project, Route: name(1), Dest: dest(1), Operation: op.Name,
		})
		equal(t, "ledger's refusal", w.CallsFrom(1)[0].Refusal, fakegce.RefusedNotReady)
		equal(t, "operations", len(ops), 2)
		equal(t, "operation's time", ops[0].End.Sub(ops[0].Start), opTime)
	})
}

func TestInsertIsJudged(t *testing.T) {
	missingVM := func(r *compute.Route) { r.NextHopInstance += "-gone" }
	takenName := func(r *compute.Route) { r.Name = name(0) }
	ipv6 := func(r *compute.Route) { r.DestRange = "fd00:1::/112" }
	hostBits := func(r *compute.Route) { r.DestRange = "10.0.1.1/24" }
	for _, tc := range []struct {
		name     string
		behavior fakegce.Behavior
		quota    int
		edit     func(*compute.Route)
		want     string
	}{
		{name: "capital in name", edit: func(r *compute.Route) { r.Name = "Route" }, want: "400 invalid"},
		{name: "64 characters", edit: func(r *compute.Route) { r.Name = strings.Repeat("a", 64) }, want: "400 invalid"},
		{name: "no range", edit: func(r *compute.Route) { r.DestRange = "" }, want: "400 required"},
		{name: "inside subnet", edit: func(r *compute.Route) { r.DestRange = "172.16.1.0/24" }, want: "400 invalid"},
		{name: "inside peer's subnet", edit: func(r *compute.Route) { r.DestRange = "192.168.0.0/24" }, want: "400 invalid"},
		{name: "around subnet", edit: func(r *compute.Route) { r.DestRange = "172.16.0.0/12" }, want: "ok"},
		{name: "range in use", edit: func(r *compute.Route) { r.DestRange = dest(0).String() }, want: "ok"},
		{name: "host bits", edit: hostBits, want: "400 invalid"},
		{name: "host bits masked", edit: hostBits, behavior: fakegce.Behavior{MaskHostBits: true}, want: "ok"},
		{name: "unknown network", edit: func(r *compute.Route) { r.Network += "-gone" }, want: "404 notFound"},
		{name: "two hops", edit: func(r *compute.Route) { r.NextHopIp = "172.16.0.2" }, want: "400 invalid"},
		{name: "IPv6 to IPv4 VM", edit: ipv6, want: "400 invalid"},
		{name: "IPv6 accepted", edit: ipv6, behavior: fakegce.Behavior{AcceptIPv6ToIPv4VM: true}, want: "ok"},
		{name: "taken", edit: takenName, want: "409 alreadyExists"},
		{name: "taken, late", edit: takenName, behavior: fakegce.Behavior{ConflictInOperation: true}, want: "operation 409 RESOURCE_ALREADY_EXISTS"},
		{name: "no VM", edit: missingVM, want: "400 invalid"},
		{name: "no VM, 404", edit: missingVM, behavior: fakegce.Behavior{MissingNextHop: fakegce.MissingHopNotFound}, want: "404 notFound"},
		{name: "no VM, late", edit: missingVM, behavior: fakegce.Behavior{MissingNextHop: fakegce.MissingHopFailsOperation}, want: "operation 404 RESOURCE_NOT_FOUND"},
		{name: "no VM, accepted", edit: missingVM, behavior: fakegce.Behavior{MissingNextHop: fakegce.MissingHopAccepted}, want: "ok"},
		{name: "quota", quota: 1, want: "403 quotaExceeded"},
		{name: "quota, late", quota: 1, behavior: fakegce.Behavior{RouteQuotaInOperation: true}, want: "operation 403 QUOTA_EXCEEDED"},
		{name: "quota just enough", quota: 2, want: "ok"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			inBubble(t, fakegce.Config{Behavior: tc.behavior, Quotas: fakegce.Quotas{Routes: tc.quota}}, func(t *testing.T, w *world) {
				w.AddNetwork(fakegce.Network{Name: "peer"})
				w.AddSubnet(fakegce.Subnet{Network: "peer", Name: "peer", Range: netip.MustParsePrefix("192.168.0.0/24")})
				w.AddNetwork(fakegce.Network{Peers: []fakegce.NetworkRef{{Name: "peer"}}})
				w.put(0)
				r := route(1)
				if tc.edit != nil {
					tc.edit(r)
				}
				equal(t, "outcome", w.outcome(w.api.Routes.Insert(project, r).Do()), tc.want)
				equal(t, "a route was made", len(w.Routes()) == 2, tc.want == "ok")
				equal(t, "the older route", w.state(0), fakegce.Finished)
			})
		})
	}
}

func TestBusyAndMissingRoutesHaveTwoAnswers(t *testing.T) {
	inBubble(t, fakegce.Config{}, func(t *testing.T, w *world) {
		must(w.insert(1))
		check := func(insert, get, remove string) {
			t.Helper()
			equal(t, "second insert", w.outcome(w.insert(1)), insert)
			equal(t, "get", verdict(errOf(w.api.Routes.Get(project, name(1)).Do())), get)
			equal(t, "delete of nothing", w.outcome(w.api.Routes.Delete(project, name(2)).Do()), remove)
		}
		w.Update(func(c *fakegce.Config) { c.OperationTime = nil })
		check("409 alreadyExists", "ok", "404 notFound")
		w.Update(func(c *fakegce.Config) {
			c.Behavior = fakegce.Behavior{BusyNameNotReady: true, GetMissesCreating: true, NotFoundInOperation: true}
		})
		check("400 resourceNotReady", "404 notFound", "operation 404 RESOURCE_NOT_FOUND")
	})
}

func TestSharedVPCNeedsNextHopIP(t *testing.T) {
	inBubble(t, fakegce.Config{}, func(t *testing.T, w *world) {
		w.AddProject("service", 42)
		vm := w.AddVM(fakegce.VM{Project: "service", Name: "guest"})
		r := route(1)
		r.NextHopInstance = "projects/service/zones/" + zone + "/instances/guest"
		mentions(t, errOf(w.api.Routes.Insert(project, r).Do()), "Cross project", true)

		r.NextHopInstance, r.NextHopIp = "", vm.IP.String()
		equal(t, "by address", w.outcome(w.api.Routes.Insert(project, r).Do()), "ok")
		equal(t, "warnings", len(must(w.api.Routes.Get(project, r.Name).Do()).Warnings), 0)
		w.RemoveVM(vm.Ref())
		equal(t, "warning", must(w.api.Routes.Get(project, r.Name).Do()).Warnings[0].Code, "NEXT_HOP_ADDRESS_NOT_ASSIGNED")
	})
}

func TestProjectNumberIsAnsweredByIDOrEchoed(t *testing.T) {
	w := newWorld(t, fakegce.Config{ProjectNumber: 77})
	equal(t, "network", must(w.api.Routes.List("77").Do()).Items[0].Network, projectLink+"/global/networks/default")
	w.Update(func(c *fakegce.Config) { c.Behavior.EchoProjectNumber = true })
	equal(t, "echoed", must(w.api.Routes.List("77").Do()).Items[0].Network, "https://www.googleapis.com/compute/v1/projects/77/global/networks/default")
	equal(t, "unknown project", verdict(errOf(w.api.Routes.List("78").Do())), "404 notFound")
}

func TestListedWarningsFollowTheVM(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.AddNetwork(fakegce.Network{Name: "other"})
	w.put(1)
	ref := fakegce.VMRef{Name: "vm"}
	for _, step := range []struct {
		change func()
		want   []string
	}{
		{func() {}, nil},
		{func() { w.SetVMStatus(ref, fakegce.VMStopped) }, []string{"NEXT_HOP_NOT_RUNNING"}},
		{func() { w.RemoveVM(ref) }, []string{"NEXT_HOP_INSTANCE_NOT_FOUND"}},
		{func() { w.AddVM(fakegce.VM{Name: "vm", NoIPForward: true}) }, []string{"NEXT_HOP_CANNOT_IP_FORWARD"}},
		{func() { w.AddVM(fakegce.VM{Name: "vm", Network: "other", IP: netip.MustParseAddr("192.168.0.2")}) }, []string{"NEXT_HOP_INSTANCE_NOT_ON_NETWORK"}},
		{func() { w.AddVM(fakegce.VM{Name: "vm"}) }, nil},
	} {
		step.change()
		var got []string
		for _, warning := range must(w.api.Routes.List(project).Filter("name = " + name(1)).Do()).Items[0].Warnings {
			got = append(got, warning.Code)
		}
		sameItems(t, "warnings", got, step.want)
	}
}

func TestRoutesAreFoundByRange(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	for name, cidr := range map[string]string{
		"wide": "10.0.0.0/8", "same": "10.1.0.0/16", "inner": "10.1.255.0/24", "before": "10.0.255.0/24", "after": "10.2.0.0/16", "v6": "::/0",
	} {
		w.PutRoute(fakegce.Route{Name: name, Dest: netip.MustParsePrefix(cidr)})
	}
	names := func(routes []fakegce.Route) (out []string) {
		for _, r := range routes {
			out = append(out, r.Name)
		}
		return out
	}
	asked := netip.MustParsePrefix("10.1.0.0/16")
	w.PutRoute(fakegce.Route{Name: "twin", Dest: asked})
	sameItems(t, "overlapping", names(w.RoutesOverlapping(asked)), []string{"wide", "same", "twin", "inner"})
	w.RemoveRoute("same")
	sameItems(t, "exact", names(w.RoutesTo(asked)), []string{"twin"})
}
