package generic

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/internal/outcome"
	"github.com/routepace/routepace/ratelimit"
)

// Send returns when the cloud's call does.
func (p *provider) Send(ctx context.Context, write cloud.Write) (cloud.Operation, error) {
	call := &ratelimit.Call{Class: ratelimit.Write, Cost: 1, BeforeSend: write.BeforeSend}
	if err := p.options.Limits.Admit(ctx, call); err != nil {
		return cloud.Operation{}, failure(err, cloud.NoEffect)
	}
	defer p.lister.wrote(write.Route.Name)

	var err error
	if write.Action == cloud.Create {
		err = p.create(ctx, call, write)
	} else {
		err = p.delete(ctx, call, write.Route.Name)
	}
	if err != nil {
		return cloud.Operation{}, err
	}
	return cloud.Operation{Action: write.Action, RouteName: write.Route.Name, Done: true}, nil
}

func (p *provider) create(ctx context.Context, call *ratelimit.Call, write cloud.Write) error {
	if len(p.lister.known(write.Route.Name)) > 0 {
		// It was listed before its Node came, and some clouds would make a second.
		return &cloud.Error{Kind: cloud.Conflict, Effect: cloud.Unclear, Message: "the route exists already"}
	}
	return p.carryOut(ctx, call, "CreateRoute", func() error {
		return p.options.Routes.CreateRoute(ctx, p.options.ClusterName, string(write.Node.UID), &cloudprovider.Route{
			TargetNode:          types.NodeName(write.Node.Name),
			TargetNodeAddresses: slices.Clone(write.Node.Addresses), // the originals are the informer's
			DestinationCIDR:     write.Route.Range.String(),
		})
	})
}

// delete deletes every route of the cloud's that has our name. There may be none.
func (p *provider) delete(ctx context.Context, paid *ratelimit.Call, name string) error {
	originals := p.lister.known(name)
	if len(originals) == 0 {
		// This list comes after the token, because other writes queue behind one
		// that has not paid yet. The token is then too old to use: deletes that
		// shared a slow list would all leave at once.
		found, err := p.lister.list(ctx)
		if err != nil {
			return err
		}
		originals, paid = found[name].originals, nil
	}
	effect := cloud.NoEffect
	for _, original := range originals {
		if paid == nil {
			paid = &ratelimit.Call{Class: ratelimit.Write, Cost: 1}
			if err := p.options.Limits.Admit(ctx, paid); err != nil {
				return failure(err, effect)
			}
		}
		err := p.carryOut(ctx, paid, "DeleteRoute", func() error {
			return p.options.Routes.DeleteRoute(ctx, p.options.ClusterName, original)
		})
		if err != nil {
			return err
		}
		paid, effect = nil, cloud.Unclear
	}
	return nil
}

// carryOut makes a write that has been paid for. One that fails has no request ID
// to replay, so only a list can tell what it did.
func (p *provider) carryOut(ctx context.Context, call *ratelimit.Call, method string, write func() error) error {
	err := failure(guarded(ctx, method, write), cloud.Unclear)
	outcome.Report(p.options.Limits, call, err)
	return err
}
