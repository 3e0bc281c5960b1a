package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/rulefmt"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"
)

// scrape is what the job's targets showed at one time.
type scrape struct {
	Time time.Time
	// Pages has each instance's /metrics, in the text format.
	Pages map[string]string
}

// history stands in for Prometheus's storage and its rule manager, whose packages
// would bring the whole server with them.
type history struct {
	times  []time.Time
	series map[string]*promql.Series
	engine *promql.Engine
}

func newHistory(scrapes []scrape) (*history, error) {
	if len(scrapes) == 0 {
		return nil, errors.New("there are no scrapes")
	}
	h := &history{
		series: map[string]*promql.Series{},
		// Queries are made at the scrapes' own times. With no look back, a series is
		// stale as soon as a scrape lacks it, as in Prometheus.
		engine: promql.NewEngine(promql.EngineOpts{MaxSamples: 1e6, Timeout: time.Minute, LookbackDelta: time.Millisecond}),
	}
	for _, s := range scrapes {
		h.times = append(h.times, s.Time)
		for instance, page := range s.Pages {
			for line := range strings.SplitSeq(page, "\n") {
				if err := h.add(s.Time, instance, line); err != nil {
					return nil, fmt.Errorf("%s: %w", line, err)
				}
			}
		}
	}
	return h, nil
}

func (h *history) add(at time.Time, instance, line string) error {
	name, number, found := strings.Cut(line, " ")
	if !found || name == "#" {
		return nil
	}
	if end := strings.LastIndex(line, "} "); end >= 0 { // a label may hold a space
		name, number = line[:end+1], line[end+2:]
	}
	series := h.series[instance+name]
	if series == nil {
		metric, err := promQL.ParseMetric(name)
		if err != nil {
			return err
		}
		series = &promql.Series{Metric: labels.NewBuilder(metric).Set("job", "routepace").Set("instance", instance).Labels()}
		h.series[instance+name] = series
	}
	value, err := strconv.ParseFloat(number, 64)
	series.Floats = append(series.Floats, promql.FPoint{T: at.UnixMilli(), F: value})
	return err
}

// fires reports whether any series stays in a rule's result for its whole "for".
func (h *history) fires(rule rulefmt.Rule) (bool, error) {
	var pending map[string]time.Time
	for _, now := range h.times {
		result, err := h.query(rule.Expr, now)
		if err != nil {
			return false, err
		}
		still := map[string]time.Time{}
		for _, sample := range result {
			since, ok := pending[sample.Metric.String()]
			if !ok {
				since = now
			}
			if now.Sub(since) >= time.Duration(rule.For) {
				return true, nil
			}
			still[sample.Metric.String()] = since
		}
		pending = still
	}
	return false, nil
}

func (h *history) query(text string, at time.Time) (promql.Vector, error) {
	ctx, source := context.Background(), &storage.MockQueryable{MockQuerier: &storage.MockQuerier{SelectMockFunction: h.selectSeries}}
	query, err := h.engine.NewInstantQuery(ctx, source, nil, text, at)
	if err != nil {
		return nil, err
	}
	return query.Exec(ctx).Vector()
}

func (h *history) selectSeries(_ bool, _ *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	set := &seriesSet{}
	for _, series := range h.series {
		if !slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return !m.Matches(series.Metric.Get(m.Name)) }) {
			set.series = append(set.series, promql.NewStorageSeries(*series))
		}
	}
	return set
}

type seriesSet struct {
	series []storage.Series
	read   int
}

func (s *seriesSet) Next() bool                      { s.read++; return s.read <= len(s.series) }
func (s *seriesSet) At() storage.Series              { return s.series[s.read-1] }
func (*seriesSet) Err() error                        { return nil }
func (*seriesSet) Warnings() annotations.Annotations { return nil }
