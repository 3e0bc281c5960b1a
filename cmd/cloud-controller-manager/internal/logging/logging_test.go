package logging

import (
	"encoding/hex"
	"strings"
	"testing"
)

func TestOnlyBodiesOfTokenKindsAreWithheld(t *testing.T) {
	for kind, secret := range map[string]bool{"TokenReview": true, "TokenRequest": true, "Node": false} {
		// Wherever the kind's name falls in a line of the dump.
		for offset := range 16 {
			body := strings.Repeat("|", offset) + kind + "\x00 token"
			for _, printed := range []string{body, hex.Dump([]byte(body))} {
				given := []any{"url", "/", "body", printed}
				_, got := tokenFilter{}.FilterS("Request Body", given)
				if (got[3] == withheld) != secret || got[1] != "/" || given[3] != printed {
					t.Errorf("%q became %q", given, got)
				}
			}
		}
	}
}
