package cloud

import (
	"context"
	"net/netip"
)

// Diagnoser is a [Provider] that can look for the reason why nothing moves.
type Diagnoser interface {
	// Diagnose runs every check, within the read budget and without writing.
	// Each check has a timeout, and one failure does not hide the rest. It may
	// be called although Connect has not succeeded.
	Diagnose(ctx context.Context, cluster Cluster) []Finding
}

// Cluster is what the checks know of Kubernetes.
type Cluster struct {
	CIDRs []netip.Prefix
	// Nodes holds the Nodes whose routes we manage.
	Nodes []ClusterNode
	// Unmanaged holds the ranges of all other Nodes, whose routes are no orphans.
	Unmanaged []netip.Prefix
	// NodesUnknown is set when the Nodes could not be read.
	NodesUnknown bool
}

// ClusterNode is a Node and the ranges that it needs routes for.
type ClusterNode struct {
	Node
	Ranges []netip.Prefix
}

// Health is the result of a check.
type Health string

// The results of a check.
const (
	Passed  Health = "ok"
	Warned  Health = "warning" // worth fixing, but keeps no Node waiting
	Failed  Health = "failed"
	Skipped Health = "skipped" // something that it needs failed first
)

// Finding is what one check found.
type Finding struct {
	Check   string
	Health  Health
	Message string
	// Remedy says what to do, with a command where there is one.
	Remedy string
	// Nodes names the Nodes at fault. If it is empty, the finding is about all.
	Nodes []string
}
