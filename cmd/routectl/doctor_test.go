package main

import (
	"strings"
	"testing"

	"github.com/routepace/routepace/test/fakegce"
)

func TestDoctor(t *testing.T) {
	tests := []struct {
		name  string
		spoil func(*world) (flags string)
		code  int
		// want holds the results of some checks.
		want map[string]string
	}{
		{"healthy", func(*world) string { return "" }, exitOK, map[string]string{"api-server": "ok", "orphans": "ok", "budgets": "ok"}},
		{"warnings alone", func(w *world) string { w.addOrphans(1); return "--route-write-qps 30" },
			exitOK, map[string]string{"orphans": "warning", "budgets": "warning"}},
		{"no cluster CIDR", func(*world) string { return "--cluster-cidr=" }, exitOK, map[string]string{"orphans": "skipped", "node-vms": "ok"}},
		{"another cloud's Node", func(w *world) string { w.addNode(1, withProviderID("aws:///a/i-1")); w.addRoute(1); return "" },
			exitOK, map[string]string{"node-vms": "ok", "orphans": "ok"}},
		{"two faults", func(w *world) string {
			w.deny(fakegce.RoutesInsert)
			w.cloud.AddVM(fakegce.VM{Name: "n0", NoIPForward: true})
			return ""
		}, exitNo, map[string]string{"routes.create": "failed", "forwarding": "failed"}},
		{"API server down", func(w *world) string { w.stopKube(); return "" },
			exitNo, map[string]string{"api-server": "failed", "routes.list": "ok", "orphans": "skipped"}},
		{"cloud down", func(w *world) string { w.cloud.SetFault(fakegce.Always(fakegce.Fault{Drop: true})); return "" },
			exitNo, map[string]string{"api-server": "ok", "api": "failed", "node-ranges": "ok"}},
		{"no location", func(w *world) string {
			w.cloud.SetAuthFault(fakegce.Always(fakegce.Fault{Drop: true}, fakegce.MetadataGet))
			return "--project="
		}, exitNo, map[string]string{"location": "failed", "node-ranges": "ok"}},
		{"broken gce.conf", func(w *world) string { return "--cloud-config " + w.file("gce.conf", "[global\n") },
			exitNo, map[string]string{"api-server": "ok", "config": "failed", "budgets": "ok"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t)
			w.addRouted(0)
			r := decode[doctorReport](w.run("doctor -o json " + test.spoil(w)).want(test.code))
			got := map[string]string{}
			for _, check := range r.Checks {
				if _, asked := test.want[check.Name]; asked {
					got[check.Name] = string(check.Result)
				}
				if check.Result == "failed" && check.Remedy == "" {
					t.Errorf("%s failed, and gives no remedy", check.Name)
				}
			}
			wantEqual(t, "results", got, test.want)
		})
	}
}

func TestDoctorGivesTheDefaultBudgetsAsCallsAMinute(t *testing.T) {
	newBubbleWorld(t).run("doctor").want(exitNo, "750 read tokens (490 of them polls) and 750 writes a minute", "Remedy: choose a cluster")
}

func TestDoctorJSON(t *testing.T) {
	w := newBubbleWorld(t)
	r := w.run("doctor -o json --cluster-name Prod")
	checks := decode[doctorReport](r).Checks
	r.stdout = strings.Replace(r.stdout, strings.ReplaceAll(checks[1].Message, `"`, `\"`), "bad name", 1)
	r.wantJSON(`{
		"apiVersion": "routectl/v1", "kind": "Diagnosis", "healthy": false,
		"checks": [
			{"name": "api-server", "result": "failed", "nodes": [], "remedy": "choose a cluster: kubectl config get-contexts",
			 "message": "no cluster is configured: give --kubeconfig or --context, or set KUBECONFIG"},
			{"name": "config", "result": "failed", "nodes": [], "message": "bad name",
			 "remedy": "correct it, or leave out --cloud-config and give --project and --network"},
			{"name": "api", "result": "skipped", "nodes": [], "message": "this and the provider's other checks need a usable config"},
			{"name": "budgets", "result": "ok", "nodes": [],
			 "message": "at most 750 read tokens (490 of them polls) and 750 writes a minute, and 200 operations at once"}],
		"budgets": {"readsPerMinute": 260, "pollsPerMinute": 490, "writesPerMinute": 750, "maxInFlight": 200}
	}`)
}
