//go:build linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"gpudbg/internal/dev/testenv"
)

// simulator returns the built program, if it can run here.
func simulator(t *testing.T) string {
	t.Helper()
	path := testenv.Program(t, "gpusim")
	output, err := exec.Command(path, "--", "true").CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == int(exitUnavailable) {
		testenv.Missing(t, "a kernel on which the simulator runs: "+string(output))
	}
	return path
}

// TestScripts runs testdata/*.txtar. `tool NAME` gives the script that outside program as $TOOL.
func TestScripts(t *testing.T) {
	bin := filepath.Dir(simulator(t))
	type testKey struct{}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("KERNELS", testenv.Fixture("kernels"))
			env.Values[testKey{}] = env.T()
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"tool": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv("TOOL", testenv.Tool(ts.Value(testKey{}).(testing.TB), args[0]))
			},
		},
	})
}
