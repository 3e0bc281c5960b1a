package controller

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/routepace/routepace/cloud"
)

func entryFor(podRange string) *entry {
	return &entry{Route: cloud.Route{Name: podRange, Range: netip.MustParsePrefix(podRange)}}
}

func TestAroundHoldsAllThatAChangeCanBearOn(t *testing.T) {
	table := newTable()
	for _, podRange := range []string{"10.0.0.0/22", "10.0.1.0/24", "10.0.2.0/24", "10.0.4.0/24", "10.0.5.0/24", "fd00::/64"} {
		table.put(entryFor(podRange))
	}
	wantAround := func(podRange string, want ...string) {
		t.Helper()
		var got []string
		for _, e := range table.around(netip.MustParsePrefix(podRange)).entries {
			got = append(got, e.Name)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("around %s: got %v, want %v", podRange, got, want)
		}
	}
	wantAround("10.0.4.0/24", "10.0.4.0/24")
	wantAround("10.0.9.0/24")
	wantAround("10.0.1.0/24", "10.0.0.0/22", "10.0.1.0/24", "10.0.2.0/24")
	table.remove(table.entries["10.0.0.0/22"])
	wantAround("10.0.1.0/24", "10.0.1.0/24")
	wantAround("10.0.0.0/22", "10.0.1.0/24", "10.0.2.0/24")
}

// BenchmarkTableChange shows that one change costs the same in any cluster.
func BenchmarkTableChange(b *testing.B) {
	for _, size := range []int{2000, 20000} {
		b.Run(fmt.Sprint(size, " routes"), func(b *testing.B) {
			table, entries := newTable(), make([]*entry, size)
			for i := range entries {
				entries[i] = entryFor(fmt.Sprintf("10.%d.%d.0/24", i/256, i%256))
				table.put(entries[i])
			}
			for i := 0; b.Loop(); i++ {
				e := entries[i%size]
				table.put(e)
				if got := len(table.around(e.Range).entries); got != 1 {
					b.Fatalf("%d entries around %s", got, e.Range)
				}
			}
		})
	}
}
