package gce_test

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/gce"
	"github.com/routepace/routepace/ratelimit"
	"github.com/routepace/routepace/test/fakegce"
)

const (
	operationTime = 20 * time.Second
	someone       = "terraform@example.test"
)

// tenant is a connected provider at the default budgets, in virtual time.
type tenant struct {
	*patient
	gce    *gce.Provider
	routes int
}

func asTenant(t *testing.T, adjust func(*patient), test func(*testing.T, *tenant)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t)
		p.limits.Write, p.limits.Poll, p.limits.MaxInFlight = ratelimit.Budget{QPS: 12, Burst: 30}, ratelimit.Budget{QPS: 8, Burst: 10}, 200
		p.options.ProjectShare = 0.8
		p.Update(func(c *fakegce.Config) { c.OperationTime = fakegce.Fixed(operationTime) })
		if adjust != nil {
			adjust(p)
		}
		test(t, &tenant{patient: p, gce: p.connected()})
	})
}

func (p *tenant) nextRoute() cloud.Route {
	p.routes++
	return cloud.Route{
		Name:    "prod-" + p.uid(fmt.Sprint(p.routes)),
		Range:   netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(1 + p.routes>>8), byte(p.routes), 0}), 24),
		NextHop: cloud.NextHop{VM: zoneA + "b"},
	}
}

func (p *tenant) send() (cloud.Operation, error) {
	return p.gce.Send(p.t.Context(), cloud.Write{Action: cloud.Create, Route: p.nextRoute(), RequestID: uuid.NewString()})
}

// create makes routes as fast as it may, and returns how long that took.
func (p *tenant) create(n int) time.Duration {
	start := time.Now()
	var waits sync.WaitGroup
	for range n {
		op, err := p.send()
		if err != nil {
			p.t.Fatal(err)
		}
		waits.Go(func() { p.wait(op) })
	}
	waits.Wait()
	return time.Since(start)
}

func (p *tenant) wait(op cloud.Operation) {
	ctx, cancel := context.WithTimeout(p.t.Context(), 10*time.Minute)
	defer cancel()
	if err := p.gce.Wait(ctx, op); err != nil {
		p.t.Error(err)
	}
}

func (p *tenant) news() cloud.News {
	news, err := p.gce.News(p.t.Context())
	if err != nil {
		p.t.Fatal(err)
	}
	return news
}

// callsDuring counts the calls of each method.
func (p *tenant) callsDuring(do func()) map[fakegce.Method]int {
	before, counts := len(p.Calls()), map[fakegce.Method]int{}
	do()
	for _, call := range p.CallsFrom(before) {
		counts[call.Method]++
	}
	return counts
}

func TestTrackerOutlastsABrokenListAndGoesBackToIt(t *testing.T) {
	for name, fault := range map[string]fakegce.Fault{
		"503":    {Raw: &fakegce.RawReply{Status: 503}},
		"denied": {Raw: &fakegce.RawReply{Status: 403, Body: []byte(`{"error":{"errors":[{"reason":"forbidden"}]}}`)}},
		"40 s":   {Delay: 40 * time.Second},
		"25 s":   {Delay: 25 * time.Second},
	} {
		asTenant(t, nil, func(t *testing.T, p *tenant) {
			p.SetFault(fakegce.Always(fault, fakegce.OperationsList))
			if took := p.create(20); took > operationTime+time.Second {
				t.Errorf("%s: took %v", name, took)
			}
			p.SetFault(nil)
			p.news()
			if calls := p.callsDuring(func() { p.create(20) }); calls[fakegce.OperationsWait] > 3 {
				t.Errorf("%s: afterwards %v", name, calls)
			}
		})
	}
}

