package generic

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
	netutils "k8s.io/utils/net"
)

// outdated is a revision that no Node has, so a route that has it is replaced.
const outdated = "outdated"

// routeName stands in for the cloud's own name, which may be empty and cannot be
// known before the route exists. A route to nowhere has a name apart, so that
// deleting it spares a working route for the same range.
func routeName(podRange netip.Prefix, node types.NodeName) string {
	return podRange.String() + "@" + string(node)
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

// sighting is what one list says of one route.
type sighting struct {
	// target is the list's name for the next hop, and empty for a route to nowhere.
	target types.NodeName
	// revision is empty unless the list gives the next hop's addresses.
	revision string
	// originals is what DeleteRoute expects. It has several elements if the cloud
	// keeps a route more than once, as in one table per zone.
	originals []*cloudprovider.Route
}

// sightings sorts a list by range. As stock does, it skips routes whose range
// cannot be read.
func sightings(originals []*cloudprovider.Route) map[netip.Prefix][]sighting {
	found := make(map[netip.Prefix][]sighting, len(originals))
	for _, original := range originals {
		if original == nil {
			continue
		}
		_, network, err := netutils.ParseCIDRSloppy(original.DestinationCIDR)
		if err != nil {
			continue
		}
		if podRange, err := netip.ParsePrefix(network.String()); err == nil {
			found[podRange] = addSighting(found[podRange], original)
		}
	}
	return found
}

func addSighting(others []sighting, original *cloudprovider.Route) []sighting {
	s := sighting{originals: []*cloudprovider.Route{original}}
	if !original.Blackhole && original.TargetNode != "" {
		s.target = original.TargetNode
		if original.EnableNodeAddresses {
			s.revision = revision(original.TargetNodeAddresses)
		}
	}
	i := slices.IndexFunc(others, func(other sighting) bool { return other.target == s.target })
	if i < 0 {
		return append(others, s)
	}
	twin := &others[i]
	twin.originals = append(twin.originals, original)
	if twin.revision != s.revision {
		twin.revision = outdated
	}
	return others
}

// azureSeparator stands between the Node and the range in the name of a
// dual-stack route.
const azureSeparator = "____"

// namedAfterTarget reports whether the cloud names the route after its Node, as
// Azure does. The target is then read from the name, whatever address the route
// holds, and a second create overwrites the route.
func (s sighting) namedAfterTarget() bool {
	if s.target == "" || len(s.originals) == 0 {
		return false
	}
	name, _, _ := strings.Cut(s.originals[0].Name, azureSeparator)
	return name == string(s.target)
}
