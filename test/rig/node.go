package rig

import (
	"encoding/binary"
	"net/netip"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routepace/routepace/test/fakegce"
)

// NodeFor returns the Node of a VM, as its kubelet and the node controllers leave it.
func NodeFor(vm fakegce.VM, podRanges ...netip.Prefix) *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: vm.Name}, Spec: v1.NodeSpec{ProviderID: vm.Ref().ProviderID()}}
	for _, podRange := range podRanges {
		node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, podRange.String())
		node.Spec.PodCIDR = node.Spec.PodCIDRs[0]
	}
	for _, ip := range []netip.Addr{vm.IP, vm.IPv6} {
		if ip.IsValid() {
			node.Status.Addresses = append(node.Status.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip.String()})
		}
	}
	return node
}

// PodRange returns the i-th /24 of an IPv4 cluster CIDR.
func PodRange(clusterCIDR netip.Prefix, i int) netip.Prefix {
	var address [4]byte
	binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(clusterCIDR.Addr().AsSlice())+uint32(i)<<8)
	return netip.PrefixFrom(netip.AddrFrom4(address), 24)
}

// Condition returns a Node's NetworkUnavailable condition, which is zero if it has none.
func Condition(node *v1.Node) v1.NodeCondition {
	if node != nil {
		for _, condition := range node.Status.Conditions {
			if condition.Type == v1.NodeNetworkUnavailable {
				return condition
			}
		}
	}
	return v1.NodeCondition{}
}

// Ready reports whether a Node's network is said to be available.
func Ready(node *v1.Node) bool { return Condition(node).Status == v1.ConditionFalse }
