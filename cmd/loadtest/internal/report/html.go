package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/routepace/routepace/cmd/loadtest/internal/judge"
	"github.com/routepace/routepace/cmd/loadtest/internal/trial"
	"github.com/routepace/routepace/test/fakegce"
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"summarize": summarize}).Parse(pageSource))

type picture struct {
	Title, Caption string
	SVG            template.HTML
}

// HTML writes one page that needs no other file and no network.
func HTML(w io.Writer, result judge.Result, setting Setting) error {
	pictures, err := picturesOf(result)
	if err != nil {
		return err
	}
	return pageTemplate.Execute(w, struct {
		judge.Result
		Pictures []picture
		Columns  []column
		Rows     []row
		Facts    []fact
		Remarks  []string
	}{result, pictures, columns(result), rows(result), facts(result.Scenario, setting), remarks(result, setting)})
}

func picturesOf(result judge.Result) ([]picture, error) {
	const height = 190
	var pictures []picture
	var failure error
	add := func(title, caption string) func(string, error) {
		return func(svg string, err error) {
			if err != nil {
				failure = err
				return
			}
			// The drawing holds none of the user's text, and the library escapes ours.
			pictures = append(pictures, picture{title, caption, template.HTML(svg[strings.Index(svg, "<svg"):])})
		}
	}

	add("Nodes ready", "Nodes that were waiting for a route and have been given NetworkUnavailable=False.")(NodesReadySVG(result))
	if result.Scenario.SharesWrites() {
		add("Who used the write quota", "Accepted writes, with routepace in the clusters. The quota counts by the minute, so a shorter burst may pass its line.")(WhoWroteSVG(result))
	}
	quotas := result.Scenario.RateQuotas()
	for _, quota := range []struct {
		group fakegce.QuotaGroup
		title string
	}{
		{fakegce.SharedQuota, "Calls a minute, all methods"},
		{fakegce.GlobalWrites, "Calls a minute: writes"},
		{fakegce.GlobalReads, "Calls a minute: global reads, polls included"},
		{fakegce.RegionalReads, "Calls a minute: regional reads, which look up VMs"},
	} {
		limit, limited := quotas[quota.group]
		if limited || len(quotas) == 0 && quota.group == fakegce.SharedQuota {
			add(quota.title, "Tokens asked for in each of the cloud's fixed minutes, with refused calls and without the neighbour's.")(
				chart{quantity: "tokens a minute", series: byMinute(quota.group), limit: limit, height: height}.svg(result))
		}
	}
	inFlight := func(record *trial.Record) judge.Series { return judge.InFlight(record.Operations) }
	add("Operations in flight", "Inserts and deletes that the cloud has accepted and not yet finished.")(
		chart{quantity: "operations", series: inFlight, limit: result.Scenario.Quotas.Operations, height: height}.svg(result))
	return pictures, failure
}

// byMinute returns a quota's series, with a zero for each minute without a call.
func byMinute(group fakegce.QuotaGroup) func(*trial.Record) judge.Series {
	return func(record *trial.Record) judge.Series {
		minutes := judge.TokensAMinute(record.Calls, group)
		var series judge.Series
		for i, minute := range minutes {
			series = append(series, minute)
			// Scaling to life time leaves the minutes a few nanoseconds out.
			next := minute.At + time.Minute
			if next < record.End && (i+1 == len(minutes) || minutes[i+1].At > next+time.Second) {
				series = append(series, judge.Point{At: next})
			}
		}
		return series
	}
}
