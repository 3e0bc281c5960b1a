// Package app is the cloud-controller-manager command: the options of
// k8s.io/cloud-provider around a run loop of our own. The framework's loop gives
// up on the API server after 10 s, has no readiness probe, ignores signals and
// never releases its lease.
package app

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	logsapi "k8s.io/component-base/logs/api/v1"
	metricsfeatures "k8s.io/component-base/metrics/features"
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/internal/release"
)

const commandName = "cloud-controller-manager"

// The gates must be known before the first flag set is built.
func init() {
	utilruntime.Must(logsapi.AddFeatureGates(utilfeature.DefaultMutableFeatureGate))
	utilruntime.Must(metricsfeatures.AddFeatureGates(utilfeature.DefaultMutableFeatureGate))
}

// Flags returns the command's flags, with their defaults, in the sections of its help.
func Flags() cliflag.NamedFlagSets {
	return newOptions().sections
}

// NewCommand returns the command, with its arguments. Nothing starts until it is executed.
func NewCommand(args []string) *cobra.Command {
	o := newOptions(args...)
	cmd := &cobra.Command{
		Use: commandName,
		Long: `routepace gives every Node a Compute Engine route for its pod range, as fast as
the cloud allows and within a budget of API calls. It runs no other controller:
keep the stock cloud-controller-manager, with --configure-cloud-routes=false.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Lookup("version").Value.String() == string(verflag.VersionTrue) {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), "routepace", release.Version()) // verflag would say "Kubernetes"
				return err
			}
			verflag.PrintAndExitIfRequested()
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal kills

			if err := o.applyLogging(); err != nil {
				return err
			}
			cliflag.PrintFlags(cmd.Flags())
			if err := o.validate(); err != nil {
				return err
			}
			tuneGC()
			return run(klog.NewContext(ctx, klog.Background()), o)
		},
	}
	cmd.SetArgs(args)
	for _, name := range o.sections.Order {
		cmd.Flags().AddFlagSet(o.sections.FlagSet(name))
	}
	columns, _, _ := term.TerminalSize(cmd.OutOrStdout()) // 0, which means no wrapping, off a terminal
	cliflag.SetUsageAndHelpFunc(cmd, o.sections, columns)
	// Without this, a hundred flags' usage would bury the one line that matters.
	cmd.SilenceUsage = true
	return cmd
}
