package ccm

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/internal/setup"
	"github.com/routepace/routepace/test/fakekube"
	"github.com/routepace/routepace/test/fakeroutes"
)

var showLog = flag.Bool("show-log", false, "show the log of a story over a modelled provider even if it passes")

// model is a real provider's route code.
type model struct {
	name string
	new  func(*fakeroutes.Cloud, context.Context, corelisters.NodeLister) cloudprovider.Routes
}

var (
	openStack = model{"OpenStack", (*fakeroutes.Cloud).OpenStack}
	azure     = model{"Azure", (*fakeroutes.Cloud).Azure}
	linode    = model{"Linode", (*fakeroutes.Cloud).Linode}
	hcloud    = model{"hcloud", (*fakeroutes.Cloud).Hcloud}
	dnsNames  = model{"DNS names", (*fakeroutes.Cloud).RenamingToDNS}
	opaque    = model{"opaque names", (*fakeroutes.Cloud).RenamingOpaquely}

	models = []model{openStack, azure, linode, hcloud, dnsNames, opaque}
)

const (
	// decisionTime is how long before a call the controller may have decided on it:
	// the time of a list and a token.
	decisionTime = 2 * time.Second
	// noticeTime is how long a change behind the controller's back may go unseen: a
	// batch of Azure's or a cache's life, the allowance for such a cache, and a period.
	noticeTime = 4 * time.Minute
)

// member is a Node and its machine.
type member struct {
	fakeroutes.Machine
	podRange string
	// described is when the Node got its addresses, before which no list can name it.
	described time.Time
	ready     bool
	// disturbed is when its route or its machine was last changed by someone else.
	disturbed time.Time
}

// site is a cluster on a modelled cloud, in virtual time. It judges promises 2 and 4
// at every patch and at every removal of a route.
type site struct {
	t      *testing.T
	model  model
	kube   *fakekube.Cluster
	cloud  *fakeroutes.Cloud
	period time.Duration
	// options are the host's.
	options Options
	stop    func()

	mu      sync.Mutex
	members map[string]*member
	// removedBehindBack holds when a range's routes were last removed by someone else.
	removedBehindBack map[string]time.Time
	log               []string
}

func onSite(t *testing.T, m model, story func(*site)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &site{
			t: t, model: m, kube: fakekube.New(), cloud: &fakeroutes.Cloud{}, period: period, stop: func() {},
			members: map[string]*member{}, removedBehindBack: map[string]time.Time{},
		}
		s.cloud.OnRemoval = s.judgeRemoval
		s.kube.SetObserver(s.judgePatch)
		defer func() {
			s.stop()
			s.kube.Close()
			time.Sleep(settleTime)
			if t.Failed() || *showLog {
				s.locked(func() { t.Log("\n" + strings.Join(s.log, "\n")) })
			}
		}()
		story(s)
	})
}

func (s *site) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *site) note(format string, args ...any) {
	s.locked(func() { s.log = append(s.log, time.Now().UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, args...)) })
}

func (s *site) failf(format string, args ...any) {
	s.note("FAILED: "+format, args...)
	s.t.Errorf(format, args...)
}

func (s *site) logged(text string) (found bool) {
	s.locked(func() {
		found = slices.ContainsFunc(s.log, func(line string) bool { return strings.Contains(line, text) })
	})
	return found
}

// start starts a process: a provider, an informer and a controller.
func (s *site) start() {
	s.note("== start")
	log := funcr.New(func(_, args string) { s.note("%s", args) }, funcr.Options{Verbosity: 2})
	ctx, cancel := context.WithCancel(klog.NewContext(s.t.Context(), log))
	client := s.kube.Client(fakekube.ClientOptions{Done: ctx.Done()})
	factory := informers.NewSharedInformerFactory(client, 0)
	routes := s.model.new(s.cloud, ctx, factory.Core().V1().Nodes().Lister())
	run := embedded(ctx, s.t, host{settings: setup.Defaults(), options: s.options}, s.period, routes, client, factory)
	factory.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	s.stop = sync.OnceFunc(func() {
		s.note("== stop")
		cancel()
		running.Wait()
	})
}

func describe(node *v1.Node, m fakeroutes.Machine) {
	node.Spec.ProviderID = m.ProviderID()
	node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: m.Address.String()}, {Type: v1.NodeInternalDNS, Address: m.DNSName()}}
}

// join registers a machine's Node. Its addresses and provider ID come after a delay,
// as they do from the host's node controller.
func (s *site) join(m fakeroutes.Machine, podRange string, delay time.Duration) {
	s.note("== %+v joins with %s, and is described after %v", m, podRange, delay)
	s.locked(func() { s.members[m.Name] = &member{Machine: m, podRange: podRange, described: time.Now().Add(delay)} })
	node := newNode(m.Name, podRange)
	if node.Status.Addresses = nil; delay == 0 {
		describe(node, m)
	}
	_, err := s.kube.CreateNode(node)
	must(s.t, err)
	if delay > 0 {
		time.Sleep(delay)
		_, err = s.kube.UpdateNode(m.Name, func(node *v1.Node) { describe(node, m) })
		must(s.t, err)
	}
}

