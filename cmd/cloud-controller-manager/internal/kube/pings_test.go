package kube

import (
	"strings"
	"testing"
	"time"
)

func TestEachVariableOverridesItsOwnFlag(t *testing.T) {
	flags := Pings{Idle: 4 * time.Second, Timeout: 3 * time.Second}
	for _, test := range []struct {
		idle, timeout string
		want          Pings
		keepsLease    bool
		wantErr       string
	}{
		{want: flags, keepsLease: true},
		{idle: "6", want: Pings{6 * time.Second, 3 * time.Second}},
		{timeout: "1", want: Pings{4 * time.Second, time.Second}, keepsLease: true},
		{idle: "0", want: Pings{0, 3 * time.Second}},
		{timeout: "0", want: Pings{4 * time.Second, 15 * time.Second}},
		{idle: "4s", wantErr: idleVariable},
		{timeout: "-1", wantErr: timeoutVariable},
	} {
		t.Setenv(idleVariable, test.idle)
		t.Setenv(timeoutVariable, test.timeout)
		got, err := flags.WithEnvironment()
		if test.wantErr != "" {
			if err == nil || !strings.Contains(err.Error(), test.wantErr) {
				t.Errorf("%+v: got the error %v", test, err)
			}
		} else if keepsLease := got.NoticeWithin(9 * time.Second); err != nil || got != test.want || keepsLease != test.keepsLease {
			t.Errorf("%+v: got %+v, keepsLease %t, error %v", test, got, keepsLease, err)
		}
	}
}
