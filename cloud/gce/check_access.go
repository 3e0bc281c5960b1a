package gce

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/internal/printable"
)

func (e *examination) checkConfig() []cloud.Finding {
	if e.configFile == "" {
		return checkPassed("no cloud config is given")
	}
	var findings []cloud.Finding
	for _, warning := range e.configWarnings {
		findings = append(findings, cloud.Finding{Health: cloud.Warned, Message: warning, Remedy: "correct or remove that line"})
	}
	if len(findings) > 0 {
		return findings
	}
	return checkPassed("%s is well formed", e.configFile)
}

func (e *examination) checkCredentials() []cloud.Finding {
	if e.tokenErr != nil {
		return checkErred(cloud.Failed, e.tokenErr, "check that this machine can reach the source of its tokens: "+e.tokenSource)
	}
	return checkPassed("got an access token from %s", e.tokenSource)
}

func (e *examination) checkLocation() []cloud.Finding {
	if e.site == nil {
		return checkErred(cloud.Failed, e.siteErr, "name the project, by its ID, and the network")
	}
	return checkPassed("VMs in project %s, routes on %s", e.site.Project, e.site.networkPath())
}

// outage returns the error that stands for all reads, if they share a cause.
func (e *examination) outage() error {
	_, outside := errors.AsType[perimeterError](e.routesErr)
	if kind := cloud.KindOf(e.routesErr); kind == cloud.NoAccess || kind == cloud.NotFound || outside || errors.Is(e.routesErr, errScopes) {
		return e.routesErr
	}
	for _, err := range []error{e.routesErr, e.routeGetErr, e.operationsErr, e.operationGetErr, e.vmsErr, e.networkErr, e.subnetsErr} {
		if cloud.KindOf(err) != cloud.Transient {
			return nil
		}
	}
	return e.routesErr
}

func (e *examination) checkAPI() []cloud.Finding {
	switch err := e.outage(); {
	case err == nil:
		return checkPassed("Compute Engine answers")
	case cloud.KindOf(err) == cloud.NotFound:
		return checkErred(cloud.Failed, err, "check the project's name: gcloud projects describe "+printable.Word(e.site.NetworkProject))
	default:
		return checkErred(cloud.Failed, err, "check DNS, firewalls, any proxy and api-endpoint; a VM without an external address needs Private Google Access or NAT")
	}
}

// permitted reports on a permission that a read has tried. Without says what
// lacking it costs, where that is not everything.
func permitted(err error, permission string, health cloud.Health, without string) []cloud.Finding {
	if err == nil {
		return checkPassed("%s is granted", permission)
	}
	findings := checkErred(health, err, "try again; if it lasts, see https://status.cloud.google.com")
	if cloud.KindOf(err) == cloud.RateLimited {
		findings[0].Remedy = "the project's read quota is spent: raise it, or slow down whatever else uses it"
	}
	if without != "" {
		findings[0].Message += "; " + without
	}
	return findings
}

func (e *examination) checkRoutesList() []cloud.Finding {
	return permitted(e.routesErr, mayListRoutes, cloud.Failed, "")
}

func (e *examination) checkRoutesGet() []cloud.Finding {
	return permitted(e.routeGetErr, mayGetRoutes, cloud.Failed, "")
}

func (e *examination) checkOperationsGet() []cloud.Finding {
	return permitted(e.operationGetErr, operationsGet.permissions, cloud.Failed, "")
}

func (e *examination) checkOperationsList() []cloud.Finding {
	return permitted(e.operationsErr, operationsList.permissions, cloud.Warned,
		"without it operations are followed one by one, which is slower")
}

func (e *examination) checkSubnetworksList() []cloud.Finding {
	return permitted(e.subnetsErr, subnetworksList.permissions, cloud.Warned, "only these checks need it")
}

func (e *examination) checkInstancesList() []cloud.Finding {
	var needy []string
	for _, node := range e.cluster.Nodes {
		if _, err := parseProviderID(node.ProviderID); errors.Is(err, cloud.ErrNeedsLookup) && len(node.Ranges) > 0 {
			needy = append(needy, node.Name)
		}
	}
	if e.vmsErr == nil || len(needy) == 0 {
		return permitted(e.vmsErr, instancesList.permissions, cloud.Warned,
			"without it a Node needs a gce:// provider ID, which cannot be confirmed, and the brake takes every VM to exist")
	}
	findings := permitted(e.vmsErr, instancesList.permissions, cloud.Failed, "a Node without a gce:// provider ID cannot be routed")
	findings[0].Nodes = needy
	return findings
}

func (e *examination) checkRoutesCreate() []cloud.Finding {
	return e.writePermitted(routesInsert, mayCreateRoutes)
}
func (e *examination) checkRoutesDelete() []cloud.Finding {
	return e.writePermitted(routesDelete, mayDeleteRoutes)
}

// writePermitted believes that a permission is missing only from an answer that
// names one which a read has just shown us to hold.
func (e *examination) writePermitted(m method, permission string) []cloud.Finding {
	const untestable = "compute.networks.updatePolicy"
	granted := func(permission string) bool { return slices.Contains(e.granted, permission) }
	why := "IAM's answer leaves out even the permissions that we hold"
	switch {
	case granted(permission):
		return checkPassed("IAM says that %s is granted; only a write can try %s", permission, untestable)
	case e.routesErr == nil && granted(mayListRoutes), e.routeGetErr == nil && granted(mayGetRoutes):
		return []cloud.Finding{{
			Health:  cloud.Failed,
			Message: fmt.Sprintf("IAM says that %s is not granted", permission),
			Remedy:  e.grantRemedy(m, e.site.NetworkProject),
		}}
	case cloud.KindOf(e.grantedErr) == cloud.NotFound:
		why = "there is no route of ours to ask IAM about"
	case e.grantedErr != nil:
		why = cloud.AsError(e.grantedErr).Message
	case e.routesErr != nil && e.routeGetErr != nil:
		why = "IAM's answer cannot be compared with any permission that we hold"
	}
	return []cloud.Finding{{
		Health:  cloud.Warned,
		Message: fmt.Sprintf("cannot tell whether %s is granted: %s", permission, why),
		Remedy:  "read the roles yourself: gcloud projects get-iam-policy " + e.site.NetworkProject,
	}}
}

// autoModeRange is where an auto-mode network puts the subnet of each new region.
var autoModeRange = netip.MustParsePrefix("10.128.0.0/9")

func (e *examination) checkNetwork() []cloud.Finding {
	switch {
	case cloud.KindOf(e.networkErr) == cloud.NotFound:
		return []cloud.Finding{{
			Health:  cloud.Failed,
			Message: e.site.networkPath() + " does not exist",
			Remedy:  networkRemedy(e.site.NetworkProject),
		}}
	case e.networkErr != nil:
		return permitted(e.networkErr, networksGet.permissions, cloud.Warned, "only these checks need it")
	case e.autoMode && slices.ContainsFunc(e.cluster.CIDRs, autoModeRange.Overlaps):
		return []cloud.Finding{{
			Health:  cloud.Warned,
			Message: fmt.Sprintf("the cluster CIDR overlaps %s, where auto-mode network %s puts new subnets", autoModeRange, e.site.Network),
			Remedy:  fmt.Sprintf("gcloud compute networks update %s --switch-to-custom-subnet-mode --project %s", e.site.Network, e.site.NetworkProject),
		}}
	}
	return checkPassed("%s exists", e.site.networkPath())
}
