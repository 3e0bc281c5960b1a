// Command idle stands in for the controller.
package main

func main() {}
