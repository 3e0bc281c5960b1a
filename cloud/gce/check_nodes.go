package gce

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/internal/printable"
)

func (e *examination) checkNodeRanges() []cloud.Finding {
	if len(e.cluster.Nodes) == 0 && len(e.cluster.Unmanaged) > 0 {
		return []cloud.Finding{{
			Health:  cloud.Failed,
			Message: "no Node is routed: each is outside --route-node-selector, has another cloud's provider ID, or has a distribution's and no VM here",
			Remedy:  "check the selector, project-id and network-name in --cloud-config, and: kubectl get nodes -o custom-columns=NAME:.metadata.name,ID:.spec.providerID",
		}}
	}
	bare := culprits{health: cloud.Warned, fault: "Nodes without a pod range to route"}
	for _, node := range e.cluster.Nodes {
		if len(node.Ranges) == 0 {
			bare.add(node.Name, node.Name, "whatever allocates ranges needs --allocate-node-cidrs and room in its --cluster-cidr: "+
				"kubectl get events -A --field-selector reason=CIDRNotAvailable")
		}
	}
	// A few may have just joined. If none has a range, nothing is allocating them.
	if len(bare.cases) == len(e.cluster.Nodes) {
		bare.health = cloud.Failed
	}
	return orPassed(checkPassed("every Node has a pod range (%d in all)", len(e.cluster.Nodes)), &bare)
}

