package generic

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud"
)

// guarded calls into the host's code, whose panic is a failure of that call
// and no reason to stop the host's other controllers.
func guarded(ctx context.Context, method string, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the cloud provider's %s panicked: %v", method, cause)
			klog.FromContext(ctx).Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
		}
	}()
	return call()
}

// failure turns an error of our own, such as a timeout, into a [*cloud.Error].
func failure(err error, effect cloud.Effect) *cloud.Error {
	return &cloud.Error{Kind: cloud.Transient, Effect: effect, Message: err.Error(), Err: err}
}

// soundsBusy matches the two codes of hcloud, whose deletes pass them on as they
// come. To mistake an outage for this costs only the outage's gate.
var soundsBusy = regexp.MustCompile(`(?i)\b(conflict|locked)\b`)

// sorted turns an error of the cloud's into a [*cloud.Error], and nil into nil.
// Effect is what the call may have done, unless the error rules that out.
func sorted(ctx context.Context, options Options, err error, effect cloud.Effect) error {
	if err == nil {
		return nil
	}
	failed := failure(err, effect)
	if retry, ok := errors.AsType[*api.RetryError](err); ok {
		failed.RetryAfter = max(retry.RetryAfter(), 0)
	}
	switch kind := hostsKind(ctx, options, err); {
	// Stock retries a Conflict at once, so providers return it for a lock.
	case kind == cloud.Busy, kind == "" && apierrors.IsConflict(err):
		failed.Kind, failed.Effect = cloud.Busy, cloud.NoEffect
	case kind != "":
		failed.Kind = kind
	case soundsBusy.MatchString(err.Error()):
		failed.Kind = cloud.Busy
	}
	return failed
}

// hostsKind returns the host's word on an error, if it has one. Kinds are metric
// labels, so an unknown one is none.
func hostsKind(ctx context.Context, options Options, err error) (kind cloud.Kind) {
	if options.SortError == nil {
		return ""
	}
	_ = guarded(ctx, "SortError", func() error { // which logs a panic
		kind = options.SortError(err)
		return nil
	})
	if kind != "" && !slices.Contains(cloud.Kinds(), kind) {
		klog.FromContext(ctx).Error(err, "Ignoring the unknown kind that SortError gave an error", "kind", kind, "known", cloud.Kinds())
		return ""
	}
	return kind
}
