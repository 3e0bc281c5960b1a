package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/routepace/routepace/controller/plan"
)

// helpWidth is where the flags' descriptions wrap.
const helpWidth = 120

func (a *app) addFlags(root *cobra.Command) {
	var sets cliflag.NamedFlagSets
	fs := sets.FlagSet("Cluster")
	fs.StringVar(&a.settings.ClusterName, "cluster-name", a.settings.ClusterName, "The controller's --cluster-name, which starts the name of each route.")
	fs.StringVar(&a.settings.ClusterCIDR, "cluster-cidr", "", "The controller's --cluster-cidr: one CIDR, or one of each IP family. Required by plan and cleanup.")
	fs.StringVar(&a.kubeconfig, "kubeconfig", "", "The kubeconfig file. The default is $KUBECONFIG, or ~/.kube/config.")
	fs.StringVar(&a.kubeContext, "context", "", "The kubeconfig context to use.")

	fs = sets.FlagSet("Cloud")
	fs.StringVar(&a.project, "project", "", "The project of the cluster's VMs.")
	fs.StringVar(&a.network, "network", "", "The cluster's network: a name, a path or a URL.")
	fs.StringVar(&a.networkProject, "network-project", "", "The network's project, in a Shared VPC.")
	fs.StringVar(&a.apiEndpoint, "api-endpoint", "", "The base URL of the Compute Engine API, if it is not Google's usual one.")
	fs.StringVar(&a.cloudConfig, "cloud-config", "", "The controller's gce.conf, which then chooses the credentials. The other cloud flags override it.")
	fs.DurationVar(&a.retryTimeout, "retry-timeout", a.retryTimeout, "How long to go on repeating a call that the cloud fails or refuses.")

	fs = sets.FlagSet("Output")
	fs.VarP(&a.output, "output", "o", "The output format: text or json.")
	fs.IntVarP(&a.verbosity, "v", "v", 0, "The log level, on standard error.")

	fs = sets.FlagSet("Controller")
	a.settings.AddFlags(fs)
	fs.Lookup("route-dry-run").Usage = "Make cleanup stop after its preview. No other command writes."
	fs.Lookup("route-operation-timeout").Usage = "How long cleanup follows a delete before it counts as failed."

	for _, name := range sets.Order {
		root.PersistentFlags().AddFlagSet(sets.FlagSets[name])
	}
	root.SetUsageFunc(func(cmd *cobra.Command) error { return printUsage(cmd, sets) })
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", a.completeContexts))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{string(formatText), string(formatJSON)}, cobra.ShellCompDirectiveNoFileComp)))
}

// printUsage keeps the few flags that people need from drowning among the
// controller's, which only the top-level help lists.
func printUsage(cmd *cobra.Command, sets cliflag.NamedFlagSets) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage:\n  %s\n", strings.Replace(cmd.UseLine(), cmd.Use, usePattern(cmd), 1))
	if cmd.HasExample() {
		fmt.Fprintf(&text, "\nExamples:\n%s\n", cmd.Example)
	}
	if cmd.HasAvailableSubCommands() {
		text.WriteString("\nCommands:\n")
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(&text, "  %-12s %s\n", sub.Name(), sub.Short)
			}
		}
	}
	fmt.Fprintf(&text, "\nFlags:\n%s", cmd.LocalNonPersistentFlags().FlagUsagesWrapped(helpWidth))
	if cmd.HasParent() {
		sets.Order = sets.Order[:len(sets.Order)-1]
	}
	for _, name := range sets.Order {
		fmt.Fprintf(&text, "\n%s flags:\n%s", name, sets.FlagSets[name].FlagUsagesWrapped(helpWidth))
	}
	if cmd.HasParent() {
		text.WriteString("\nThe controller's --route-* flags work too: see 'routectl --help'.\n")
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), text.String())
	return err
}

func usePattern(cmd *cobra.Command) string {
	if cmd.HasAvailableSubCommands() {
		return cmd.Use + " COMMAND"
	}
	return cmd.Use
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
