package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// format is the value of --output.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if *f = format(value); *f != formatText && *f != formatJSON {
		return errors.New("must be text or json")
	}
	return nil
}

// A report is the answer of a command. Its JSON is promised for good: fields and
// codes may be added, but none is renamed or removed. Lists are never null.
type report interface {
	writeText(w io.Writer)
}

// header starts every JSON report.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

func headerOf(kind string) header { return header{APIVersion: "routectl/v1", Kind: kind} }

// print writes a report in one piece, so that a failure to write is noticed.
func (a *app) print(r report) error {
	var text strings.Builder
	if a.output == formatJSON {
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(r); err != nil {
			return err
		}
	} else {
		r.writeText(&text)
	}
	_, err := io.WriteString(a.stdout, text.String())
	return err
}

// answer prints a report, and sets the exit code by whether all is well.
func (a *app) answer(r report, well bool) error {
	if err := a.print(r); err != nil || well {
		return err
	}
	return errNo
}

// orEmpty keeps a list from being JSON's null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// writeTable writes a blank line and a table, unless it has no rows.
func writeTable[Row any](w io.Writer, heading string, rows []Row, cells func(Row) []string) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s\n", heading)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(cells(row), "\t"))
	}
	_ = table.Flush() // print checks the real write
}

func writeWarnings(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintf(w, "\nWarning: %s\n", warning)
	}
}

// none fills an empty cell, as kubectl does.
const none = "<none>"

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

type routeInfo struct {
	Name    string       `json:"name"`
	Range   netip.Prefix `json:"range"`
	VM      cloud.VM     `json:"nextHopVM,omitempty"`
	Address netip.Addr   `json:"nextHopAddress,omitzero"`
	Warning string       `json:"warning,omitempty"`
}

var warningCodes = map[cloud.Warning]string{
	cloud.VMGone:          "VMGone",
	cloud.VMStopped:       "VMStopped",
	cloud.VMCannotForward: "VMCannotForward",
	cloud.VMOffNetwork:    "VMOffNetwork",
}

func describeRoute(route cloud.Route) routeInfo {
	return routeInfo{Name: route.Name, Range: route.Range, VM: route.NextHop.VM, Address: route.NextHop.Address, Warning: warningCodes[route.Warning]}
}

// nextHop is short enough for a table: ZONE/NAME, or an address.
func (r routeInfo) nextHop() string {
	hop := cloud.NextHop{VM: r.VM, Address: r.Address}.String()
	return strings.Replace(strings.TrimPrefix(hop, "zones/"), "/instances/", "/", 1)
}

type operationInfo struct {
	Name    string       `json:"name"`
	Action  cloud.Action `json:"action"`
	Route   string       `json:"route"`
	Started time.Time    `json:"started,omitzero"`
}

func describeOperation(op cloud.Operation) operationInfo {
	return operationInfo{Name: op.ID, Action: op.Action, Route: op.RouteName, Started: op.Started}
}

func (o operationInfo) age() string {
	if o.Started.IsZero() {
		return "<unknown>"
	}
	return max(time.Since(o.Started), 0).Round(time.Second).String()
}

// why is a code for programs, and a sentence for people that may change.
type why struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

var reasonCodes = map[plan.Reason]string{
	plan.Missing:        "Missing",
	plan.Orphaned:       "Orphaned",
	plan.InTheWay:       "InTheWay",
	plan.YoungerNode:    "YoungerNode",
	plan.UnmanagedNode:  "UnmanagedNode",
	plan.OutsideCluster: "OutsideCluster",
}

func whyStep(reason plan.Reason) why { return why{reasonCodes[reason], string(reason)} }

var standingCodes = map[plan.Standing]string{
	plan.Routed:    "Routed",
	plan.Shared:    "Shared",
	plan.Unknown:   "Unknown",
	plan.Elsewhere: "Elsewhere",
	plan.Pending:   "Pending",
	plan.Blocked:   "Blocked",
	plan.Held:      "Held",
	plan.Conflict:  "Conflict",
	plan.NoTarget:  "NoTarget",
	plan.NoName:    "NoName",
}

func whyVerdict(verdict plan.Verdict) why {
	message := verdict.Explain()
	if verdict.Standing == plan.Unknown && verdict.Node.Unresolved != nil {
		message += ": " + verdict.Node.Unresolved.Error()
	}
	return why{standingCodes[verdict.Standing], message}
}

func whyMalformed(n *node) why { return why{"MalformedRange", "The Node's " + n.Malformed.Error()} }
