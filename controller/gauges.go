package controller

import (
	"time"

	"k8s.io/component-base/metrics"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// gauges reads the controller's state when it is scraped.
type gauges struct {
	metrics.BaseStableCollector
	controller *Controller
	gauges     []gauge
}

type gauge struct {
	desc *metrics.Desc
	// read runs with the lock.
	read func(emit emitter)
}

type emitter func(value float64, labels ...string)

func newGauges(c *Controller) *gauges {
	g := &gauges{controller: c}
	add := func(name, help string, labels []string, read func(emitter)) {
		g.gauges = append(g.gauges, gauge{metrics.NewDesc(metricPrefix+name, help, labels, nil, metrics.ALPHA, ""), read})
	}
	limits := c.options.Limits
	perClass := func(value func(ratelimit.Status) float64) func(emitter) {
		return func(emit emitter) {
			for _, class := range ratelimit.Classes() {
				emit(value(limits.Status(class)), class.String())
			}
		}
	}

	add("nodes", "Nodes by state: ready, waiting, failing, conflict, no_vm, held (by the brake), no_range or skipped. All zero on a standby.", []string{"state"}, func(emit emitter) {
		for _, state := range nodeStates {
			emit(float64(c.nodes.counts[state]), string(state))
		}
	})
	add("longest_wait_seconds", "How long the Node that has waited longest has been without its routes, leaving out Nodes whose VM is gone.", nil, func(emit emitter) {
		var wait time.Duration
		if n := c.longestWaiting(func(n *node) bool { return n.state != stateNoVM }); n != nil {
			wait = time.Since(n.waitingSince)
		}
		emit(wait.Seconds())
	})
	add("bucket_ceiling_qps", "A bucket's highest rate: its flag, or less if the cloud has named a lower quota.", []string{"class"},
		perClass(func(s ratelimit.Status) float64 { return s.Ceiling }))
	add("bucket_rate_qps", "A bucket's present rate, which is below its ceiling after a refusal.", []string{"class"},
		perClass(func(s ratelimit.Status) float64 { return s.Current }))
	add("slots_in_use", "Route operations in flight.", nil, func(emit emitter) {
		inUse, _, _ := limits.Slots.Usage()
		emit(float64(inUse))
	})
	add("slots_allowed", "Route operations allowed in flight: the flag, or less after the cloud has refused one too many.", nil, func(emit emitter) {
		_, allowed, _ := limits.Slots.Usage()
		emit(float64(allowed))
	})
	add("queued_writes", "Creates and deletes that wait for their turn.", nil, func(emit emitter) { emit(float64(c.backlog.size())) })
	add("gate_closed", "1 while a refusal holds work back, by gate: read_rate, write_rate, poll_rate, route_quota, create_denied, delete_denied or outage.", []string{"gate"}, c.readGates)
	add("brake_held", "What the brake holds: deletes of routes, or the conditions of Nodes.", []string{"what"}, func(emit emitter) {
		emit(float64(c.brake.heldDeletes), "deletes")
		emit(float64(len(c.brake.spared)), "conditions")
	})
	add("last_list_timestamp_seconds", "When the routes were last listed in full, or 0. A standby lists them only once.", nil, func(emit emitter) {
		emit(float64(max(c.lastList.Unix(), 0)))
	})
	return g
}

func (c *Controller) readGates(emit emitter) {
	closed := func(gate string, reason error) {
		if reason != nil {
			emit(1, gate)
		} else {
			emit(0, gate)
		}
	}
	for _, class := range ratelimit.Classes() {
		closed(class.String()+"_rate", c.options.Limits.Status(class).Refusal)
	}
	closed("route_quota", c.pushback.routeQuota.Reason())
	closed("create_denied", c.pushback.denied[cloud.Create].Reason())
	closed("delete_denied", c.pushback.denied[cloud.Delete].Reason())
	closed("outage", c.pushback.outage.Reason())
}

func (g *gauges) DescribeWithStability(descs chan<- *metrics.Desc) {
	for _, gauge := range g.gauges {
		descs <- gauge.desc
	}
}

func (g *gauges) CollectWithStability(out chan<- metrics.Metric) {
	var values []metrics.Metric
	g.controller.locked(func() {
		for _, gauge := range g.gauges {
			gauge.read(func(value float64, labels ...string) {
				values = append(values, metrics.NewLazyConstMetric(gauge.desc, metrics.GaugeValue, value, labels...))
			})
		}
	})
	for _, value := range values {
		out <- value
	}
}
