package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"gpudbg/internal/dev/testenv"
)

// TestScripts runs testdata/*.txtar against the built program. A script that
// reads $CORPUS starts with the command `corpus`; $FIXTURES is always there.
func TestScripts(t *testing.T) {
	bin := filepath.Dir(testenv.Program(t, "gpucore"))
	corpus := filepath.Join(testenv.SharedDir(), "corpus")
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("CORPUS", corpus)
			env.Setenv("FIXTURES", testenv.Fixture())
			env.Values[testKey{}] = env.T()
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"corpus": func(ts *testscript.TestScript, _ bool, _ []string) {
				testenv.Corpus(ts.Value(testKey{}).(testing.TB))
			},
			// unpack FROM TO
			"unpack": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(testenv.UnpackTo(ts.MkAbs(args[0]), ts.MkAbs(args[1])))
			},
		},
	})
}

type testKey struct{}
