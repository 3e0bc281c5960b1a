package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/routepace/routepace/controller/plan"
)

func (a *app) addFlags(root *cobra.Command) {
	fs := root.PersistentFlags()
	fs.StringVar(&a.settings.ClusterName, "cluster-name", a.settings.ClusterName, "The controller's --cluster-name, which starts the name of each route.")
	fs.StringVar(&a.settings.ClusterCIDR, "cluster-cidr", "", "The controller's --cluster-cidr: one CIDR, or one of each IP family. Required by plan and cleanup.")
	fs.StringVar(&a.kubeconfig, "kubeconfig", "", "The kubeconfig file. The default is $KUBECONFIG, or ~/.kube/config.")
	fs.StringVar(&a.kubeContext, "context", "", "The kubeconfig context to use.")
	fs.BoolVar(&a.election.LeaderElect, "leader-elect", true, "Whether a controller should be holding the Lease. Give false before it is installed.")
	fs.StringVar(&a.election.ResourceName, "leader-elect-resource-name", "routepace", "The name of the controller's Lease.")
	fs.StringVar(&a.election.ResourceNamespace, "leader-elect-resource-namespace", "kube-system", "The namespace of the controller's Lease.")

	fs.StringVar(&a.project, "project", "", "The project of the cluster's VMs.")
	fs.StringVar(&a.network, "network", "", "The cluster's network: a name, a path or a URL.")
	fs.StringVar(&a.networkProject, "network-project", "", "The network's project, in a Shared VPC.")
	fs.StringVar(&a.apiEndpoint, "api-endpoint", "", "The base URL of the Compute Engine API, if it is not Google's usual one.")
	fs.StringVar(&a.cloudConfig, "cloud-config", "", "The controller's gce.conf, which then chooses the credentials. The other cloud flags override it.")
	fs.DurationVar(&a.retryTimeout, "retry-timeout", a.retryTimeout, "How long to go on repeating a call that the cloud fails or refuses.")

	fs.VarP(&a.output, "output", "o", "The output format: text or json.")
	fs.IntVarP(&a.verbosity, "v", "v", 0, "The log level, on standard error.")

	a.settings.AddFlags(fs)
	fs.Lookup("route-dry-run").Usage = "Make cleanup stop after its preview. No other command writes."
	fs.Lookup("route-operation-timeout").Usage = "How long cleanup follows a delete before it counts as failed."

	// Only the top-level help lists the controller's many flags.
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", ".FlagUsagesWrapped 120") +
		"{{if .HasParent}}\nThe controller's --route-* flags work too: see 'routectl --help'.\n{{end}}")
	help := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		fs.VisitAll(func(f *pflag.Flag) { f.Hidden = cmd.HasParent() && strings.HasPrefix(f.Name, "route-") })
		help(cmd, args)
	})
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", a.completeContexts))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{string(formatText), string(formatJSON)}, cobra.ShellCompDirectiveNoFileComp)))
}

// everywhere stands in for a --cluster-cidr that a command can do without.
const everywhere = "0.0.0.0/0,::/0"

// lenientRules returns the planner's rules for a command that deletes nothing
// and predicts no delete.
func (a *app) lenientRules() (plan.Rules, error) {
	settings := a.settings
	if settings.ClusterCIDR == "" {
		settings.ClusterCIDR = everywhere
	}
	return settings.Rules()
}
