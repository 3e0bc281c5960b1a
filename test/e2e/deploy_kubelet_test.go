package e2e

// The test cluster has no controllers and no kubelet. This file does their jobs for
// the chart's pods, on Nodes whose address is 127.0.0.1. The only changes to a pod
// are those that a process outside a container needs.

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/routepace/routepace/test/fakegce"
	"github.com/routepace/routepace/test/testenv"
)

// runPod starts a pod's container. Its port and the API server's become the test's.
func (w *world) runPod(pod *v1.Pod) *ccm {
	w.t.Helper()
	container := pod.Spec.Containers[0]
	relocate := w.mountVolumes(pod)

	variables := map[string]string{}
	for _, variable := range container.Env {
		variables[variable.Name] = relocate.Replace(variable.Value)
		if from := variable.ValueFrom; from != nil && from.FieldRef.FieldPath == "status.hostIP" {
			variables[variable.Name] = "127.0.0.1"
		}
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, relocate.Replace(arg))
	}
	if port := fmt.Sprint("--secure-port=", container.Ports[0].ContainerPort); !slices.Contains(args, port) {
		w.t.Fatalf("the pod's port needs %s, but it has %v", port, args)
	}
	address := testenv.FreeAddress(w.t)
	args = append(args, "--bind-address=127.0.0.1", "--secure-port="+portOf(w.t, address))

	if automount := pod.Spec.AutomountServiceAccountToken; automount == nil || *automount {
		if server := net.JoinHostPort(variables["KUBERNETES_SERVICE_HOST"], variables["KUBERNETES_SERVICE_PORT"]); server != "127.0.0.1:6443" {
			w.t.Fatalf("the pod looks for the API server at %s, and not on its Node", server)
		}
		// client-go looks for a pod's token at a fixed path, so it goes into a kubeconfig.
		kubeconfig := w.cluster.Kubeconfig(w.t, w.cluster.Address, w.cluster.ServiceAccountToken(w.t, pod.Namespace, pod.Spec.ServiceAccountName))
		args = append(append(args, "--kubeconfig="+kubeconfig), delegateTo(kubeconfig)...)
		delete(variables, "KUBERNETES_SERVICE_HOST")
	}
	env := slices.Clone(w.env)
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return &ccm{Process: testenv.StartProcess(w.t, testenv.Build(w.t, ccmPackage), args, env...), t: w.t, address: address}
}

// mountVolumes writes a pod's volumes under a folder, with Google's addresses turned
// into the fake's, and returns what turns the pod's paths into those.
func (w *world) mountVolumes(pod *v1.Pod) *strings.Replacer {
	w.t.Helper()
	root := w.t.TempDir()
	relocate := strings.NewReplacer("/etc/routepace/", root+"/etc/routepace/",
		"https://sts.googleapis.com", w.cloudURL, "https://iamcredentials.googleapis.com", w.cloudURL)
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == mount.Name })]
		for name, content := range w.volumeFiles(pod, volume.VolumeSource) {
			path := filepath.Join(root, mount.MountPath, name)
			if filepath.Base(path) == "gce.conf" {
				content += "\n[global]\napi-endpoint = " + w.cloudURL + fakegce.APIPath + "\n"
			}
			if content = relocate.Replace(content); strings.Contains(content, "https://") && strings.Contains(content, ".googleapis.com/v") {
				w.t.Fatalf("%s would send the pod to Google: %s", path, content)
			}
			must(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
			must(w.t, os.WriteFile(path, []byte(content), 0o400))
		}
	}
	return relocate
}

// volumeFiles returns a volume's files by name. A volume that is one file has no name for it.
func (w *world) volumeFiles(pod *v1.Pod, volume v1.VolumeSource) map[string]string {
	w.t.Helper()
	ctx, core := w.t.Context(), w.cluster.Admin.CoreV1()
	files := map[string]string{}
	var items []v1.KeyToPath
	switch {
	case volume.HostPath != nil:
		content, err := os.ReadFile(volume.HostPath.Path)
		must(w.t, err)
		files[""] = string(content)
	case volume.ConfigMap != nil:
		config, err := core.ConfigMaps(pod.Namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
		must(w.t, err)
		files, items = config.Data, volume.ConfigMap.Items
	case volume.Secret != nil:
		secret, err := core.Secrets(pod.Namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		must(w.t, err)
		for key, content := range secret.Data {
			files[key] = string(content)
		}
		items = volume.Secret.Items
	default:
		for _, source := range volume.Projected.Sources {
			if token := source.ServiceAccountToken; token != nil {
				request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{token.Audience}, ExpirationSeconds: token.ExpirationSeconds}}
				issued, err := core.ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
				must(w.t, err)
				files[token.Path] = issued.Status.Token
			} else {
				maps.Copy(files, w.volumeFiles(pod, v1.VolumeSource{ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: source.ConfigMap.LocalObjectReference}}))
			}
		}
	}
	if len(items) == 0 {
		return files
	}
	chosen := map[string]string{}
	for _, item := range items {
		content, ok := files[item.Key]
		if !ok {
			w.t.Fatalf("the volume has no key %s", item.Key)
		}
		chosen[item.Path] = content
	}
	return chosen
}

