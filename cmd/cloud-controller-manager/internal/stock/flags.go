package stock

import (
	"strings"

	"github.com/spf13/pflag"
)

// The flags that kubernetes/cloud-provider-gcp adds, or once added, to the framework's.
var (
	switches = []string{
		"enable-discrete-port-forwarding", "enable-dynamic-pod-ip-controller", "enable-gke-service-controller", "enable-gke-tenant-controller",
		"enable-l4-deny-firewall", "enable-l4-deny-firewall-rollback-cleanup", "enable-l4-lb-annotations",
		"enable-multi-networking", "enable-multi-project", "enable-multi-subnet-cluster", "enable-node-network-config",
		"enable-rbs-default-l4-netlb", "populate-node-network-config",
	}
	sizes = []string{"node-cidr-mask-size", "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6"}
	texts = []string{
		"cloud-provider-gce-l7lb-src-cidrs", "cloud-provider-gce-lb-src-cidrs",
		"override-l4-ilb-health-check-src-cidrs", "override-l4-netlb-health-check-src-cidrs", "service-cluster-ip-range",
	}
	// families are the beginnings of switches to which most of its releases add one.
	families = []string{"enable-l4-", "enable-multi-", "enable-gke-"}
)

// AddProviderFlags adds the GCP provider's own flags, and whichever newer members
// of their families args holds. Nothing reads their values.
func AddProviderFlags(fs *pflag.FlagSet, args []string) {
	for _, name := range switches {
		fs.Bool(name, false, "")
	}
	for _, name := range sizes {
		fs.Int32(name, 0, "")
	}
	for _, name := range texts {
		fs.String(name, "", "")
	}
	for _, arg := range args {
		name, isFlag := strings.CutPrefix(arg, "--")
		name, _, _ = strings.Cut(strings.ReplaceAll(name, "_", "-"), "=")
		if isFlag && hasAnyPrefix(name, families) && fs.Lookup(name) == nil {
			fs.Bool(name, false, "")
		}
	}
}
