package fakegce

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Refusal says why a call or an operation did not succeed. It is empty if it did.
type Refusal string

// The kinds of refusal.
const (
	RefusedRateQuota       Refusal = "rate quota"
	RefusedOperationLimit  Refusal = "concurrent operations"
	RefusedRouteQuota      Refusal = "route quota"
	RefusedPermission      Refusal = "permission"
	RefusedScope           Refusal = "access scopes"
	RefusedPerimeter       Refusal = "service perimeter"
	RefusedAPIDisabled     Refusal = "API disabled"
	RefusedUnauthenticated Refusal = "unauthenticated"
	RefusedAlreadyExists   Refusal = "already exists"
	RefusedNotFound        Refusal = "not found"
	RefusedNotReady        Refusal = "not ready"
	RefusedPeering         Refusal = "peering in progress"
	RefusedInvalid         Refusal = "invalid"
	RefusedResourceRate    Refusal = "resource operation rate"
	RefusedServerFault     Refusal = "server fault"
	RefusedGarbled         Refusal = "garbled reply"
	RefusedDropped         Refusal = "dropped"
	RefusedAbandoned       Refusal = "abandoned" // the caller left, or the Server closed, before the reply
)

// Error is an error of the API. Each can be a reply or the end of an operation.
type Error struct {
	Kind    Refusal
	Status  int
	Message string
	// Reason is errors[].reason in a reply; Code is errors[].code in an operation.
	Reason, Code string
	// RetryAfter, if set, goes into a Retry-After header, in whole seconds.
	RetryAfter time.Duration

	domain, rpcStatus string
	// info builds the ErrorInfo detail, given the project number.
	info func(project string) errorInfoJSON
	// violation is the identifier of a refusal by VPC Service Controls.
	violation string
	quota     *quotaInfoJSON
}

// WithRetryAfter returns a copy of e that carries a Retry-After header.
func (e *Error) WithRetryAfter(d time.Duration) *Error {
	c := *e
	c.RetryAfter = d
	return &c
}

// RateLimited refuses a call for the group's quota. A limit of zero is not named.
func RateLimited(group QuotaGroup, limit int) *Error {
	return rateLimited(group, limit, "")
}

func rateLimited(group QuotaGroup, limit int, region string) *Error {
	names := quotaNames[group]
	return &Error{
		Kind: RefusedRateQuota, Status: http.StatusForbidden, Reason: "rateLimitExceeded", Code: "RATE_LIMIT_EXCEEDED",
		Message: fmt.Sprintf("Quota exceeded for quota metric '%s' and limit '%[1]s per minute' of service "+
			"'compute.googleapis.com' for consumer 'project_number:%s'.", names.title, projectNumberMark),
		domain: "usageLimits", rpcStatus: "PERMISSION_DENIED",
		info: func(project string) errorInfoJSON {
			metadata := map[string]string{
				"service": "compute.googleapis.com", "consumer": "projects/" + project,
				"quota_metric": "compute.googleapis.com/" + string(group), "quota_limit": names.limit,
				"quota_location": cmp.Or(region, "global"),
			}
			if limit > 0 {
				metadata["quota_limit_value"] = strconv.Itoa(limit)
			}
			return errorInfoJSON{Reason: "RATE_LIMIT_EXCEEDED", Domain: "googleapis.com", Metadata: metadata}
		},
	}
}

// TooManyOperations refuses a write for the limit on concurrent operations.
func TooManyOperations(kind OperationKind) *Error {
	return &Error{
		Kind: RefusedOperationLimit, Status: http.StatusForbidden, Reason: "rateLimitExceeded", Code: "RATE_LIMIT_EXCEEDED",
		Message: "Rate Limit Exceeded", domain: "usageLimits",
		info: func(project string) errorInfoJSON {
			return errorInfoJSON{Reason: "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED", Domain: "compute.googleapis.com", Metadata: map[string]string{
				"containerType": "PROJECT", "containerId": project, "location": "global", "operationType": "routes_" + string(kind),
				"quotaMetric": "compute.googleapis.com/global_concurrent_operations",
				"quotaLimit":  "GlobalConcurrentOperationsPerProjectOperationType",
			}}
		},
	}
}

