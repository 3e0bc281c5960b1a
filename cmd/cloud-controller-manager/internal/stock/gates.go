package stock

import (
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/component-base/featuregate"
)

// Gates is the value of --feature-gates. It sets aside the gates that we lack:
// stock has those of other controllers, and of its own Kubernetes release.
type Gates struct {
	pflag.Value
	known   map[featuregate.Feature]featuregate.FeatureSpec
	unknown []string
}

// TolerateGates puts a [Gates] in front of the flag that gate has added.
func TolerateGates(flag *pflag.Flag, gate featuregate.MutableFeatureGate) *Gates {
	gates := &Gates{Value: flag.Value, known: gate.GetAll()}
	flag.Value = gates
	return gates
}

// Set passes on the gates that we know, and any that is not NAME=VALUE, to be refused.
func (g *Gates) Set(value string) error {
	var ours []string
	for item := range strings.SplitSeq(value, ",") {
		name, _, hasValue := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		if _, known := g.known[featuregate.Feature(name)]; known || !hasValue {
			ours = append(ours, item)
		} else {
			g.unknown = append(g.unknown, name)
		}
	}
	return g.Value.Set(strings.Join(ours, ","))
}

// Unknown returns the gates that were set aside.
func (g *Gates) Unknown() []string { return g.unknown }
