package environ

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// maxWarnings keeps a wrong file from flooding the log.
const maxWarnings = 20

// shortForms are keys that people write for one of ours, less their separators.
var shortForms = map[string]string{
	"project":        keyProject,
	"network":        keyNetwork,
	"networkproject": keyNetworkProject,
}

// selectEntries returns the entries that we use, by key, and warns of those
// that were probably meant for us. As in gcfg, the last of a repeated key wins.
func selectEntries(entries []entry) (used map[string]entry, warnings []string) {
	used = map[string]entry{}
	warn := func(e entry, format string, args ...any) {
		warnings = append(warnings, fmt.Sprintf("line %d: ", e.line)+fmt.Sprintf(format, args...))
	}
	for _, e := range entries {
		key := strings.ToLower(e.key)
		switch {
		case isUsedKey(key) && e.inGlobal:
			if earlier, ok := used[key]; ok && earlier.value != e.value {
				warn(e, "%s replaces the different value on line %d", key, earlier.line)
			}
			used[key] = e
		case isUsedKey(key):
			warn(e, "%s is ignored outside [global]", key)
		case e.inGlobal:
			if meant, ok := nearMiss(key); ok {
				warn(e, "unknown key %q is ignored; did you mean %s?", shorten(e.key), meant)
			}
		}
	}
	if extra := len(warnings) - maxWarnings; extra > 0 {
		warnings = append(warnings[:maxWarnings], fmt.Sprintf("and %d more warnings", extra))
	}
	return used, warnings
}

func isUsedKey(key string) bool {
	return slices.Contains(usedKeys, strings.ToLower(key))
}

// nearMiss returns the key of ours that differs from a lower-case key only in
// its separators and by one slip of the finger.
func nearMiss(key string) (meant string, ok bool) {
	letters := withoutSeparators(key)
	for _, used := range usedKeys {
		if withinOneEdit(letters, withoutSeparators(used)) {
			return used, true
		}
	}
	meant, ok = shortForms[string(letters)]
	return meant, ok
}

func withoutSeparators(key string) []rune {
	return slices.DeleteFunc([]rune(key), unicode.IsPunct)
}

// withinOneEdit counts an insertion, a deletion, a change or a swap of two
// neighbours as one edit.
func withinOneEdit(a, b []rune) bool {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return swapped || len(a) <= 1 && len(b) <= 1
}
