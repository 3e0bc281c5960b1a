// Command aws is the AWS cloud-controller-manager, with its own provider and
// controllers, and routepace as its route controller.
package main

import (
	"maps"
	"os"

	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider-aws/pkg/controllers/tagging"
	awsv1 "k8s.io/cloud-provider-aws/pkg/providers/v1"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // as in the real one, where they must not collide with ours
	_ "k8s.io/component-base/metrics/prometheus/version"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/controller/ccm"
)

func main() { os.Exit(run(true)) }

// run has stock's route controller unless embed is set, so that a test can go from
// one to the other.
func run(embed bool) int {
	opts, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Exitf("Could not set up the options: %v", err)
	}

	var flags cliflag.NamedFlagSets
	controllers := maps.Clone(app.DefaultInitFuncConstructors)
	if embed {
		controllers = ccm.Embed(controllers, &flags)
	}

	var tagger tagging.ControllerWrapper
	tagger.Options.AddFlags(flags.FlagSet("tagging controller"))
	controllers[tagging.TaggingControllerKey] = app.ControllerInitFuncConstructor{
		InitContext: app.ControllerInitContext{ClientName: tagging.TaggingControllerClientName},
		Constructor: tagger.StartTaggingControllerWrapper,
	}
	app.ControllersDisabledByDefault.Insert(tagging.TaggingControllerKey)

	return cli.Run(app.NewCloudControllerManagerCommand(opts, newCloud, controllers, names.CCMControllerAliases(), flags, wait.NeverStop))
}

func newCloud(completed *config.CompletedConfig) cloudprovider.Interface {
	provider, err := cloudprovider.InitCloudProvider(awsv1.ProviderName, completed.ComponentConfig.KubeCloudShared.CloudProvider.CloudConfigFile)
	if err != nil {
		klog.Exitf("Could not set up the provider: %v", err)
	}
	return provider
}
