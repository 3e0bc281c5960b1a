package main

import (
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/component-base/version"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return a.print(reportVersion()) },
	}
}

type versionReport struct {
	header
	Version   string `json:"version"`
	GoVersion string `json:"goVersion"`
	Platform  string `json:"platform"`
}

func reportVersion() *versionReport {
	stamp := version.Get()
	r := &versionReport{header: headerOf("Version"), Version: stamp.GitVersion, GoVersion: stamp.GoVersion, Platform: stamp.Platform}
	// Only make stamps a binary. After go install, the module's version stands in.
	if build, ok := debug.ReadBuildInfo(); ok && strings.Contains(r.Version, "$Format") {
		r.Version = build.Main.Version
	}
	return r
}

func (r *versionReport) writeText(w io.Writer) {
	fmt.Fprintf(w, "routectl %s (%s, %s)\n", r.Version, r.GoVersion, r.Platform)
}
