package deploy_test

import (
	"strings"
	"testing"

	"github.com/routepace/routepace/cloud/gce"
	"github.com/routepace/routepace/internal/setup"
	"github.com/routepace/routepace/ratelimit"
)

const (
	hosted   = "mode=hosted,gce.project=p,gce.network=n,hosted.kubeconfigSecret=s,"
	provider = "projects/1/locations/global/workloadIdentityPools/pool/providers/prod"
)

func TestBadValuesAreNamed(t *testing.T) {
	const ownConfig = hosted + "gce.project=,gce.network=,gce.config=[global]\n"
	for _, test := range []struct{ values, mention string }{
		{"image=", "image is required"},
		{"clusterName=", "clusterName is required"},
		{"clusterCIDR=", "clusterCIDR is required"},
		{"mode=sidecar", "mode"},
		{"projectShare=0", "projectShare"},
		{"projectShare=0.0", "projectShare"},
		{"projectShare=1.5", "projectShare"},
		{"projectShare=2", "projectShare"},
		{"projectshare=1", "projectshare"},
		{"quota.writeShare=1.5", "writeShare"},
		{"quota.endpoint=off", "endpoint"},
		{"ipFamilies={4}", "ipFamilies"},
		{"gce.network=a b", "network"},
		{"serviceAccount.create=false", "serviceAccount.name is required"},
		{`podLabels.app\.kubernetes\.io/name=other`, "podLabels cannot set app.kubernetes.io/name"},
		{"updateStrategy.rollingUpdate.maxSurge=1", "maxSurge must be 0"},
		{"gce.existingConfig.secret=s,gce.existingConfig.configMap=c", "from one place only"},
		{"gce.existingConfig.secret=s,gce.networkProject=p", "put network-project-id in that gce.conf"},
		{"gce.config=[global]\n; token-url = nil,gce.credentialsSecret=s", "must say token-url = nil"},
		{"gce.credentialsSecret=s,gce.workloadIdentity.provider=" + provider, "not both"},
		{"gce.workloadIdentity.serviceAccount=a@p.iam.gserviceaccount.com", "needs gce.workloadIdentity.provider"},
		{hosted + "gce.project=", "gce.project is required"},
		{hosted + "gce.network=", "gce.network is required"},
		{hosted + "hosted.kubeconfigSecret=", "hosted.kubeconfigSecret is required"},
		{ownConfig + "network-project-id = p\nnetwork-name = n", "must set project-id"},
		{ownConfig + "project-id = p\nsubnetwork-name = n", "must set network-name"},
	} {
		if output, err := helm(t, "template", "chart", "--set="+required, "--set="+test.values); err == nil || !strings.Contains(output, test.mention) {
			t.Errorf("%q gave %v, want an error that says %q:\n%.300s", test.values, err, test.mention, output)
		}
	}
}

func TestChartAndControllerRefuseTheSameClusters(t *testing.T) {
	type cluster struct{ name, cidr string }
	var clusters []cluster
	for _, name := range []string{"a-1", "Prod", "1st", "a.example.test", "twenty-six-letters-go-here.Then_anything", "twenty-five-letters-there.x"} {
		clusters = append(clusters, cluster{name, "10.0.0.0/8"})
	}
	for _, cidr := range []string{
		"fd00::/48,10.255.0.1/32", "2600:1900:0:0:0:0:0:0/64",
		"10.0.0.0", "10.0.0.0/33", "10.256.0.0/16", "10.0.0/8", "10.0.0.0/8,11.0.0.0/8", "fd00::/129", "fd00:10/48", "fd00::1::/48",
	} {
		clusters = append(clusters, cluster{"prod", cidr})
	}
	for _, c := range clusters {
		settings := setup.Defaults()
		settings.ClusterName, settings.ClusterCIDR = c.name, c.cidr
		refusal := settings.Validate()
		if refusal == nil {
			_, refusal = gce.New(t.Context(), settings.GCEOptions(ratelimit.New(settings.Limits))) // it makes no request
		}
		output, err := helm(t, "template", "chart", "--set=image=routepace", "--set-literal=clusterName="+c.name, "--set-literal=clusterCIDR="+c.cidr)
		if (err == nil) != (refusal == nil) {
			t.Errorf("%+v: the controller says %v, and the chart: %.200s", c, refusal, output)
		}
	}
}
