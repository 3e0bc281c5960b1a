package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/gce"
	"github.com/routepace/routepace/internal/printable"
	"github.com/routepace/routepace/ratelimit"
)

// openCloud makes no request.
func (a *app) openCloud(ctx context.Context) (err error) {
	options := a.settings.GCEOptions(a.limits)
	options.ConfigFile, options.DefaultCredentials = a.cloudConfig, a.cloudConfig == ""
	options.Project, options.NetworkProject, options.Network = a.project, a.networkProject, a.network
	options.Endpoint, options.Transport = a.apiEndpoint, a.transport
	a.cloud, err = gce.New(ctx, options)
	return err
}

// guessingLocation reports whether nothing says where the cluster is. Only on
// one of its VMs can the metadata server then help.
func (a *app) guessingLocation() bool {
	return a.cloudConfig == "" && (a.project == "" || a.network == "")
}

const giveLocation = "give --project and --network, or --cloud-config"

func (a *app) connect(ctx context.Context) error {
	if err := a.openCloud(ctx); err != nil {
		return err
	}
	if a.guessingLocation() {
		if err := a.cloud.Connect(ctx); err != nil {
			return fmt.Errorf("%s: %w", giveLocation, err)
		}
	}
	_, err := fetch(ctx, a, "finding the network", func(ctx context.Context) (struct{}, error) { return struct{}{}, a.cloud.Connect(ctx) })
	return err
}

// place is where the routes are.
type place struct {
	Project        string `json:"project"`
	NetworkProject string `json:"networkProject"`
	Network        string `json:"network"`
}

func (a *app) place() place { return place(a.cloud.Location()) }

func (p place) String() string {
	return fmt.Sprintf("network %s of project %s", p.Network, p.NetworkProject)
}

// placeFlags returns the flags that lead another command to the same place.
func (a *app) placeFlags() string {
	var words []string
	for _, flag := range [][2]string{
		{"--cloud-config", a.cloudConfig}, {"--api-endpoint", a.apiEndpoint},
		{"--project", a.project}, {"--network-project", a.networkProject}, {"--network", a.network},
	} {
		if flag[1] != "" {
			words = append(words, flag[0], printable.Word(flag[1]))
		}
	}
	return strings.Join(words, " ")
}

// fetch repeats a read that fails for a passing reason, for up to --retry-timeout.
func fetch[T any](ctx context.Context, a *app, what string, read func(context.Context) (T, error)) (T, error) {
	tries := attempts{app: a}
	for {
		result, err := read(ctx)
		if err == nil || errors.Is(err, cloud.ErrNoRoute) || errors.Is(err, cloud.ErrForeignRoute) {
			return result, err
		}
		failure := cloud.AsError(err)
		if ctx.Err() != nil || a.retryTimeout == 0 || !slices.Contains([]cloud.Kind{cloud.Transient, cloud.RateLimited, cloud.Busy}, failure.Kind) {
			return result, fmt.Errorf("%s: %w", what, a.advise(failure))
		}
		pause, err := tries.after(failure)
		if tries.failures == 1 {
			page{a.stderr}.line("warning: %s: %v; trying again for up to %v", what, failure, a.retryTimeout)
		}
		if err == nil {
			err = ratelimit.Sleep(ctx, pause)
		}
		if err != nil {
			return result, fmt.Errorf("%s: %w", what, err)
		}
	}
}

// attempts spaces those at one call.
type attempts struct {
	*app
	failures int
	deadline time.Time
}

// after returns the pause that follows a failure, or else the error to give up with.
func (t *attempts) after(err *cloud.Error) (time.Duration, error) {
	if t.failures++; t.failures == 1 {
		t.deadline = time.Now().Add(t.retryTimeout)
	}
	left := time.Until(t.deadline)
	if left <= err.RetryAfter {
		return 0, t.gaveUp(err)
	}
	return min(max(t.settings.Retry.Delay(t.failures), err.RetryAfter), left), nil
}

func (a *app) gaveUp(err *cloud.Error) error {
	if err.RetryAfter > 0 {
		return fmt.Errorf("%w; the cloud asks for a pause of %v, and --retry-timeout is %v", err, err.RetryAfter, a.retryTimeout)
	}
	return fmt.Errorf("%w; gave up after --retry-timeout (%v)", err, a.retryTimeout)
}

const logIn = "run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS to a key file"

// advise swaps a remedy that speaks of gce.conf for one that suits a laptop.
func (a *app) advise(err *cloud.Error) *cloud.Error {
	advised := *err
	advised.Remedy = a.remedy(err.Remedy)
	return &advised
}

func (a *app) remedy(providers string) string {
	if a.cloudConfig == "" && strings.Contains(providers, "token-url") {
		return logIn
	}
	return providers
}
