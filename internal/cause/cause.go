// Package cause says why a Node waits, as a value. The Node's condition, its
// events, the log and routectl are views of it.
package cause

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// Kind is a [cloud.Kind], a [plan.Standing] or one of the constants below.
type Kind string

// The kinds that are neither a cloud's error nor a standing.
const (
	// BadRange means that one of the Node's pod ranges can never be routed.
	BadRange Kind = "bad_range"
	// CheckFailed means that nothing has moved, and one of the provider's checks failed.
	CheckFailed Kind = "check_failed"
	// Stalled means that nothing has moved, and no check explains it.
	Stalled Kind = "stalled"
)

// Cause is why a Node waits. The zero Cause is none.
type Cause struct {
	Kind Kind
	// Subject is the pod range that it is about, if it is about one.
	Subject netip.Prefix
	// Message gives the cause, and Remedy what a person can do about it, if anything.
	Message, Remedy string

	// planned is set for a cause that follows from the Nodes and the routes alone.
	planned bool
}

// Failed begins the message of a route that could not be made, as it does stock's.
const Failed = "Could not create route"

// Worse returns the verdict that decides about a Node with two ranges: one that does
// not work, else one that is not routed, else the first. That may be zero.
func Worse(first, second plan.Verdict) plan.Verdict {
	if first.Standing == "" || first.Standing == plan.Routed && second.Standing != plan.Routed || first.MayWork() && !second.MayWork() {
		return second
	}
	return first
}

// InTheWay names the route that has to go before a claim is routed, if one has to.
func InTheWay(v plan.Verdict) string {
	if v.Standing == plan.Blocked || v.Standing == plan.Shared {
		return v.Other
	}
	return ""
}

// OfVerdict returns where a claim stands.
func OfVerdict(v plan.Verdict) Cause {
	message := strings.TrimSuffix(v.Explain(), ": "+v.Remedy())
	return Cause{Kind: Kind(v.Standing), Subject: v.Range, Message: message, Remedy: v.Remedy(), planned: true}
}

// OfBadRange returns the cause of a [plan.Node] that is Malformed.
func OfBadRange(err error) Cause {
	return Cause{Kind: BadRange, Message: Failed + ": " + err.Error(), planned: true}
}

// OfError returns the cause of a range whose route met an error. InTheWay, if
// set, names another route that has to go first, and whose delete that was.
func OfError(podRange netip.Prefix, inTheWay string, err error) Cause {
	failure := cloud.AsError(err)
	if inTheWay != "" {
		inTheWay = fmt.Sprintf("route %s is in the way and could not be deleted: ", inTheWay)
	}
	message := fmt.Sprintf("%s for %s: %s%s", Failed, podRange, inTheWay, failure.Message)
	return Cause{Kind: Kind(failure.Kind), Subject: podRange, Message: message, Remedy: failure.Remedy}
}

// OfFinding returns the cause that a failed check has found.
func OfFinding(f cloud.Finding) Cause {
	return Cause{Kind: CheckFailed, Message: fmt.Sprintf("Check %q failed: %s", f.Check, f.Message), Remedy: f.Remedy}
}

// String is the form in a condition or an event. What only the controller can
// know ends in fields that [Parse] reads back. The rest any reader can plan again.
func (c Cause) String() string {
	switch {
	case c.planned && c.Remedy != "":
		return c.Message + ": " + c.Remedy
	case c.planned, c.Kind == "":
		return c.Message
	}
	fields := "cause=" + string(c.Kind)
	if c.Subject.IsValid() {
		fields += " range=" + c.Subject.String()
	}
	if c.Remedy != "" {
		fields += " remedy=" + strconv.Quote(c.Remedy)
	}
	return c.Message + " [" + fields + "]"
}

var fields = regexp.MustCompile(`(?s)^(.*) \[cause=([a-z_]+)(?: range=([0-9a-f.:/]+))?(?: remedy=("(?:[^"\\]|\\.)*"))?\]$`)

// Parse reads a condition's message. One without fields, such as stock's or an
// earlier release's, has no kind.
func Parse(text string) Cause {
	match := fields.FindStringSubmatch(text)
	if match == nil {
		return Cause{Message: text}
	}
	c := Cause{Message: match[1], Kind: Kind(match[2])}
	// A field that is absent stays zero.
	c.Subject, _ = netip.ParsePrefix(match[3])
	c.Remedy, _ = strconv.Unquote(match[4])
	return c
}
