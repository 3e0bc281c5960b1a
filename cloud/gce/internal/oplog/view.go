package oplog

import (
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/gce/internal/share"
	"github.com/routepace/routepace/internal/capacity"
)

// Activity returns who had written when, as of the last read.
func (l *Log) Activity(now time.Time) share.Activity {
	activity := share.Activity{Until: l.clock.at(l.readAt).Add(-l.lag()), Writes: make([]share.Write, len(l.records))}
	// In a busy project the newest entry shows best how far the list has got.
	if newest := l.newest(); newest.After(activity.Until) {
		activity.Until = newest
	}
	for i, r := range l.records {
		writer := capacity.Writer{Principal: r.Principal, Cluster: r.Cluster}
		if r.Cluster == l.cluster && !r.sent && r.Action == cloud.Delete {
			writer.Cluster = "" // more likely a person than a second controller
		}
		activity.Writes[i] = share.Write{At: r.Started, By: writer, Ours: r.sent}
	}
	if now.Sub(l.outbox.unshownSince) < 2*l.lag() { // or else the log may never show them
		activity.Unshown = l.outbox.unshown
	}
	return activity
}

// Unshown counts the operations that we have sent since the log last showed one.
func (l *Log) Unshown() int { return l.outbox.unshown }
