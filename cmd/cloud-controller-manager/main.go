// Command cloud-controller-manager runs the route controller, and no other, for
// a cluster on Google Compute Engine. It takes the stock command's flags.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // workqueue, client and election metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info

	"github.com/routepace/routepace/cmd/cloud-controller-manager/internal/app"
)

func main() {
	os.Exit(cli.Run(app.NewCommand(os.Args[1:])))
}
