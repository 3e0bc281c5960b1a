package sim

import (
	"time"

	"github.com/routepace/routepace/test/fakegce"
)

const firstHerdNode = 100

// herd is a history's many Nodes. The absent ones still have their VMs.
type herd struct{ present, absent []recruit }

func (p *player) raiseHerd() {
	for i := firstHerdNode; i < firstHerdNode+herdNodes; i++ {
		node := p.newNode(fakegce.VM{Project: p.project, Name: nodeName(i)}, podRange(i)).markedReady()
		route := node.stockRoute()
		if p.scene.SharedVPC {
			route = node.addressRoute()
		}
		p.cloud.PutRoute(route)
		p.herd.present = append(p.herd.present, p.join(node))
	}
	p.pass(time.Minute)
}

func (p *player) moveHerd(s step) {
	h := &p.herd
	leave := func() {
		for _, node := range h.present {
			p.leave(node.Name)
		}
		h.present, h.absent = nil, append(h.absent, h.present...)
	}
	cut := func() {
		p.release(h.absent)
		for i := range herdNodes {
			p.cut(podRange(firstHerdNode+i), false)
		}
	}
	switch half := (len(h.absent) + 1) / 2; {
	case s.Kind == herdHides:
		p.restartAfter(leave)
	case s.Kind == herdLeaves:
		leave()
	case s.Kind == herdReturns:
		p.recallHerd(half)
	case s.Kind == herdDies:
		p.buryHerd(half)
	case s.Lasts == 0:
		cut()
	default:
		p.restartAfter(func() {
			cut()
			p.pass(s.Lasts)
		})
	}
}

func (p *player) recallHerd(nodes int) {
	h := &p.herd
	p.release(h.absent[:nodes])
	for _, node := range h.absent[:nodes] {
		h.present = append(h.present, p.join(node.again()))
	}
	h.absent = h.absent[nodes:]
}

func (p *player) buryHerd(nodes int) {
	h := &p.herd
	p.release(h.absent[:nodes])
	for _, node := range h.absent[:nodes] {
		p.cloud.RemoveVM(node.truth.vm.Ref())
		p.unloggedAt = time.Now()
	}
	h.absent = h.absent[nodes:]
}

// brakeAnew tells the referee what a controller that starts now must hold: the
// whole herd's routes, if no Node wants them, every list shows them and they are
// clearly most of the cluster's.
func (p *player) brakeAnew() {
	r := p.referee
	r.locked(func() {
		clear(r.braked)
		all := 0
		for _, route := range r.routes {
			if !ours(route.Route) {
				continue
			}
			all++
			settled := route.State == fakegce.Finished && len(route.deletes) == 0 && time.Since(route.FinishedAt) >= time.Minute
			if settled && count(p.herd.absent, func(node recruit) bool { return node.truth.servedBy(route.Route) }) > 0 {
				r.braked[route.Dest] = true
			}
		}
		if len(r.braked) < herdNodes || 2*all > 3*herdNodes {
			clear(r.braked)
		}
	})
}

// release lets the routes of some absent Nodes go. The rest stay held only if
// the controller saw them while they were still most.
func (p *player) release(nodes []recruit) {
	r, seen := p.referee, p.process != nil && p.heldDeletes() >= herdNodes
	r.locked(func() {
		if len(nodes) > 0 && len(r.braked) == herdNodes && !seen {
			clear(r.braked)
		}
		for _, node := range nodes {
			delete(r.braked, node.truth.ranges[0])
		}
	})
}
