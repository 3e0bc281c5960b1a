package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	cdx "github.com/CycloneDX/cyclonedx-go"
)

const rootsModule = "golang.org/x/crypto/x509roots/fallback"

// billOfMaterials lists, as CycloneDX, what the linker recorded in the binary and
// the module that the certificate authorities came from.
func billOfMaterials(p *program) ([]byte, error) {
	self, _ := debug.ReadBuildInfo()
	roots := slices.IndexFunc(self.Deps, func(module *debug.Module) bool { return module.Path == rootsModule })
	if roots < 0 {
		return nil, errors.New("this tool was built without a record of " + rootsModule)
	}
	goVersion, _, _ := strings.Cut(p.info.GoVersion, " ")
	components := []cdx.Component{
		component(cdx.ComponentTypeLibrary, "stdlib", "v"+strings.TrimPrefix(goVersion, "go")),
		component(cdx.ComponentTypeData, rootsModule, self.Deps[roots].Version),
	}
	for _, module := range p.info.Deps {
		module = cmp.Or(module.Replace, module)
		components = append(components, component(cdx.ComponentTypeLibrary, module.Path, module.Version))
	}
	subject := component(cdx.ComponentTypeApplication, p.info.Main.Path, p.version)
	subject.Hashes = &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: fmt.Sprintf("%x", sha256.Sum256(p.content))}}

	bom := cdx.NewBOM()
	bom.Metadata, bom.Components = &cdx.Metadata{Component: &subject}, &components
	var text bytes.Buffer
	// The newest version of the format that scanners commonly read.
	err := cdx.NewBOMEncoder(&text, cdx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cdx.SpecVersion1_6)
	return text.Bytes(), err
}

func component(kind cdx.ComponentType, path, version string) cdx.Component {
	url := "pkg:golang/" + path + "@" + strings.ReplaceAll(version, "+", "%2B")
	return cdx.Component{Type: kind, Name: path, Version: version, PackageURL: url, BOMRef: url}
}
