// Package sim tests the real controller and the real Compute Engine client
// against the fakes, under a virtual clock: cases from the field, each kind of
// refusal, and random histories of faults.
//
// In every test a referee checks the promises at each change. It goes by what
// the fakes report, never by the controller's own state, and overlooks only what
// no controller could have known.
//
// A history is a scene (with or without the list of operations, a skewed clock,
// late lists) and some dozens of steps: Nodes come and go, calls fail, others
// write routes and conditions, the controller is killed. Some faults never end.
// Once the rest have, the cluster must come right without idling, a new Node
// must wait for no other, and a restart must change nothing.
//
//	go test ./test/sim -run TestHistories -histories=1000 -survey  # name each seed that fails
//	go test ./test/sim -run TestHistories -histories=1 -seed=7     # shorten one, and tell its story
package sim
