// Command image builds the controller's container image with no container engine
// and no base image. The same binary always gives the same bytes.
//
//	image build -version VERSION -license FILE -sbom OUT.json -o OUT.tar BINARY
//	image push REGISTRY/NAME:TAG ARCHIVE...
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

var errUsage = errors.New(`usage:
  image build -version VERSION -license FILE -sbom OUT.json -o OUT.tar BINARY
  image push REGISTRY/NAME:TAG ARCHIVE...`)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	switch {
	case len(args) > 0 && args[0] == "build":
		return build(args[1:])
	case len(args) > 2 && args[0] == "push":
		return push(args[1], args[2:], out)
	}
	return errUsage
}

func build(args []string) error {
	flags := flag.NewFlagSet("build", flag.ContinueOnError)
	version := flags.String("version", "", "the release's version")
	licensePath := flags.String("license", "", "the licence to include")
	sbomPath := flags.String("sbom", "", "where to write the bill of materials")
	archivePath := flags.String("o", "", "where to write the image")
	if flags.Parse(args) != nil || flags.NArg() != 1 || *version == "" || *licensePath == "" || *sbomPath == "" || *archivePath == "" {
		return errUsage
	}
	// A version may have a plus sign, and a tag may not.
	tag, err := name.NewTag(product + ":" + strings.ReplaceAll(*version, "+", "_"))
	if err != nil {
		return fmt.Errorf("-version: %w", err)
	}
	program, err := readProgram(flags.Arg(0), *version)
	if err != nil {
		return err
	}
	license, err := os.ReadFile(*licensePath)
	if err != nil {
		return err
	}
	sbom, err := billOfMaterials(program)
	if err != nil {
		return err
	}
	image, err := assemble(program, license, sbom)
	if err != nil {
		return err
	}
	if err := os.WriteFile(*sbomPath, sbom, 0o644); err != nil {
		return err
	}
	return tarball.WriteToFile(*archivePath, tag, image)
}
