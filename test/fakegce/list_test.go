package fakegce_test

import (
	"io"
	"net/netip"
	"net/url"
	"testing"
	"time"

	"google.golang.org/api/googleapi"

	"github.com/routepace/routepace/test/fakegce"
)

func TestListsArePagedInBothOrders(t *testing.T) {
	w := newWorld(t, fakegce.Config{PageSize: 2})
	for _, i := range []int{3, 1, 4, 2} {
		w.put(i)
	}
	w.wantListed("by name", name(1), name(2), name(3), name(4))
	equal(t, "pages, with the subnet's route", len(w.Calls()), 3)
	sameItems(t, "newest first", w.listed(w.api.Routes.List(project).OrderBy("creationTimestamp desc").MaxResults(1)),
		[]string{name(2), name(4), name(1), name(3)})

	first := must(w.api.Routes.List(project).Do())
	equal(t, "subnet route", first.Items[0].NextHopNetwork, projectLink+"/global/networks/default")
	w.RemoveRoute(name(1))
	equal(t, "next page after a delete", must(w.api.Routes.List(project).PageToken(first.NextPageToken).Do()).Items[0].Name, name(2))

	equal(t, "bad token", verdict(errOf(w.api.Routes.List(project).PageToken("!").Do())), "400 invalid")
	equal(t, "page too large", verdict(errOf(w.api.Routes.List(project).MaxResults(501).Do())), "400 invalid")
	equal(t, "other order", verdict(errOf(w.api.Routes.List(project).OrderBy("priority").Do())), "400 invalid")
	equal(t, "order and filter", verdict(errOf(w.api.Routes.List(project).OrderBy("creationTimestamp desc").Filter("name = a").Do())), "400 invalid")
}

func TestFilters(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.put(1)
	w.put(2)
	w.PutRoute(fakegce.Route{Name: "other", Dest: dest(3), Priority: 900, Description: "k8s-node-route-ip"})
	for filter, want := range map[string][]string{
		`name eq r-.*`:        {name(1), name(2)},
		`name eq r-`:          nil,
		`name ne "r-0+(1|2)"`: {"other"},
		`(name eq .*) (network eq ` + projectLink + `/global/networks/default) (description eq k8s-node-route)`: {name(1), name(2)},
		`(name eq (other|x)) (description ne x)`:                {"other"},
		`name = "other" OR name = r-00001`:                      {"other", name(1)},
		`name != r-00001 AND priority >= 1000`:                  {name(2)},
		`(priority < 1000) (description:*)`:                     {"other"},
		`priority = 1000 AND name = other OR name = r-00002`:    {name(2)},
		`creationTimestamp > "1990-01-01T00:00:00Z" name=other`: {"other"},
	} {
		sameItems(t, filter, w.listed(w.api.Routes.List(project).Filter(filter)), want)
	}
	for _, filter := range []string{
		`(name eq a) AND (description eq b)`, `name eq a AND description eq b`, `(name eq a) (priority = 1)`, `(priority = 1) (name eq a)`,
		`size = 1`, `name eq (`, `(name = a`, `name = a)`, `name =`, `name = a AND`,
	} {
		equal(t, filter, verdict(errOf(w.api.Routes.List(project).Filter(filter).Do())), "400 invalid")
	}
}

func TestWastefulFiltersHaveTheirOwnQuota(t *testing.T) {
	inBubble(t, fakegce.Config{}, func(t *testing.T, w *world) {
		w.AddForeignOperations(10001)
		list := w.api.GlobalOperations.List(project).Filter("status = RUNNING")
		for range 75 {
			must(list.Do())
		}
		mentions(t, errOf(list.Do()), "filtered_list_cost_overhead", true)
	})
}

