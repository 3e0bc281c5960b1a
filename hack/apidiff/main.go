// Command apidiff prints the incompatible changes of the Go API in the current
// module since a baseline, or with -write writes the baseline. It is a module of
// its own, so that its dependencies stay out of routepace's go.mod.
//
// golang.org/x/exp/cmd/apidiff gives the same answer, but type-checks every
// dependency from source. This reads the compiler's cache, which is quick.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"regexp"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

// private matches the packages that promise nothing. Of test/, only the fake cloud
// is for others to use.
var private = regexp.MustCompile(`/(internal|cmd|examples|deploy|hack)(/|$)|/test/`)

func isPublic(path string) bool {
	return !private.MatchString(path) || strings.HasSuffix(path, "/test/fakegce")
}

func main() {
	write := flag.Bool("write", false, "write the baseline")
	flag.Parse()
	if err := run(flag.Arg(0), *write); err != nil {
		fmt.Fprintln(os.Stderr, "apidiff:", err)
		os.Exit(1)
	}
}

func run(baseline string, write bool) error {
	current, err := load()
	if err != nil {
		return err
	}
	if write {
		return save(baseline, current.Packages)
	}
	released, err := restore(baseline)
	if err != nil {
		return err
	}
	return apidiff.ModuleChanges(&apidiff.Module{Path: current.Path, Packages: released}, current).TextIncompatible(os.Stdout, false)
}

func load() (*apidiff.Module, error) {
	all, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedModule}, "./...")
	if err != nil {
		return nil, err
	}
	module := &apidiff.Module{}
	var public []string
	for _, p := range all {
		if isPublic(p.PkgPath) {
			module.Path, public = p.Module.Path, append(public, p.PkgPath)
		}
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, public...)
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("the packages do not compile")
	}
	for _, p := range loaded {
		module.Packages = append(module.Packages, p.Types)
	}
	return module, nil
}

func save(path string, api []*types.Package) error {
	var file bytes.Buffer
	zipper := gzip.NewWriter(&file)
	// An empty file set leaves out the paths of the source.
	if err := errors.Join(gcexportdata.WriteBundle(zipper, token.NewFileSet(), api), zipper.Close()); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o644)
}

func restore(path string) ([]*types.Package, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	bundle, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	return gcexportdata.ReadBundle(bundle, token.NewFileSet(), map[string]*types.Package{})
}
