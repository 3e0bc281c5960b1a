package main

import (
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	region     = "us-east-1"
	zone       = region + "a"
	clusterTag = `<tagSet><item><key>kubernetes.io/cluster/test</key><value>owned</value></item></tagSet>`
)

type instance struct {
	id, address string
	terminated  bool
	// forwards is set once the source/destination check is off.
	forwards bool
}

func (i instance) providerID() string { return "aws:///" + zone + "/" + i.id }

func (i instance) state() string {
	if i.terminated {
		return "terminated"
	}
	return "running"
}

func (i instance) dnsName() string {
	return "ip-" + strings.ReplaceAll(i.address, ".", "-") + ".ec2.internal"
}

// fakeEC2 serves the instance metadata, and the EC2 actions that the provider's node
// and route code calls, for one route table.
type fakeEC2 struct {
	t *testing.T

	mu        sync.Mutex
	instances map[string]*instance
	// routes holds instance IDs by range.
	routes map[string]string
	// limit is the table's quota, if set.
	limit int
	calls map[string]int
}

// newFakeEC2 has one instance, which the host runs on.
func newFakeEC2(t *testing.T) *fakeEC2 {
	f := &fakeEC2{t: t, instances: map[string]*instance{}, routes: map[string]string{}, calls: map[string]int{}}
	f.launch()
	return f
}

func (f *fakeEC2) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func instanceID(n int) string { return fmt.Sprintf("i-%017x", n) }

func (f *fakeEC2) launch() (i instance) {
	f.locked(func() {
		n := len(f.instances) + 1
		i = instance{id: instanceID(n), address: fmt.Sprint("172.31.0.", n)}
		f.instances[i.id] = new(i)
	})
	return i
}

func (f *fakeEC2) terminate(i instance) { f.locked(func() { f.instances[i.id].terminated = true }) }

func (f *fakeEC2) count(actions ...string) (sum int) {
	f.locked(func() {
		for _, action := range actions {
			sum += f.calls[action]
		}
	})
	return sum
}

// working returns the routes, with "dead" for an instance that cannot carry traffic.
func (f *fakeEC2) working() (routes map[string]string) {
	f.locked(func() {
		routes = maps.Clone(f.routes)
		for podRange, id := range routes {
			if i := f.instances[id]; i.terminated || !i.forwards {
				routes[podRange] = "dead"
			}
		}
	})
	return routes
}

func (f *fakeEC2) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/latest/") {
		f.serveMetadata(w, r)
		return
	}
	if err := r.ParseForm(); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	action := r.Form.Get("Action")
	var body, code string
	f.locked(func() {
		f.calls[action]++
		body, code = f.act(action, r.Form)
	})
	if code != "" {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `<Response><Errors><Error><Code>%s</Code><Message>%s</Message></Error></Errors><RequestID>1</RequestID></Response>`, code, html.EscapeString(body))
		return
	}
	fmt.Fprintf(w, `<%[1]sResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><requestId>1</requestId>%s</%[1]sResponse>`, action, body)
}

func (f *fakeEC2) serveMetadata(w http.ResponseWriter, r *http.Request) {
	const ttl = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	switch r.URL.Path {
	case "/latest/api/token":
		w.Header().Set(ttl, r.Header.Get(ttl))
		fmt.Fprint(w, "token")
	case "/latest/meta-data/instance-id":
		fmt.Fprint(w, instanceID(1))
	case "/latest/dynamic/instance-identity/document":
		fmt.Fprintf(w, `{"region":%q,"availabilityZone":%q,"instanceId":%q}`, region, zone, instanceID(1))
	default:
		http.NotFound(w, r)
	}
}