// RouteQuotaExceeded says that the network has all the routes it may have.
func RouteQuotaExceeded(limit int) *Error {
	return countExceeded("STATIC_ROUTES_PER_NETWORK", networkRoutesMetric, limit)
}

// PeeringGroupQuotaExceeded is RouteQuotaExceeded for a network and its peers.
func PeeringGroupQuotaExceeded(limit int) *Error {
	return countExceeded("STATIC_ROUTES_PER_PEERING_GROUP", groupRoutesMetric, limit)
}

func countExceeded(name, metric string, limit int) *Error {
	return &Error{
		Kind: RefusedRouteQuota, Status: http.StatusForbidden, Reason: "quotaExceeded", Code: "QUOTA_EXCEEDED",
		Message: fmt.Sprintf("Quota '%s' exceeded.  Limit: %d.0", name, limit),
		domain:  "usageLimits", quota: &quotaInfoJSON{metricPrefix + metric, limit},
	}
}

// PermissionDenied says that the caller lacks a permission, such as compute.routes.create.
func PermissionDenied(permission, resource string) *Error {
	return &Error{
		Kind: RefusedPermission, Status: http.StatusForbidden, Reason: "forbidden", Code: "PERMISSIONS_ERROR",
		Message: fmt.Sprintf("Required '%s' permission for '%s'", permission, resource),
	}
}

// InsufficientScopes answers a call whose token has none of the scopes that it needs.
func InsufficientScopes() *Error {
	return &Error{
		Kind: RefusedScope, Status: http.StatusForbidden, Reason: "insufficientPermissions", Code: "PERMISSIONS_ERROR",
		Message: "Request had insufficient authentication scopes.", rpcStatus: "PERMISSION_DENIED",
		info: func(string) errorInfoJSON {
			return errorInfoJSON{Reason: "ACCESS_TOKEN_SCOPE_INSUFFICIENT", Domain: "googleapis.com"}
		},
	}
}

// PerimeterViolationID is the identifier in a refusal by VPC Service Controls.
const PerimeterViolationID = "Zk3fakeQ-violation_7Yw"

// OutsidePerimeter is a refusal by VPC Service Controls.
func OutsidePerimeter() *Error {
	return &Error{
		Kind: RefusedPerimeter, Status: http.StatusForbidden, Reason: "forbidden", Code: "PERMISSIONS_ERROR",
		Message:   "Request is prohibited by organization's policy. vpcServiceControlsUniqueIdentifier: " + PerimeterViolationID,
		rpcStatus: "PERMISSION_DENIED", violation: PerimeterViolationID,
		info: func(project string) errorInfoJSON {
			return errorInfoJSON{Reason: "SECURITY_POLICY_VIOLATED", Domain: "googleapis.com", Metadata: map[string]string{
				"uid": PerimeterViolationID, "consumer": "projects/" + project,
			}}
		},
	}
}

// APIDisabled says that the project has not enabled Compute Engine.
func APIDisabled() *Error { return serviceDisabled("Compute Engine", "compute.googleapis.com") }

func serviceDisabled(title, service string) *Error {
	return &Error{
		Kind: RefusedAPIDisabled, Status: http.StatusForbidden, Reason: "accessNotConfigured", Code: "SERVICE_DISABLED",
		Message: title + " API has not been used in project " + projectNumberMark + " before or it is disabled.",
		domain:  "usageLimits", rpcStatus: "PERMISSION_DENIED",
		info: func(project string) errorInfoJSON {
			return errorInfoJSON{Reason: "SERVICE_DISABLED", Domain: "googleapis.com", Metadata: map[string]string{
				"service": service, "consumer": "projects/" + project,
			}}
		},
	}
}

