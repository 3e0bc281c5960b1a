package environ

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

const (
	projectIDPath     = "project/project-id"
	projectNumberPath = "project/numeric-project-id"
	vmNetworkPath     = "instance/network-interfaces/0/network"
)

// Location says where the cluster's VMs and routes live.
type Location struct {
	// Project holds the VMs, and NetworkProject the network and its routes.
	// Each is an ID or a number. They differ in a Shared VPC.
	Project, NetworkProject string
	// Network is the network's bare name.
	Network string
}

// Locate asks the metadata server for whatever the configuration leaves out,
// once: retrying is up to the caller.
func (c Config) Locate(ctx context.Context, client *http.Client) (Location, error) {
	if err := c.Validate(); err != nil {
		return Location{}, err
	}
	location, err := c.locate(ctx, client)
	if err != nil {
		return Location{}, fmt.Errorf("%w; set %s in the cloud config to do without the metadata server", err, c.missingKeys())
	}
	return location, nil
}

func (c Config) locate(ctx context.Context, client *http.Client) (Location, error) {
	project := c.ProjectID
	if project == "" {
		var err error
		if project, err = vmProjectID(ctx, client); err != nil {
			return Location{}, err
		}
	}
	if c.NetworkName != "" {
		named, err := parseNetwork(c.NetworkName)
		return Location{project, cmp.Or(c.NetworkProjectID, named.project, project), named.name}, err
	}

	attached, err := vmNetwork(ctx, client)
	if err != nil {
		return Location{}, err
	}
	location := Location{project, cmp.Or(c.NetworkProjectID, project), attached.name}
	if c.NetworkProjectID != "" || attached.project == project {
		return location, nil
	}
	shared, err := c.inSharedVPC(ctx, client, attached)
	if shared {
		location.NetworkProject = attached.project
	}
	return location, err
}

// inSharedVPC reports whether this VM is in the cluster's project while its
// network is in another. A VM outside the cluster's project tells us nothing.
func (c Config) inSharedVPC(ctx context.Context, client *http.Client, attached network) (bool, error) {
	number, err := getMetadata(ctx, client, projectNumberPath)
	switch {
	case errors.Is(err, statusError(http.StatusNotFound)):
		return false, nil
	case err != nil:
		return false, err
	case !projectNumber.MatchString(number):
		return false, fmt.Errorf("the metadata server's %s is not a number", projectNumberPath)
	case number == attached.project:
		return false, nil
	case c.ProjectID == "" || c.ProjectID == number:
		return true, nil
	}
	id, err := vmProjectID(ctx, client)
	return id == c.ProjectID, err
}

func vmProjectID(ctx context.Context, client *http.Client) (string, error) {
	id, err := getMetadata(ctx, client, projectIDPath)
	if err != nil {
		return "", err
	}
	if err := checkProject(id); err != nil {
		return "", fmt.Errorf("the metadata server's %s: %w", projectIDPath, err)
	}
	return id, nil
}

func vmNetwork(ctx context.Context, client *http.Client) (network, error) {
	path, err := getMetadata(ctx, client, vmNetworkPath)
	if err != nil {
		return network{}, err
	}
	attached, err := parseNetwork(path)
	if err != nil || attached.project == "" {
		return network{}, fmt.Errorf("the metadata server's %s: %s is not projects/NUMBER/networks/NAME", vmNetworkPath, quote(path))
	}
	return attached, nil
}

func (c Config) missingKeys() string {
	var keys []string
	if c.ProjectID == "" {
		keys = append(keys, keyProject)
	}
	if c.NetworkName == "" {
		keys = append(keys, keyNetwork)
	}
	return strings.Join(keys, " and ")
}
