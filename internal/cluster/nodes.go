// Package cluster reads a cluster and its cloud, and holds the tests that must
// pass before a route is deleted or a Node is marked. The controller and routectl
// share it, so that one predicts the other.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// nodePageSize keeps a list of large Nodes from doubling the process's memory.
const nodePageSize = 100

// Within makes one request to the API server, and names the flag if it times out.
func Within[T any](ctx context.Context, timeout time.Duration, ask func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := ask(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("%w (--route-request-timeout is %v)", err, timeout)
	}
	return answer, err
}

// EachNode visits the Nodes as the API server's store has them, not any cache.
// The timeout is for one page.
func EachNode(ctx context.Context, nodes corev1.NodeInterface, timeout time.Duration, visit func(*v1.Node)) error {
	return eachMatch(ctx, nodes, timeout, fields.Everything(), visit)
}

// FreshNode returns one Node from the store, or nil if there is none. It lists,
// because the controller's role does not let it get.
func FreshNode(ctx context.Context, nodes corev1.NodeInterface, timeout time.Duration, name string) (found *v1.Node, err error) {
	err = eachMatch(ctx, nodes, timeout, fields.OneTermEqualSelector(metav1.ObjectNameField, name), func(node *v1.Node) {
		if node.Name == name {
			found = node
		}
	})
	return found, err
}

func eachMatch(ctx context.Context, nodes corev1.NodeInterface, timeout time.Duration, selector fields.Selector, visit func(*v1.Node)) error {
	pages := pager.ListPager{PageSize: nodePageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return Within(ctx, timeout, func(ctx context.Context) (*v1.NodeList, error) { return nodes.List(ctx, options) })
	}}
	return pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: selector.String()}, func(object runtime.Object) error {
		visit(object.(*v1.Node))
		return nil
	})
}

// Condition returns a Node's NetworkUnavailable condition, or the zero one.
func Condition(node *v1.Node) v1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == v1.NodeNetworkUnavailable {
			return condition
		}
	}
	return v1.NodeCondition{}
}

// Describe returns Nodes as a provider's checks take them.
func Describe(nodes iter.Seq[*plan.Node]) (c cloud.Cluster) {
	for n := range nodes {
		if c.Unmanaged = append(c.Unmanaged, n.Unmanaged...); !n.Skipped {
			c.Nodes = append(c.Nodes, cloud.ClusterNode{Node: n.Node, Ranges: n.Ranges})
		}
	}
	return c
}

// Resolve returns a Node as a look-up of its VM has left it. After a failure its
// target is unknown, so whatever route has its range stays.
func Resolve(node plan.Node, found cloud.Found) plan.Node {
	node.Target, node.Unresolved = found.Target, found.Err
	if errors.Is(found.Err, cloud.ErrForeignNode) {
		node.Skipped, node.Malformed = true, nil
		node.Ranges, node.Unmanaged = nil, append(node.Ranges[:len(node.Ranges):len(node.Ranges)], node.Unmanaged...)
	}
	return node
}

// Displaces reports whether a claim would cost the route that may be carrying its
// range. If its Node was working, the Node's word is to be checked with the cloud.
func Displaces(claim plan.Claim, route cloud.Route) bool {
	_, resolved := claim.Node.Target.NextHop(claim.Range)
	return resolved && route.Range == claim.Range && !claim.ServedBy(route) && route.NextHop != cloud.NextHop{} && !LeadsNowhere(route)
}

// LeadsNowhere reports whether the cloud knows of no such next hop on the network.
func LeadsNowhere(route cloud.Route) bool {
	return route.Warning == cloud.VMGone || route.Warning == cloud.VMOffNetwork
}
