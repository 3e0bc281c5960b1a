package scenario

import "github.com/routepace/routepace/internal/setup"

// ProjectShare is today's default, so that the release is held to the same floor.
func (Parameters) ProjectShare() float64 { return 0.8 }

// KeepPeriod has nothing to do: the release has one period.
func KeepPeriod(*setup.Settings) {}