// NoCredentials answers a call without a token.
func NoCredentials() *Error {
	return &Error{
		Kind: RefusedUnauthenticated, Status: http.StatusUnauthorized, Reason: "required", Code: "UNAUTHENTICATED",
		Message: "Request is missing required authentication credential.", rpcStatus: "UNAUTHENTICATED",
		info: func(string) errorInfoJSON {
			return errorInfoJSON{Reason: "CREDENTIALS_MISSING", Domain: "googleapis.com", Metadata: map[string]string{
				"service": "compute.googleapis.com",
			}}
		},
	}
}

// InvalidCredentials answers a call whose token is unknown or has expired.
func InvalidCredentials() *Error {
	return &Error{
		Kind: RefusedUnauthenticated, Status: http.StatusUnauthorized, Reason: "authError", Code: "UNAUTHENTICATED",
		Message: "Request had invalid authentication credentials.", rpcStatus: "UNAUTHENTICATED",
	}
}

// AlreadyExists says that a name is taken. Here and below, resource is a path
// such as projects/P/global/routes/R.
func AlreadyExists(resource string) *Error {
	return &Error{
		Kind: RefusedAlreadyExists, Status: http.StatusConflict, Reason: "alreadyExists", Code: "RESOURCE_ALREADY_EXISTS",
		Message: fmt.Sprintf("The resource '%s' already exists", resource),
	}
}

// NotFound says that a resource does not exist.
func NotFound(resource string) *Error {
	return &Error{
		Kind: RefusedNotFound, Status: http.StatusNotFound, Reason: "notFound", Code: "RESOURCE_NOT_FOUND",
		Message: fmt.Sprintf("The resource '%s' was not found", resource),
	}
}

// NotReady says that another operation is running on a resource.
func NotReady(resource string) *Error {
	return &Error{
		Kind: RefusedNotReady, Status: http.StatusBadRequest, Reason: "resourceNotReady", Code: "RESOURCE_NOT_READY",
		Message: fmt.Sprintf("The resource '%s' is not ready", resource),
	}
}

// PeeringInProgress refuses a write while the network's peering changes. Only
// its message shows that it will pass.
func PeeringInProgress() *Error {
	return &Error{
		Kind: RefusedPeering, Status: http.StatusBadRequest, Reason: "badRequest", Code: "BAD_REQUEST",
		Message: "There is a peering operation in progress on the local or peer network. Try again later.",
	}
}

// InvalidField refuses the value of a field, such as resource.destRange.
func InvalidField(field, value, why string) *Error {
	return &Error{
		Kind: RefusedInvalid, Status: http.StatusBadRequest, Reason: "invalid", Code: "INVALID_FIELD_VALUE",
		Message: fmt.Sprintf("Invalid value for field '%s': '%s'. %s", field, value, why),
	}
}

// HidesSubnet refuses a destRange that equals or lies inside a subnet's range.
func HidesSubnet(dest, subnet string) *Error {
	return InvalidField("resource.destRange", dest,
		fmt.Sprintf("%s hides the address space of the network (%s). Cannot change the routing of packets destined for the network.", dest, subnet))
}

// CrossProjectNextHop refuses a nextHopInstance outside the route's project.
func CrossProjectNextHop(instance string) *Error {
	return InvalidField("resource.nextHopInstance", instance, "Cross project referencing is not allowed for this resource.")
}

// ResourceRateExceeded is an operation's error for changing one resource too often.
func ResourceRateExceeded(resource string) *Error {
	return &Error{
		Kind: RefusedResourceRate, Status: http.StatusForbidden, Reason: "rateLimitExceeded", Code: "RESOURCE_OPERATION_RATE_EXCEEDED",
		Message: fmt.Sprintf("Operation rate exceeded for resource '%s'. Too frequent operations from the source resource.", resource),
	}
}

// BackendError is a 503.
func BackendError() *Error {
	return &Error{
		Kind: RefusedServerFault, Status: http.StatusServiceUnavailable, Reason: "backendError", Code: "SERVICE_UNAVAILABLE",
		Message: "Internal error. Please try again or contact Google Support.",
	}
}

