package scenario

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/routepace/routepace/test/rig"
)

// Never is the time of what does not happen.
const Never = time.Duration(math.MaxInt64)

// Story is what happens to a cluster's nodes.
type Story int

// The stories. The first two begin with no route; the rest, with a settled cluster.
const (
	ColdStart Story = iota
	LateProviderIDs
	Join
	JoinDuringCleanup
	Churn
	SpotWave
	Idle
)

const (
	// settling lets a controller finish its start-up. It is no multiple of ours or
	// stock's period, so that time zero falls between two lists.
	settling = 35 * time.Second

	providerIDDelay = time.Minute
	cleanupHeadway  = time.Minute
	churnPerMinute  = 0.05
	steadyMinutes   = 5
	// A kubelet whose status is unchanged posts it every five minutes.
	heartbeatPeriod = time.Minute
)

// Node is the life of one Node and its VM.
type Node struct {
	Cluster    int
	Name, Zone string
	Range      netip.Prefix
	// A Settled node has its route and its condition before the controller starts.
	Settled bool
	// Joins, GetsProviderID and Leaves count from time zero.
	Joins, GetsProviderID, Leaves time.Duration
}

// Workload is everything that happens to the Nodes of all clusters.
type Workload struct {
	// Nodes has a node that leaves before the one that takes over its range.
	Nodes []Node
	// Lead is how long before time zero the controllers start.
	Lead time.Duration
	// Each node sends a heartbeat every Heartbeat, if set, until Lasts.
	Heartbeat time.Duration
	// Lasts is the least time for which the scenario runs.
	Lasts time.Duration
}

// Workload returns the scenario's workload, which depends on its seed alone.
func (s Scenario) Workload() Workload {
	var w Workload
	random := rand.New(rand.NewPCG(s.Seed, 0))
	placed, sizes := 0, 0.0
	for i, cluster := range s.Clusters {
		sizes += cluster.Size
		count := int(math.Round(sizes*float64(s.Nodes))) - placed
		placed += count
		roster := roster{cluster: i, cidr: s.clusterCIDR(i)}
		roster.tell(s.Story, count, random)
		w.Nodes = append(w.Nodes, roster.nodes...)
	}
	if s.Story != ColdStart && s.Story != LateProviderIDs {
		w.Lead = settling
	}
	if s.Story == Idle {
		w.Heartbeat, w.Lasts = heartbeatPeriod, steadyMinutes*time.Minute
	}
	return w
}

// clusterCIDR splits 10.0.0.0/8 evenly between the clusters.
func (s Scenario) clusterCIDR(i int) netip.Prefix {
	extra := bits.Len(uint(len(s.Clusters) - 1))
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i << (8 - extra))}), 8+extra)
}

// MaxNodes returns the most nodes for which there are addresses and ranges.
func (s Scenario) MaxNodes() int {
	// The subnet has 65,536 addresses, and a spot wave needs a third more than its nodes.
	most := 40000
	for i, cluster := range s.Clusters {
		ranges := 1 << (24 - s.clusterCIDR(i).Bits())
		most = min(most, int(float64(ranges-1)/cluster.Size))
	}
	return most
}

// roster collects the nodes of one cluster.
type roster struct {
	cluster int
	cidr    netip.Prefix
	nodes   []Node
}

// join adds a node with a range of its own. The pointer is good until the next join.
func (r *roster) join(at time.Duration) *Node {
	i := len(r.nodes)
	r.nodes = append(r.nodes, Node{
		Cluster: r.cluster,
		Name:    fmt.Sprintf("%s-node-%05d", ClusterName(r.cluster), i),
		Zone:    Zones[i%len(Zones)],
		Range:   rig.PodRange(r.cidr, i),
		Joins:   at, GetsProviderID: at, Leaves: Never,
	})
	return &r.nodes[i]
}

func (r *roster) tell(story Story, count int, random *rand.Rand) {
	within := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for range count {
		node := r.join(0)
		node.Settled = story != ColdStart && story != LateProviderIDs
		if story == LateProviderIDs {
			node.GetsProviderID = within(providerIDDelay)
		}
	}
	switch story {
	case Join:
		r.join(0)
	case JoinDuringCleanup:
		for i := range count {
			r.nodes[i].Leaves = 0
		}
		r.join(cleanupHeadway)
	case Churn:
		perMinute := int(math.Ceil(churnPerMinute * float64(count)))
		for n, i := range random.Perm(count)[:min(steadyMinutes*perMinute, count)] {
			at := time.Duration(n/perMinute)*time.Minute + within(time.Minute)
			r.nodes[i].Leaves = at
			podRange := r.nodes[i].Range
			r.join(at).Range = podRange
		}
	case SpotWave:
		for _, i := range random.Perm(count)[:(count+2)/3] {
			r.nodes[i].Leaves = 0
			r.join(0)
		}
	}
}

// Survivors returns the number of nodes that never leave.
func (w Workload) Survivors() int {
	count := 0
	for _, node := range w.Nodes {
		if node.Leaves == Never {
			count++
		}
	}
	return count
}

// Writes returns the number of routes to create, and to delete.
func (w Workload) Writes() (inserts, deletes int) {
	for _, node := range w.Nodes {
		if !node.Settled {
			inserts++
		}
	}
	return inserts, len(w.Nodes) - w.Survivors()
}
