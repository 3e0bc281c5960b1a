// Package controller gives every Node a route for each of its pod ranges, and
// says so in the Node's NetworkUnavailable condition. It knows no cloud.
//
// The decisions are made by plain values in the packages under internal. This one
// holds them under one lock, which is never held across I/O, runs the loops that
// do the I/O, and carries out their effects (effects.go).
//
// One write goes from a Node event (controller.go) through planning.go, dispatch.go
// and write.go to the Node's condition (patch.go).
//
// A method that takes a context takes the lock itself, through Controller.do. One
// that takes the time runs with the lock.
package controller
