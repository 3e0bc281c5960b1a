package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

const version = "v1.2.3+build"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// compile builds a program that does nothing.
func compile(t *testing.T, env ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "idle")
	cmd := exec.Command("go", "build", "-o", binary, "./testdata/idle")
	cmd.Env = append(append(os.Environ(), "GOFLAGS=-buildvcs=false", "CGO_ENABLED=0", "GOOS=linux"), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}

func buildImage(t *testing.T, binary string) (archive, sbom string, err error) {
	archive, sbom = filepath.Join(t.TempDir(), "image.tar"), filepath.Join(t.TempDir(), "sbom.json")
	return archive, sbom, run([]string{"build", "-version", version, "-license", "../../LICENSE", "-sbom", sbom, "-o", archive, binary}, io.Discard)
}

func mustBuild(t *testing.T, binary string) (archive, sbom string) {
	t.Helper()
	archive, sbom, err := buildImage(t, binary)
	if err != nil {
		t.Fatal(err)
	}
	return archive, sbom
}

// unpack fails the test for anything that the image's user could not read, or could change.
func unpack(t *testing.T, image v1.Image) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for reader := tar.NewReader(mutate.Extract(image)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		} else if err != nil {
			t.Fatal(err)
		}
		want := int64(0o444)
		if header.Typeflag == tar.TypeDir || header.Name == programPath {
			want = 0o555
		}
		if header.Mode != want || header.Uid != 0 || !header.ModTime.Equal(epoch) {
			t.Errorf("%s has mode %o, owner %d and time %v", header.Name, header.Mode, header.Uid, header.ModTime)
		}
		files[header.Name] = must(io.ReadAll(reader))
	}
}

func TestTheImageHoldsTheProgramItsRootsAndItsBill(t *testing.T) {
	binary := compile(t)
	archive, sbom := mustBuild(t, binary)
	image := must(tarball.ImageFromPath(archive, new(must(name.NewTag("routepace:v1.2.3_build")))))
	if err := validate.Image(image); err != nil {
		t.Fatal(err)
	}
	config, files := must(image.ConfigFile()).Config, unpack(t, image)
	content := must(os.ReadFile(binary))
	if config.User != "65532:65532" || !bytes.Equal(files[strings.TrimPrefix(config.Entrypoint[0], "/")], content) {
		t.Errorf("it does not run the program as a plain user: %+v", config)
	}
	if roots := files[rootsPath]; !x509.NewCertPool().AppendCertsFromPEM(roots) || bytes.Count(roots, []byte("BEGIN")) < 100 {
		t.Errorf("%s has too few authorities", rootsPath)
	}

	if !bytes.Equal(files[sbomPath], must(os.ReadFile(sbom))) {
		t.Error("the bill in the image is not the one beside it")
	}
	var bom cdx.BOM
	if err := cdx.NewBOMDecoder(bytes.NewReader(files[sbomPath]), cdx.BOMFileFormatJSON).Decode(&bom); err != nil {
		t.Fatal(err)
	}
	if subject := bom.Metadata.Component; subject.Version != version || (*subject.Hashes)[0].Value != fmt.Sprintf("%x", sha256.Sum256(content)) {
		t.Errorf("the bill is about %+v", subject)
	}
	for _, module := range []string{"stdlib", rootsModule} {
		if !slices.ContainsFunc(*bom.Components, func(c cdx.Component) bool { return strings.HasPrefix(c.PackageURL, "pkg:golang/"+module+"@v") }) {
			t.Errorf("the bill lacks %s", module)
		}
	}

	again, _ := mustBuild(t, binary)
	if !bytes.Equal(must(os.ReadFile(archive)), must(os.ReadFile(again))) {
		t.Error("a second build differs")
	}
}

func TestWhatCouldNotRunIsRefused(t *testing.T) {
	for binary, want := range map[string]string{
		"main.go": "main.go",
		compile(t, "GOFLAGS=-buildmode=pie -buildvcs=false"): "CGO_ENABLED=0",
	} {
		if _, _, err := buildImage(t, binary); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestPushJoinsThePlatformsUnderOneTag(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	target := server.Listener.Addr().String() + "/team/routepace:v1"
	archives := map[string]string{}
	for _, arch := range []string{"amd64", "arm64"} {
		archives[arch], _ = mustBuild(t, compile(t, "GOARCH="+arch))
	}

	var out strings.Builder
	if err := run([]string{"push", target, archives["amd64"], archives["arm64"]}, &out); err != nil {
		t.Fatal(err)
	}
	pinned := must(name.ParseReference(strings.TrimSpace(out.String())))
	for arch, archive := range archives {
		pulled := must(remote.Image(pinned, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		if got, want := must(pulled.Digest()), must(must(tarball.ImageFromPath(archive, nil)).Digest()); got != want {
			t.Errorf("%s is %s, want %s", arch, got, want)
		}
	}
	if err := run([]string{"push", "routepace:v1", "missing.tar"}, &out); err == nil || !strings.Contains(err.Error(), "REGISTRY/NAME:TAG") {
		t.Errorf("a name with no registry got %v", err)
	}
}
