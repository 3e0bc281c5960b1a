package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// nodePageSize is kubectl's.
const nodePageSize = 500

// apiServer reads a cluster's Nodes.
type apiServer struct {
	host    string
	nodes   corev1.NodeInterface
	timeout time.Duration
}

func (a *app) clientConfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.kubeContext})
}

// apiServer makes no request.
func (a *app) apiServer() (*apiServer, error) {
	config, err := a.clientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: give --kubeconfig or --context, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	client, err := corev1.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return &apiServer{host: config.Host, nodes: client.Nodes(), timeout: a.settings.RequestTimeout}, nil
}

// listNodes names no resource version, so the list is fresh and consistent.
func (s *apiServer) listNodes(ctx context.Context) ([]v1.Node, error) {
	var nodes []v1.Node
	for options := (metav1.ListOptions{Limit: nodePageSize}); ; {
		page, err := s.listPage(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("listing the Nodes of %s: %w", s.host, err)
		}
		nodes = append(nodes, page.Items...)
		if options.Continue = page.Continue; options.Continue == "" {
			return nodes, nil
		}
	}
}

func (s *apiServer) listPage(ctx context.Context, options metav1.ListOptions) (*v1.NodeList, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	page, err := s.nodes.List(ctx, options)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("%w (--route-request-timeout is %v)", err, s.timeout)
	}
	return page, err
}

// networkCondition returns a Node's NetworkUnavailable condition, or the zero one.
func networkCondition(node *v1.Node) v1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == v1.NodeNetworkUnavailable {
			return condition
		}
	}
	return v1.NodeCondition{}
}

func (a *app) completeNodes(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	server, err := a.apiServer()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	nodes, err := server.listNodes(cmd.Context())
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	names := make([]string, len(nodes))
	for i := range nodes {
		names[i] = nodes[i].Name
	}
	return completions(names, typed)
}

func (a *app) completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, err := a.clientConfig().RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return completions(slices.Sorted(maps.Keys(config.Contexts)), typed)
}

func completions(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveNoFileComp
}
