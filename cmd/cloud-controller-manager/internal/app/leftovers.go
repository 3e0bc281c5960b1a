package app

import (
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cmd/cloud-controller-manager/internal/stock"
)

// leftovers is what a command line holds for other controllers than ours.
type leftovers struct {
	ignored []string // as the operator would find them in the line
	jobs    []string // which they ask for
}

func (o *options) leftToStock() (left leftovers) {
	var flags []*pflag.Flag
	o.sections.FlagSet(ignoredSection).VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			flags = append(flags, flag)
			left.ignored = append(left.ignored, "--"+flag.Name)
		}
	})
	var controllers []string
	if o.given("controllers") {
		controllers = o.Generic.Controllers
	}
	for _, item := range controllers {
		if stock.HasController(strings.TrimPrefix(item, "-")) {
			left.ignored = append(left.ignored, "--controllers="+item)
		}
	}
	for _, gate := range o.gates.Unknown() {
		left.ignored = append(left.ignored, "--feature-gates="+gate)
	}
	left.jobs = stock.Jobs(controllers, flags)
	return left
}

func (l leftovers) report(log klog.Logger) {
	if len(l.ignored) > 0 {
		log.Info("Ignoring flags that have no effect on the route controller", "flags", l.ignored)
	}
	if len(l.jobs) > 0 {
		log.Info("Warning: the command line asks for more than routes. "+
			"The stock cloud-controller-manager must keep running for the rest, with --configure-cloud-routes=false", "jobs", l.jobs)
	}
}
