// Package release says which release a command was built from.
package release

import (
	"runtime/debug"
	"strings"

	"k8s.io/component-base/version"
)

// Version is what make stamped, or else what the go command recorded.
func Version() string {
	stamped := version.Get().GitVersion
	if !strings.HasPrefix(stamped, "v0.0.0-master") { // component-base's placeholder
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "v0.0.0-dev"
}
