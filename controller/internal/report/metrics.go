package report

import (
	"errors"
	"time"

	"k8s.io/component-base/metrics"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

const metricPrefix = "routepace_"

// Trigger and the outcomes are the labels of stock's route_sync_total.
type Trigger string

// The triggers.
const (
	Periodic   Trigger = "periodic"
	NodeChange Trigger = "node_change"
)

const (
	outcomeChanged = "changed"
	outcomeNoop    = "noop"
	outcomeError   = "error"
)

// noticeableWait tells a wait for a token from the time that it takes to get one.
const noticeableWait = time.Millisecond

// Metrics holds the counters and histograms. Until they are registered they
// discard what they are given.
type Metrics struct {
	syncs, calls, heldBack, refused *metrics.CounterVec
	drift, strangers                *metrics.Counter
	tokenWait                       *metrics.HistogramVec
	timeToReady                     *metrics.Histogram
}

// NewMetrics returns them.
func NewMetrics() *Metrics {
	counter := func(name, help string) *metrics.CounterOpts {
		return &metrics.CounterOpts{Name: name, Help: help, StabilityLevel: metrics.ALPHA}
	}
	histogram := func(name, help string, buckets ...float64) *metrics.HistogramOpts {
		return &metrics.HistogramOpts{Name: name, Help: help, Buckets: buckets, StabilityLevel: metrics.ALPHA}
	}
	return &Metrics{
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
}

// Registry is the part of [metrics.KubeRegistry] that is used.
type Registry interface {
	Register(metrics.Registerable) error
	CustomRegister(metrics.StableCollector) error
}

// Register adds the metrics, and the gauges of a snapshot that is taken at each scrape.
func (m *Metrics) Register(registry Registry, limits *ratelimit.Limits, snapshot func() Snapshot) error {
	errs := []error{registry.CustomRegister(newGauges(snapshot))}
	for _, metric := range []metrics.Registerable{m.syncs, m.calls, m.heldBack, m.refused, m.drift, m.strangers, m.tokenWait, m.timeToReady} {
		errs = append(errs, registry.Register(metric))
	}
	m.startAtZero()
	limits.Observe(ratelimit.Observer{Waited: m.waited, Finished: m.finished})
	return errors.Join(errs...)
}

// startAtZero exports every series from the start, so that its first increase shows.
func (m *Metrics) startAtZero() {
	for _, outcome := range []string{outcomeChanged, outcomeNoop, outcomeError} {
		m.syncs.WithLabelValues(outcome, string(Periodic))
		m.syncs.WithLabelValues(outcome, string(NodeChange))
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

// Drifted counts a working route that someone else has deleted or changed.
func (m *Metrics) Drifted() { m.drift.Inc() }

// StrangerFound counts a route of a second controller.
func (m *Metrics) StrangerFound() { m.strangers.Inc() }

// Readied counts a Node that has waited for its routes.
func (m *Metrics) Readied(waited time.Duration) { m.timeToReady.Observe(waited.Seconds()) }

// Synced counts a list or a write.
func (m *Metrics) Synced(by Trigger, changed bool, err error) {
	outcome := outcomeNoop
	if err != nil {
		outcome = outcomeError
	} else if changed {
		outcome = outcomeChanged
	}
	m.syncs.WithLabelValues(outcome, string(by)).Inc()
}

func (m *Metrics) waited(class ratelimit.Class, wait time.Duration) {
	m.tokenWait.WithLabelValues(class.String()).Observe(wait.Seconds())
	if wait >= noticeableWait {
		m.heldBack.WithLabelValues(class.String()).Inc()
	}
}

func (m *Metrics) finished(class ratelimit.Class, result ratelimit.Result) {
	m.calls.WithLabelValues(class.String(), string(result)).Inc()
	if kind := cloud.Kind(result); kind == cloud.RateLimited || kind == cloud.TooManyOperations {
		m.refused.WithLabelValues(class.String()).Inc()
	}
}
