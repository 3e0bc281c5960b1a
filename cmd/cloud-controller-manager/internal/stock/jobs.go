// Package stock reads the parts of the stock cloud-controller-manager's command
// line that concern other controllers than ours, so that a line written for it
// works here and the operator learns what was left undone.
package stock

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/cloud-provider/names"
)

// A job is work that stock does and we do not.
type job struct {
	what string
	// controllers are the names and aliases, in --controllers, of those that do it.
	controllers []string
	// starred says that '*' alone is enough to have it done.
	starred bool
	// flags are the beginnings of the names of the flags that ask for it or tune it.
	flags []string
}

// jobs follows k8s.io/cloud-provider and kubernetes/cloud-provider-gcp.
var jobs = []job{
	{
		what:        "initializing Nodes",
		controllers: []string{names.CloudNodeController, "cloud-node"},
		starred:     true,
		flags:       []string{"concurrent-node-syncs", "concurrent-node-status-updates", "node-status-update-frequency"},
	},
	{
		what:        "removing the Nodes of deleted VMs",
		controllers: []string{names.CloudNodeLifecycleController, "cloud-node-lifecycle"},
		starred:     true,
		flags:       []string{"concurrent-node-lifecycle-syncs", "node-monitor-period"},
	},
	{
		what:        "allocating pod ranges",
		controllers: []string{"node-ipam-controller", "nodeipam"},
		flags:       []string{"allocate-node-cidrs", "node-cidr-mask-size", "enable-multi-subnet-", "enable-node-network-config"},
	},
	{
		what:        "load balancers",
		controllers: []string{names.ServiceLBController, "service"},
		starred:     true,
		flags:       []string{"concurrent-service-syncs", "enable-l4-", "override-l4-", "enable-rbs-", "enable-discrete-port-forwarding", "cloud-provider-gce-"},
	},
	{
		what:        "GKE's load balancers",
		controllers: []string{"gke-service-lb-controller", "gke-service"},
		flags:       []string{"enable-gke-service-controller"},
	},
	{
		what:        "GKE's additional networks",
		controllers: []string{"gkenetworkparamset"},
		flags:       []string{"enable-multi-networking"},
	},
	{
		what:        "GKE's tenants",
		controllers: []string{"gke-tenant-controller-manager", "gke-tenant"},
		flags:       []string{"enable-gke-tenant-controller"},
	},
	{
		what:  "GKE's dynamic pod addresses",
		flags: []string{"enable-dynamic-pod-ip-controller", "populate-node-network-config"},
	},
}

// HasController reports whether name is one of stock's other controllers.
func HasController(name string) bool {
	return slices.ContainsFunc(jobs, func(j job) bool { return slices.Contains(j.controllers, name) })
}

// Jobs returns the work that a command line asks for and only stock does. It
// takes the items of --controllers, if that was given, and the ignored flags.
func Jobs(controllers []string, given []*pflag.Flag) (asked []string) {
	for _, j := range jobs {
		if j.askedBy(controllers, given) {
			asked = append(asked, j.what)
		}
	}
	return asked
}

func (j job) askedBy(controllers []string, given []*pflag.Flag) bool {
	// As in stock, the first mention of a controller decides.
	for _, item := range controllers {
		if name, excluded := strings.CutPrefix(item, "-"); slices.Contains(j.controllers, name) {
			return !excluded
		}
	}
	return j.starred && slices.Contains(controllers, "*") || slices.ContainsFunc(given, func(flag *pflag.Flag) bool {
		return hasAnyPrefix(flag.Name, j.flags) && flag.Value.String() != "false"
	})
}

func hasAnyPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
