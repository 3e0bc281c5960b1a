// Command typecheck says whether packages would compile. It reads only the
// declarations of their dependencies, which takes seconds where compiling
// Kubernetes takes minutes. Its arguments are those of "go list".
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

func main() {
	if err := check(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// listed is a package as "go list" describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string // from the path in the source, where that differs
	DepOnly         bool
}

func check(args []string) error {
	list := exec.Command("go", append([]string{"list", "-race=false", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,DepOnly"}, args...)...)
	list.Env, list.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	output, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	c := checker{files: token.NewFileSet(), done: map[string]*types.Package{"unsafe": types.Unsafe}}
	// Each package is listed after those that it imports.
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return fmt.Errorf("go list: %w", err)
		}
		if err := c.add(p); err != nil {
			return err
		}
	}
	return nil
}

type checker struct {
	files *token.FileSet
	done  map[string]*types.Package
}

func (c checker) add(p listed) error {
	if c.done[p.ImportPath] != nil {
		return nil
	}
	var syntax []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(c.files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		syntax = append(syntax, file)
	}
	var problems []error
	config := types.Config{
		Importer:         importer{c.done, p.ImportMap},
		IgnoreFuncBodies: p.DepOnly,
		Sizes:            types.SizesFor(runtime.Compiler, runtime.GOARCH),
		Error:            func(err error) { problems = append(problems, err) },
	}
	c.done[p.ImportPath], _ = config.Check(p.ImportPath, c.files, syntax, nil) // its error is the first of problems
	return errors.Join(problems...)
}

type importer struct {
	done    map[string]*types.Package
	renamed map[string]string
}

func (i importer) Import(path string) (*types.Package, error) {
	if actual, ok := i.renamed[path]; ok {
		path = actual
	}
	if p := i.done[path]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("go list left out %s", path)
}
