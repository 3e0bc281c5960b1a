package e2e

// Each alert is tested in the situations that its runbook names, by Prometheus's own
// evaluation of what a real controller exports in them.

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/metrics"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/internal/setup"
	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/fakekube"
	"github.com/routepace/routepace/test/rig"
)

const noActiveLeader = "RoutepaceNoActiveLeader"

// Whether a replica leads is the binary's business, so these situations run it.
func TestDeployAlertNoActiveLeader(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.join(0)
	start := func(args ...string) *ccm {
		return w.serveCCM(append(args, elect, "--authorization-always-allow-paths=/metrics")...)
	}
	want := func(situation string, fires bool, replicas ...*ccm) {
		t.Helper()
		var pages []string
		for _, replica := range replicas {
			pages = append(pages, replica.metrics(""))
		}
		if fired := askPrometheus(t, steady(pages...)).Fired; slices.Contains(fired, noActiveLeader) != fires {
			t.Errorf("%s: the alerts are %v", situation, fired)
		}
	}
	want("no pod", true)

	dryRun := start("--route-dry-run")
	dryRun.WaitForLog(t, podRange(0).String())
	want("a forgotten dry run", true, dryRun)

	leader := start()
	w.waitRouted(0)
	standby := start()
	standby.WaitForLog(t, logReady)
	want("a leader among others", false, dryRun, leader, standby)
	want("a standby that cannot take the lease", true, standby)
}

// A stage is a cluster and a cloud under a virtual clock, since alerts wait for minutes.
type stage struct {
	*testing.T
	cloud    *fakegce.Server
	kube     *fakekube.Cluster
	settings setup.Settings
}

func (s *stage) addVM(i int) fakegce.VM { return s.cloud.AddVM(fakegce.VM{Name: nodeName(i)}) }

// join adds Node i, with the range of Node j.
func (s *stage) join(i, j int) {
	_, err := s.kube.CreateNode(rig.NodeFor(s.addVM(i), podRange(j)))
	must(s, err)
}

// routeTo returns a route of stock's to VM i.
func (s *stage) routeTo(i int) fakegce.Route {
	return fakegce.Route{
		Name: fmt.Sprintf("%s-00000000-0000-0000-0000-%012d", clusterName, i), Description: "k8s-node-route",
		Dest: podRange(i), NextHopVM: s.addVM(i).Ref(),
	}
}

func (s *stage) stockInserts(i int) {
	if _, err := s.cloud.As("stock").InsertRoute(s.routeTo(i)); err != nil {
		s.Fatal(err)
	}
}

func (s *stage) deny(methods ...fakegce.Method) {
	s.cloud.Update(func(c *fakegce.Config) { c.Denied = methods })
}

func (s *stage) limitRoutes(n int) { s.cloud.Update(func(c *fakegce.Config) { c.Quotas.Routes = n }) }

type situation struct {
	name string
	// The cluster has Nodes 0 to 3. before runs ahead of the controller, and then two minutes after its start.
	before, then func(*stage)
	// alerts are all that fire, less "Routepace".
	alerts []string
}

