// Package outcome tells the rate limits how a provider's call ended.
package outcome

import (
	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/ratelimit"
)

// Report counts a call that was sent, and closes or opens its bucket's gate.
func Report(limits *ratelimit.Limits, call *ratelimit.Call, err error) {
	switch kind := cloud.KindOf(err); kind {
	case "":
		limits.Finished(call, cloud.Succeeded)
		limits.Answered(call)
	case cloud.RateLimited:
		limits.Finished(call, ratelimit.Result(kind))
		Refused(limits, call.Class, cloud.AsError(err))
	case cloud.Transient: // says nothing about the quota
		limits.Finished(call, ratelimit.Result(kind))
	default:
		limits.Finished(call, ratelimit.Result(kind))
		limits.Answered(call)
	}
}

// Refused closes a bucket's gate for a rate-limited error.
func Refused(limits *ratelimit.Limits, class ratelimit.Class, err *cloud.Error) {
	limits.Refused(class, ratelimit.Refusal{
		Reason:     err,
		RetryAfter: err.RetryAfter,
		Quota:      err.Quota.Name,
		Limit:      err.Quota.PerMinute,
		SpentBy:    err.Quota.SpentBy,
	})
}
