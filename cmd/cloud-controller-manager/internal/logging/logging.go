// Package logging sets up the process's log, and keeps tokens out of it.
package logging

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/component-base/featuregate"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/klog/v2"
)

// Apply is [logsapi.ValidateAndApply], but withholds the bodies that hold tokens.
//
// From -v=8 on, client-go logs the body of every request and reply. A TokenReview
// holds a scraper's token and a TokenRequest our own, and the framework sends both
// with a logger that we cannot choose. Only klog's filter sees every line.
func Apply(config *logsapi.LoggingConfiguration, gates featuregate.FeatureGate) error {
	if err := logsapi.ValidateAndApply(config, throughKlog{gates}); err != nil {
		return err
	}
	klog.EnableContextualLogging(gates.Enabled(logsapi.ContextualLogging))
	klog.SetLogFilter(tokenFilter{})
	return nil
}

// throughKlog has the format's logger put behind klog, instead of handed to callers.
type throughKlog struct{ featuregate.FeatureGate }

func (g throughKlog) Enabled(feature featuregate.Feature) bool {
	return feature != logsapi.ContextualLogging && g.FeatureGate.Enabled(feature)
}

const withheld = "<withheld: it may hold a token>"

type tokenFilter struct{}

func (tokenFilter) Filter(args []any) []any                           { return args }
func (tokenFilter) FilterF(format string, args []any) (string, []any) { return format, args }

func (tokenFilter) FilterS(message string, pairs []any) (string, []any) {
	for i := 1; i < len(pairs); i += 2 {
		if body, ok := pairs[i].(string); ok && pairs[i-1] == "body" && mayHoldToken(body) {
			pairs = slices.Clone(pairs)
			pairs[i] = withheld
		}
	}
	return message, pairs
}

// dumpFrame matches all of a hex dump but its text column.
var dumpFrame = regexp.MustCompile(`(?:^|\|\n)[0-9a-f]{8}  [0-9a-f ]+\|`)

// mayHoldToken takes a body as client-go prints it: as text, or as a hex dump.
func mayHoldToken(body string) bool {
	text := dumpFrame.ReplaceAllString(body, "")
	return strings.Contains(text, "TokenReview") || strings.Contains(text, "TokenRequest")
}
