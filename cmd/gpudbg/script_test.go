package main

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/undo"
)

// TestScripts runs testdata/*.txtar against the built programs.
func TestScripts(t *testing.T) {
	bin := newMachine(t, "gfx942", nil).bin
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		// The one condition is [amdgpu]: this machine has the real driver.
		Condition: func(string) (bool, error) {
			_, err := os.Stat(kfd.DevicePath)
			return err == nil, nil
		},
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv(undo.DirVariable, env.WorkDir+"/state")
			return nil
		},
	})
}
