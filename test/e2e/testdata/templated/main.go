// Command templated stops the linker from dropping unused methods.
package main

import (
	"os"
	"text/template"
)

func main() { _ = template.New("").Execute(os.Stdout, nil) }
