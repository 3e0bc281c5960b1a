// Package fakekube is client-go's fake clientset made fit for thousands of
// Nodes, in real time or under testing/synctest (call [New] inside the bubble).
//
//	cluster := fakekube.New()
//	defer cluster.Close()
//	node, err := cluster.CreateNode(&v1.Node{...})
//	client := cluster.Client(fakekube.ClientOptions{QPS: 20, Burst: 30})
//
// Nodes and core Events live in the [Cluster], which gives Nodes increasing
// resource versions, checks a patch's UID and resource version as the API
// server does, and loses no watch event. Lists are always fresh and whole: they
// ignore Limit. Every other resource, such as a Lease, is served by the plain
// fake clientset, shared by all clients, with no limit, latency or fault.
//
// The test's side of the Cluster costs no time: [Cluster.CreateNode] and its
// kin, [Cluster.Events], [Cluster.Count] and [Cluster.SetObserver]. Things go
// wrong through [Cluster.SetFault], [Cluster.SetWatchLag],
// [Cluster.FreezeWatches], [Cluster.BreakWatches] and [Cluster.ExpireWatches].
//
// Importing the package cuts utilruntime.ErrorHandlers to its first entry. The
// second throttles errors against a real-time stamp, and under a virtual clock
// sleeps for years.
package fakekube
