package gce

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	compute "google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/routepace/routepace/cloud"
)

const instanceFields = "nextPageToken,unreachables," +
	"items/*/instances(name,zone,status,canIpForward,networkInterfaces(network,networkIP,ipv6Address))"

// instance is a VM of the cluster's project.
type instance struct {
	path       resourcePath
	running    bool
	canForward bool
	onNetwork  bool
	// addresses holds those on our network, and elsewhere those on any other.
	addresses, elsewhere []netip.Addr
}

// inventory is a list of VMs by name. One name can be in several zones.
type inventory struct {
	byName map[string][]instance
	// partial is set if some zone did not answer: absence then proves nothing.
	partial bool
}

// listInstances reads the VMs of one name in all zones, or all VMs if name is "".
func (p *Provider) listInstances(ctx context.Context, name string, into *inventory) error {
	s := p.site.Load()
	if into.byName == nil {
		into.byName = map[string][]instance{}
	}
	// Older versions of the API fail the whole list for one unreachable zone unless
	// asked not to. Newer ones have dropped the parameter, and their client its method.
	var partial []googleapi.CallOption
	if !p.partialByDefault.Load() {
		partial = append(partial, googleapi.QueryParameter("returnPartialSuccess", "true"))
	}
	pages := 0
	err := eachPage(instancesList, func(token string) (string, error) {
		page, err := call(ctx, p, instancesList, nil, func(ctx context.Context) (*compute.InstanceAggregatedList, error) {
			list := p.service.Instances.AggregatedList(s.Project).MaxResults(pageSize).Fields(instanceFields)
			if name != "" {
				list.Filter("name eq " + regexp.QuoteMeta(name))
			}
			if token != "" {
				list.PageToken(token)
			}
			return list.Context(ctx).Do(partial...)
		})
		if err != nil {
			return "", err
		}
		pages++
		into.partial = into.partial || len(page.Unreachables) > 0
		for scope, scoped := range page.Items {
			for _, wire := range scoped.Instances {
				if wire != nil {
					into.add(s.instance(scope, wire))
				}
			}
		}
		return page.NextPageToken, nil
	})
	if cloud.KindOf(err) == cloud.Invalid && strings.Contains(err.Error(), "returnPartialSuccess") && !p.partialByDefault.Swap(true) {
		return p.listInstances(ctx, name, into)
	}
	if err == nil && name == "" {
		p.instancePages.Store(int64(pages))
	}
	return err
}

// add ignores a VM that shifting pages have shown twice.
func (i *inventory) add(vm instance) {
	if !slices.ContainsFunc(i.byName[vm.path.name], func(other instance) bool { return other.path == vm.path }) {
		i.byName[vm.path.name] = append(i.byName[vm.path.name], vm)
	}
}

func (s *site) instance(scope string, wire *compute.Instance) instance {
	vm := instance{
		path:       resourcePath{project: s.Project, zone: parsePath(scope).name, collection: "instances", name: wire.Name},
		running:    wire.Status == "RUNNING",
		canForward: wire.CanIpForward,
	}
	for _, nic := range wire.NetworkInterfaces {
		if nic == nil {
			continue
		}
		addresses := &vm.elsewhere
		if s.isNetwork(nic.Network) {
			vm.onNetwork, addresses = true, &vm.addresses
		}
		for _, text := range []string{nic.NetworkIP, nic.Ipv6Address} {
			if address, err := netip.ParseAddr(text); err == nil {
				*addresses = append(*addresses, address)
			}
		}
	}
	return vm
}

// vmName returns the short name of a Node, which is what its VM is called.
func vmName(node cloud.Node) string {
	name, _, _ := strings.Cut(node.Name, ".")
	return name
}

// FindVMs implements [cloud.VMFinder].
func (p *Provider) FindVMs(ctx context.Context, nodes []cloud.Node) ([]cloud.Found, error) {
	var names []string
	for _, node := range nodes {
		// A name that no VM can have never goes into a filter.
		if name := vmName(node); resourceNamePattern.MatchString(name) {
			names = append(names, name)
		}
	}
	if int64(len(names)) > max(p.instancePages.Load(), 1) {
		names = []string{""} // the whole list is cheaper
	}
	var vms inventory
	for _, name := range names {
		if err := p.listInstances(ctx, name, &vms); err != nil {
			return nil, err
		}
	}
	found := make([]cloud.Found, len(nodes))
	for i, node := range nodes {
		found[i].Target, found[i].Err = p.site.Load().match(node, vms)
	}
	return found, nil
}

// match picks the one VM that has the Node's name, is on our network and agrees
// with the Node's internal addresses, if it has any.
func (s *site) match(node cloud.Node, vms inventory) (cloud.Target, error) {
	name, ips := vmName(node), node.InternalIPs()
	named := vms.byName[name]
	matches := slices.DeleteFunc(slices.Clone(named), func(vm instance) bool {
		return !vm.onNetwork || len(ips) > 0 && !slices.ContainsFunc(ips, vm.has)
	})
	failure := &cloud.Error{Kind: cloud.NoVM, Remedy: "set the Node's spec.providerID, or delete the Node if its VM is gone"}
	switch {
	case len(matches) == 1 && (len(ips) > 0 || !vms.partial):
		target := cloud.Target{Addresses: matches[0].addresses}
		if s.isNetworkProject(s.Project) {
			target.VM = matches[0].path.vm()
		}
		return target, nil
	case len(matches) > 1:
		failure.Kind = cloud.Invalid
		failure.Message = fmt.Sprintf("%d VMs on network %s are named %q", len(matches), s.Network, name)
	case vms.partial:
		return cloud.Target{}, errPartialList()
	case len(named) > 0:
		failure.Message = fmt.Sprintf("no VM named %q is on network %s with the Node's InternalIP", name, s.Network)
	default:
		failure.Message = fmt.Sprintf("project %s has no VM named %q", s.Project, name)
	}
	return cloud.Target{}, failure
}

func (vm instance) has(address netip.Addr) bool {
	return slices.Contains(vm.addresses, address) || slices.Contains(vm.elsewhere, address)
}

func errPartialList() error {
	return &cloud.Error{Kind: cloud.Transient, Message: instancesList.name + ": some zones did not answer"}
}

// LiveHops implements [cloud.VMFinder].
func (p *Provider) LiveHops(ctx context.Context, routes []cloud.Route) (map[cloud.NextHop]bool, error) {
	var vms inventory
	if err := p.listInstances(ctx, "", &vms); err != nil {
		return nil, err
	}
	if vms.partial {
		return nil, errPartialList()
	}
	existing := map[cloud.NextHop]bool{}
	for _, named := range vms.byName {
		for _, vm := range named {
			existing[cloud.NextHop{VM: vm.path.vm()}] = true
			for _, address := range vm.addresses {
				existing[cloud.NextHop{Address: address}] = true
			}
		}
	}
	// Under Shared VPC a route to a VM by name leads into the network's project,
	// which we have not listed.
	s := p.site.Load()
	shared := !s.isNetworkProject(s.Project)
	live := make(map[cloud.NextHop]bool, len(routes))
	for _, route := range routes {
		hop := route.NextHop
		live[hop] = existing[hop] || shared && hop.VM != ""
	}
	return live, nil
}