func TestFieldsTrimTheReply(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.PutRoute(fakegce.Route{Name: "a", Dest: dest(1), Description: `"x",{[\`, NextHopVM: fakegce.VMRef{Name: "gone"}})
	for fields, want := range map[string]string{
		"kind":                                `{"kind":"compute#routeList"}`,
		"nextPageToken,items(name,destRange)": `{"items":[{"name":"a","destRange":"10.0.1.0/24"}]}`,
		"kind,items/description,items/tags":   `{"kind":"compute#routeList","items":[{"description":"\"x\",{[\\"}]}`,
		"items(warnings(code,data/key))":      `{"items":[{"warnings":[{"code":"NEXT_HOP_INSTANCE_NOT_FOUND","data":[{"key":"instance"}]}]}]}`,
	} {
		resp, err := w.Client("raw").Get(projectLink + "/global/routes?filter=name%3Da&fields=" + url.QueryEscape(fields))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, fields, string(must(io.ReadAll(resp.Body))), want)
		equal(t, "closing", resp.Body.Close(), nil)
	}
	equal(t, "wildcard", must(w.api.Routes.List(project).Fields("items(*)").Do()).Items[0].Priority, 1000)
	for _, fields := range []googleapi.Field{"name", "items(size)", "items(name", "items/name/x", "items(),kind", "kind)"} {
		equal(t, string(fields), verdict(errOf(w.api.Routes.List(project).Fields(fields).Do())), "400 invalidParameter")
	}
}

func TestListsCanHideBusyRoutes(t *testing.T) {
	inBubble(t, fakegce.Config{}, func(_ *testing.T, w *world) {
		w.put(1)
		must(w.api.Routes.Delete(project, name(1)).Do())
		must(w.insert(2))
		w.wantListed("by default", name(1), name(2))
		w.Update(func(c *fakegce.Config) { c.Behavior = fakegce.Behavior{UnlistCreating: true} })
		w.wantListed("without inserts", name(1))
		w.Update(func(c *fakegce.Config) { c.Behavior = fakegce.Behavior{UnlistDeleting: true} })
		w.wantListed("without deletes", name(2))
	})
}

func TestStaleListShowsThePast(t *testing.T) {
	inBubble(t, fakegce.Config{Behavior: fakegce.Behavior{RouteListLag: time.Hour, UnlistCreating: true}}, func(_ *testing.T, w *world) {
		w.put(1)
		pass(time.Hour)
		w.RemoveRoute(name(1))
		must(w.insert(2))
		pass(time.Hour - time.Second)
		w.wantListed("before the removal shows", name(1))
		pass(time.Second)
		w.wantListed("while the insert seems to run")
		pass(opTime)
		w.wantListed("caught up", name(2))
	})
}

func TestVMsAreListedAcrossZones(t *testing.T) {
	const far = "us-central1-b"
	w := newWorld(t, fakegce.Config{})
	w.AddVM(fakegce.VM{Name: "dual", Zone: far, IPv6: netip.MustParseAddr("fd20::1:0:0")})

	got := must(w.api.Instances.Get(project, far, "dual").Do())
	nic := got.NetworkInterfaces[0]
	equal(t, "canIpForward", got.CanIpForward, true)
	sameItems(t, "interface", []string{nic.NetworkIP, nic.Ipv6Address, nic.StackType}, []string{"172.16.0.3", "fd20::1:0:0", "IPV4_IPV6"})
	equal(t, "prefix length", nic.InternalIpv6PrefixLength, 96)
	equal(t, "wrong zone", verdict(errOf(w.api.Instances.Get(project, zone, "dual").Do())), "404 notFound")
	equal(t, "in one zone", len(must(w.api.Instances.List(project, zone).Do()).Items), 1)

	list := w.api.Instances.AggregatedList(project).Fields("unreachables,items/*/instances(name,networkInterfaces/networkIP)")
	trimmed := must(list.Do()).Items["zones/"+far].Instances[0]
	sameItems(t, "trimmed", []string{trimmed.Name, trimmed.NetworkInterfaces[0].NetworkIP, trimmed.Status}, []string{"dual", "172.16.0.3", ""})

	w.Update(func(c *fakegce.Config) { c.UnreachableZones = []string{far} })
	list.Header().Set("X-Goog-Api-Version", "2026-01-01")
	equal(t, "whole list", verdict(errOf(list.Do())), "503 backendError")
	partial := must(list.Do(googleapi.QueryParameter("returnPartialSuccess", "true")))
	sameItems(t, "unreachables", partial.Unreachables, []string{"zones/" + far})
	equal(t, "VMs out of reach", len(partial.Items["zones/"+far].Instances), 0)
	equal(t, "VMs in reach", len(partial.Items["zones/"+zone].Instances), 1)
}

func TestProjectNetworksAndZonesCanBeRead(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.AddNetwork(fakegce.Network{Name: "peer"})
	w.AddNetwork(fakegce.Network{AutoMode: true, Peers: []fakegce.NetworkRef{{Name: "peer"}}})
	w.AddSubnet(fakegce.Subnet{Name: "far", Region: "europe-west1", Range: dest(1), Secondary: []netip.Prefix{dest(2)}})

	network := must(w.api.Networks.Get(project, "default").Do())
	equal(t, "auto mode", network.AutoCreateSubnetworks, true)
	equal(t, "subnets", len(network.Subnetworks), 2)
	equal(t, "peer", network.Peerings[0].Network, projectLink+"/global/networks/peer")
	equal(t, "subnet", must(w.api.Subnetworks.List(project, "us-central1").Do()).Items[0].IpCidrRange, "172.16.0.0/16")
	far := must(w.api.Subnetworks.AggregatedList(project).Do()).Items["regions/europe-west1"].Subnetworks[0]
	equal(t, "secondary range", far.SecondaryIpRanges[0].IpCidrRange, dest(2).String())
	equal(t, "project", must(w.api.Projects.Get(project).Do()).Id, fakegce.DefaultProjectNumber)
	equal(t, "zones", len(must(w.api.Zones.List(project).Filter("region eq .*/us-central1").Do()).Items), 3)
}

// BenchmarkListPage measures the fake alone: nothing decodes the reply.
func BenchmarkListPage(b *testing.B) {
	w := newWorld(b, fakegce.Config{})
	for i := range 20000 {
		w.put(i)
	}
	w.AddForeignOperations(100000)
	for kind, query := range map[string]string{
		"routes":     "fields=nextPageToken,items(name,destRange,network,description,nextHopInstance,warnings/code)",
		"operations": "orderBy=creationTimestamp+desc&fields=nextPageToken,items(name,status,targetLink,error)",
	} {
		b.Run(kind, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				resp, err := w.Client("bench").Get(projectLink + "/global/" + kind + "?" + query)
				if err != nil {
					b.Fatal(err)
				}
				equal(b, "status", resp.Status, "200 OK")
				equal(b, "closing", resp.Body.Close(), nil)
			}
		})
	}
}
