package plan

import "github.com/routepace/routepace/cloud"

// Unwanted returns, by name, the routes that the plan would delete, given proof.
// All is the number of routes that it was made from, and ours is how many of
// those are this cluster's, which is what the brake compares with.
func (p Plan) Unwanted(all int) (routes map[string]cloud.Route, ours int) {
	routes = map[string]cloud.Route{}
	for _, step := range p.Steps {
		if step.Unwanted() {
			routes[step.Route.Name] = step.Route
		} else if step.Reason == OutsideCluster {
			all--
		}
	}
	return routes, all
}
