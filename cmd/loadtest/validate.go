package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
)

// Beyond these a run says more about the machine, or takes longer, than anyone wants.
const (
	maxSpeed        = 1000
	maxNeighbourQPS = 1000
	maxClusters     = 64
	maxKubeQPS      = 10000
	maxOperation    = time.Hour
	maxRoundTrip    = time.Minute
	maxRun          = 7 * 24 * time.Hour
)

// validate returns an error for every bad value, each naming its flag.
func (o *options) validate() error {
	s := o.scenario
	settings := s.Settings
	settings.ClusterCIDR = s.SettingsOf(0).ClusterCIDR
	errs := []error{settings.Validate()}
	require := func(ok bool, flag, rule string, value any) {
		if !ok {
			errs = append(errs, fmt.Errorf("--%s must be %s, not %v", flag, rule, value))
		}
	}
	fromTo := func(low, high any) string { return fmt.Sprintf("from %v to %v", low, high) }

	require(o.speed >= 1 && o.speed <= maxSpeed, "speed", fromTo(1, maxSpeed), o.speed)
	require(o.deadline >= 0 && o.deadline <= maxRun, "deadline", fromTo(0, maxRun), o.deadline)
	require(s.Nodes >= 1 && s.Nodes <= s.MaxNodes(), "nodes", fromTo(1, s.MaxNodes()), s.Nodes)
	fewest, most := 0, max(s.MaxNodes()-s.Nodes, 0)
	if s.Story == scenario.Join {
		fewest = 1
	}
	require(s.Added >= fewest && s.Added <= most, "add-nodes", fromTo(fewest, max(fewest, most))+" beside these --nodes", s.Added)
	if s.Story.Drifts() {
		require(s.Deleted >= 1, "delete-routes", "1 or more", s.Deleted)
	} else {
		require(s.Deleted == 0, "delete-routes", "0 unless --scenario is one of drift", s.Deleted)
	}
	require(s.KubeQPS >= 1 && s.KubeQPS <= maxKubeQPS, "kube-api-qps", fromTo(1, maxKubeQPS), s.KubeQPS)
	require(s.LogLag >= 0 && s.LogLag <= maxOperation, "log-lag", fromTo(0, maxOperation), s.LogLag)
	require(s.RaiseAfter >= 0 && s.RaiseAfter <= maxOperation, "raise-quota-after", fromTo(0, maxOperation), s.RaiseAfter)
	require(s.RaiseAfter == 0 || s.Quotas.Routes > 0, "raise-quota-after", "0 without --quota-routes", s.RaiseAfter)
	require(0 < s.MinOperation && s.MinOperation <= s.MaxOperation && s.MaxOperation <= maxOperation,
		"operation-time", fmt.Sprintf("above 0 and at most %v, the shorter time first", maxOperation), span{&s.MinOperation, &s.MaxOperation})
	require(s.RoundTrip >= 0 && s.RoundTrip <= maxRoundTrip, "round-trip", fromTo(0, maxRoundTrip), s.RoundTrip)

	quota := func(flag string, value int) { require(value >= 0, flag, "0, for no limit, or more", value) }
	quota("quota-reads", s.Quotas.Reads)
	quota("quota-writes", s.Quotas.Writes)
	quota("quota-regional-reads", s.Quotas.RegionalReads)
	quota("quota-all-methods", s.Quotas.Shared)
	quota("quota-operations", s.Quotas.Operations)
	quota("quota-routes", s.Quotas.Routes)

	neighbour := func(flag string, qps float64) {
		require(qps == 0 || qps >= 0.001 && qps <= maxNeighbourQPS, flag, "0, or "+fromTo(0.001, maxNeighbourQPS), qps)
	}
	neighbour("neighbour-read-qps", s.Neighbour.Reads)
	neighbour("neighbour-write-qps", s.Neighbour.Writes)
	neighbour("neighbour-regional-read-qps", s.Neighbour.RegionalReads)

	if o.kubeconfig != "" && len(s.Clusters) > 1 {
		errs = append(errs, fmt.Errorf("--kubeconfig names one cluster, but the run has %d", len(s.Clusters)))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}

	workload := s.Workload()
	inserts, deletes := workload.Writes()
	require(s.Quotas.Routes == 0 || s.Quotas.Routes >= workload.Survivors() || s.RaiseAfter > 0,
		"quota-routes", fmt.Sprintf("0, or raised with --raise-quota-after, or enough for the %d nodes", workload.Survivors()), s.Quotas.Routes)
	require(float64(inserts+deletes)/s.Settings.Limits.Write.QPS <= maxRun.Seconds(),
		"route-write-qps", fmt.Sprintf("enough for %d writes in a week", inserts+deletes), s.Settings.Limits.Write.QPS)
	return errors.Join(errs...)
}
