package main

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"slices"
)

// program is the binary that the image runs.
type program struct {
	content []byte
	info    *buildinfo.BuildInfo
	version string
	arch    string
}

// readProgram refuses a binary that could not run on an empty base.
func readProgram(path, version string) (*program, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p := &program{content: content, version: version}
	if p.info, err = buildinfo.Read(bytes.NewReader(content)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	settings := map[string]string{}
	for _, setting := range p.info.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["GOOS"] != "linux" {
		return nil, fmt.Errorf("%s is built for %s: use GOOS=linux", path, settings["GOOS"])
	}
	p.arch = settings["GOARCH"]

	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if slices.ContainsFunc(file.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("%s needs a dynamic loader, which the image lacks: use CGO_ENABLED=0", path)
	}
	return p, nil
}
