package gce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	compute "google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/gce/internal/usage"
	"github.com/routepace/routepace/internal/capacity"
	"github.com/routepace/routepace/ratelimit"
)

// quotaMetricsGet pays no bucket: it is not Compute Engine's.
var quotaMetricsGet = method{name: "Service Usage", permissions: "serviceusage.quotas.get"}

var errNoServiceUsage = errors.New("no Service Usage endpoint is in use: --route-quota-endpoint is none, or is not given beside a custom Compute Engine endpoint")

// newUsageClient returns nil if Service Usage is not to be asked. Whoever has moved
// Compute Engine's endpoint may not want our token sent to Google's other ones.
func (p *Provider) newUsageClient(ctx context.Context, base http.RoundTripper) (*usage.Client, error) {
	endpoint := p.options.QuotaEndpoint
	if endpoint == NoQuotaEndpoint || endpoint == "" && p.config.APIEndpoint != "" {
		return nil, nil
	}
	client := p.apiClient(base)
	client.Transport, client.Timeout = &authorized{base: base, provider: p}, p.options.RequestTimeout
	return usage.New(ctx, endpoint, p.service.UserAgent, option.WithHTTPClient(client), option.WithUniverseDomain(p.config.Universe), discreet)
}

// WatchQuotas implements [cloud.QuotaWatcher].
func (p *Provider) WatchQuotas(ctx context.Context) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	if p.usage != nil {
		watchers.Go(func() { p.watchLimits(ctx) })
	}
	p.watchOtherRoutes(ctx)
}

func (p *Provider) watchLimits(ctx context.Context) {
	minute, networkID := p.quotaMinute(), p.networkID(ctx)
	retry := ratelimit.Backoff{Initial: minute, Max: refreshMinutes * minute}
	for failures := 0; ctx.Err() == nil; {
		err := p.readLimits(ctx, networkID, capacity.Writes, capacity.Reads, capacity.NetworkRoutes)
		next := time.Now().Add(retry.Max)
		if err == nil {
			failures = 0
		} else if failures++; failures == 1 && ctx.Err() == nil {
			klog.FromContext(ctx).Info("Cannot read all of the project's limits; a refusal or --route-project-write-limit can name them too", "reason", err)
		}
		if kind := cloud.KindOf(err); kind == cloud.Transient || kind == cloud.RateLimited {
			next = time.Now().Add(retry.Delay(failures))
		}
		for ratelimit.Sleep(ctx, min(minute/6, time.Until(next))) == nil && time.Now().Before(next) && !p.quotas.takeOutgrown(minute) {
			continue
		}
	}
}

// takeOutgrown reports whether the route limit has been raised, at most once in a while.
func (q *quotas) takeOutgrown(while time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.outgrown || q.reported[capacity.Writes].within(while) > 0 {
		return false
	}
	q.outgrown = false
	return true
}

// readLimits asks Service Usage, and returns the first failure. It goes on after
// one that concerns a single quota.
func (p *Provider) readLimits(ctx context.Context, networkID func() (string, error), wanted ...capacity.Quota) (first error) {
	if p.usage == nil {
		return errNoServiceUsage
	}
	for _, quota := range wanted {
		limit, err := p.usage.Limit(ctx, p.Location().NetworkProject, quota, networkID)
		if err != nil {
			failure := p.usageFailure(quota, err)
			if first == nil {
				first = failure
			}
			if failure.Kind != cloud.NotFound && failure.Kind != cloud.Invalid {
				break
			}
			continue
		}
		p.quotas.mu.Lock()
		p.quotas.reported[quota] = dated{limit, time.Now()}
		p.quotas.mu.Unlock()
		p.retune()
	}
	return first
}

func (p *Provider) usageFailure(quota capacity.Quota, err error) *cloud.Error {
	if known, ok := errors.AsType[*cloud.Error](err); ok {
		return known
	}
	if errors.Is(err, usage.ErrNoLimit) {
		return &cloud.Error{Kind: cloud.NotFound, Message: fmt.Sprintf("%s: %s: %v", quotaMetricsGet.name, quota, err)}
	}
	reply, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return &cloud.Error{Kind: cloud.Transient, Message: quotaMetricsGet.name + ": " + p.describe(err), Err: err}
	}
	failure := classify(quotaMetricsGet, parseRefusal(reply))
	if errors.Is(failure, errAPIOff) {
		failure.Remedy = "enable serviceusage.googleapis.com in the project that the credentials belong to"
		return failure
	}
	return p.withRemedy(quotaMetricsGet, failure)
}

// networkID returns a function that asks for the network's ID until it gets it.
func (p *Provider) networkID(ctx context.Context) func() (string, error) {
	var id string
	return func() (string, error) {
		if id != "" {
			return id, nil
		}
		network, err := call(ctx, p, networksGet, nil, func(ctx context.Context) (*compute.Network, error) {
			s := p.site.Load()
			return p.service.Networks.Get(s.NetworkProject, s.Network).Fields("id").Context(ctx).Do()
		})
		if err == nil {
			id = strconv.FormatUint(network.Id, 10)
		}
		return id, err
	}
}

// watchOtherRoutes counts the network's routes that are not the cluster's, which
// its own lists leave out. It starts after the first of those, so as not to delay it.
func (p *Provider) watchOtherRoutes(ctx context.Context) {
	minute, q := p.quotaMinute(), &p.quotas
	var last census
	for ratelimit.Sleep(ctx, minute/30) == nil {
		q.mu.Lock()
		listed, changedAt := q.ourRoutes != nil, q.refusedRoutes.at
		q.mu.Unlock()
		if !listed || !last.due(time.Now(), minute, changedAt, p.tracker.routesChangedAt()) {
			continue
		}
		var err error
		if last, err = p.countRoutes(ctx, true); err != nil {
			klog.FromContext(ctx).V(2).Info("Cannot count the network's routes", "err", err)
			continue
		}
		q.mu.Lock()
		q.otherRoutes = dated{last.others, last.at}
		q.mu.Unlock()
	}
}

// census counts the network's static routes.
type census struct {
	at           time.Time
	failed       bool
	listed       int // on any network
	ours, others int
}

// due spends half a call a minute while routes are changing, and next to none otherwise.
func (c census) due(now time.Time, minute time.Duration, changes ...time.Time) bool {
	interval := 2 * refreshMinutes
	// The operation behind a change may have been running still when we counted.
	if c.failed || slices.ContainsFunc(changes, c.at.Add(-minute).Before) {
		interval = min(2*(c.listed/pageSize+1), refreshMinutes)
	}
	return c.at.IsZero() || now.Sub(c.at) >= time.Duration(interval)*minute
}

// countRoutes spares itself the pages of the cluster's own routes, if asked to.
func (p *Provider) countRoutes(ctx context.Context, othersOnly bool) (census, error) {
	var filter string
	if othersOnly && p.mayFilter() {
		filter = "name ne " + regexp.QuoteMeta(p.prefix) + "-[0-9a-f]{8}-[-0-9a-f]{27}"
	}
	c := census{at: time.Now()}
	err := p.eachRoute(ctx, "name,network,"+automaticHopFields, filter, func(wire *compute.Route) {
		c.listed++
		switch {
		case parsePath(wire.Network).name != p.site.Load().Network, !isStatic(wire):
		case clusterOf(wire.Name) == p.prefix:
			c.ours++
		default:
			c.others++
		}
	})
	if filter != "" && filterRefused(err) {
		return p.countRoutes(ctx, false)
	}
	c.failed = err != nil
	return c, err
}