// InternalError is a 500.
func InternalError() *Error {
	e := BackendError()
	e.Status, e.Reason, e.Code = http.StatusInternalServerError, "internalError", "INTERNAL_ERROR"
	return e
}

func invalidParameter(message string) *Error {
	return &Error{Kind: RefusedInvalid, Status: http.StatusBadRequest, Reason: "invalidParameter", Message: message}
}

func parseError(err error) *Error {
	return &Error{Kind: RefusedInvalid, Status: http.StatusBadRequest, Reason: "parseError", Message: "Invalid JSON payload received. " + err.Error()}
}

func required(field string) *Error {
	return &Error{Kind: RefusedInvalid, Status: http.StatusBadRequest, Reason: "required", Message: fmt.Sprintf("Required field '%s' not specified", field)}
}

// projectNumberMark stands in a message for Config.ProjectNumber, which the
// constructors do not know.
const projectNumberMark = "{project number}"

type errorInfoJSON struct {
	Type      string            `json:"@type,omitempty"`
	Reason    string            `json:"reason"`
	Domain    string            `json:"domain"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	Metadatas map[string]string `json:"metadatas,omitempty"`
}

// errorReply needs the lock, for reading at least.
func (s *Server) errorReply(e *Error) reply {
	type item struct {
		Message string `json:"message"`
		Domain  string `json:"domain"`
		Reason  string `json:"reason"`
	}
	type status struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
		Errors  []item `json:"errors"`
		Status  string `json:"status,omitempty"`
		Details []any  `json:"details,omitempty"`
	}
	number := strconv.FormatUint(s.cfg.ProjectNumber, 10)
	message := strings.ReplaceAll(e.Message, projectNumberMark, number)
	body := status{Code: e.Status, Message: message, Status: e.rpcStatus, Errors: []item{{message, cmp.Or(e.domain, "global"), e.Reason}}}
	if e.violation != "" {
		body.Details = append(body.Details, map[string]any{
			"@type":      "type.googleapis.com/google.rpc.PreconditionFailure",
			"violations": []map[string]string{{"type": "VPC_SERVICE_CONTROLS", "description": e.violation}},
		})
	}
	if e.info != nil {
		info := e.info(number)
		info.Type = "type.googleapis.com/google.rpc.ErrorInfo"
		if s.cfg.Behavior.PluralMetadata {
			info.Metadata, info.Metadatas = nil, info.Metadata
		}
		body.Details = append(body.Details, info)
	}
	rep := jsonReply(e.Status, marshal(map[string]status{"error": body}))
	rep.refusal = e.Kind
	if e.RetryAfter > 0 {
		rep.header.Set("Retry-After", strconv.Itoa(int(math.Ceil(e.RetryAfter.Seconds()))))
	}
	return rep
}

type operationErrorJSON struct {
	Code    string            `json:"code"`
	Message string            `json:"message"`
	Details []errorDetailJSON `json:"errorDetails,omitempty"`
}

type errorDetailJSON struct {
	ErrorInfo *errorInfoJSON `json:"errorInfo,omitempty"`
	QuotaInfo *quotaInfoJSON `json:"quotaInfo,omitempty"`
}

type quotaInfoJSON struct {
	MetricName string `json:"metricName"`
	Limit      int    `json:"limit"`
}

func (e *Error) inOperation(projectNumber uint64) operationErrorJSON {
	number := strconv.FormatUint(projectNumber, 10)
	out := operationErrorJSON{Code: e.Code, Message: strings.ReplaceAll(e.Message, projectNumberMark, number)}
	if e.info != nil {
		info := e.info(number)
		info.Metadata, info.Metadatas = nil, info.Metadata
		out.Details = append(out.Details, errorDetailJSON{ErrorInfo: &info})
	}
	if e.quota != nil {
		out.Details = append(out.Details, errorDetailJSON{QuotaInfo: e.quota})
	}
	return out
}
