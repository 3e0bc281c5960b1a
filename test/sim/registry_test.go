package sim

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/component-base/metrics"
)

// registry holds one controller's metrics. Kubernetes' own registries join a global
// list for good, and so would keep the world of every history in memory.
type registry struct{ *prometheus.Registry }

func newRegistry() registry { return registry{prometheus.NewRegistry()} }

func (r registry) Register(metric metrics.Registerable) error {
	metric.Create(nil)
	return r.Registry.Register(metric)
}

func (r registry) CustomRegister(collector metrics.StableCollector) error {
	collector.Create(nil, collector)
	return r.Registry.Register(collector)
}
