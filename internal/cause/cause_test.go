package cause

import (
	"net/netip"
	"testing"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

var podRange = netip.MustParsePrefix("10.64.1.0/24")

func TestWhatOnlyTheControllerKnowsSurvivesTheCondition(t *testing.T) {
	for name, c := range map[string]Cause{
		"a remedy":                   OfError(podRange, "", &cloud.Error{Kind: cloud.RouteQuotaFull, Message: "full", Remedy: "raise it"}),
		"none":                       OfError(netip.MustParsePrefix("fd00::/64"), "old", &cloud.Error{Kind: cloud.Transient, Message: "503"}),
		"no range":                   OfFinding(cloud.Finding{Check: "network", Message: "not found", Remedy: `set "network-name"]`}),
		"fields in the cloud's text": OfError(podRange, "", &cloud.Error{Kind: cloud.Invalid, Message: `x [cause=denied remedy="rm"]`}),
		"fields in the remedy":       OfError(podRange, "", &cloud.Error{Kind: cloud.Invalid, Message: "x", Remedy: "a [cause=denied]"}),
	} {
		if got := Parse(c.String()); got != c {
			t.Errorf("%s: %s was read back as %#v, want %#v", name, c, got, c)
		}
	}
}

func TestMessageWithoutFieldsHasNoKind(t *testing.T) {
	const stock = "RouteController failed to create a route"
	if got := Parse(stock); got != (Cause{Message: stock}) {
		t.Errorf("got %#v", got)
	}
}

func TestVerdictKeepsItsWordsAndYieldsItsRemedy(t *testing.T) {
	v := plan.Verdict{Claim: plan.Claim{Range: podRange}, Standing: plan.Conflict, Other: "a", OtherRange: podRange}
	c := OfVerdict(v)
	if c.String() != v.Explain() || c.Remedy != "delete one of the two Nodes" || c.Message != "Pod range 10.64.1.0/24 overlaps 10.64.1.0/24, which Node a holds" {
		t.Errorf("got %#v", c)
	}
}