func liesInside(inner, outer netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func (e *examination) inClusterCIDR(podRange netip.Prefix) bool {
	return slices.ContainsFunc(e.cluster.CIDRs, func(cidr netip.Prefix) bool { return liesInside(podRange, cidr) })
}

func (e *examination) checkClusterCIDR() []cloud.Finding {
	if len(e.cluster.CIDRs) == 0 {
		return checkSkipped("--cluster-cidr is not known")
	}
	outside := culprits{health: cloud.Warned, fault: "pod ranges outside --cluster-cidr, whose routes may outlive their Nodes"}
	for _, node := range e.cluster.Nodes {
		for _, podRange := range node.Ranges {
			if !e.inClusterCIDR(podRange) {
				outside.add(node.Name, fmt.Sprintf("%s (%s)", podRange, node.Name), "set --cluster-cidr to the range that pod ranges are allocated from")
			}
		}
	}
	return orPassed(checkPassed("every pod range lies inside --cluster-cidr"), &outside)
}

func (e *examination) checkSubnets() []cloud.Finding {
	subnets := e.subnets
	if e.subnetsErr != nil {
		subnets = e.routes.local
	}
	const remedy = "allocate pod ranges from a --cluster-cidr that no subnet uses"
	list := fmt.Sprintf(": gcloud compute networks subnets list --network %s --project %s", e.site.Network, e.site.NetworkProject)
	inside := culprits{health: cloud.Failed, fault: "pod ranges inside a subnet, where no route may lead"}
	around := culprits{health: cloud.Failed, fault: "pod ranges that lose addresses to a subnet"}
	cluster := culprits{health: cloud.Warned, fault: "the cluster CIDR overlaps subnets"}
	for _, subnet := range slices.Concat(subnets, e.routes.peered) {
		if slices.ContainsFunc(e.cluster.CIDRs, subnet.cidr.Overlaps) {
			cluster.add("", fmt.Sprintf("%s (%s)", subnet.cidr, subnet.label), remedy+list)
		}
		for _, node := range e.cluster.Nodes {
			for _, podRange := range node.Ranges {
				fault := &around
				if liesInside(podRange, subnet.cidr) {
					fault = &inside
				}
				if podRange.Overlaps(subnet.cidr) {
					fault.add(node.Name, fmt.Sprintf("%s (%s is %s)", podRange, subnet.label, subnet.cidr), remedy+", and register the Node again"+list)
				}
			}
		}
	}
	return orPassed(orPassed(checkPassed("no subnet overlaps the cluster's ranges"), &cluster), &inside, &around)
}

// errCannotTell means that the list of VMs says nothing about a Node.
var errCannotTell = errors.New("the Node's VM is not among those that could be listed")

// identify finds a Node's VM as the controller would. If that rests on VMs that
// were not listed, it fails with errCannotTell and keeps the Node's own word.
func (e *examination) identify(node cloud.Node) (instance, cloud.Found) {
	vm, found := e.site.identify(node, func(project, _ string) inventory {
		if e.vmsErr != nil || !e.site.isClusterProject(project) {
			return inventory{doubt: errCannotTell}
		}
		return e.vms
	})
	if errors.Is(found.Err, errPartialList) || errors.Is(found.Err, errCannotTell) {
		found.Err = errCannotTell
		found.Target, _ = e.target(node) // zero if the Node does not say
	}
	return vm, found
}

// vmState is what is known of a Node's VM.
type vmState struct {
	node    string
	path    resourcePath
	warning cloud.Warning
	// err says why there is no VM.
	err error
	// misdescribed says what the Node has got wrong about its VM.
	misdescribed string
}

// vmStates judges each Node that has a range by the list of VMs, or failing that
// by the warnings on its routes. It counts those that neither says anything about.
func (e *examination) vmStates() (states []vmState, unknown int) {
	routesFor := map[netip.Prefix][]cloud.Route{}
	for _, route := range e.routes.ours {
		routesFor[route.Range] = append(routesFor[route.Range], route)
	}
	for _, node := range e.cluster.Nodes {
		if len(node.Ranges) == 0 {
			continue
		}
		vm, found := e.identify(node.Node)
		state, known := vmState{node: node.Name, path: vm.path, err: found.Err, misdescribed: found.Warning}, true
		switch {
		case errors.Is(found.Err, errCannotTell):
			state, known = stateByRoutes(node, found.Target, routesFor)
		case errors.Is(found.Err, cloud.ErrForeignNode):
		case vm.path.name != "":
			state.warning = vm.warningFor(node.Ranges)
		default:
			state.warning = cloud.VMGone
		}
		if known {
			states = append(states, state)
		} else {
			unknown++
		}
	}
	return states, unknown
}

func (vm instance) warningFor(ranges []netip.Prefix) cloud.Warning {
	needsIPv6 := slices.ContainsFunc(ranges, func(podRange netip.Prefix) bool { return podRange.Addr().Is6() })
	switch {
	case !vm.running:
		return cloud.VMStopped
	case !vm.onNetwork, needsIPv6 && !slices.ContainsFunc(vm.addresses, netip.Addr.Is6):
		return cloud.VMOffNetwork
	case !vm.canForward:
		return cloud.VMCannotForward
	}
	return ""
}

func stateByRoutes(node cloud.ClusterNode, target cloud.Target, routesFor map[netip.Prefix][]cloud.Route) (state vmState, known bool) {
	state.node = node.Name
	state.path, _ = parseProviderID(node.ProviderID) // without one, no route leads to the target
	for _, podRange := range node.Ranges {
		for _, route := range routesFor[podRange] {
			if target.ReachedBy(route.NextHop) && state.warning == "" {
				state.warning, known = route.Warning, true
			}
		}
	}
	return state, known
}

// gcloudArguments names a VM to gcloud compute instances.
func (r resourcePath) gcloudArguments() string {
	return fmt.Sprintf("%s --zone %s --project %s", printable.Word(r.name), printable.Word(tidy(r.zone)), printable.Word(r.project))
}

// vmsPassed words a pass that may not cover every Node.
func vmsPassed(what string, known, unknown int) []cloud.Finding {
	switch {
	case unknown == 0:
		return checkPassed("every Node's VM %s", what)
	case known == 0:
		return checkSkipped("the Nodes' VMs could not be listed")
	}
	return checkPassed("every Node's VM %s, but for %d that could not be listed", what, unknown)
}

func (e *examination) checkNodeVMs() []cloud.Finding {
	gone := culprits{health: cloud.Failed, fault: "Nodes without a VM"}
	stopped := culprits{health: cloud.Failed, fault: "Nodes whose VM is not running"}
	off := culprits{health: cloud.Failed, fault: "Nodes whose VM has no address of their pod range's IP family on network " + e.site.Network}
	alien := culprits{health: cloud.Warned, fault: "Nodes that are left alone"}
	wrong := culprits{health: cloud.Warned, fault: "Nodes that are wrong about their VM"}
	states, unknown := e.vmStates()
	for _, s := range states {
		if errors.Is(s.err, cloud.ErrForeignNode) {
			alien.add(s.node, fmt.Sprintf("%s (%v)", s.node, s.err), "if they do run on Compute Engine, check project-id and network-name in --cloud-config, and name each Node after its VM")
		}
		if s.misdescribed != "" {
			wrong.add(s.node, fmt.Sprintf("%s (%s)", s.node, s.misdescribed), "correct the kubelet's --provider-id or --node-ip, and register the Node again")
		}
		switch s.warning {
		case cloud.VMGone:
			example := s.node
			if s.err != nil {
				example += " (" + cloud.AsError(s.err).Message + ")"
			}
			gone.add(s.node, example, "register the Node with a correct spec.providerID or, if its VM is gone, delete it, as in: kubectl delete node "+printable.Word(s.node))
		case cloud.VMStopped:
			stopped.add(s.node, s.node, "start the VM, as in: gcloud compute instances start "+s.path.gcloudArguments())
		case cloud.VMOffNetwork:
			off.add(s.node, s.node, "check the network's name, --route-ip-families and the VM's interfaces, as in: gcloud compute instances describe "+s.path.gcloudArguments())
		case cloud.VMCannotForward:
		}
	}
	if len(alien.cases) == len(states)+unknown {
		alien.health, alien.fault = cloud.Failed, "no Node can be routed, since none has a VM here"
	}
	return orPassed(vmsPassed("runs on the network", len(states), unknown), &gone, &stopped, &off, &alien, &wrong)
}

func (e *examination) checkForwarding() []cloud.Finding {
	deaf := culprits{health: cloud.Failed, fault: "Nodes whose VM cannot forward packets"}
	states, unknown := e.vmStates()
	for _, s := range states {
		if s.warning == cloud.VMCannotForward {
			deaf.add(s.node, s.node, fmt.Sprintf("create VMs with --can-ip-forward, or set canIpForward: true, as in: "+
				"gcloud compute instances export %[1]s --destination vm.yaml; edit vm.yaml; "+
				"gcloud compute instances update-from-file %[1]s --source vm.yaml --most-disruptive-allowed-action REFRESH", s.path.gcloudArguments()))
		}
	}
	return orPassed(vmsPassed("that runs can forward packets", len(states), unknown), &deaf)
}
