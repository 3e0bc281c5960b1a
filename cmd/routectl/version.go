package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/routepace/routepace/internal/release"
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
	return &versionReport{headerOf("Version"), release.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (r *versionReport) writeText(p page) {
	p.line("routectl %s (%s, %s)", r.Version, r.GoVersion, r.Platform)
}
