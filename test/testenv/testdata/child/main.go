// Child is a process for the harness's own tests to start and signal.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	fmt.Println("hello", os.Args[1], os.Getenv("GREETING"))
	fmt.Fprintln(os.Stderr, "got", <-signals)
	os.Exit(3)
}