func (s *site) add(name, podRange string) { s.join(s.cloud.AddMachine(name), podRange, 0) }

func (s *site) member(name string) (m member) {
	s.locked(func() { m = *s.members[name] })
	return m
}

func (s *site) names() (names []string) {
	s.locked(func() { names = slices.Sorted(maps.Keys(s.members)) })
	return names
}

func (s *site) disturb(name string) {
	s.locked(func() { s.members[name].disturbed = time.Now() })
}

// leave deletes a Node, and returns what it was.
func (s *site) leave(name string) member {
	s.note("== %s leaves", name)
	m := s.member(name)
	must(s.t, s.kube.DeleteNode(name))
	s.locked(func() { delete(s.members, name) })
	synctest.Wait()
	return m
}

// destroy removes a Node's machine.
func (s *site) destroy(name string) {
	s.note("== the machine of %s is destroyed", name)
	s.disturb(name)
	s.cloud.RemoveMachine(s.member(name).ID)
}

// replace gives a Node's name to a new machine, at another address.
func (s *site) replace(name, podRange string) {
	s.destroy(name)
	s.leave(name)
	s.join(s.cloud.Readdress(s.cloud.AddMachine(name).ID), podRange, 0)
}

func (s *site) readdress(name string) {
	m := s.cloud.Readdress(s.member(name).ID)
	s.note("== %s moves to %s", name, m.Address)
	s.locked(func() { s.members[name].Machine, s.members[name].disturbed = m, time.Now() })
	_, err := s.kube.UpdateNode(name, func(node *v1.Node) { describe(node, m) })
	must(s.t, err)
}

func (s *site) removeRoutes(name string) {
	s.note("== someone deletes the route of %s", name)
	podRange := s.member(name).podRange
	s.locked(func() { s.removedBehindBack[podRange] = time.Now() })
	s.cloud.RemoveRoutes(podRange)
}

func isReady(node *v1.Node) bool { return networkCondition(node).Status == v1.ConditionFalse }

func (s *site) routed(m member) bool {
	return slices.Equal(s.cloud.NextHops()[m.podRange], []string{m.ID})
}

func (s *site) judgePatch(old, updated *v1.Node) {
	var m member
	var removed time.Time
	s.locked(func() {
		if known := s.members[updated.Name]; known != nil {
			known.ready = isReady(updated)
			m, removed = *known, s.removedBehindBack[known.podRange]
		}
	})
	s.note("== %s is patched: %+v", updated.Name, networkCondition(updated).Message)
	switch {
	case m.ID == "", time.Since(m.disturbed) < noticeTime, time.Since(removed) < noticeTime:
	case isReady(updated) && !s.routed(m):
		s.failf("promise 2: %s on %s is made ready, but %s leads to %q", m.Name, m.ID, m.podRange, s.cloud.NextHops()[m.podRange])
	case isReady(old) && !isReady(updated):
		s.failf("%s was working, and is marked unavailable", m.Name)
	}
}

func (s *site) judgeRemoval(r fakeroutes.Removal) {
	var victim string
	s.locked(func() {
		for _, m := range s.members {
			// No list says whose route it is, so only one that made a Node ready is safe.
			unknowable := s.model.name == opaque.name && !m.ready
			if m.ID == r.LedTo && m.ID == r.MadeFor && m.podRange == r.Range && !unknowable &&
				r.Called.Sub(m.described) > decisionTime && (r.Called.Sub(m.disturbed) > noticeTime || !r.Address.IsValid()) {
				victim = m.Name
			}
		}
	})
	if victim != "" {
		s.failf("promise 4: the working route of %s is removed", victim)
	}
}

// unsettled returns what keeps the site from its goal: each Node ready with exactly
// its route, and no other route.
func (s *site) unsettled() string {
	hops := s.cloud.NextHops()
	for _, name := range s.names() {
		m := s.member(name)
		if !m.ready || !slices.Equal(hops[m.podRange], []string{m.ID}) {
			return fmt.Sprintf("%s on %s: ready is %t, and %s leads to %q", name, m.ID, m.ready, m.podRange, hops[m.podRange])
		}
		delete(hops, m.podRange)
	}
	if len(hops) > 0 {
		return fmt.Sprintf("routes are left over: %q", hops)
	}
	return ""
}

func (s *site) wantSettled(within time.Duration) {
	s.t.Helper()
	for start := time.Now(); s.unsettled() != ""; time.Sleep(time.Second) {
		if time.Since(start) >= within {
			s.failf("after %v: %s", within, s.unsettled())
			s.t.FailNow()
		}
	}
}

// wantNoWrites runs f, lets ten minutes pass, and requires that no route was written.
func (s *site) wantNoWrites(f func()) {
	s.t.Helper()
	before, _ := s.cloud.Calls()
	f()
	time.Sleep(10 * time.Minute)
	if after, _ := s.cloud.Calls(); after != before {
		s.failf("%d needless writes", after-before)
	}
	s.wantSettled(0)
}
