package launch

import (
	"context"
	"errors"
	"time"

	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/controller"
)

const (
	// ClientName is stock's. With --use-service-account-credentials it names the
	// service account to which Kubernetes binds the route controller's role.
	ClientName = "route-controller"

	clientRetry  = time.Second
	clientReport = 10 * time.Second
)

var errNoAnswer = errors.New("the API server has not answered")

// awaitClients builds the clients, and reports false if ctx ends first.
//
// With --use-service-account-credentials the builder reads, and may create, a
// service account. It takes no context and sets no deadline, so it runs aside.
func awaitClients(ctx context.Context, builder cloudprovider.ControllerClientBuilder) (controller.Clients, bool) {
	type result struct {
		clients controller.Clients
		err     error
	}
	results := make(chan result, 1)
	attempt := func() {
		clients, err := buildClients(builder)
		results <- result{clients, err}
	}
	report := func(err error) {
		klog.FromContext(ctx).Info("Waiting for the route controller's credentials", "serviceAccount", "kube-system/"+ClientName, "reason", err)
	}
	reports := time.NewTicker(clientReport)
	defer reports.Stop()

	var retry <-chan time.Time
	var lastErr error
	go attempt()
	for {
		select {
		case <-ctx.Done():
			return controller.Clients{}, false
		case r := <-results:
			if r.err == nil {
				return r.clients, true
			}
			if lastErr == nil {
				report(r.err)
			}
			lastErr, retry = r.err, time.After(clientRetry)
		case <-retry:
			go attempt()
		case <-reports.C:
			if lastErr == nil {
				report(errNoAnswer)
			} else {
				report(lastErr)
			}
		}
	}
}

// buildClients asks twice, because each client gets a rate limiter of its own.
func buildClients(builder cloudprovider.ControllerClientBuilder) (clients controller.Clients, err error) {
	if clients.Nodes, err = builder.Client(ClientName); err != nil {
		return clients, err
	}
	clients.Events, err = builder.Client(ClientName)
	return clients, err
}
