package cluster

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/routepace/routepace/cloud"
	"github.com/routepace/routepace/controller/plan"
)

// vms is a cloud in which every VM exists, or none.
type vms struct {
	cloud.Provider
	cloud.VMFinder
	exist bool
}

func (v vms) LiveHops(_ context.Context, routes []cloud.Route) (map[cloud.NextHop]bool, error) {
	live := map[cloud.NextHop]bool{}
	for _, route := range routes {
		live[route.NextHop] = v.exist
	}
	return live, nil
}

func TestHoldDeletes(t *testing.T) {
	const earlier, later = 0, time.Hour
	some := func(count int, made time.Duration, like Ballot) (ballots []Ballot) {
		for i := range count {
			like.Name = fmt.Sprint(made, like.Unwanted, i)
			like.NextHop.VM, like.Created = cloud.VM(like.Name), time.Unix(1e9, 0).Add(made)
			like.Tenure = TenureOf(like.Route)
			ballots = append(ballots, like)
		}
		return ballots
	}
	wanted, unwanted, held := Ballot{}, Ballot{Unwanted: true}, Ballot{Unwanted: true, Held: true}
	for name, test := range map[string]struct {
		ballots  []Ballot
		vmsExist bool
		want     int
	}{
		"most":                          {slices.Concat(some(20, earlier, unwanted), some(19, earlier, wanted)), true, 20},
		"half":                          {slices.Concat(some(20, earlier, unwanted), some(20, earlier, wanted)), true, 0},
		"ten":                           {some(10, earlier, unwanted), true, 0},
		"most, but their VMs are gone":  {some(20, earlier, unwanted), false, 0},
		"most, until others were made":  {slices.Concat(some(20, earlier, unwanted), some(100, later, wanted)), true, 20},
		"never most":                    {slices.Concat(some(20, later, unwanted), some(100, earlier, wanted)), true, 0},
		"the last few that were held":   {slices.Concat(some(2, earlier, held), some(100, earlier, wanted), some(1, later, unwanted)), true, 2},
		"most, with the disputed":       {slices.Concat(some(2, earlier, unwanted), some(18, earlier, Ballot{Disputed: true})), true, 2},
		"held, but their VMs have gone": {some(20, earlier, held), false, 0},
	} {
		got, err := HoldDeletes(t.Context(), vms{exist: test.vmsExist}, plan.Rules{BrakeFraction: 0.5}, test.ballots)
		if err != nil || len(got) != test.want {
			t.Errorf("%s: held %d, want %d (%v)", name, len(got), test.want, err)
		}
	}
}
