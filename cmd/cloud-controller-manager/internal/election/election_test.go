package election

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	componentconfig "k8s.io/component-base/config"
	"k8s.io/klog/v2"
)

var config = componentconfig.LeaderElectionConfiguration{
	ResourceNamespace: "kube-system", ResourceName: "routepace",
	LeaseDuration: metav1.Duration{Duration: 15 * time.Second},
	RenewDeadline: metav1.Duration{Duration: 10 * time.Second},
	RetryPeriod:   metav1.Duration{Duration: time.Second},
}

func TestTheLeaseIsHeldUntilTheWorkHasStopped(t *testing.T) {
	for name, outcome := range map[string]error{"cleanly": nil, "with an error": errors.New("failed")} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, quiet := fake.NewSimpleClientset(), klog.NewContext(t.Context(), klog.Logger{})
				ctx, terminate := context.WithCancel(quiet)
				defer terminate()
				var stopped, tookOver time.Time
				leader := make(chan error)
				go func() {
					leader <- newElection(client, config, "leader").Run(ctx, func(ctx context.Context) error {
						<-ctx.Done()
						time.Sleep(2 * config.LeaseDuration.Duration)
						stopped = time.Now()
						return outcome
					})
				}()
				time.AfterFunc(time.Minute, terminate)
				synctest.Wait()

				if err := newElection(client, config, "standby").Run(quiet, func(context.Context) error {
					tookOver = time.Now()
					return nil
				}); err != nil {
					t.Errorf("the standby returned %v", err)
				}
				if err := <-leader; !errors.Is(err, outcome) {
					t.Errorf("the leader returned %v, want %v", err, outcome)
				}
				if gap := tookOver.Sub(stopped); gap < 0 || gap > 2200*time.Millisecond {
					t.Errorf("the standby took over %v after the work had stopped", gap)
				}
			})
		})
	}
}
