package app

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/cloud-provider/names"

	"github.com/routepace/routepace/cmd/cloud-controller-manager/internal/stock"
	"github.com/routepace/routepace/internal/setup"
)

const providerName = "gce"

// problems collects bad values, so that one run reports them all.
type problems []error

func (p *problems) add(errs ...error) { *p = append(*p, errs...) }

func (p *problems) require(ok bool, flag, rule string, value any) {
	if !ok {
		p.add(fmt.Errorf("--%s must be %s, not %v", flag, rule, value))
	}
}

// validate returns an error for every bad value, each naming its flag.
func (o *options) validate() error {
	var p problems
	provider := o.KubeCloudShared.CloudProvider.Name
	p.require(provider == providerName, "cloud-provider", providerName+", the only provider in this binary", fmt.Sprintf("%q", provider))
	p.add(validateControllers(o.Generic.Controllers)...)
	if o.disabledBy() == "" {
		p.add(o.launchParams().Validate())
	} else {
		p.add(o.routes.ValidateLimits())
	}
	p.require(o.startupTimeout >= 0, "route-startup-timeout", "0 or longer", o.startupTimeout)
	p.require(o.shutdownTimeout > 0, "route-shutdown-timeout", "longer than 0", o.shutdownTimeout)

	o.validateClient(&p)
	if o.Generic.LeaderElection.LeaderElect {
		o.validateElection(&p)
	}
	o.validateUnsupported(&p)
	p.add(o.SecureServing.Validate()...)
	p.add(o.Authentication.Validate()...)
	p.add(o.Authorization.Validate()...)
	return errors.Join(p...)
}

// parseController returns the full name in one item of --controllers.
func parseController(item string) (name string, excluded bool) {
	name, excluded = strings.CutPrefix(item, "-")
	if full, ok := names.CCMControllerAliases()[name]; ok {
		name = full
	}
	return name, excluded
}

// validateControllers accepts any controller that stock has. Another name may be a
// misspelling of ours, whose exclusion would leave it running. A list that asks
// only for other controllers was meant for stock.
func validateControllers(items []string) (errs []error) {
	var ours bool
	var others []string
	for _, item := range items {
		name, excluded := parseController(item)
		switch {
		case item == "*", name == names.NodeRouteController:
			ours = true
		case !stock.HasController(name):
			errs = append(errs, fmt.Errorf("--controllers: %q is not a known controller; this binary has %s (or route)", item, names.NodeRouteController))
		case !excluded:
			others = append(others, item)
		}
	}
	if !ours && len(others) > 0 {
		errs = append(errs, fmt.Errorf("--controllers: this binary has only %s; the stock cloud-controller-manager must keep running for %s",
			names.NodeRouteController, strings.Join(others, ", ")))
	}
	return errs
}

func (o *options) validateClient(p *problems) {
	c := o.Generic.ClientConnection
	p.require(c.QPS > 0 && !math.IsInf(float64(c.QPS), 0), "kube-api-qps", "a finite number above 0", c.QPS)
	p.require(c.Burst > 0, "kube-api-burst", "at least 1", c.Burst)
	p.require(c.ContentType == runtime.ContentTypeProtobuf || c.ContentType == runtime.ContentTypeJSON,
		"kube-api-content-type", runtime.ContentTypeProtobuf+" or "+runtime.ContentTypeJSON, fmt.Sprintf("%q", c.ContentType))
}

func (o *options) validateElection(p *problems) {
	e := o.Generic.LeaderElection
	lease, renew, retry := e.LeaseDuration.Duration, e.RenewDeadline.Duration, e.RetryPeriod.Duration
	// A Lease has 32 bits for its seconds.
	p.require(lease <= setup.MaxDuration, "leader-elect-lease-duration", fmt.Sprintf("at most %.0fh", setup.MaxDuration.Hours()), lease)
	p.require(retry > 0 && retry < lease, "leader-elect-retry-period", "longer than 0, and shorter than the lease", retry)
	p.require(renew > max(0, time.Duration(leaderelection.JitterFactor*float64(retry))), "leader-elect-renew-deadline",
		fmt.Sprintf("longer than %v times --leader-elect-retry-period (%v)", leaderelection.JitterFactor, retry), renew)
	// A Lease holds whole seconds, and that is what the other replicas wait for.
	p.require(lease.Truncate(time.Second) > max(0, renew), "leader-elect-lease-duration",
		fmt.Sprintf("longer, in whole seconds, than --leader-elect-renew-deadline (%v)", renew), lease)
	p.require(e.ResourceLock == resourcelock.LeasesResourceLock, "leader-elect-resource-lock", resourcelock.LeasesResourceLock, fmt.Sprintf("%q", e.ResourceLock))
	p.require(len(validation.IsDNS1123Subdomain(e.ResourceName)) == 0, "leader-elect-resource-name", "the name of a Lease", fmt.Sprintf("%q", e.ResourceName))
	p.require(len(validation.IsDNS1123Label(e.ResourceNamespace)) == 0, "leader-elect-resource-namespace", "the name of a namespace", fmt.Sprintf("%q", e.ResourceNamespace))
}

// validateUnsupported refuses the features that an operator would rely on.
func (o *options) validateUnsupported(p *problems) {
	const instead = "is not supported: turn the routes off in the old controller manager before starting this one"
	if o.Generic.LeaderMigration.Enabled {
		p.add(errors.New("--enable-leader-migration " + instead))
	}
	if o.Generic.LeaderMigration.ControllerMigrationConfig != "" {
		p.add(errors.New("--leader-migration-config " + instead))
	}
	for _, webhook := range o.Webhook.Webhooks {
		if !strings.HasPrefix(webhook, "-") {
			p.add(fmt.Errorf("--webhooks: this binary serves no webhook, so it cannot enable %q", webhook))
		}
	}
}
