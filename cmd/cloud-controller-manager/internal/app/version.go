package app

import (
	"runtime/debug"
	"strings"

	"k8s.io/component-base/version"
)

// productVersion is what the linker stamped, or else what "go install" recorded.
func productVersion() string {
	stamped := version.Get().GitVersion
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(stamped, "v0.0.0-master") && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return stamped
}
