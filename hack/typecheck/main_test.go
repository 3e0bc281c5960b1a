package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestACallOfAMethodThatADependencyLacksIsFound(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":       {Data: []byte("module example.com/m\ngo 1.26")},
		"api/api.go":   {Data: []byte("package api\ntype Call struct{}\nfunc (Call) Do() {}")},
		"good/good.go": {Data: []byte("package good\nimport \"example.com/m/api\"\nfunc F() { api.Call{}.Do() }")},
		"bad/bad.go":   {Data: []byte("package bad\nimport \"example.com/m/api\"\nfunc F() { api.Call{}.Dropped() }")},
	}); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	if err := check([]string{"./good"}); err != nil {
		t.Error(err)
	}
	if err := check([]string{"./good", "./bad"}); err == nil || !strings.Contains(err.Error(), "bad.go:3") {
		t.Errorf("got %v, want the call's place", err)
	}
}
