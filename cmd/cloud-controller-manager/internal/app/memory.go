package app

import (
	"os"
	"runtime/debug"
)

// gcPercent trades CPU, of which the process uses little, for memory. Nearly all
// that it allocates is whole Nodes, which are garbage as soon as they are
// stripped. Unlike a memory limit, a percentage suits a cluster of any size.
const gcPercent = 25

// tuneGC leaves the collector alone if the operator has tuned it.
func tuneGC() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
