package deploy_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

// objects returns the rendered objects of a kind. A field that T lacks is an error.
func objects[T any](t *testing.T, manifests, kind string) (found []T) {
	t.Helper()
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(manifest, "\nkind: "+kind+"\n") {
			var object T
			if err := yaml.UnmarshalStrict([]byte(manifest), &object); err != nil {
				t.Fatalf("%v\n%s", err, manifest)
			}
			found = append(found, object)
		}
	}
	return found
}

func podOf(t *testing.T, manifests string) v1.PodTemplateSpec {
	t.Helper()
	if deployments := objects[appsv1.Deployment](t, manifests, "Deployment"); len(deployments) > 0 {
		return deployments[0].Spec.Template
	}
	return objects[appsv1.DaemonSet](t, manifests, "DaemonSet")[0].Spec.Template
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestPodValuesReachThePod(t *testing.T) {
	const file = "testdata/customized.yaml"
	values := parseYAML[struct {
		v1.PodSpec
		PodLabels, PodAnnotations map[string]string
		ExtraEnv                  []v1.EnvVar
		ExtraVolumes              []v1.Volume
		ExtraVolumeMounts         []v1.VolumeMount
	}](t, read(t, file))
	for mode, set := range map[string]string{"control-plane": "mode=control-plane", "hosted": hosted} {
		t.Run(mode, func(t *testing.T) {
			manifests := render(t, "--values="+file, "--set="+set)
			pod := podOf(t, manifests)
			container := pod.Spec.Containers[0]

			want(t, "tolerations", pod.Spec.Tolerations, values.Tolerations)
			want(t, "affinity", pod.Spec.Affinity, values.Affinity)
			want(t, "the selector beside a required affinity", pod.Spec.NodeSelector, nil)
			want(t, "spread", pod.Spec.TopologySpreadConstraints, values.TopologySpreadConstraints)
			want(t, "priority", pod.Spec.PriorityClassName, "system-node-critical")
			want(t, "pull policy", container.ImagePullPolicy, v1.PullAlways)
			want(t, "labels", pod.Labels, map[string]string{"app.kubernetes.io/name": "routepace", "app.kubernetes.io/instance": "routes", "team": "net"})
			want(t, "annotation", pod.Annotations["example.com/owner"], "network")
			want(t, "the last variables", container.Env[len(container.Env)-len(values.ExtraEnv):], values.ExtraEnv)
			want(t, "mentions of a variable that the chart sets too", strings.Count(manifests, "KUBERNETES_SERVICE_PORT"), 1)
			want(t, "the last volume", pod.Spec.Volumes[len(pod.Spec.Volumes)-1:], values.ExtraVolumes)
			want(t, "the last mount", container.VolumeMounts[len(container.VolumeMounts)-1:], values.ExtraVolumeMounts)
			if mode == "hosted" {
				want(t, "strategy", objects[appsv1.Deployment](t, manifests, "Deployment")[0].Spec.Strategy.RollingUpdate.MaxUnavailable.IntVal, 2)
			} else {
				want(t, "strategy", objects[appsv1.DaemonSet](t, manifests, "DaemonSet")[0].Spec.UpdateStrategy.RollingUpdate.MaxUnavailable.IntVal, 2)
			}
		})
	}
}

func TestAnEmptyValueRemovesTheDefault(t *testing.T) {
	spec := podOf(t, render(t, "--set=priorityClassName=", "--set-json=tolerations=[]")).Spec
	want(t, "priority", spec.PriorityClassName, "")
	want(t, "tolerations", spec.Tolerations, nil)
}

func TestAStrategyMayClearItsRollingUpdate(t *testing.T) {
	manifests := render(t, `--set-json=updateStrategy={"type":"OnDelete","rollingUpdate":null}`)
	want(t, "strategy", objects[appsv1.DaemonSet](t, manifests, "DaemonSet")[0].Spec.UpdateStrategy, appsv1.DaemonSetUpdateStrategy{Type: "OnDelete"})
}

func TestFlagsWithValuesOfTheirOwnOutliveExtraArgs(t *testing.T) {
	args := podOf(t, render(t, "--set-json=extraArgs=[]", "--set=dryRun=true,ipFamilies={IPv4},routeNodeSelector=pool!=metal",
		"--set=quota.writeShare=0,quota.endpoint=none", "--set-json=quota.writeLimit=2000000")).Spec.Containers[0].Args
	plain := podOf(t, render(t)).Spec.Containers[0].Args
	want(t, "the added flags", slices.DeleteFunc(args, func(arg string) bool { return slices.Contains(plain, arg) }), []string{
		"--route-project-share=0", "--route-project-write-limit=2000000", "--route-quota-endpoint=none",
		"--route-ip-families=IPv4", "--route-node-selector=pool!=metal", "--route-dry-run",
	})
}

func TestAnExistingServiceAccountGetsTheRoles(t *testing.T) {
	manifests := render(t, "--set=serviceAccount.create=false,serviceAccount.name=ccm")
	want(t, "accounts", objects[v1.ServiceAccount](t, manifests, "ServiceAccount"), nil)
	want(t, "the pod's account", podOf(t, manifests).Spec.ServiceAccountName, "ccm")
	bindings := objects[rbacv1.RoleBinding](t, manifests, "RoleBinding")
	bindings = append(bindings, objects[rbacv1.RoleBinding](t, manifests, "ClusterRoleBinding")...)
	want(t, "bindings", len(bindings), 3)
	for _, binding := range bindings {
		want(t, "subjects", binding.Subjects, []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "shoot", Name: "ccm"}})
	}
}

