package main

import (
	"os"
	"testing"

	"gpudbg/internal/dev/testenv"
)

func TestTheManualsScripts(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	for _, name := range []string{"nan.star", "indices.star", "trace.star"} {
		m.write(name, testenv.Example(t, name))
	}
	// Two lanes get a NaN, in a process that is then dumped.
	m.ok(os.Mkdir(m.path("dumps"), 0o700))
	m.debug("saxpy -O0", "break saxpy.hip:14 if i == 198", "run", "lane apply 2 6 set var sum = 0.0 / 0", "gcore -full dumps/nan.core", "kill")
	m.match(m.run("gpucore triage --script nan.star dumps"), `wave \d in workgroup \[1, 0, 0\]: lanes \[2, 6\]\n`)

	dump := testenv.Corpus(t, "rocm", "oob_store_O0-gfx942", "gpucore.zst")
	m.match(m.run("gpucore inspect --batch --json --script indices.star "+dump), `:8: index\[1413\] is -536870907\\n.*"result":\{"1413":-536870907,"1425":`)

	m.inOrder(m.run("gpudbg run --batch --script trace.star -- gpusim app saxpy -O0"), `12 \{`, `13 \{"scaled": 140.0,`, `14 \{"scaled": 140.0, "sum": 141.0\}`)
}
