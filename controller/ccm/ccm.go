// Package ccm puts routepace's route controller into a cloud-controller-manager
// that is built with k8s.io/cloud-provider/app. Importing it registers nothing.
package ccm

import (
	"context"
	"maps"
	"time"

	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/internal/launch"
	"github.com/routepace/routepace/internal/setup"
)

// Embed returns a copy of constructors in which routepace is the
// node-route-controller, and adds the --route-* flags to flags. Give both to
// [app.NewCloudControllerManagerCommand].
//
// If the host's provider is named "gce", routepace talks to Compute Engine
// itself, with the host's --cloud-config. With any other provider it calls that
// provider's [cloudprovider.Routes].
//
// A bad flag or cloud config ends the process at its start, on every replica.
func Embed(constructors map[string]app.ControllerInitFuncConstructor, flags *cliflag.NamedFlagSets) map[string]app.ControllerInitFuncConstructor {
	return EmbedWith(constructors, flags, Options{})
}

// Options tells routepace what only the host knows of its provider's
// [cloudprovider.Routes]. No field is required, and none applies to "gce".
type Options struct {
	// SortError returns the kind of an error that the provider has returned, which
	// decides whether one route backs off or all writes do. For "" the error is
	// [cloud.Busy] if it reports a conflict or a lock, and else [cloud.Transient].
	// It may be called concurrently.
	SortError func(error) cloud.Kind
	// ListLag is how long ListRoutes may take to show a change. Zero means 70 s,
	// which covers a cache that lives for a minute.
	ListLag time.Duration
}

// EmbedWith is [Embed] with options.
func EmbedWith(constructors map[string]app.ControllerInitFuncConstructor, flags *cliflag.NamedFlagSets, options Options) map[string]app.ControllerInitFuncConstructor {
	settings := setup.Defaults()
	settings.AddFlags(flags.FlagSet("route controller"))

	embedded := make(map[string]app.ControllerInitFuncConstructor, len(constructors)+1)
	maps.Copy(embedded, constructors)
	embedded[names.NodeRouteController] = app.ControllerInitFuncConstructor{
		InitContext: app.ControllerInitContext{ClientName: launch.ClientName},
		Constructor: func(_ app.ControllerInitContext, completed *config.CompletedConfig, provider cloudprovider.Interface) app.InitFunc {
			h := host{config: completed, provider: provider, settings: settings, options: options}
			// Constructors run on every replica, but cannot return an error.
			if err := h.check(context.Background()); err != nil {
				exit(err, "The route controller's configuration is invalid")
			}
			return h.start
		},
	}
	return embedded
}
