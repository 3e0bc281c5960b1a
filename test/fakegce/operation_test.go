package fakegce_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/routepace/routepace/test/fakegce"
)

func TestWaitGivesUpAndOperationsExpire(t *testing.T) {
	inBubble(t, fakegce.Config{OperationTime: fakegce.Fixed(fakegce.Forever)}, func(t *testing.T, w *world) {
		op := must(w.insert(1))
		waitIn := func(mode fakegce.WaitMode) time.Duration {
			w.Update(func(c *fakegce.Config) { c.Behavior.Wait = mode })
			start := time.Now()
			equal(t, "status", must(w.api.GlobalOperations.Wait(project, op.Name).Do()).Status, "RUNNING")
			return time.Since(start)
		}
		equal(t, "full wait", waitIn(fakegce.WaitToDeadline), 2*time.Minute)
		equal(t, "no wait", waitIn(fakegce.WaitNotAtAll), 0)
		equal(t, "random wait is early", waitIn(fakegce.WaitRandomly) < 2*time.Minute, true)

		pass(2 * time.Hour)
		w.FinishOperations(op.Name)
		pass(time.Hour - time.Second)
		equal(t, "kept", must(w.api.GlobalOperations.Get(project, op.Name).Do()).Status, "DONE")
		pass(time.Second)
		equal(t, "expired", verdict(errOf(w.api.GlobalOperations.Get(project, op.Name).Do())), "404 notFound")
		equal(t, "listed", len(must(w.api.GlobalOperations.List(project).Do()).Items), 0)
	})
}

func TestOperationListLagsAndFollowsStatus(t *testing.T) {
	inBubble(t, fakegce.Config{Behavior: fakegce.Behavior{OperationListLag: 2 * time.Second}}, func(t *testing.T, w *world) {
		want := func(step string, statuses ...string) {
			t.Helper()
			var got []string
			for _, op := range must(w.api.GlobalOperations.List(project).OrderBy("creationTimestamp desc").Fields("items(status)").Do()).Items {
				got = append(got, op.Status)
			}
			sameItems(t, step, got, statuses)
		}
		must(w.insert(1))
		want("at once")
		pass(2 * time.Second)
		must(w.insert(2))
		want("after the lag", "RUNNING")
		pass(opTime - time.Second)
		want("after the first has ended", "RUNNING", "DONE")

		filter := fmt.Sprintf(`operationType="insert" AND targetLink="%s/global/routes/%s"`, projectLink, name(2))
		equal(t, "filtered", len(must(w.api.GlobalOperations.List(project).Filter(filter).Do()).Items), 1)
	})
}

func TestRequestIDReplaysTheFirstOperation(t *testing.T) {
	inBubble(t, fakegce.Config{Quotas: fakegce.Quotas{Operations: 1}}, func(t *testing.T, w *world) {
		w.SetFault(fakegce.Times(1, fakegce.Fault{FailOperation: fakegce.InternalError()}))
		insert := w.api.Routes.Insert(project, route(1)).RequestId(requestID)
		first := must(insert.Do())
		equal(t, "echo", first.ClientOperationId, requestID)
		equal(t, "replay", must(insert.Do()).Name, first.Name)
		equal(t, "ledger", w.Calls()[1].Replayed, true)
		pass(opTime)
		equal(t, "replay after failure", w.outcome(insert.Do()), "operation 500 INTERNAL_ERROR")

		w.Update(func(c *fakegce.Config) { c.Behavior.RerunFailedRequestID = true })
		equal(t, "rerun", w.outcome(insert.Do()), "ok")
		equal(t, "replay after success", w.outcome(insert.Do()), "ok")
		equal(t, "operations", len(w.Operations()), 2)
		equal(t, "zero ID", w.outcome(insert.RequestId("00000000-0000-0000-0000-000000000000").Do()), "400 invalid")
	})
}

func TestSeedDecidesNamesAndTimes(t *testing.T) {
	run := func(seed uint64) (opName string, took time.Duration) {
		inBubble(t, fakegce.Config{Seed: seed, OperationTime: fakegce.Between(seed, 15*time.Second, 25*time.Second)}, func(t *testing.T, w *world) {
			equal(t, "insert", w.outcome(w.insert(1)), "ok")
			op := w.Operations()[0]
			opName, took = op.Name, op.End.Sub(op.Start)
			equal(t, "within bounds", took >= 15*time.Second && took <= 25*time.Second, true)
		})
		return opName, took
	}
	name1, took1 := run(1)
	again, tookAgain := run(1)
	name2, took2 := run(2)
	if name1 != again || took1 != tookAgain || name1 == name2 || took1 == took2 {
		t.Errorf("seed 1 gave %s %v and %s %v; seed 2 gave %s %v", name1, took1, again, tookAgain, name2, took2)
	}
}

func TestCloseEndsWaitsAndLeavesOperations(t *testing.T) {
	inBubble(t, fakegce.Config{}, func(t *testing.T, w *world) {
		op, start := must(w.insert(1)), time.Now()
		time.AfterFunc(time.Second, w.Close)
		equal(t, "wait failed", errOf(w.api.GlobalOperations.Wait(project, op.Name).Do()) != nil, true)
		equal(t, "waited", time.Since(start), time.Second)
		pass(time.Hour)
		equal(t, "state", w.state(1), fakegce.Creating)
	})
}
