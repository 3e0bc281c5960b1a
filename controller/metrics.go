package controller

import (
	"errors"
	"time"

	"k8s.io/component-base/metrics"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

const metricPrefix = "routepace_"

// trigger and the outcomes are the labels of stock's route_sync_total.
type trigger string

const (
	periodicTrigger   trigger = "periodic"
	nodeChangeTrigger trigger = "node_change"

	outcomeChanged = "changed"
	outcomeNoop    = "noop"
	outcomeError   = "error"
)

// noticeableWait tells a wait for a token from the time that it takes to get one.
const noticeableWait = time.Millisecond

// instruments holds the counters and histograms. Until they are registered they
// discard what they are given.
type instruments struct {
	syncs, calls, heldBack, refused *metrics.CounterVec
	drift, strangers                *metrics.Counter
	tokenWait                       *metrics.HistogramVec
	timeToReady                     *metrics.Histogram
}

func newInstruments(c *Controller) (*instruments, error) {
	counter := func(name, help string) *metrics.CounterOpts {
		return &metrics.CounterOpts{Name: name, Help: help, StabilityLevel: metrics.ALPHA}
	}
	histogram := func(name, help string, buckets ...float64) *metrics.HistogramOpts {
		return &metrics.HistogramOpts{Name: name, Help: help, Buckets: buckets, StabilityLevel: metrics.ALPHA}
	}
	m := &instruments{
		syncs: metrics.NewCounterVec(counter("route_controller_route_sync_total",
			"Periodic lists of the routes (trigger periodic) and writes of one route (trigger node_change), by outcome."), []string{"outcome", "trigger"}),
		calls: metrics.NewCounterVec(counter(metricPrefix+"cloud_calls_total",
			"Calls to the cloud, by the bucket that they paid and their result: ok, or the kind of error."), []string{"class", "result"}),
		heldBack: metrics.NewCounterVec(counter(metricPrefix+"calls_held_back_total",
			"Calls that we made wait for a token."), []string{"class"}),
		refused: metrics.NewCounterVec(counter(metricPrefix+"calls_refused_total",
			"Calls that the cloud refused for its rate quota or its limit on operations."), []string{"class"}),
		drift: metrics.NewCounter(counter(metricPrefix+"drift_repairs_total",
			"Working routes that someone else deleted or changed, and that we set out to restore.")),
		strangers: metrics.NewCounter(counter(metricPrefix+"second_controller_routes_total",
			"Routes with this cluster's prefix that someone else wrote while we were leading.")),
		tokenWait: metrics.NewHistogramVec(histogram(metricPrefix+"bucket_wait_seconds",
			"Time that a call waited for its tokens.", 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60), []string{"class"}),
		timeToReady: metrics.NewHistogram(histogram(metricPrefix+"node_time_to_ready_seconds",
			"Time from our first sight of a pod range without a route until its Node is marked RouteCreated.", 1, 2.5, 5, 10, 15, 20, 25, 30, 45, 60, 120, 300, 600, 1200, 3600)),
	}
	registry := c.options.Registry
	if registry == nil {
		return m, nil
	}
	errs := []error{registry.CustomRegister(newGauges(c))}
	for _, metric := range []metrics.Registerable{m.syncs, m.calls, m.heldBack, m.refused, m.drift, m.strangers, m.tokenWait, m.timeToReady} {
		errs = append(errs, registry.Register(metric))
	}
	m.startAtZero()
	c.options.Limits.Observe(ratelimit.Observer{Waited: m.waited, Finished: m.finished})
	return m, errors.Join(errs...)
}

// startAtZero exports every series from the start, so that its first increase shows.
func (m *instruments) startAtZero() {
	for _, outcome := range []string{outcomeChanged, outcomeNoop, outcomeError} {
		m.syncs.WithLabelValues(outcome, string(periodicTrigger))
		m.syncs.WithLabelValues(outcome, string(nodeChangeTrigger))
	}
	for _, class := range ratelimit.Classes() {
		m.heldBack.WithLabelValues(class.String())
		m.refused.WithLabelValues(class.String())
		m.tokenWait.WithLabelValues(class.String())
		m.calls.WithLabelValues(class.String(), string(cloud.Succeeded))
		for _, kind := range cloud.Kinds() {
			m.calls.WithLabelValues(class.String(), string(kind))
		}
	}
}

func (m *instruments) synced(by trigger, changed bool, err error) {
	outcome := outcomeNoop
	if err != nil {
		outcome = outcomeError
	} else if changed {
		outcome = outcomeChanged
	}
	m.syncs.WithLabelValues(outcome, string(by)).Inc()
}

func (m *instruments) waited(class ratelimit.Class, wait time.Duration) {
	m.tokenWait.WithLabelValues(class.String()).Observe(wait.Seconds())
	if wait >= noticeableWait {
		m.heldBack.WithLabelValues(class.String()).Inc()
	}
}

func (m *instruments) finished(class ratelimit.Class, result ratelimit.Result) {
	m.calls.WithLabelValues(class.String(), string(result)).Inc()
	if kind := cloud.Kind(result); kind == cloud.RateLimited || kind == cloud.TooManyOperations {
		m.refused.WithLabelValues(class.String()).Inc()
	}
}
