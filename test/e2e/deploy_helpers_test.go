package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

// release is the Helm release, and so the name of all its objects.
const release = "deployed"

func deployPath(t testing.TB, path string) string {
	return filepath.Join(testenv.ModuleRoot(t), "deploy", path)
}

func readDeployFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(deployPath(t, path))
	must(t, err)
	return data
}

// renderChart takes values as --set does.
func renderChart(t testing.TB, namespace string, values ...string) []*unstructured.Unstructured {
	t.Helper()
	values = append([]string{"image=routepace", "clusterName=" + clusterName, "clusterCIDR=" + clusterCIDR}, values...)
	helm := exec.Command(testenv.Helm(t), "template", release, deployPath(t, "chart"), "--namespace="+namespace, "--set="+strings.Join(values, ","))
	var stderr bytes.Buffer
	helm.Stderr = &stderr
	output, err := helm.Output()
	if err != nil {
		t.Fatalf("helm template: %v\n%s", err, &stderr)
	}
	return decodeManifests(t, output)
}

func decodeManifests(t testing.TB, text []byte) (objects []*unstructured.Unstructured) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var content map[string]any
		err := decoder.Decode(&content)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		if len(content) > 0 {
			objects = append(objects, &unstructured.Unstructured{Object: content})
		}
	}
}

// restrictedNamespace makes a namespace that admits only the most confined pods.
// It outlasts the test, since no controller is there to finish its deletion.
func (w *world) restrictedNamespace(name string) {
	w.t.Helper()
	namespace := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
	if _, err := w.cluster.Admin.CoreV1().Namespaces().Create(w.t.Context(), namespace, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		must(w.t, err)
	}
}

// applyStrictly creates objects for the length of the test. It returns the pod
// that their workload would make, if they have one, as the API server admits it.
func (w *world) applyStrictly(objects []*unstructured.Unstructured) (pod *v1.Pod) {
	w.t.Helper()
	client, err := dynamic.NewForConfig(w.cluster.RESTConfig(w.cluster.AdminToken))
	must(w.t, err)
	groups, err := restmapper.GetAPIGroupResources(w.cluster.Admin.Discovery())
	must(w.t, err)
	mapper := restmapper.NewDiscoveryRESTMapper(groups)

	for _, object := range objects {
		kind := object.GroupVersionKind()
		if kind.Group == "monitoring.coreos.com" {
			continue // the Prometheus Operator is not installed
		}
		mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		must(w.t, err)
		resource := client.Resource(mapping.Resource).Namespace(object.GetNamespace())
		created, err := resource.Create(w.t.Context(), object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		if err != nil {
			w.t.Fatalf("creating %s %s: %v", kind.Kind, object.GetName(), err)
		}
		w.t.Cleanup(func() { must(w.t, resource.Delete(context.Background(), object.GetName(), metav1.DeleteOptions{})) })

		if kind.Group == appsv1.GroupName {
			var workload appsv1.Deployment // a DaemonSet has its template in the same place
			must(w.t, runtime.DefaultUnstructuredConverter.FromUnstructured(created.Object, &workload))
			pod = &v1.Pod{ObjectMeta: workload.Spec.Template.ObjectMeta, Spec: workload.Spec.Template.Spec}
			pod.Name = workload.Name
			pod, err = w.cluster.Admin.CoreV1().Pods(workload.Namespace).Create(w.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			must(w.t, err)
		}
	}
	return pod
}

func (w *world) applySecret(namespace, name, key string, content []byte) {
	w.t.Helper()
	w.applyStrictly([]*unstructured.Unstructured{{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret",
		"metadata":   map[string]any{"namespace": namespace, "name": name},
		"stringData": map[string]any{key: string(content)},
	}}})
}

// releaseMay reports what RBAC allows the release's service account.
func (w *world) releaseMay(attributes authorizationv1.ResourceAttributes) bool {
	w.t.Helper()
	review, err := w.cluster.Admin.AuthorizationV1().SubjectAccessReviews().Create(w.t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:kube-system:" + release, ResourceAttributes: &attributes},
	}, metav1.CreateOptions{})
	must(w.t, err)
	return review.Status.Allowed
}

// deniedByRole returns the methods that deploy/iam-role.yaml does not allow, with
// its optional part or without.
func deniedByRole(t testing.TB, optional bool) []fakegce.Method {
	t.Helper()
	file := readDeployFile(t, "iam-role.yaml")
	if !optional {
		file = file[:bytes.Index(file, []byte("# Optional"))]
	}
	var role struct {
		Permissions []string `json:"includedPermissions"`
	}
	must(t, yaml.Unmarshal(file, &role))
	// A method needs the permission of its own name, unless one is given.
	needs := map[fakegce.Method]string{
		fakegce.RoutesInsert: "routes.create", fakegce.RoutesDelete: "", fakegce.RoutesGet: "", fakegce.RoutesList: "",
		fakegce.OperationsGet: "", fakegce.OperationsWait: "globalOperations.get", fakegce.OperationsList: "",
		fakegce.InstancesGet: "", fakegce.InstancesList: "", fakegce.InstancesAggregatedList: "instances.list",
		fakegce.SubnetworksList: "", fakegce.SubnetworksAggregatedList: "subnetworks.list",
		fakegce.NetworksGet: "", fakegce.ProjectsGet: "", fakegce.ZonesList: "",
		fakegce.QuotaMetricsList: "serviceusage.quotas.get", fakegce.QuotaMetricsGet: "serviceusage.quotas.get",
	}
	maps.DeleteFunc(needs, func(method fakegce.Method, permission string) bool {
		return slices.Contains(role.Permissions, permission) || slices.Contains(role.Permissions, "compute."+cmp.Or(permission, string(method)))
	})
	return slices.Collect(maps.Keys(needs))
}

func portOf(t testing.TB, address string) string {
	t.Helper()
	_, port, err := net.SplitHostPort(address)
	must(t, err)
	return port
}
