package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/gce"
	"github.com/routepace/routepace/ratelimit"
)

// provider makes no request.
func (a *app) provider(ctx context.Context) (*gce.Provider, error) {
	options := a.settings.GCEOptions(a.limits)
	options.ConfigFile, options.DefaultCredentials = a.cloudConfig, a.cloudConfig == ""
	options.Project, options.NetworkProject, options.Network = a.project, a.networkProject, a.network
	options.Endpoint, options.Transport = a.apiEndpoint, a.transport
	return gce.New(ctx, options)
}

// guessingLocation reports whether nothing says where the cluster is. Only on
// one of its VMs can the metadata server then help.
func (a *app) guessingLocation() bool {
	return a.cloudConfig == "" && (a.project == "" || a.network == "")
}

const giveLocation = "give --project and --network, or --cloud-config"

func (a *app) connect(ctx context.Context) (*gce.Provider, error) {
	provider, err := a.provider(ctx)
	if err != nil {
		return nil, err
	}
	if a.guessingLocation() {
		if err := provider.Connect(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", giveLocation, err)
		}
	}
	return provider, a.retry(ctx, "finding the network", provider.Connect)
}

// retry repeats a read that fails for a passing reason, for up to --retry-timeout.
func (a *app) retry(ctx context.Context, what string, read func(context.Context) error) error {
	var deadline time.Time
	for failures := 1; ; failures++ {
		err := cloud.AsError(read(ctx))
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || err.Kind != cloud.Transient && err.Kind != cloud.RateLimited {
			return fmt.Errorf("%s: %w", what, a.advise(err))
		}
		if failures == 1 {
			deadline = time.Now().Add(a.retryTimeout)
			fmt.Fprintf(a.stderr, "warning: %s: %v; trying again for up to %v\n", what, err, a.retryTimeout)
		}
		left := time.Until(deadline)
		if left <= err.RetryAfter {
			return fmt.Errorf("%s: %w", what, a.gaveUp(err))
		}
		if err := ratelimit.Sleep(ctx, min(max(a.settings.Retry.Delay(failures), err.RetryAfter), left)); err != nil {
			return err
		}
	}
}

// fetch is retry for a read that returns something.
func fetch[T any](ctx context.Context, a *app, what string, read func(context.Context) (T, error)) (result T, err error) {
	err = a.retry(ctx, what, func(ctx context.Context) (err error) {
		result, err = read(ctx)
		return err
	})
	return result, err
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
