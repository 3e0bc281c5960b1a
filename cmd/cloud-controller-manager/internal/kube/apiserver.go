package kube

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

const (
	probePeriod = 500 * time.Millisecond
	// probeTimeout bounds how many probes hang at once. It delays none of them.
	probeTimeout = 5 * time.Second
	// firstReport is when a wait is reported even though no probe has failed yet.
	firstReport  = time.Second
	reportPeriod = 10 * time.Second
)

var errSilent = errors.New("the API server does not answer")

// APIServer waits for the API server at a steady pace. client-go's informers
// would back off for up to a minute instead.
type APIServer struct {
	host    string
	probe   func(context.Context) error
	problem atomic.Pointer[error]
}

func newAPIServer(config *rest.Config) (*APIServer, error) {
	config = rest.AddUserAgent(rest.CopyConfig(config), "probe")
	config.QPS = -1 // probePeriod is the limit
	// Over HTTP/2, every probe would share the connection of one that hangs.
	config.NextProtos = []string{"http/1.1"}
	core, err := corev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &APIServer{host: config.Host, probe: func(ctx context.Context) error { return probe(ctx, core.RESTClient()) }}, nil
}

// probe returns nil if the API server is ready and lets us list Nodes.
func probe(ctx context.Context, client rest.Interface) error {
	err := client.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	// Some clusters keep /readyz to their administrators.
	if err == nil || apierrors.IsForbidden(err) {
		err = client.Get().Resource("nodes").Param("limit", "1").MaxRetries(0).Do(ctx).Error()
	}
	var status apierrors.APIStatus
	switch {
	case err == nil:
		return nil
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server rejects our credentials (401): %w", err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the API server denies us (403): %w", err)
	case errors.As(err, &status):
		// The body of /readyz is a list of some forty checks.
		return fmt.Errorf("the API server is not ready (%d)", status.Status().Code)
	case ctx.Err() != nil:
		return errSilent
	default:
		return fmt.Errorf("the API server cannot be reached: %w", err)
	}
}

// Await returns true once the API server serves us, or false if ctx ends first.
func (a *APIServer) Await(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer a.problem.Store(nil)
	log := klog.FromContext(ctx)

	results := make(chan error)
	send := func() {
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		select {
		case results <- a.probe(limited):
		case <-ctx.Done():
		}
	}
	probes, reports := time.Tick(probePeriod), time.After(firstReport)
	problem, reported := errSilent, false
	report := func() {
		log.Info("Waiting for the API server", "host", a.host, "reason", problem.Error())
		reported, reports = true, time.After(reportPeriod)
	}
	go send()
	for {
		latest := problem
		a.problem.Store(&latest)
		select {
		case <-ctx.Done():
			return false
		case <-probes:
			go send()
		case <-reports:
			report()
		case problem = <-results:
			if problem == nil {
				if reported {
					log.Info("The API server is ready", "host", a.host)
				}
				return true
			}
			if !reported && ctx.Err() == nil {
				report()
			}
		}
	}
}

// Problem returns why [APIServer.Await] is waiting, if it is.
func (a *APIServer) Problem() error {
	if problem := a.problem.Load(); problem != nil {
		return *problem
	}
	return nil
}
