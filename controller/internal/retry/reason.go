package retry

import (
	"strings"

	"github.com/routepace/routepace/cloud"
)

// reason is the error that people are told of. Each change costs a patch of every Node
// that waits, and many errors differ only by a route's name or an identifier. So it
// changes with the kind, or once other words have come twice in a row.
type reason struct {
	told            *cloud.Error
	words, lastSeen string
}

// saw reports whether the reason has changed.
func (r *reason) saw(err *cloud.Error, about cloud.Route) bool {
	words := string(err.Kind) + strings.ReplaceAll(err.Error(), about.Name, "")
	changed := r.words == "" || r.told.Kind != err.Kind || words != r.words && words == r.lastSeen
	if r.lastSeen = words; changed {
		r.told, r.words = err, words
	}
	return changed
}
