package app

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/klog/v2"
)

func TestTheStartupTimeout(t *testing.T) {
	for _, test := range []struct {
		name                     string
		timeout, readyAt, wantAt time.Duration
		wantErr                  string
	}{
		{name: "0 waits for ever", readyAt: time.Hour, wantAt: time.Hour},
		{name: "ends with readiness", timeout: time.Minute, readyAt: 59 * time.Second, wantAt: 59 * time.Second},
		{name: "runs out", timeout: time.Minute, readyAt: time.Hour, wantAt: time.Minute,
			wantErr: "not ready within --route-startup-timeout (1m0s): no Nodes; no routes"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				err := awaitReady(klog.NewContext(t.Context(), klog.Logger{}), func() error {
					if time.Since(start) >= test.readyAt {
						return nil
					}
					return errors.Join(errors.New("no Nodes"), errors.New("no routes"))
				}, test.timeout)
				var got string
				if err != nil {
					got = err.Error()
				}
				if at := time.Since(start); got != test.wantErr || at != test.wantAt {
					t.Errorf("returned %q at %v, want %q at %v", got, at, test.wantErr, test.wantAt)
				}
			})
		})
	}
}