func TestWaitThatHangsCostsLittle(t *testing.T) {
	for _, denied := range [][]fakegce.Method{nil, {fakegce.OperationsList}} {
		asTenant(t, func(p *patient) { p.deny(denied...) }, func(t *testing.T, p *tenant) {
			p.SetFault(fakegce.Times(1, fakegce.Fault{Hang: true}, fakegce.OperationsWait))
			_, _ = p.gce.Operations(t.Context())
			time.AfterFunc(operationTime+time.Second, func() { _, _ = p.gce.News(t.Context()) })
			if took := p.create(1); took > operationTime+time.Second {
				t.Errorf("denied %v: took %v", denied, took)
			}
		})
	}
}

func TestOperationsGoByTheCloudsClock(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		asTenant(t, func(p *patient) { p.Update(func(c *fakegce.Config) { c.ClockSkew = skew }) }, func(t *testing.T, p *tenant) {
			p.create(1)
			time.Sleep(5 * time.Minute)
			p.create(1)
			ops, err := p.connected().Operations(t.Context())
			if err != nil || len(ops) != 1 {
				t.Fatalf("skew %v: got %+v, %v; want the one that has just ended", skew, ops, err)
			}
			route, err := p.gce.Get(t.Context(), ops[0].RouteName)
			if op := ops[0]; err != nil || route.ID == 0 || op.RouteID != route.ID || op.RequestID == "" || op.Principal != p.ServiceAccount() {
				t.Errorf("got %+v for %+v, %v", op, route, err)
			}
		})
	}
}

func TestManyDeletesByAnotherAreNewsAndCheapToFollow(t *testing.T) {
	const many = 1600 // more than three pages
	asTenant(t, nil, func(t *testing.T, p *tenant) {
		p.Update(func(c *fakegce.Config) { c.OperationTime = fakegce.Fixed(12 * time.Second) })
		if _, err := p.gce.Operations(t.Context()); err != nil {
			t.Fatal(err)
		}
		p.create(1)
		for range many {
			route := p.nextRoute()
			p.PutRoute(fakegce.Route{Name: route.Name, Dest: route.Range, NextHopVM: fakegce.VMRef{Name: "a"}})
			if _, err := p.As(someone).DeleteRoute(route.Name); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(10 * time.Second)
		calls := p.callsDuring(func() {
			news := p.news()
			if len(news.Operations) != many || news.Gap || news.Operations[0].Principal != someone || news.Operations[0].Done {
				t.Fatalf("%d operations, gap %t", len(news.Operations), news.Gap)
			}
			var waits sync.WaitGroup
			for _, op := range news.Operations {
				waits.Go(func() { p.wait(op) })
			}
			waits.Wait()
		})
		if calls[fakegce.OperationsWait] > 3 || calls[fakegce.OperationsList] > 25 {
			t.Errorf("calls: %v", calls)
		}
		if calls := p.callsDuring(func() { p.news() }); len(calls) > 0 {
			t.Errorf("news right after a read cost %v", calls)
		}
	})
}

func TestOperationsThatHaveSlowedDownStayOnTheList(t *testing.T) {
	asTenant(t, nil, func(t *testing.T, p *tenant) {
		p.Update(func(c *fakegce.Config) { c.PageSize, c.OperationTime = 60, fakegce.Fixed(time.Second) })
		p.create(5)
		p.Update(func(c *fakegce.Config) { c.OperationTime = fakegce.Fixed(time.Minute) })
		if calls := p.callsDuring(func() { p.create(180) }); calls[fakegce.OperationsWait] > 60 {
			t.Errorf("calls: %v", calls)
		}
	})
}

func TestOperationsUnderAFloodAreAskedForSingly(t *testing.T) {
	asTenant(t, nil, func(t *testing.T, p *tenant) {
		p.Update(func(c *fakegce.Config) { c.PageSize = 20 })
		time.AfterFunc(time.Second, func() { p.AddForeignOperations(1000) })
		var took time.Duration
		if calls := p.callsDuring(func() { took = p.create(20) }); took > operationTime+time.Second || calls[fakegce.OperationsList] > 20 {
			t.Errorf("took %v and %v", took, calls)
		}
	})
}