func TestAHostedPodKeepsTheDefaultAccountUnlessItNeedsItsOwn(t *testing.T) {
	want(t, "the account", podOf(t, render(t, "--set="+hosted)).Spec.ServiceAccountName, "")

	manifests := render(t, "--set="+hosted+"serviceAccount.annotations.owner=net")
	account := objects[v1.ServiceAccount](t, manifests, "ServiceAccount")[0]
	want(t, "the account", podOf(t, manifests).Spec.ServiceAccountName, account.Name)
	want(t, "its annotations", account.Annotations, map[string]string{"owner": "net"})
}

func TestHostedReplicasHaveADisruptionBudget(t *testing.T) {
	budgets := func(manifests string) []policyv1.PodDisruptionBudget {
		return objects[policyv1.PodDisruptionBudget](t, manifests, "PodDisruptionBudget")
	}
	manifests := render(t, "--set="+hosted)
	budget := budgets(manifests)[0].Spec
	want(t, "the selector", budget.Selector.MatchLabels, podOf(t, manifests).Labels)
	want(t, "evictions at once", budget.MaxUnavailable.IntVal, 1)
	for _, values := range []string{"hosted.replicas=1", "hosted.podDisruptionBudget=false"} {
		want(t, "budgets with "+values, budgets(render(t, "--set="+hosted+values)), nil)
	}
}

func TestFederationTradesTheProjectedToken(t *testing.T) {
	manifests := render(t, "--set="+hosted+"gce.workloadIdentity.provider="+provider)
	spec := podOf(t, manifests).Spec
	want(t, "the account", spec.ServiceAccountName, objects[v1.ServiceAccount](t, manifests, "ServiceAccount")[0].Name)

	// Google's two spellings of one provider.
	want(t, "the token's audience", spec.Volumes[len(spec.Volumes)-1].Projected.Sources[1].ServiceAccountToken.Audience, "https://iam.googleapis.com/"+provider)
	file := objects[v1.ConfigMap](t, manifests, "ConfigMap")[1].Data["key.json"]
	want(t, "the exchange's audience", parseYAML[struct{ Audience string }](t, file).Audience, "//iam.googleapis.com/"+provider)
}

func TestAGivenGCEConfReachesThePodAsItWasSaved(t *testing.T) {
	const clean = "[Global]\nProject-ID = \"acme\" ; ours\n\tnetwork-name=main\ntoken-url = nil\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	checksums := map[string]bool{}
	forms := []string{clean, "\ufeff" + strings.ReplaceAll(strings.TrimSpace(clean), "\n", "\r\n"), utf16}
	for _, text := range forms {
		file := filepath.Join(t.TempDir(), "gce.conf")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		manifests := render(t, "--set=mode=hosted,hosted.kubeconfigSecret=s,gce.credentialsSecret=google", "--set-file=gce.config="+file)
		want(t, "gce.conf", string(objects[v1.Secret](t, manifests, "Secret")[0].Data["gce.conf"]), text)
		checksums[podOf(t, manifests).Annotations["checksum/config"]] = true
	}
	want(t, "checksums, each of which restarts the pods", len(checksums), len(forms))
}
