package testenv

import (
	"testing"
	"time"
)

// Patience bounds every wait. It only ends a test that is stuck, so it is long
// enough for a busy machine under the race detector.
const Patience = 2 * time.Minute

const pollInterval = 50 * time.Millisecond

// Eventually calls check until it returns nil, and fails the test with the
// last error if that takes longer than Patience.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v waiting for %s: %v", Patience, what, err)
		}
		time.Sleep(pollInterval)
	}
}

func must(t testing.TB, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}
