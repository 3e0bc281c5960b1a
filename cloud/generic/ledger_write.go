package generic

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/cloud"
)

// freshFor is how long a list is good for a delete. OpenStack can delete the
// route of a Node that is gone only by what it lists afterwards.
const freshFor = time.Second

func (w write) creates() bool { return w.action == cloud.Create }

// needsList reports whether a write should have a new list to go by.
func (l *ledger) needsList(w cloud.Write, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.obstacle(w) != nil {
		return true
	}
	e := l.byName[w.Route.Name]
	return w.Action == cloud.Delete && (e == nil || !l.current(e) || now.Sub(l.ended) > freshFor)
}

// current reports whether an entry has been listed since its last write. It needs the lock.
func (l *ledger) current(e *entry) bool { return e.isListed() && l.began.After(e.last.ended) }

// rival returns another route of the same Node whose write is open, or nil. It needs
// the lock.
//
// Azure finds a route by its Node alone, and Linode writes back all of a Node's
// ranges as its cache has them. So a write may undo any route of its Node, and has
// to show in the list before the next. Neither mixes up the two IP families.
func (l *ledger) rival(name string, podRange netip.Prefix, node types.NodeName) *entry {
	if l.nodes.byName[node] == nil {
		return nil
	}
	for e := range l.written {
		if e.name != name && e.node == node && e.podRange.Addr().Is4() == podRange.Addr().Is4() {
			return e
		}
	}
	return nil
}

// obstacle returns the entry that a write has to wait for, or nil. It needs the lock.
func (l *ledger) obstacle(w cloud.Write) *entry {
	if w.Action == cloud.Delete {
		switch e := l.byName[w.Route.Name]; {
		case e == nil:
			return nil
		case !e.isListed() && e.last.awaited:
			return e
		default:
			return l.rival(e.name, e.podRange, e.node)
		}
	}
	// We list more often than the controller, which may not know of this one yet.
	for _, e := range l.byRange[w.Route.Range] {
		if e.name != w.Route.Name && e.owned {
			return e
		}
	}
	return l.rival(w.Route.Name, w.Route.Range, types.NodeName(w.Node.Name))
}

func waitFor(e *entry) error {
	return &cloud.Error{Kind: cloud.Busy, RetryAfter: longPause, Message: fmt.Sprintf("waiting for the cloud's list to settle what has become of route %s", e.name)}
}

// beginCreate records that a create is about to be sent, or says why it must not be.
func (l *ledger) beginCreate(w cloud.Write, now time.Time) (*entry, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other := l.obstacle(w); other != nil {
		return nil, waitFor(other)
	}
	node := types.NodeName(w.Node.Name)
	e := l.byName[w.Route.Name]
	switch {
	case e == nil:
		e = l.add(w.Route.Range, node)
	case l.current(e) && l.reach(e) != toOverwrite:
		// It was listed before its Node came, and some clouds would make a second.
		return nil, &cloud.Error{Kind: cloud.Conflict, Effect: cloud.Unclear, Message: "the route exists already"}
	}
	if !e.isListed() {
		e.sighting, e.node, e.place, e.placed = sighting{target: node}, node, placeOf(w.Node), now
	}
	e.owned, e.last, l.written[e] = true, write{action: cloud.Create, began: now}, true
	l.nodes.ensure(w.Node, now)
	return e, nil
}

// beginDelete records that a delete is about to be sent, and returns the cloud's
// own values for it. The entry is nil if there is nothing to delete.
func (l *ledger) beginDelete(w cloud.Write, now time.Time) (*entry, []*cloudprovider.Route, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other := l.obstacle(w); other != nil {
		return nil, nil, waitFor(other)
	}
	e := l.byName[w.Route.Name]
	switch route, _ := l.present(e); {
	case e == nil || !e.owned || !e.isListed():
		return nil, nil, nil
	case route.NextHop.VM != "" && route.NextHop.VM != w.Route.NextHop.VM:
		return nil, nil, &cloud.Error{Kind: cloud.Conflict, Effect: cloud.Unclear, Message: fmt.Sprintf("the route has come to lead to %s", e.node)}
	}
	e.last, l.written[e] = write{action: cloud.Delete, began: now}, true
	return e, slices.Clone(e.originals), nil
}

// deletable reports whether an old list will do for a delete, for want of a new one.
func (l *ledger) deletable(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.byName[name]
	return e != nil && e.isListed()
}

// end records how a write ended.
func (l *ledger) end(e *entry, w cloud.Write, err error, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := &e.last
	last.ended, last.awaited, last.deadline = now, true, now
	last.succeeded, last.unclear = err == nil, err != nil && cloud.AsError(err).Effect != cloud.NoEffect
	// To wait out every failure would slow down the retries of every cloud.
	if last.succeeded || l.lagging && last.unclear && cloud.KindOf(err) == cloud.Transient {
		last.deadline = now.Add(l.options.ListLag)
	}
	if last.succeeded && last.creates() {
		node := types.NodeName(w.Node.Name)
		e.madeFor, e.madeAt = node, last.began
		// If the Node had not said where it is, keep what it has said since.
		if where := placeOf(w.Node); where.known() || e.node != node {
			e.node, e.place, e.placed = node, where, last.began
		}
		l.resolve(e)
	}
}

// deleted reports whether a delete's route is gone, and if not whether a later
// list may yet say so.
func (l *ledger) deleted(e *entry) (gone, awaited bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !e.isListed(), e.last.awaited
}
