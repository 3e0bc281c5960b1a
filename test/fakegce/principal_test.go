package fakegce_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/routepace/routepace/test/fakegce"
)

// log returns the newest operations.
func (w *world) log(n int64) []*compute.Operation {
	return must(w.api.GlobalOperations.List(project).OrderBy("creationTimestamp desc").MaxResults(n).Do()).Items
}

func TestLogShowsEveryPrincipalsAcceptedWrites(t *testing.T) {
	inBubble(t, fakegce.Config{Quotas: fakegce.Quotas{Writes: 4}}, func(t *testing.T, w *world) {
		equal(t, "our insert", w.outcome(w.insert(1)), "ok")
		ours, _ := w.Route(name(1))
		other := w.As("other@example.test")
		other.DeleteRoute(name(1))
		other.InsertRoute(fakegce.Route{Name: name(2), Dest: dest(2), NextHopVM: fakegce.VMRef{Name: "vm"}})
		other.Write(fakegce.Write{Target: "images/base", Kind: "setLabels", Time: time.Minute})
		_, refusal := other.Write(fakegce.Write{})
		equal(t, "the fifth write", refusal.Kind, fakegce.RefusedRateQuota)
		pass(opTime)

		var got []string
		for _, op := range w.log(10) {
			got = append(got, fmt.Sprint(op.User, " ", op.OperationType, " ", strings.TrimPrefix(op.TargetLink, projectLink), " ", op.Status))
		}
		sameItems(t, "log", got, []string{
			"other@example.test setLabels /global/images/base RUNNING",
			"other@example.test insert /global/routes/r-00002 DONE",
			"other@example.test delete /global/routes/r-00001 DONE",
			w.ServiceAccount() + " insert /global/routes/r-00001 DONE",
		})
		equal(t, "the delete's target", w.log(3)[2].TargetId, ours.ID)
		w.wantListed("routes", name(2))

		w.DeleteOperations()
		equal(t, "operations left", len(w.log(10)), 1)
	})
}

func TestVaryingLagListsOperationsOutOfOrder(t *testing.T) {
	inBubble(t, fakegce.Config{Behavior: fakegce.Behavior{OperationListLag: 2 * time.Second, OperationListLagVaries: true}}, func(t *testing.T, w *world) {
		w.AddForeignOperations(100)
		pass(time.Second)
		n := len(w.log(100))
		equal(t, "some but not all after half of the lag", n > 0 && n < 100, true)
		pass(time.Second)
		equal(t, "after the lag", len(w.log(100)), 100)
	})
}

func TestSkewMovesTheCloudsTimesAndItsMinute(t *testing.T) {
	const skew = 50 * time.Second
	inBubble(t, fakegce.Config{ClockSkew: skew, Quotas: fakegce.Quotas{Writes: 1}}, func(t *testing.T, w *world) {
		op := must(w.insert(1))
		equal(t, "insertTime", time.Until(must(time.Parse(time.RFC3339, op.InsertTime))), skew)
		equal(t, "Date", time.Until(must(http.ParseTime(op.Header.Get("Date")))), skew)
		equal(t, "the ledger", time.Until(w.Operations()[0].Start), 0)
		equal(t, "in the same minute", verdict(errOf(w.insert(2))), "403 rateLimitExceeded")
		pass(time.Minute - skew)
		equal(t, "in the cloud's next minute", verdict(errOf(w.insert(2))), "ok")
	})
}
