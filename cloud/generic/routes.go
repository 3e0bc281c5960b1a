package generic

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	netutils "k8s.io/utils/net"

	"github.com/routepace/routepace/cloud"
)

// mixedRevision is that of routes to one Node that disagree about its addresses.
// No Node has it, so they are replaced.
const mixedRevision = "mixed"

// routeName stands in for the cloud's own name, which may be empty and cannot be
// known before the route exists. A route to nowhere has a name apart, so that
// deleting it spares a working route for the same range.
func routeName(podRange netip.Prefix, hop cloud.NextHop) string {
	return podRange.String() + "@" + string(hop.VM)
}

// revision is a form of the addresses that ignores their order and is never empty.
func revision(addresses []v1.NodeAddress) string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = string(address.Type) + "=" + address.Address
	}
	slices.Sort(texts)
	return fmt.Sprintf("%q", texts)
}

// listedRoute is one of our routes, and the cloud's own values for it.
type listedRoute struct {
	cloud.Route
	// originals is what DeleteRoute expects. It has several elements if the cloud
	// keeps a route more than once, as in one table per zone.
	originals []*cloudprovider.Route
}

// snapshot is the answer to one list, by our route names.
type snapshot map[string]listedRoute

// newSnapshot skips routes whose range cannot be read, as stock does.
func newSnapshot(originals []*cloudprovider.Route) snapshot {
	found := make(snapshot, len(originals))
	for _, original := range originals {
		route, ok := convert(original)
		if !ok {
			continue
		}
		twin, twice := found[route.Name]
		if twice && twin.NextHop != route.NextHop {
			route.NextHop.Revision = mixedRevision
		}
		found[route.Name] = listedRoute{Route: route, originals: append(twin.originals, original)}
	}
	return found
}

func convert(original *cloudprovider.Route) (cloud.Route, bool) {
	if original == nil {
		return cloud.Route{}, false
	}
	_, network, err := netutils.ParseCIDRSloppy(original.DestinationCIDR)
	if err != nil {
		return cloud.Route{}, false
	}
	podRange, err := netip.ParsePrefix(network.String())
	if err != nil {
		return cloud.Route{}, false
	}
	var hop cloud.NextHop
	if !original.Blackhole && original.TargetNode != "" {
		hop.VM = cloud.VM(original.TargetNode)
		if original.EnableNodeAddresses {
			hop.Revision = revision(original.TargetNodeAddresses)
		}
	}
	return cloud.Route{Name: routeName(podRange, hop), Range: podRange, NextHop: hop}, true
}

func (s snapshot) routes() []cloud.Route {
	routes := make([]cloud.Route, 0, len(s))
	for _, route := range s {
		routes = append(routes, route.Route)
	}
	slices.SortFunc(routes, func(a, b cloud.Route) int { return cmp.Compare(a.Name, b.Name) })
	return routes
}
