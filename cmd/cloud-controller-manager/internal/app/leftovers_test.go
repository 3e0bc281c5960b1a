package app

import (
	"strings"
	"testing"
)

func TestStocksCommandLinesAreTakenAndTheRestIsNamed(t *testing.T) {
	const nodes = "initializing Nodes, removing the Nodes of deleted VMs"
	for name, test := range map[string]struct{ args, ignored, jobs, disabledBy string }{
		"ours alone": {args: "--kube-api-qps=50"},
		"the framework's idle flags": {
			args:    "--webhook-secure-port=0 --min-resync-period=1h",
			ignored: "--min-resync-period --webhook-secure-port",
		},
		"kOps": {
			args: "--allocate-node-cidrs=true --cidr-allocator-type=CloudAllocator --cluster-name=minimal-example-com --controllers=* " +
				"--leader-elect=true --v=2 --use-service-account-credentials=true --cloud-config=/etc/kubernetes/cloud.config",
			ignored: "--allocate-node-cidrs --cidr-allocator-type",
			jobs:    nodes + ", allocating pod ranges, load balancers",
		},
		"kOps with IPv6": {
			args:       "--cluster-cidr= --allocate-node-cidrs=true --controllers=*,-node-ipam-controller,-node-route-controller",
			ignored:    "--allocate-node-cidrs --controllers=-node-ipam-controller",
			jobs:       nodes + ", load balancers",
			disabledBy: "--controllers",
		},
		"kube-up": {
			args:    "--v=4 --secure-port=10258 --concurrent-node-syncs=10 --allocate-node-cidrs=true --controllers=*,-gkenetworkparamset",
			ignored: "--allocate-node-cidrs --concurrent-node-syncs --controllers=-gkenetworkparamset",
			jobs:    nodes + ", allocating pod ranges, load balancers",
		},
		"ranges, with values apart": {
			args:    "--service-cluster-ip-range 10.0.0.0/24,fd00::/108 --node-cidr-mask-size-ipv4 24 --node-cidr-mask-size-ipv6=112",
			ignored: "--node-cidr-mask-size-ipv4 --node-cidr-mask-size-ipv6 --service-cluster-ip-range",
			jobs:    "allocating pod ranges",
		},
		"GKE's": {
			args:    "--controllers=route,gke-service,-service --enable-multi-project --enable-rbs-default-l4-netlb --enable-gke-tenant-controller=true",
			ignored: "--enable-gke-tenant-controller --enable-multi-project --enable-rbs-default-l4-netlb --controllers=gke-service --controllers=-service",
			jobs:    "GKE's load balancers, GKE's tenants",
		},
		"switched off": {
			args:    "--allocate-node-cidrs=false --enable-l4-deny-firewall=false --controllers=route,-gke-service,-gke-tenant",
			ignored: "--allocate-node-cidrs --enable-l4-deny-firewall --controllers=-gke-service --controllers=-gke-tenant",
		},
		"a newer stock's": {
			args:    "--enable-l4-something-new --enable-multi-things=false --feature-gates=SomethingNew=true,ContextualLogging=true",
			ignored: "--enable-l4-something-new --enable-multi-things --feature-gates=SomethingNew",
			jobs:    "load balancers",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := parse(t, test.args)
			if err := o.validate(); err != nil {
				t.Fatal(err)
			}
			left := o.leftToStock()
			if got := strings.Join(left.ignored, " "); got != test.ignored {
				t.Errorf("ignored %q, want %q", got, test.ignored)
			}
			if got := strings.Join(left.jobs, ", "); got != test.jobs {
				t.Errorf("left %q to stock, want %q", got, test.jobs)
			}
			if got := o.disabledBy(); got != test.disabledBy {
				t.Errorf("disabled by %q, want %q", got, test.disabledBy)
			}
		})
	}
}

func TestWhatStockWouldRefuseIsRefused(t *testing.T) {
	for _, arg := range []string{
		"--enable-leader-elect", "--route-write-qbs=1", "--node-cidr-mask-size=wide", "--enable-l4-lb-annotations=perhaps",
		"--feature-gates=SomethingNew", "--feature-gates=ContextualLogging=perhaps",
	} {
		fs := allFlags(newOptions(arg))
		fs.SetOutput(t.Output())
		flag, _, _ := strings.Cut(arg, "=")
		if err := fs.Parse([]string{arg}); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: got %v, want an error that names %s", arg, err, flag)
		}
	}
}
