// Command custom-ccm is a cloud-controller-manager with routepace as its route
// controller. Its cloud keeps routes in memory, but it does set the conditions
// of real Nodes, so point it at a scratch cluster:
//
//	go run ./examples/custom-ccm --kubeconfig=FILE --cloud-provider=example \
//		--cluster-cidr=10.244.0.0/16 --controllers=route --leader-elect=false --secure-port=0
package main

import (
	"os"

	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/fake"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/controller/ccm"
)

func main() {
	opts, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Exitf("Could not set up the options: %v", err)
	}

	var flags cliflag.NamedFlagSets
	controllers := ccm.Embed(app.DefaultInitFuncConstructors, &flags)

	command := app.NewCloudControllerManagerCommand(opts, newCloud, controllers, names.CCMControllerAliases(), flags, wait.NeverStop)
	os.Exit(cli.Run(command))
}

// newCloud is where a real one calls cloudprovider.InitCloudProvider.
func newCloud(*config.CompletedConfig) cloudprovider.Interface {
	return &fake.Cloud{Provider: "example", RouteMap: map[string]*fake.Route{}, DisableInstances: true, DisableLoadBalancers: true}
}
