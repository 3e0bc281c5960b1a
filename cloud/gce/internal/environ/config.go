// Package environ finds out where the controller runs and as whom: it reads
// gce.conf, asks the metadata server for what the file leaves out, and fetches
// access tokens.
//
// No error or warning from this package contains a token, the token-body, or
// the user name, password or query of a URL.
package environ

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// The keys of [global] that we use.
const (
	keyAPIEndpoint    = "api-endpoint"
	keyTokenURL       = "token-url"
	keyTokenBody      = "token-body"
	keyProject        = "project-id"
	keyNetworkProject = "network-project-id"
	keyNetwork        = "network-name"
)

var usedKeys = []string{keyAPIEndpoint, keyTokenURL, keyTokenBody, keyProject, keyNetworkProject, keyNetwork}

// Installers write at most some 30 lines and 2 KiB, and a key file is no larger.
const (
	maxFileSize = 64 << 10
	maxLines    = 1000
)

// Config is the part of gce.conf that routes depend on. An empty field was
// left out, and the zero value is a valid configuration.
type Config struct {
	// APIEndpoint is the base URL of the Compute Engine API. Load ends it with
	// a slash and takes off any trailing "projects/".
	APIEndpoint string
	// TokenURL is empty for the metadata server's token, "nil" for application
	// default credentials, or else an endpoint that takes TokenBody by POST.
	TokenURL  string
	TokenBody Secret
	// ProjectID and NetworkProjectID name a project by ID or by number.
	ProjectID        string
	NetworkProjectID string
	// NetworkName is a name, a partial path or a URL.
	NetworkName string
	// Universe is the domain of the cloud's APIs, once FindUniverse has set it.
	Universe string
	// Warnings are likely mistakes in the file, each with its line.
	Warnings []string
}

// APIBase returns APIEndpoint in the form that Load gives it, for one that was
// set in another way.
func (c Config) APIBase() string { return apiBase(c.APIEndpoint) }

// String describes the configuration without its secrets.
func (c Config) String() string {
	return fmt.Sprintf("%s=%q %s=%q %s=%q %s=%q %s=%q %s=%q",
		keyAPIEndpoint, redactURL(c.APIEndpoint), keyTokenURL, redactURL(c.TokenURL), keyTokenBody, c.TokenBody,
		keyProject, c.ProjectID, keyNetworkProject, c.NetworkProjectID, keyNetwork, c.NetworkName)
}

// GoString keeps %#v as discreet as String.
func (c Config) GoString() string { return c.String() }

// Load reads and validates the file at path. An empty path means no file.
func Load(path string) (Config, error) {
	if path == "" {
		return Config{}, nil
	}
	data, err := readSmallFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("reading the cloud config: %w", err)
	}
	config, err := parse(data)
	if err != nil {
		return Config{}, fmt.Errorf("cloud config %s: %w", path, err)
	}
	for i, warning := range config.Warnings {
		config.Warnings[i] = fmt.Sprintf("cloud config %s: %s", path, warning)
	}
	return config, nil
}

func readSmallFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, &os.PathError{Op: "read", Path: path, Err: fmt.Errorf("larger than %d KiB; is it the right file?", maxFileSize>>10)}
	}
	return data, nil
}

func parse(data []byte) (Config, error) {
	entries, err := readEntries(data)
	if err != nil {
		return Config{}, err
	}
	used, warnings := selectEntries(entries)
	config := Config{
		APIEndpoint:      used[keyAPIEndpoint].value,
		TokenURL:         used[keyTokenURL].value,
		TokenBody:        Secret(used[keyTokenBody].value),
		ProjectID:        used[keyProject].value,
		NetworkProjectID: used[keyNetworkProject].value,
		NetworkName:      used[keyNetwork].value,
		Warnings:         warnings,
	}
	if err := config.Validate(); err != nil {
		if bad, ok := errors.AsType[*valueError](err); ok {
			err = fmt.Errorf("line %d: %w", used[bad.key].line, err)
		}
		return Config{}, err
	}
	config.APIEndpoint = apiBase(config.APIEndpoint)
	return config, nil
}
