package ccm

import (
	"context"
	"errors"
	"fmt"
	"io"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/fake"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
)

const (
	// hostEnv turns the test binary into a cloud-controller-manager.
	hostEnv = "ROUTEPACE_TEST_HOST"
	// refusedNode is a Node for which the host's provider creates no route.
	refusedNode = "refused"
)

func runHost() int {
	for _, name := range []string{"fake", "routeless", gceName} {
		// This is fatal if the name is taken.
		cloudprovider.RegisterCloudProvider(name, func(io.Reader) (cloudprovider.Interface, error) {
			return &hostCloud{Cloud: &fake.Cloud{
				Provider: name, DisableRoutes: name == "routeless", RouteMap: map[string]*fake.Route{},
				EnableInstancesV2: true, ExistsByProviderID: true, OverrideInstanceMetadata: describeInstance,
			}}, nil
		})
	}
	// The stock GCP provider registers these when it is imported.
	labels := []string{"request", "region", "zone", "version"}
	legacyregistry.MustRegister(
		metrics.NewHistogramVec(&metrics.HistogramOpts{Name: "cloudprovider_gce_api_request_duration_seconds", Help: "The host's."}, labels),
		metrics.NewCounterVec(&metrics.CounterOpts{Name: "cloudprovider_gce_api_request_errors", Help: "The host's."}, labels),
	)

	opts, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Exit(err)
	}
	newCloud := func(completed *config.CompletedConfig) cloudprovider.Interface {
		provider, err := cloudprovider.InitCloudProvider(completed.ComponentConfig.KubeCloudShared.CloudProvider.Name, "")
		if err != nil {
			klog.Exit(err)
		}
		return provider
	}
	var flags cliflag.NamedFlagSets
	controllers := Embed(app.DefaultInitFuncConstructors, &flags)
	return cli.Run(app.NewCloudControllerManagerCommand(opts, newCloud, controllers, names.CCMControllerAliases(), flags, wait.NeverStop))
}

func describeInstance(_ context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	return &cloudprovider.InstanceMetadata{ProviderID: "fake://" + node.Name, NodeAddresses: node.Status.Addresses}, nil
}

// hostCloud is the fake provider. It prints its writes, and what its informer holds.
type hostCloud struct {
	*fake.Cloud
	initialized bool
}

func (c *hostCloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {
	c.initialized = true
}

func (c *hostCloud) SetInformers(factory informers.SharedInformerFactory) {
	_, err := factory.Core().V1().Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		node := object.(*v1.Node)
		fmt.Printf("host: cached %s with %d images\n", node.Name, len(node.Status.Images))
	}})
	if err != nil {
		klog.Exit(err)
	}
}

func (c *hostCloud) Routes() (cloudprovider.Routes, bool) {
	if !c.initialized {
		panic("Routes was called before Initialize")
	}
	return c, !c.DisableRoutes
}

func (c *hostCloud) CreateRoute(ctx context.Context, cluster, hint string, route *cloudprovider.Route) error {
	if route.TargetNode == refusedNode {
		return errors.New("the provider says no")
	}
	err := c.Cloud.CreateRoute(ctx, cluster, hint, route)
	fmt.Println("host: create", cluster, hint, route.DestinationCIDR, route.TargetNode, err)
	return err
}

func (c *hostCloud) DeleteRoute(ctx context.Context, cluster string, route *cloudprovider.Route) error {
	err := c.Cloud.DeleteRoute(ctx, cluster, route)
	fmt.Println("host: delete", route.Name, err)
	return err
}
