package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/routepace/routepace/cloud"
)

type cleanupOptions struct {
	all, includeLiveVMs, yes bool
}

func (a *app) cleanupCommand() *cobra.Command {
	var options cleanupOptions
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Delete orphaned routes, or all routes of a cluster that is gone",
		Long: `Delete the routes that no Node wants, as the controller would, brake included.

With --all, delete the routes of a cluster that is gone. That needs no API server, stays
inside --cluster-name and --cluster-cidr, and keeps each route whose VM still exists.

It shows what it would delete and asks first. It is safe to interrupt and to run again.
The exit code is 0 on success, 2 if the answer was no, and 1 if any delete failed.`,
		Example: `  routectl cleanup --project acme --network main --cluster-name prod --cluster-cidr 10.64.0.0/12
  routectl cleanup --all --project acme --network main --cluster-name old --cluster-cidr 10.80.0.0/12`,
		Args: cobra.NoArgs,
	}
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if err := options.validate(cmd.Flags()); err != nil {
			return err
		}
		return a.cleanup(ctx, options)
	})
	cmd.Flags().BoolVar(&options.all, "all", false, "Delete every route of a cluster that is gone, without asking its API server.")
	cmd.Flags().BoolVar(&options.includeLiveVMs, "include-live-vms", false, "With --all, also delete routes whose VM still exists. That cuts their traffic.")
	cmd.Flags().BoolVarP(&options.yes, "yes", "y", false, "Do not ask.")
	return cmd
}

func (o cleanupOptions) validate(flags *pflag.FlagSet) error {
	switch {
	case o.includeLiveVMs && !o.all:
		return errors.New("--include-live-vms needs --all")
	case o.all && (!flags.Changed("cluster-name") || !flags.Changed("cluster-cidr")):
		return errors.New("--all needs an explicit --cluster-name and --cluster-cidr, since nothing else bounds what it deletes")
	case o.all && (flags.Changed("route-node-selector") || flags.Changed("route-ip-families")):
		return errors.New("--all cannot honour --route-node-selector or --route-ip-families: narrow --cluster-cidr instead")
	}
	return nil
}

func (a *app) cleanup(ctx context.Context, options cleanupOptions) error {
	provider, from, err := a.chooser(ctx, options)
	if err != nil {
		return err
	}
	shown, err := from.choose(ctx)
	if err != nil {
		return err
	}
	// Under -o json, standard output is the final report's alone.
	if a.output == formatJSON {
		shown.writeText(a.stderr)
	} else if err := a.print(shown); err != nil {
		return err
	}

	r := newCleanupReport(a.settings.ClusterName, shown)
	if len(shown.doomed) == 0 || a.settings.DryRun {
		return a.print(r.tallied())
	}
	if !options.yes {
		if !a.confirm(ctx, fmt.Sprintf("Delete %s?", count(len(shown.doomed), "route"))) {
			return cmp.Or(a.print(r.tallied()), ctx.Err(), errNo)
		}
		// The question may have been open for hours.
		if _, err := from.choose(ctx); err != nil {
			return err
		}
	}

	progress := a.startProgress(len(shown.doomed))
	remover := &remover{app: a, cloud: provider, stillDoomed: from.stillDoomed, finished: progress.add}
	outcomes, stopped := remover.removeAll(ctx, shown.routes())
	progress.end()
	r.record(outcomes)
	if err := errors.Join(a.print(r.tallied()), stopped); err != nil {
		return err
	}
	if r.Summary.Failed > 0 {
		return fmt.Errorf("%s could not be deleted", count(r.Summary.Failed, "route"))
	}
	return nil
}

// confirm takes anything but a yes, such as the end of input, for a no.
func (a *app) confirm(ctx context.Context, question string) bool {
	fmt.Fprintf(a.stderr, "\n%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() { // a read of the terminal cannot be cancelled
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- line
	}()
	answer := ""
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") || !a.terminal {
		fmt.Fprintln(a.stderr)
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

type cleanupReport struct {
	header
	Cluster  string         `json:"cluster"`
	Summary  cleanupSummary `json:"summary"`
	Routes   []cleanupItem  `json:"routes"`
	Warnings []string       `json:"warnings"`
}

type cleanupSummary struct {
	Deleted int `json:"deleted"`
	Failed  int `json:"failed"`
	Unknown int `json:"unknown"`
	Pending int `json:"pending"`
	Kept    int `json:"kept"`
}

type cleanupItem struct {
	Route  routeInfo `json:"route"`
	Result result    `json:"result"`
	why
	Error string `json:"error,omitempty"`
}

// newCleanupReport lists the doomed routes first, in their order.
func newCleanupReport(cluster string, s *selection) *cleanupReport {
	r := &cleanupReport{header: headerOf("Cleanup"), Cluster: cluster, Routes: []cleanupItem{}, Warnings: orEmpty(s.warnings)}
	for _, c := range s.doomed {
		r.Routes = append(r.Routes, cleanupItem{Route: describeRoute(c.Route), Result: pending, why: c.why})
	}
	for _, c := range s.kept {
		r.Routes = append(r.Routes, cleanupItem{Route: describeRoute(c.Route), Result: kept, why: c.why})
	}
	return r
}

func (r *cleanupReport) record(outcomes []outcome) {
	for i, o := range outcomes {
		item := &r.Routes[i]
		if item.Result = o.result; o.result == kept {
			item.why = whyChanged
		}
		if o.err != nil {
			item.Error = o.err.Error()
		}
	}
}

func (r *cleanupReport) tallied() *cleanupReport {
	n := map[result]int{}
	for _, item := range r.Routes {
		n[item.Result]++
	}
	r.Summary = cleanupSummary{Deleted: n[deleted], Failed: n[failed], Unknown: n[unknown], Pending: n[pending], Kept: n[kept]}
	return r
}

func (r *cleanupReport) writeText(w io.Writer) {
	surprises := slices.DeleteFunc(slices.Clone(r.Routes), func(item cleanupItem) bool { return item.Result != failed && item.why != whyChanged })
	writeTable(w, "RESULT\tROUTE\tWHY", surprises, func(item cleanupItem) []string {
		if item.Result == failed {
			return []string{string(item.Result), item.Route.Name, item.Error}
		}
		return []string{string(item.Result), item.Route.Name, item.Message}
	})
	s := r.Summary
	switch {
	case s.Kept == len(r.Routes):
		fmt.Fprintln(w, "\nNothing to delete.")
	case s.Deleted+s.Failed+s.Unknown == 0:
		fmt.Fprintln(w, "\nNothing was deleted.")
	case s.Unknown+s.Pending == 0:
		fmt.Fprintf(w, "\n%d deleted, %d failed, %d kept.\n", s.Deleted, s.Failed, s.Kept)
	default:
		fmt.Fprintf(w, "\n%d deleted, %d failed, %d kept, %d perhaps still being deleted, %d not deleted. Run it again to finish.\n",
			s.Deleted, s.Failed, s.Kept, s.Unknown, s.Pending)
	}
}

func (a *app) chooser(ctx context.Context, options cleanupOptions) (cloud.Provider, chooser, error) {
	rules, err := a.settings.Rules()
	if err != nil {
		return nil, nil, err
	}
	if options.all {
		provider, err := a.connect(ctx)
		return provider, &deadCluster{app: a, cloud: provider, rules: rules, includeLiveVMs: options.includeLiveVMs}, err
	}
	s, err := a.surveyor(ctx, rules)
	if err != nil {
		return nil, nil, err
	}
	return s.cloud, &liveCluster{surveyor: s}, nil
}
