// Loadtest runs the route controller against a fake Compute Engine.
package main

func main() {}
