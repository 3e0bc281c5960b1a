package scenario

import (
	"reflect"
	"time"

	"github.com/routepace/routepace/internal/setup"
	"github.com/routepace/routepace/ratelimit"
)

// Speed is how many times faster than life a run goes.
type Speed float64

// Clock returns how long something that takes d in life takes in the run. What
// takes any time in life takes some in the run.
func (s Speed) Clock(d time.Duration) time.Duration {
	if d <= 0 {
		return time.Duration(float64(d) / float64(s))
	}
	return max(time.Duration(min(float64(d)/float64(s), float64(Never/2))), 1)
}

// Life is the inverse of Clock.
func (s Speed) Life(d time.Duration) time.Duration { return time.Duration(float64(d) * float64(s)) }

// Rate returns a rate of life as one of the run.
func (s Speed) Rate(perSecond float64) float64 { return perSecond * float64(s) }

// Settings returns the settings with every duration and rate sped up.
func (s Speed) Settings(settings setup.Settings) setup.Settings {
	s.scale(reflect.ValueOf(&settings).Elem())
	return settings
}

func (s Speed) scale(value reflect.Value) {
	switch field := value.Addr().Interface().(type) {
	case *time.Duration:
		*field = s.Clock(*field)
	case *ratelimit.Budget:
		field.QPS = s.Rate(field.QPS)
	default:
		if value.Kind() == reflect.Struct {
			for i := range value.NumField() {
				s.scale(value.Field(i))
			}
		}
	}
}

// Shared scales the limits as the chart's projectShare does.
func Shared(settings setup.Settings, share float64) setup.Settings {
	// The addend keeps a product such as 100 × 0.29 from falling just short of 29.
	part := func(whole, least int) int { return max(int(float64(whole)*share+1e-9), least) }
	limits := &settings.Limits
	for class, budget := range map[ratelimit.Class]*ratelimit.Budget{
		ratelimit.Read: &limits.Read, ratelimit.Write: &limits.Write, ratelimit.Poll: &limits.Poll,
	} {
		budget.QPS, budget.Burst = budget.QPS*share, part(budget.Burst, class.MinBurst())
	}
	limits.MaxInFlight = part(limits.MaxInFlight, 1)
	limits.QuotaShare *= share
	return settings
}
