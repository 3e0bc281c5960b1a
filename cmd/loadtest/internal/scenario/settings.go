package scenario

import "github.com/routepace/routepace/internal/setup"

// This file has every use of a setting that the release lacks. To measure the
// release, the tests put testdata/settings.go in its place.

// ProjectShare returns the part of the write quota that all writers are to keep to.
func (p Parameters) ProjectShare() float64 { return p.Settings.ProjectShare }

// KeepPeriod makes the reconciliation period hold at all times, as one that was given does.
func KeepPeriod(settings *setup.Settings) { settings.QuietReconcilePeriod = 0 }
