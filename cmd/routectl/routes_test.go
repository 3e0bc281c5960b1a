package main

import (
	"strings"
	"testing"

	"github.com/routepace/routepace/test/fakegce"
)

func TestRoutesFindsADeadClusterAndTheCommandThatRemovesIt(t *testing.T) {
	inBubble(t, 3, func(t *testing.T, w *world) {
		w.addVM(0)
		w.addVM(1)
		for _, i := range span(256, 260) {
			w.addRoute(i, named("old-"+uidOf(i)))
		}
		w.addRoute(512, named("by-hand"))
		w.addRoute(513, named("to-a-gateway"), func(r *fakegce.Route) { r.NextHopVM, r.NextHopGateway = fakegce.VMRef{}, "default-internet-gateway" })
		w.cloud.AddNetwork(fakegce.Network{Name: "other"})
		w.addRoute(600, func(r *fakegce.Route) { r.Network = "other" })

		w.run("routes -o json").want(exitOK).wantJSON(`{
			"apiVersion": "routectl/v1", "kind": "Routes", "project": "test-project", "networkProject": "test-project", "network": "default",
			"total": 9, "warnings": [], "owners": [
				{"cluster": "old", "routes": 4, "vmGone": 4, "cidrs": ["10.1.0.0/22"]},
				{"cluster": "prod", "routes": 3, "vmGone": 1, "cidrs": ["10.0.0.0/22"]},
				{"cluster": "", "routes": 2, "vmGone": 1, "cidrs": ["10.2.0.0/23"]}]}`)

		w.deny(fakegce.InstancesAggregatedList)
		text := w.run("routes").want(exitOK, "<other>", "own warnings").without("--cluster-name prod").stdout
		w.deny()
		_, command, _ := strings.Cut(text, "  routectl ")
		command, _, _ = strings.Cut(command, "\n")
		w.runBare(t.Context(), strings.Fields(command+" --yes")...).want(exitOK, "4 deleted")
		w.wantRoutes(0, 1, 2, 512, 513, 600)
	})
}
