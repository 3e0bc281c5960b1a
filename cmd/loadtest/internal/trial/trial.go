// Package trial runs a controller through a scenario, in real time or under
// testing/synctest, and records what the cloud and the API server saw.
package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
	"github.com/routepace/routepace/cmd/loadtest/internal/stock"
	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/rig"
)

// Contender is a controller on trial.
type Contender string

// The contenders.
const (
	Routepace Contender = "routepace"
	Stock     Contender = "stock (model)"
)

// lookPeriod is the life time between two looks at whether the run is over.
const lookPeriod = 250 * time.Millisecond

// Options says how to run a scenario. The first three are required.
type Options struct {
	Contender Contender
	Speed     scenario.Speed
	// Deadline is the life time at which the run ends, finished or not.
	Deadline time.Duration

	// Kube names a real API server, for a scenario of one cluster.
	Kube *rest.Config
	// Log receives the controllers' log.
	Log io.Writer
	// Progress is called often.
	Progress func(Progress)
	// AroundStop is given the function that stops the controllers, which it must
	// call. The fakes outlive it.
	AroundStop func(stop func())
}

// Progress is how far a run has come.
type Progress struct {
	// Elapsed is life time, and negative while the controllers settle.
	Elapsed time.Duration
	// Ready counts those of the Wanted nodes that have become ready.
	Ready, Wanted int
	InFlight      int
	// Done is the part of the whole that lies behind, from 0 to 1.
	Done float64
}

// Run plays the scenario until all its work is done, or until the deadline. Runs
// must not overlap, since they share the log.
func Run(ctx context.Context, s scenario.Scenario, options Options) (_ *Record, err error) {
	setGlobalLog()
	logs.sendTo(options.Log)
	defer logs.sendTo(nil)
	ctx = klog.NewContext(ctx, logger)

	w, err := newWorld(ctx, s, options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, w.close()) }()
	before, after := w.script()
	if err := perform(ctx, before); err != nil {
		return nil, err
	}

	inserts, deletes := w.workload.Writes()
	r := &run{world: w, options: options, wanted: inserts, writes: inserts + deletes}
	r.clock = clock{time.Now().Add(options.Speed.Clock(w.workload.Lead)), options.Speed}
	defer func() { err = errors.Join(err, r.stopControllers()) }()
	defer r.startNeighbour(ctx, s.Neighbour)()
	for i := range s.Clusters {
		if err := r.startController(ctx, s, i); err != nil {
			return nil, err
		}
	}
	return r.play(ctx, after)
}

type run struct {
	*world
	options        Options
	clock          clock
	wanted, writes int
	controllers    []process
}

type process interface{ Stop() error }

func (r *run) startController(ctx context.Context, s scenario.Scenario, i int) (err error) {
	settings, client := s.SettingsOf(i), r.clusters[i].client
	var controller process
	if r.options.Contender == Stock {
		controller, err = stock.Start(ctx, stock.Config{
			ClusterName: settings.ClusterName, ClusterCIDR: settings.ClusterCIDR,
			Cloud: r.cloud, Client: client, Speed: r.clock.speed,
		})
	} else {
		controller, err = rig.Start(ctx, rig.Config{Settings: r.clock.speed.Settings(settings), Cloud: r.cloud, Client: client})
	}
	if err != nil {
		return fmt.Errorf("starting %s: %w", r.options.Contender, err)
	}
	r.controllers = append(r.controllers, controller)
	return nil
}

func (r *run) stopControllers() (err error) {
	stop := func() {
		logs.sendTo(nil) // What a kill makes them say is of no interest.
		for _, controller := range r.controllers {
			err = errors.Join(err, controller.Stop())
		}
		r.controllers = nil
	}
	if r.options.AroundStop == nil {
		stop()
	} else {
		r.options.AroundStop(stop)
	}
	return err
}

// startNeighbour spends each quota at an even rate, until the result is called.
func (r *run) startNeighbour(ctx context.Context, neighbour scenario.Neighbour) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	spend := func(group fakegce.QuotaGroup, interval time.Duration) {
		for at := -r.workload.Lead; r.sleepUntil(ctx, at) == nil; at += interval {
			r.cloud.Spend(group, 1)
		}
	}
	for group, rate := range neighbour.Rates() {
		if rate > 0 {
			running.Go(func() { spend(group, time.Duration(float64(time.Second)/rate)) })
		}
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (r *run) play(ctx context.Context, script []step) (*Record, error) {
	for at := -r.workload.Lead; at <= 0; at += lookPeriod {
		if err := r.sleepUntil(ctx, at); err != nil {
			return nil, err
		}
		r.report()
	}
	kubeCalls, logLines := r.kubeCalls(), logs.count()
	for look := lookPeriod; look <= r.options.Deadline; look += lookPeriod {
		for ; len(script) > 0 && script[0].at <= look; script = script[1:] {
			if err := r.sleepUntil(ctx, script[0].at); err != nil {
				return nil, err
			}
			if err := perform(ctx, script[:1]); err != nil {
				return nil, err
			}
		}
		if err := r.sleepUntil(ctx, look); err != nil {
			return nil, err
		}
		r.report()
		if len(script) == 0 && look >= r.workload.Lasts && r.quiet() {
			break
		}
	}
	// Conditions first, so that the operations behind them are in the record too.
	return &Record{
		End:        r.clock.now(),
		KubeCalls:  r.kubeCalls() - kubeCalls,
		LogLines:   logs.count() - logLines,
		Conditions: r.conditions(r.clock),
		Calls:      r.clock.calls(r.cloud.Calls()),
		Operations: r.clock.operations(r.cloud.Operations()),
	}, nil
}

func (r *run) report() {
	if r.options.Progress == nil {
		return
	}
	p := Progress{Elapsed: r.clock.now(), Ready: r.wanted - r.unready(), Wanted: r.wanted, InFlight: r.cloud.InFlight()}
	if r.writes > 0 {
		p.Done = float64(p.Ready+int(r.deleted.Load())) / float64(r.writes)
	} else {
		p.Done = float64(p.Elapsed) / float64(r.workload.Lasts)
	}
	p.Done = min(max(p.Done, 0), 1)
	r.options.Progress(p)
}

func (r *run) sleepUntil(ctx context.Context, at time.Duration) error {
	if wait := time.Until(r.clock.instant(at)); wait > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
	return ctx.Err()
}

func perform(ctx context.Context, steps []step) error {
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step.do(ctx, step.node); err != nil {
			return fmt.Errorf("writing Node %s: %w", step.node.Name, err)
		}
	}
	return nil
}
