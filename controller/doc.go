// Package controller gives every Node a route for each of its pod ranges, and
// says so in the Node's NetworkUnavailable condition. It knows no cloud.
//
// One lock guards a table of the Nodes' claims and the known routes. It is never
// held across I/O. Around the table run:
//
//   - the planning worker, which turns changed ranges into queued writes and
//     wanted conditions (planning.go);
//   - the dispatcher, which starts one write after another as slots, gates and
//     tokens allow (dispatch.go, write.go, pushback.go);
//   - the condition workers (patch.go);
//   - the readers: the periodic list (survey.go), the audit of routes in doubt
//     (audit.go), the fresh list of Nodes before a delete (sweep.go) and the
//     look-up of VMs (lookup.go);
//   - the reporter, which says what all this waits for (progress.go, stall.go).
//
// Unless its comment says otherwise, a method that takes no context needs the
// lock, and one that takes a context takes the lock itself.
package controller
