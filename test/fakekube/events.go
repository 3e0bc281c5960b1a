package fakekube

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

var eventsResource = v1.Resource("events")

// Events returns the recorded Events in order of creation. A repeat that the
// recorder has folded into an earlier Event shows in that one's Count.
func (c *Cluster) Events() []v1.Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := make([]v1.Event, len(c.events))
	for i, event := range c.events {
		event.DeepCopyInto(&out[i])
	}
	return out
}

// eventClient serves what a recorder needs, and List without selectors. The
// other methods fall to the plain fake, which has no Events.
type eventClient struct {
	corev1.EventInterface
	client    *client
	namespace string
}

// write stores what next makes of an Event. In a create, old is nil.
func (e eventClient) write(ctx context.Context, verb Verb, namespace, name string, next func(old *v1.Event) (*v1.Event, error)) (*v1.Event, error) {
	c, key := e.client.cluster, types.NamespacedName{Namespace: cmp.Or(namespace, e.namespace), Name: name}
	return send(ctx, e.client, Call{Verb: verb, Resource: Events, Name: name}, func() (*v1.Event, error) {
		if e.namespace != "" && key.Namespace != e.namespace {
			return nil, apierrors.NewBadRequest("the namespace of the event does not match that of the request")
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		i, exists := c.eventIndex[key]
		switch {
		case verb == Create && exists:
			return nil, apierrors.NewAlreadyExists(eventsResource, name)
		case verb == Create:
			i = len(c.events)
			c.eventIndex[key], c.events = i, append(c.events, nil)
		case !exists:
			return nil, apierrors.NewNotFound(eventsResource, name)
		}
		event, err := next(c.events[i])
		if err != nil {
			return nil, err
		}
		event.Namespace, c.events[i] = key.Namespace, event
		return event.DeepCopy(), nil
	})
}

func (e eventClient) put(ctx context.Context, verb Verb, event *v1.Event) (*v1.Event, error) {
	return e.write(ctx, verb, event.Namespace, event.Name, func(*v1.Event) (*v1.Event, error) { return event.DeepCopy(), nil })
}

func (e eventClient) patch(ctx context.Context, namespace, name string, kind types.PatchType, data []byte) (*v1.Event, error) {
	return e.write(ctx, Patch, namespace, name, func(old *v1.Event) (*v1.Event, error) { return patched(old, kind, data) })
}

func (e eventClient) List(ctx context.Context, opts metav1.ListOptions) (*v1.EventList, error) {
	return send(ctx, e.client, Call{Verb: List, Resource: Events}, func() (*v1.EventList, error) {
		if opts.LabelSelector != "" || opts.FieldSelector != "" {
			return nil, apierrors.NewBadRequest("selectors are not supported on events")
		}
		return &v1.EventList{Items: slices.DeleteFunc(e.client.cluster.Events(), func(event v1.Event) bool {
			return e.namespace != "" && event.Namespace != e.namespace
		})}, nil
	})
}

func (e eventClient) Create(ctx context.Context, event *v1.Event, _ metav1.CreateOptions) (*v1.Event, error) {
	return e.put(ctx, Create, event)
}

func (e eventClient) Update(ctx context.Context, event *v1.Event, _ metav1.UpdateOptions) (*v1.Event, error) {
	return e.put(ctx, Update, event)
}

func (e eventClient) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, _ metav1.PatchOptions, _ ...string) (*v1.Event, error) {
	return e.patch(ctx, "", name, kind, data)
}

func (e eventClient) CreateWithEventNamespaceWithContext(ctx context.Context, event *v1.Event) (*v1.Event, error) {
	return e.put(ctx, Create, event)
}

func (e eventClient) UpdateWithEventNamespaceWithContext(ctx context.Context, event *v1.Event) (*v1.Event, error) {
	return e.put(ctx, Update, event)
}

func (e eventClient) PatchWithEventNamespaceWithContext(ctx context.Context, event *v1.Event, data []byte) (*v1.Event, error) {
	return e.patch(ctx, event.Namespace, event.Name, types.StrategicMergePatchType, data)
}

func (e eventClient) CreateWithEventNamespace(event *v1.Event) (*v1.Event, error) {
	return e.CreateWithEventNamespaceWithContext(context.Background(), event)
}

func (e eventClient) UpdateWithEventNamespace(event *v1.Event) (*v1.Event, error) {
	return e.UpdateWithEventNamespaceWithContext(context.Background(), event)
}

func (e eventClient) PatchWithEventNamespace(event *v1.Event, data []byte) (*v1.Event, error) {
	return e.PatchWithEventNamespaceWithContext(context.Background(), event, data)
}
