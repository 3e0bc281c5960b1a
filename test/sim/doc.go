// Package sim tests the real controller and the real Compute Engine client
// against the fakes, under a virtual clock: cases from the field, each kind of
// refusal, and random histories of faults.
//
// In every test a referee checks the promises at each change. It goes by what
// the fakes report, never by the controller's own state.
package sim
