package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"io"
	"io/fs"
	"testing/fstest"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	product = "routepace"
	// user is a number, so that the kubelet can check runAsNonRoot.
	user = "65532:65532"

	programPath = "cloud-controller-manager"
	rootsPath   = "etc/ssl/certs/ca-certificates.crt" // where Go looks first
	licensePath = "usr/share/doc/routepace/LICENSE"
	sbomPath    = "usr/share/doc/routepace/sbom.cdx.json"
)

// epoch is the time of everything in the image, so that no clock shows in its digest.
var epoch = time.Unix(0, 0).UTC()

func assemble(p *program, license, sbom []byte) (v1.Image, error) {
	files, err := archive(fstest.MapFS{
		programPath: {Data: p.content, Mode: 0o555},
		rootsPath:   {Data: roots(), Mode: 0o444},
		licensePath: {Data: license, Mode: 0o444},
		sbomPath:    {Data: sbom, Mode: 0o444},
	})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: p.arch,
		Created:      v1.Time{Time: epoch},
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       user,
			Entrypoint: []string{"/" + programPath},
			Labels: map[string]string{
				"org.opencontainers.image.title":    product,
				"org.opencontainers.image.version":  p.version,
				"org.opencontainers.image.source":   "https://" + p.info.Main.Path,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}, CreatedBy: "make image"}})
}

// archive returns a tar of the files and their folders, sorted and owned by root.
func archive(files fs.FS) ([]byte, error) {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	if err := writer.AddFS(files); err != nil {
		return nil, err
	}
	err := writer.Close()
	return buffer.Bytes(), err
}

// roots returns Mozilla's certificate authorities. It leaves out those that are
// trusted only under a condition, which a PEM file cannot hold.
func roots() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
