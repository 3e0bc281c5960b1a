// Command routectl shows what the route controller would do, says why a Node has
// no route, checks a cluster's set-up, and removes routes that are left over.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/routepace/routepace/internal/setup"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	a := newApp(setup.Defaults(), os.Stdin, os.Stdout, os.Stderr)
	a.terminal = term.IsTerminal(int(os.Stderr.Fd()))
	os.Exit(a.run(ctx, os.Args[1:]))
}