// workloads keeps the pods of the chart's DaemonSets and Deployments running.
type workloads struct {
	*world
	pods map[*v1.Pod]*ccm
	// unready leaves the pods to themselves, for a test in which they cannot become ready.
	unready bool
}

func (w *world) newWorkloads() *workloads {
	s := &workloads{world: w, pods: map[*v1.Pod]*ccm{}}
	w.t.Cleanup(func() {
		for pod := range s.pods {
			s.deletePod(pod)
		}
	})
	return s
}

// restart replaces all pods with those that the workloads now ask for, waits until
// they are ready, and writes every status that kubectl reads.
func (s *workloads) restart() {
	s.t.Helper()
	for pod, process := range s.pods {
		process.Signal(s.t, syscall.SIGTERM)
		process.Wait(s.t)
		s.deletePod(pod)
	}
	ctx, apps := s.t.Context(), s.cluster.Admin.AppsV1()
	ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=routepace"}

	daemonSets, err := apps.DaemonSets("").List(ctx, ours)
	must(s.t, err)
	for _, set := range daemonSets.Items {
		nodes, err := s.cluster.Admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: labels.Set(set.Spec.Template.Spec.NodeSelector).String()})
		must(s.t, err)
		count := int32(len(nodes.Items))
		ready := s.startPods(set.ObjectMeta, set.Spec.Template, count)
		set.Status = appsv1.DaemonSetStatus{
			ObservedGeneration: set.Generation, DesiredNumberScheduled: count, CurrentNumberScheduled: count,
			UpdatedNumberScheduled: count, NumberReady: ready, NumberAvailable: ready,
		}
		_, err = apps.DaemonSets(set.Namespace).UpdateStatus(ctx, &set, metav1.UpdateOptions{})
		must(s.t, err)
	}

	deployments, err := apps.Deployments("").List(ctx, ours)
	must(s.t, err)
	for _, set := range deployments.Items {
		count := *set.Spec.Replicas
		ready := s.startPods(set.ObjectMeta, set.Spec.Template, count)
		set.Status = appsv1.DeploymentStatus{ObservedGeneration: set.Generation, Replicas: count, UpdatedReplicas: count, ReadyReplicas: ready, AvailableReplicas: ready}
		_, err = apps.Deployments(set.Namespace).UpdateStatus(ctx, &set, metav1.UpdateOptions{})
		must(s.t, err)
	}
}

func (s *workloads) startPods(owner metav1.ObjectMeta, template v1.PodTemplateSpec, count int32) (ready int32) {
	s.t.Helper()
	pods := s.cluster.Admin.CoreV1().Pods(owner.Namespace)
	for range count {
		template.GenerateName = owner.Name + "-"
		pod, err := pods.Create(s.t.Context(), &v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
		must(s.t, err)
		s.pods[pod] = s.runPod(pod)
		if s.unready {
			continue
		}
		s.pods[pod].waitPage(pod.Spec.Containers[0].ReadinessProbe.HTTPGet.Path, "", http.StatusOK)
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
		_, err = pods.UpdateStatus(s.t.Context(), pod, metav1.UpdateOptions{})
		must(s.t, err)
		ready++
	}
	return ready
}

func (s *workloads) deletePod(pod *v1.Pod) {
	s.t.Helper()
	if err := s.cluster.Admin.CoreV1().Pods(pod.Namespace).Delete(context.Background(), pod.Name, *metav1.NewDeleteOptions(0)); !apierrors.IsNotFound(err) {
		must(s.t, err)
	}
	delete(s.pods, pod)
}