// act returns a reply's body, or an error's message and code.
func (f *fakeEC2) act(action string, form url.Values) (body, code string) {
	const done = "<return>true</return>"
	podRange, target := form.Get("DestinationCidrBlock"), f.instances[form.Get("InstanceId")]
	switch action {
	case "DescribeInstances":
		return f.describeInstances(form)
	case "DescribeRouteTables":
		return f.describeRouteTables(), ""
	case "DescribeAvailabilityZones":
		return `<availabilityZoneInfo><item><zoneName>` + zone + `</zoneName><zoneId>use1-az1</zoneId><zoneType>availability-zone</zoneType></item></availabilityZoneInfo>`, ""
	case "DescribeInstanceTopology": // which only instances for machine learning have
		return "<instanceSet/>", ""
	case "ModifyInstanceAttribute":
		target.forwards = form.Get("SourceDestCheck.Value") == "false"
		return done, ""
	case "CreateRoute":
		switch {
		case target.terminated:
			return "The instance is not in a valid state for this operation.", "IncorrectInstanceState"
		case f.routes[podRange] != "":
			return "The route identified by " + podRange + " already exists.", "RouteAlreadyExists"
		case f.limit > 0 && len(f.routes) >= f.limit:
			return "The maximum number of routes has been reached.", "RouteLimitExceeded"
		}
		f.routes[podRange] = target.id
		return done, ""
	case "DeleteRoute":
		if f.routes[podRange] == "" {
			return "no route with destination-cidr-block " + podRange, "InvalidRoute.NotFound"
		}
		delete(f.routes, podRange)
		return done, ""
	}
	f.t.Errorf("the fake has no action %q", action)
	return action, "InvalidAction"
}

func (f *fakeEC2) describeInstances(form url.Values) (body, code string) {
	var found []*instance
	for n := 1; form.Has(fmt.Sprint("InstanceId.", n)); n++ {
		id := form.Get(fmt.Sprint("InstanceId.", n))
		if f.instances[id] == nil {
			return "The instance ID '" + id + "' does not exist", "InvalidInstanceID.NotFound"
		}
		found = append(found, f.instances[id])
	}
	if form.Get("Filter.1.Name") == "private-dns-name" {
		found = slices.DeleteFunc(slices.Collect(maps.Values(f.instances)), func(i *instance) bool {
			return i.terminated || i.dnsName() != form.Get("Filter.1.Value.1")
		})
	}
	for _, i := range found {
		body += fmt.Sprintf(`<item><instancesSet><item><instanceId>%s</instanceId><instanceType>m5.large</instanceType><vpcId>vpc-1</vpcId>
			<instanceState><name>%s</name></instanceState><privateDnsName>%s</privateDnsName><placement><availabilityZone>%s</availabilityZone></placement>
			<networkInterfaceSet><item><status>in-use</status><privateIpAddressesSet><item><privateIpAddress>%s</privateIpAddress></item></privateIpAddressesSet></item></networkInterfaceSet>
			%s</item></instancesSet></item>`, i.id, i.state(), i.dnsName(), zone, i.address, clusterTag)
	}
	return "<reservationSet>" + body + "</reservationSet>", ""
}

func (f *fakeEC2) describeRouteTables() string {
	routes := `<item><destinationCidrBlock>172.31.0.0/16</destinationCidrBlock><gatewayId>local</gatewayId><state>active</state></item>` +
		// A NAT gateway that is gone: a blackhole that covers every Node, and is not ours.
		`<item><destinationCidrBlock>0.0.0.0/0</destinationCidrBlock><natGatewayId>nat-1</natGatewayId><state>blackhole</state></item>`
	for podRange, id := range f.routes {
		target := "<instanceId>" + id + "</instanceId><state>active</state>"
		if f.instances[id].terminated {
			target = "<state>blackhole</state>"
		}
		routes += "<item><destinationCidrBlock>" + podRange + "</destinationCidrBlock>" + target + "</item>"
	}
	return "<routeTableSet><item><routeTableId>rtb-1</routeTableId><routeSet>" + routes + "</routeSet>" + clusterTag + "</item></routeTableSet>"
}
