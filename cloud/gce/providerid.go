package gce

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/routepace/routepace/cloud"
)

// otherClouds matches the provider IDs of machines that cannot be Compute Engine
// VMs. It lists clouds rather than distributions: a cloud that is missing here
// costs one look-up, while a missing distribution would never be routed.
var otherClouds = regexp.MustCompile(`^(?:(?:` + strings.Join([]string{
	"alicloud", "aws", "azure", "baiducloud", "brightbox", "cce", "civo", "cloudscale", "cloudstack", "digitalocean",
	"docker", "eks-hybrid", "equinixmetal", "exoscale", "external-cloudstack", "harvester", "hcloud", "hrobot",
	"huaweicloud", "ibm", "ibmpowervs", "ionos", "kind", "kubemark", "kubevirt", "kwok", "linode", "maas", "metal3",
	"nutanix", "oci", "openstack", "ovirt", "oxide", "packet", "proxmox", "qcloud", "scaleway", "stackit",
	"tencentcloud", "tinkerbell", "upcloud", "vmware-cloud-director", "volcengine", "vsphere", "vultr", "yandex",
}, "|") + `):|ocid1\.|[-a-z0-9]+\.i-)`) // Oracle's and Alibaba's have no scheme

// parseProviderID reads gce://PROJECT/ZONE/NAME. It returns [cloud.ErrNeedsLookup]
// for an ID that does not say where the machine is: none, or a distribution's.
func parseProviderID(id string) (resourcePath, error) {
	switch {
	case strings.HasPrefix(id, "gce:"):
	case otherClouds.MatchString(id):
		return resourcePath{}, cloud.ErrForeignNode
	default:
		return resourcePath{}, cloud.ErrNeedsLookup
	}
	rest, ok := strings.CutPrefix(id, "gce://")
	parts := strings.Split(rest, "/")
	if !ok || len(parts) != 3 || !projectPattern.MatchString(parts[0]) ||
		!resourceNamePattern.MatchString(parts[1]) || !resourceNamePattern.MatchString(parts[2]) {
		return resourcePath{}, &cloud.Error{
			Kind:    cloud.Invalid,
			Message: fmt.Sprintf("provider ID %s is not of the form gce://PROJECT/ZONE/NAME", quote(id)),
			Remedy:  "register the Node again with a correct spec.providerID",
		}
	}
	return resourcePath{project: parts[0], zone: parts[1], collection: "instances", name: parts[2]}, nil
}

func (r resourcePath) providerID() string {
	return tidy("gce://" + r.project + "/" + r.zone + "/" + r.name)
}
