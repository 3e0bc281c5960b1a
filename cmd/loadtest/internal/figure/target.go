package figure

// Relation is how a figure must compare with a limit. The values are part of the JSON output.
type Relation string

// The relations.
const (
	AtMost  Relation = "atMost"
	Below   Relation = "below"
	AtLeast Relation = "atLeast"
)

// Target is what a figure should be at the default flags.
type Target struct {
	Figure   Key
	Relation Relation
	Limit    float64
}

// MetBy reports whether a value meets the target.
func (t Target) MetBy(value float64) bool {
	switch t.Relation {
	case AtLeast:
		return value >= t.Limit
	case Below:
		return value < t.Limit
	default:
		return value <= t.Limit
	}
}

// Bound writes the target without its figure, such as "≤ 1.05".
func (t Target) Bound(unit Unit) string {
	if t.Relation == AtMost && t.Limit == 0 {
		return "none"
	}
	signs := map[Relation]string{AtMost: "≤ ", Below: "< ", AtLeast: "≥ "}
	return signs[t.Relation] + unit.formatBound(t.Limit)
}