var situations = []situation{
	{name: "all is well", then: func(s *stage) { s.join(4, 4) }},
	{name: "a Node's VM is gone", then: func(s *stage) {
		s.join(4, 4)
		s.cloud.RemoveVM(fakegce.VMRef{Name: nodeName(4)})
	}},
	{name: "only the optional permissions are missing", before: func(s *stage) { s.deny(append(deniedByRole(s, false), fakegce.OperationsList)...) }},
	{name: "a dry run beside stock", alerts: []string{"NoActiveLeader"},
		before: func(s *stage) { s.settings.DryRun = true },
		then: func(s *stage) {
			for i := range 4 {
				s.stockInserts(i)
				_, err := s.kube.UpdateNode(nodeName(i), func(node *v1.Node) { markedRouted(node) })
				must(s, err)
			}
		}},

	{name: "an operation is stuck", alerts: []string{"NodesWaitTooLong"}, then: func(s *stage) {
		s.cloud.Update(func(c *fakegce.Config) { c.OperationTime = fakegce.Fixed(fakegce.Forever) })
		s.join(4, 4)
	}},
	{name: "two Nodes have one range", alerts: []string{"NodesWaitTooLong"}, then: func(s *stage) { s.join(4, 0) }},
	{name: "others spend the write quota", alerts: []string{"NodesWaitTooLong", "Throttled"}, then: func(s *stage) {
		s.cloud.SetFault(fakegce.Always(fakegce.Fault{Err: fakegce.RateLimited(fakegce.GlobalWrites, 1500)}, fakegce.RoutesInsert))
		s.join(4, 4)
	}},
	{name: "two thirds of the route quota are used", before: func(s *stage) { s.limitRoutes(6) }},
	{name: "four fifths of the route quota are used", alerts: []string{"RouteQuotaNearlyFull"}, before: func(s *stage) { s.limitRoutes(5) }},
	{name: "the route quota is full", alerts: []string{"NodesWaitTooLong", "RouteQuotaFull"},
		before: func(s *stage) { s.limitRoutes(4) },
		then:   func(s *stage) { s.join(4, 4) }},
	{name: "the kubeconfig is another cluster's", alerts: []string{"BrakeOn"}, before: func(s *stage) {
		for i := 10; i < 40; i++ {
			s.cloud.PutRoute(s.routeTo(i))
		}
	}},
	{name: "the list fails", alerts: []string{"NoGoodList"}, then: func(s *stage) {
		s.cloud.SetFault(fakegce.Always(fakegce.Fault{Err: fakegce.BackendError()}, fakegce.RoutesList))
	}},
	{name: "creates are denied", alerts: []string{"NodesWaitTooLong", "PermissionDenied"}, then: func(s *stage) {
		s.deny(fakegce.RoutesInsert)
		s.join(4, 4)
	}},
	{name: "deletes are denied", alerts: []string{"PermissionDenied"}, then: func(s *stage) {
		s.deny(fakegce.RoutesDelete)
		must(s, s.kube.DeleteNode(nodeName(0)))
	}},
	{name: "the API is turned off", alerts: []string{"NoGoodList", "PermissionDenied"}, then: func(s *stage) {
		s.cloud.Update(func(c *fakegce.Config) { c.APIDisabled = true })
	}},
	{name: "stock's routes come back on", alerts: []string{"SecondRouteController"}, then: func(s *stage) { s.stockInserts(4) }},
}

func TestDeployAlertsFireInTheirSituations(t *testing.T) {
	tested := map[string]bool{}
	for _, situation := range situations {
		var want []string
		for _, alert := range situation.alerts {
			want, tested["Routepace"+alert] = append(want, "Routepace"+alert), true
		}
		t.Run(situation.name, func(t *testing.T) {
			var scrapes []scrape
			synctest.Test(t, func(t *testing.T) { scrapes = situation.play(t) })
			if got := slices.Sorted(slices.Values(askPrometheus(t, scrapes).Fired)); !slices.Equal(got, want) {
				t.Errorf("the alerts are %v, want %v", got, want)
			}
		})
	}
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllSubmatch(readDeployFile(t, "chart/files/alerts.yaml"), -1) {
		if !tested[string(alert[1])] {
			t.Errorf("%s fires in no situation", alert[1])
		}
	}
}

func (situation situation) play(t *testing.T) (scrapes []scrape) {
	s := &stage{T: t, cloud: fakegce.New(fakegce.Config{OperationTime: fakegce.Fixed(10 * time.Second)}), kube: fakekube.New(), settings: setup.Defaults()}
	defer s.cloud.Close()
	defer s.kube.Close()
	s.settings.ClusterName, s.settings.ClusterCIDR = clusterName, clusterCIDR
	for i := range 4 {
		s.join(i, i)
	}
	if situation.before != nil {
		situation.before(s)
	}
	registry := metrics.NewKubeRegistry()
	process, err := rig.Start(klog.NewContext(t.Context(), logr.Discard()), rig.Config{
		Settings: s.settings, Cloud: s.cloud, Registry: registry,
		Client: func(done <-chan struct{}) kubernetes.Interface {
			return s.kube.Client(fakekube.ClientOptions{Done: done})
		},
	})
	must(t, err)
	defer func() { must(t, process.Stop()) }()

	observe := func(duration time.Duration) {
		for range duration / scrapeInterval {
			time.Sleep(scrapeInterval)
			page := httptest.NewRecorder()
			metrics.HandlerFor(registry, metrics.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			if !s.settings.DryRun { // as TestDeployAlertNoActiveLeader shows of the binary
				fmt.Fprintln(page, `running_managed_controllers{manager="cloud-controller-manager",name="route"} 1`)
			}
			scrapes = append(scrapes, scrape{time.Now(), map[string]string{"pod": page.Body.String()}})
		}
	}
	observe(2 * scrapeInterval)
	if situation.then != nil {
		situation.then(s)
	}
	observe(alertDeadline)
	return scrapes
}
