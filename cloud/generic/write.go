package generic

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/internal/outcome"
	"github.com/routepace/routepace/ratelimit"
)

// Send returns when the cloud's call does, and for a delete when a list agrees. A
// write that has to wait for another is refused as busy, since it may not be
// wanted by the time that it could go.
func (p *provider) Send(ctx context.Context, write cloud.Write) (cloud.Operation, error) {
	paid := &ratelimit.Call{Class: ratelimit.Write, Cost: 1, BeforeSend: write.BeforeSend}
	if err := p.options.Limits.Admit(ctx, paid); err != nil {
		return cloud.Operation{}, failure(err, cloud.NoEffect)
	}
	if p.ledger.needsList(write, time.Now()) {
		// This list comes after the token, because other writes queue behind one
		// that has not paid yet. The token is then too old to use: writes that
		// shared a slow list would all leave at once.
		paid = nil
		// AWS fails every list until the route to a deleted Node's instance is gone.
		if err := p.lister.list(ctx); err != nil && (write.Action == cloud.Create || !p.ledger.deletable(write.Route.Name)) {
			return cloud.Operation{}, err
		}
	}

	send := p.delete
	if write.Action == cloud.Create {
		send = p.create
	}
	if err := send(ctx, paid, write); err != nil {
		return cloud.Operation{}, err
	}
	return cloud.Operation{Action: write.Action, RouteName: write.Route.Name, Done: true}, nil
}

func (p *provider) create(ctx context.Context, paid *ratelimit.Call, write cloud.Write) error {
	e, err := p.ledger.beginCreate(write, time.Now())
	if err != nil {
		return err
	}
	err = p.carryOut(ctx, paid, "CreateRoute", func() error {
		return p.options.Routes.CreateRoute(ctx, p.options.ClusterName, string(write.Node.UID), &cloudprovider.Route{
			TargetNode:          types.NodeName(write.Node.Name),
			TargetNodeAddresses: slices.Clone(write.Node.Addresses), // the originals are the informer's
			DestinationCIDR:     write.Route.Range.String(),
		})
	})
	if p.ledger.end(e, write, err, time.Now()); err == nil {
		p.lister.checkSoon(ctx)
	}
	return err
}

// delete deletes every route of the cloud's that has our name. There may be none.
func (p *provider) delete(ctx context.Context, paid *ratelimit.Call, write cloud.Write) error {
	e, originals, err := p.ledger.beginDelete(write, time.Now())
	if e == nil {
		return err
	}
	for i, original := range originals {
		err = p.carryOut(ctx, paid, "DeleteRoute", func() error {
			return p.options.Routes.DeleteRoute(ctx, p.options.ClusterName, original)
		})
		if paid = nil; err != nil {
			if i > 0 {
				err = unclear(err)
			}
			break
		}
	}
	if p.ledger.end(e, write, err, time.Now()); err != nil {
		return err
	}
	return p.awaitAbsence(ctx, e)
}

// awaitAbsence waits for a list without a deleted route. OpenStack reports
// success for a route that it has not found.
func (p *provider) awaitAbsence(ctx context.Context, e *entry) error {
	deadline := time.Now().Add(p.options.ListLag)
	for pause := shortPause; ; pause = longPause {
		err := p.lister.listAfter(ctx, pause)
		switch gone, awaited := p.ledger.deleted(e); {
		case gone:
			return nil
		case !awaited:
			return &cloud.Error{Kind: cloud.Transient, Effect: cloud.Unclear, Message: "DeleteRoute succeeded, but the route is still listed"}
		case err != nil && (ctx.Err() != nil || time.Now().After(deadline)):
			return failure(fmt.Errorf("DeleteRoute succeeded, but no list has confirmed it: %w", err), cloud.Unclear)
		}
	}
}

// carryOut makes a call, and pays for it unless that has been done. One that fails
// has no request ID to replay, so only a list can tell what it did.
func (p *provider) carryOut(ctx context.Context, paid *ratelimit.Call, method string, write func() error) error {
	if paid == nil {
		paid = &ratelimit.Call{Class: ratelimit.Write, Cost: 1}
		if err := p.options.Limits.Admit(ctx, paid); err != nil {
			return failure(err, cloud.NoEffect)
		}
	}
	began := time.Now()
	p.turns.begin()
	err := sorted(ctx, p.options, guarded(ctx, method, write), cloud.Unclear)
	p.turns.end(cloud.AsError(err), began, time.Now())
	outcome.Report(p.options.Limits, paid, err)
	return err
}

func unclear(err error) error {
	failed := *cloud.AsError(err)
	failed.Effect = cloud.Unclear
	return &failed
}
