package serving

import (
	"context"
	"crypto/x509"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	apiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/ratelimit"
)

// lookupRetry spaces the look-ups of the cluster's client authorities.
var lookupRetry = ratelimit.Backoff{Initial: time.Second, Max: 10 * time.Second}

// newAuthentication never waits for the API server. The framework's look-up of
// the cluster's client authorities does, so with --authentication-skip-lookup=false
// it runs in the background, and until it has worked only tokens and the
// authorities in files count.
func newAuthentication(ctx context.Context, wanted options.DelegatingAuthenticationOptions, info *apiserver.SecureServingInfo) (*apiserver.AuthenticationInfo, error) {
	immediate := wanted
	immediate.SkipInClusterLookup = true
	var first apiserver.AuthenticationInfo
	if err := immediate.ApplyTo(&first, info, nil); err != nil || wanted.SkipInClusterLookup {
		return &first, err
	}

	var current atomic.Pointer[apiserver.AuthenticationInfo]
	current.Store(&first)
	info.ClientCA = anyAuthority{}
	go func() {
		if full := lookUp(ctx, wanted); full != nil {
			current.Store(full)
		}
	}()
	return &apiserver.AuthenticationInfo{Authenticator: authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		return current.Load().Authenticator.AuthenticateRequest(r)
	})}, nil
}

// lookUp returns nil if ctx ends first.
func lookUp(ctx context.Context, wanted options.DelegatingAuthenticationOptions) *apiserver.AuthenticationInfo {
	for failures := 1; ; failures++ {
		var full apiserver.AuthenticationInfo
		var authorities apiserver.SecureServingInfo
		err := wanted.ApplyTo(&full, &authorities, nil)
		if err == nil {
			if watcher, ok := authorities.ClientCA.(dynamiccertificates.ControllerRunner); ok {
				go watcher.Run(ctx, 1)
			}
			return &full
		}
		if failures == 1 {
			klog.FromContext(ctx).Error(err, "Cannot look up the cluster's client authorities yet (--authentication-skip-lookup=false); retrying")
		}
		if ratelimit.Sleep(ctx, lookupRetry.Delay(failures)) != nil {
			return nil
		}
	}
}

// anyAuthority makes the handshake ask for a client certificate without saying
// whose. It trusts nobody: the authenticator is what verifies the certificate.
type anyAuthority struct{}

func (anyAuthority) Name() string                              { return "any-authority" }
func (anyAuthority) CurrentCABundleContent() []byte            { return nil }
func (anyAuthority) VerifyOptions() (x509.VerifyOptions, bool) { return x509.VerifyOptions{}, false }
func (anyAuthority) AddListener(dynamiccertificates.Listener)  {}
