package generic

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/routepace/routepace/cloud"
)

// guarded calls into the cloud's code, whose panic is a failure of that call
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

// failure turns an error into a [*cloud.Error], and nil into nil. The interface
// has no kinds of error, so all are transient.
func failure(err error, effect cloud.Effect) error {
	if err == nil {
		return nil
	}
	failed := &cloud.Error{Kind: cloud.Transient, Effect: effect, Message: err.Error(), Err: err}
	if retry, ok := errors.AsType[*api.RetryError](err); ok {
		failed.RetryAfter = max(retry.RetryAfter(), 0)
	}
	return failed
}
