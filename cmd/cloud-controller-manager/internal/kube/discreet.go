package kube

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
)

// discreetCore keeps the tokens that it requests out of the log. From -v=8 on,
// client-go logs the body of every reply.
type discreetCore struct{ corev1.CoreV1Interface }

func (c discreetCore) ServiceAccounts(namespace string) corev1.ServiceAccountInterface {
	return discreetAccounts{c.CoreV1Interface.ServiceAccounts(namespace)}
}

type discreetAccounts struct{ corev1.ServiceAccountInterface }

func (a discreetAccounts) CreateToken(ctx context.Context, name string, request *authenticationv1.TokenRequest, options metav1.CreateOptions) (*authenticationv1.TokenRequest, error) {
	var silent klog.Logger
	return a.ServiceAccountInterface.CreateToken(klog.NewContext(ctx, silent), name, request, options)
}
