package gce

import (
	"context"
	"time"

	compute "google.golang.org/api/compute/v1"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/cloud/internal/outcome"
	"github.com/routepace/routepace/ratelimit"
)

const (
	statusDone = "DONE"

	resultFields  = "name,status,insertTime,error,httpErrorStatusCode,httpErrorMessage"
	subjectFields = resultFields + ",operationType,targetLink,targetId,clientOperationId,user,endTime"

	// maxOperationPages bounds a read of the newest operations. A busy project
	// keeps up to two weeks of them.
	maxOperationPages = 3
	unfinishedFilter  = `status != "DONE"`
)

func (p *Provider) operation(wire *compute.Operation, action cloud.Action, routeName string) cloud.Operation {
	op := cloud.Operation{
		ID: wire.Name, Action: action, RouteName: routeName,
		RouteID: wire.TargetId, RequestID: wire.ClientOperationId, Principal: tidy(wire.User),
		Started: parseTime(wire.InsertTime), Done: wire.Status == statusDone,
	}
	if op.Done {
		if r, failed := operationRefusal(wire); failed {
			op.Err = p.withRemedy(methodOf(action), classify(methodOf(action), r))
		}
	}
	return op
}

// Wait implements [cloud.Provider].
func (p *Provider) Wait(ctx context.Context, op cloud.Operation) error {
	err := op.Err
	if !op.Done {
		err = p.tracker.wait(ctx, op)
	}
	if cloud.KindOf(err) == cloud.RateLimited {
		outcome.Refused(p.options.Limits, ratelimit.Write, cloud.AsError(err))
	}
	return err
}

// Operations implements [cloud.Provider].
func (p *Provider) Operations(ctx context.Context) ([]cloud.Operation, error) {
	var ops []cloud.Operation
	seen := map[string]bool{}
	var recent time.Time // by the cloud's clock, which has reached the newest operation's start
	// collect reports whether the page has anyone's running or recent operation.
	collect := func(page *compute.OperationList) (fresh bool) {
		for _, wire := range page.Items {
			if wire != nil && recent.IsZero() {
				recent = parseTime(wire.InsertTime).Add(-p.options.Pacing.RecentOperation)
			}
			if wire == nil || wire.Status == statusDone && !parseTime(wire.EndTime).After(recent) {
				continue
			}
			fresh = true
			if action, routeName, ours := p.subjectOf(wire); ours && !seen[wire.Name] {
				seen[wire.Name] = true
				ops = append(ops, p.operation(wire, action, routeName))
			}
		}
		return fresh
	}

	for token, pages := "", 1; ; pages++ {
		page, err := p.operationsPage(ctx, subjectFields, "", token)
		if err != nil {
			return nil, err
		}
		fresh := collect(page)
		if token = page.NextPageToken; token == "" {
			return ops, nil
		}
		if !fresh || pages == maxOperationPages {
			break
		}
	}
	// Only a filter finds an old operation that still runs in a busy project.
	err := eachPage(operationsList, func(token string) (string, error) {
		page, err := p.operationsPage(ctx, subjectFields, unfinishedFilter, token)
		if err != nil {
			return "", err
		}
		collect(page)
		return page.NextPageToken, nil
	})
	if filterRefused(err) {
		return ops, nil
	}
	return ops, err
}

// subjectOf says what an operation does, if it is on one of our route names.
func (p *Provider) subjectOf(wire *compute.Operation) (action cloud.Action, routeName string, ours bool) {
	target := parsePath(wire.TargetLink)
	action = cloud.Create
	if wire.OperationType == "delete" {
		action = cloud.Delete
	}
	return action, target.name, wire.Name != "" && target.collection == "routes" && clusterOf(target.name) == p.prefix
}

// operationsPage reads newest first, unless it is given a filter: the API
// refuses an order and a filter together.
func (p *Provider) operationsPage(ctx context.Context, fields, filter, token string) (*compute.OperationList, error) {
	return call(ctx, p, operationsList, nil, func(ctx context.Context) (*compute.OperationList, error) {
		list := p.service.GlobalOperations.List(p.site.Load().NetworkProject).MaxResults(pageSize).Fields(listOf(fields))
		if filter != "" {
			list.Filter(filter)
		} else {
			list.OrderBy("creationTimestamp desc")
		}
		if token != "" {
			list.PageToken(token)
		}
		return list.Context(ctx).Do()
	})
}

// waitOnce returns when the operation is done, or earlier if the server likes.
func (p *Provider) waitOnce(ctx context.Context, id string, beforeSend func() error) (*compute.Operation, error) {
	return call(ctx, p, operationsWait, beforeSend, func(ctx context.Context) (*compute.Operation, error) {
		wire, err := p.service.GlobalOperations.Wait(p.site.Load().NetworkProject, id).Context(ctx).Do()
		if wire != nil && wire.Name != id {
			return nil, errMalformed
		}
		return wire, err
	})
}
