package sim

import (
	"context"
	"testing"
	"time"

	"k8s.io/client-go/informers"

	"github.com/routepace/routepace/cloud/gce"
	"github.com/routepace/routepace/controller"
	"github.com/routepace/routepace/ratelimit"
	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/fakekube"
)

// An embedder fills in the options itself, with no flags to check them.
func TestBadOptionsAreRefusedOrMadeSafe(t *testing.T) {
	for name, spoil := range map[string]func(*controller.Options){
		"no provider":                   func(o *controller.Options) { o.Provider = nil },
		"no limits":                     func(o *controller.Options) { o.Limits = nil },
		"no informer":                   func(o *controller.Options) { o.Nodes = nil },
		"no period":                     func(o *controller.Options) { o.ReconcilePeriod = 0 },
		"a negative period":             func(o *controller.Options) { o.ReconcilePeriod = -time.Minute },
		"no request timeout":            func(o *controller.Options) { o.RequestTimeout = 0 },
		"no operation timeout":          func(o *controller.Options) { o.OperationTimeout = 0 },
		"no backoff":                    func(o *controller.Options) { o.Retry = ratelimit.Backoff{} },
		"no pacing":                     func(o *controller.Options) { o.Pacing = controller.Pacing{} },
		"a negative time between lines": func(o *controller.Options) { o.Pacing.Report = -time.Second },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				ctx, cancel := context.WithCancel(w.t.Context())
				defer cancel()
				client := w.kube.Client(fakekube.ClientOptions{Done: ctx.Done()})
				nodes := informers.NewSharedInformerFactory(client, 0).Core().V1().Nodes().Informer()
				limits := ratelimit.New(w.settings.Limits)
				gceOptions := w.settings.GCEOptions(limits)
				gceOptions.Project, gceOptions.Network = fakegce.DefaultProject, fakegce.DefaultNetwork
				gceOptions.Endpoint, gceOptions.Transport = "http://127.0.0.1"+fakegce.APIPath, w.cloud.TransportFor("controller-embedded")
				provider, err := gce.New(ctx, gceOptions)
				w.must(err)
				options, err := w.settings.ControllerOptions(provider, limits, nodes)
				w.must(err)

				spoil(&options)
				c, err := controller.New(options)
				if err != nil {
					return
				}
				if options.Provider == nil || options.Limits == nil || options.Nodes == nil {
					w.t.Fatal("no error")
				}
				w.referee.started("controller-embedded", fakegce.Behavior{})
				failing := w.node(1)
				w.setFault(onRoutes(fakegce.Fault{Err: fakegce.BackendError()}, fakegce.RoutesInsert, failing))
				w.joinAll([]recruit{w.node(0), failing})
				go nodes.RunWithContext(ctx)
				go func() { _ = c.Run(ctx, controller.Clients{Nodes: client, Events: client}) }()
				w.readyWithin(10*time.Second, "node-0")
				w.pass(time.Minute)
				between(w, "calls", w.calls(), 1, 60)
			})
		})
	}
}
