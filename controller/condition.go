package controller

import (
	"encoding/json"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Stock's reasons and its success message, which other components match on.
const (
	reasonRouteCreated   = "RouteCreated"
	reasonNoRouteCreated = "NoRouteCreated"
	messageRouteCreated  = "RouteController created a route"
)

// condition is a Node's NetworkUnavailable condition. The zero value is none.
type condition struct {
	status          v1.ConditionStatus
	reason, message string
}

var routeCreated = condition{status: v1.ConditionFalse, reason: reasonRouteCreated, message: messageRouteCreated}

func noRouteCreated(message string) condition {
	return condition{status: v1.ConditionTrue, reason: reasonNoRouteCreated, message: message}
}

func conditionOf(object *v1.Node) condition {
	for _, c := range object.Status.Conditions {
		if c.Type == v1.NodeNetworkUnavailable {
			return condition{status: c.Status, reason: c.Reason, message: c.Message}
		}
	}
	return condition{}
}

func (c condition) routeCreated() bool {
	return c.status == v1.ConditionFalse && c.reason == reasonRouteCreated
}

func (c condition) noRouteCreated() bool {
	return c.status == v1.ConditionTrue && c.reason == reasonNoRouteCreated
}

// precondition is what must hold of a Node for a patch to apply.
type precondition struct {
	// UID keeps a patch from reaching a new Node of the same name.
	UID             types.UID `json:"uid,omitempty"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
}

// patchFor returns the strategic merge patch that turns one condition into another.
func patchFor(only precondition, from, to condition, now time.Time) ([]byte, error) {
	type wireCondition struct {
		Type               v1.NodeConditionType `json:"type"`
		Status             v1.ConditionStatus   `json:"status"`
		Reason             string               `json:"reason"`
		Message            string               `json:"message"`
		LastHeartbeatTime  metav1.Time          `json:"lastHeartbeatTime"`
		LastTransitionTime *metav1.Time         `json:"lastTransitionTime,omitempty"`
	}
	var patch struct {
		Metadata precondition `json:"metadata"`
		Status   struct {
			Conditions [1]wireCondition `json:"conditions"`
		} `json:"status"`
	}
	wire := wireCondition{Type: v1.NodeNetworkUnavailable, Status: to.status, Reason: to.reason, Message: to.message, LastHeartbeatTime: metav1.NewTime(now)}
	if from.status != to.status {
		wire.LastTransitionTime = &wire.LastHeartbeatTime
	}
	patch.Metadata, patch.Status.Conditions[0] = only, wire
	return json.Marshal(patch)
}
