package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-dap"

	"gpudbg/internal/dev/daptest"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
)

func openInEditor(t *testing.T, files ...string) *daptest.Client {
	cmd := exec.Command(testenv.Program(t, "gpucore"), "dap")
	t.Cleanup(func() {
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	})
	c := daptest.Start(t, cmd, cmd.Start)
	if list, _ := json.Marshal(files); len(files) > 0 {
		c.Ask("launch", fmt.Sprintf(`{"dump": %s, "searchPath": [%q]}`, list, testenv.Fixture("cuda", "src")), nil)
		c.Await("initialized")
		c.Ask("configurationDone", "{}", nil)
	}
	return c
}

func TestEveryDumpOpensOnItsVerdict(t *testing.T) {
	t.Parallel()
	cuda, _ := filepath.Glob(testenv.Fixture("cuda", "*.zst"))
	var dumps [][]string
	for _, file := range cuda {
		dumps = append(dumps, []string{file})
	}
	for _, dir := range slices.Concat(testenv.Cases(t, "rocm"), testenv.Cases(t, "misjudged")) {
		if files := testenv.DumpFiles(dir); len(files) > 0 {
			dumps = append(dumps, files)
		}
	}
	for _, files := range dumps {
		t.Run(filepath.Base(filepath.Dir(files[0]))+"/"+filepath.Base(files[0]), func(t *testing.T) {
			var verdict diagnose.Verdict
			output, err := exec.Command(testenv.Program(t, "gpucore"), append([]string{"explain", "--json"}, files...)...).Output()
			if err := cmp.Or(err, json.Unmarshal(output, &verdict)); err != nil {
				t.Fatal(err)
			}
			c := openInEditor(t, files...)
			stop, frames := c.Stopped("exception")
			var threads dap.ThreadsResponseBody
			c.Ask("threads", "{}", &threads)
			if stop.Text != verdict.Summary || threads.Threads[0].Id != stop.ThreadId || verdict.WaveID.Known && int(verdict.WaveID.Value) != stop.ThreadId {
				t.Errorf("it stopped with %+v among %v", stop, threads)
			}
			if verdict.WaveID.Known && frames[0].Line != int(verdict.Line) {
				t.Errorf("it stands at %+v, and the verdict at %v", frames[0], verdict.Place)
			}
			if len(verdict.FaultingLanes) > 0 {
				c.Want("evaluate", fmt.Sprintf(`{"expression": "$lane", "frameId": %d}`, frames[0].Id), fmt.Sprintf(`"result":"%d"`, verdict.FaultingLanes[0]))
			}
		})
	}
}

func TestEditorLooksIntoADump(t *testing.T) {
	t.Parallel()
	c := openInEditor(t, testenv.DumpFiles(testenv.Corpus(t, "rocm", "oob_store_O0-gfx942"))...)
	stop, frames := c.Stopped("exception")
	put, scatter := frames[0].Id, frames[1].Id
	for want, path := range map[string][]string{
		"1413": {"Locals", "i"}, "1425": {"Locals", "i", "lane 17 (faulting)"}, "0": {"Locals", "in", "*in", "lane 3"}, "133": {"Position", "threadIdx", "x"},
		"2048": {"Kernel", "n"}, "0xffffffffffffffff": {"Registers", "system", "exec"},
	} {
		if row, _ := c.Variable(scatter, path...); row.Value != want {
			t.Errorf("%v is %+v, want %s", path, row, want)
		}
	}
	c.Variable(put, "Registers", "vector", "v0", "lane 63")
	in, locals := c.Variable(scatter, "Locals", "in")
	c.Want("readMemory", fmt.Sprintf(`{"memoryReference": %q, "offset": 8, "count": 4}`, in.MemoryReference), `"data":"AACAPw=="`)
	c.Want("readMemory", `{"memoryReference": "0x10", "count": 64}`, `"unreadableBytes":64`)
	i, _ := c.Variable(scatter, "Locals", "i", "lane 17")
	c.Want("readMemory", fmt.Sprintf(`{"memoryReference": %q, "count": 4}`, i.MemoryReference), `"data":"kQUAAA=="`)

	var code dap.DisassembleResponseBody
	c.Ask("disassemble", fmt.Sprintf(`{"memoryReference": %q, "instructionOffset": -1000, "instructionCount": 2000}`, frames[0].InstructionPointerReference), &code)
	if guilty := code.Instructions[1000]; len(code.Instructions) != 2000 || !strings.Contains(guilty.Instruction, "_store_") || guilty.Line != 8 {
		t.Errorf("the middle one of %d is %+v", len(code.Instructions), guilty)
	}
	c.Want("exceptionInfo", fmt.Sprintf(`{"threadId": %d}`, stop.ThreadId), `"exceptionId":"memory violation","description":"Memory fault`)
	c.Want("completions", fmt.Sprintf(`{"frameId": %d, "text": "p inde", "column": 7}`, scatter), `"label":"index","length":4`)
	hover := `{"context": "hover", "frameId": %d, "expression": %q}`
	c.Want("evaluate", fmt.Sprintf(hover, scatter, "index[i]"), `"result":"-536870907"`)
	c.Want("evaluate", fmt.Sprintf(hover, scatter, "shell echo ran"), `syntax error`)
	for line, want := range map[string]string{
		"i": `"result":"1413"`, "n - 1": `"result":"2047"`, "i args": `n = 2048`, "p/x i": `= 0x585`, "/x i": `"0x585"`, "!echo ran": `"result":"ran"`, "!i": `"false"`,
		"nothing": "no symbol", "1 + 1": `"2"`, "python": "absent", "step": "needs a live process", "i = 1": "cannot be changed",
	} {
		c.Console(scatter, line, want)
	}
	c.Console(scatter, "lane 17", "lane 17")
	_, frames = c.Stopped("goto")
	c.Console(frames[1].Id, "i", `"1425"`)

	c.Want("setVariable", fmt.Sprintf(`{"variablesReference": %d, "name": "i", "value": "1"}`, locals), "cannot be changed")
	c.Want("continue", `{"threadId": 1}`, "cannot run")
	c.Want("setBreakpoints", `{"source": {"path": "/a.hip"}, "breakpoints": [{"line": 3}]}`, `"verified":false`)
	c.Ask("disconnect", "{}", nil)
}

func TestEditorShowsLDS(t *testing.T) {
	t.Parallel()
	c := openInEditor(t, testenv.DumpFiles(testenv.Corpus(t, "rocm", "lds_barrier-gfx942"))...)
	_, frames := c.Stopped("exception")
	if row, _ := c.Variable(frames[0].Id, "LDS", "local#0x10"); !strings.HasPrefix(row.Value, "{0x") || !strings.HasPrefix(row.MemoryReference, "local#0x10@") {
		t.Errorf("a row of LDS is %+v", row)
	}
}

func TestEditorIsToldWhatIsWrong(t *testing.T) {
	t.Parallel()
	c := openInEditor(t)
	c.Want("threads", "{}", `comes first`)
	c.Want("frobnicate", "{}", "not supported")
	c.Want("launch", `{"dump": "core"}`, `"dump" takes a list`)
	c.Want("launch", `{"program": "a.out"}`, "gpudbg dap runs programs")
	c.Want("launch", `{"dump": ["/no/such\u001b"]}`, `no/such\\x1b`)
	c.Want("stackTrace", `{"threadId": "one"}`, "cannot unmarshal")
}

func TestThreadsOfTheLargestDumpAreFew(t *testing.T) {
	t.Parallel()
	c := openInEditor(t, testenv.Corpus(t, "scale", "mi300x-x8", "core.zst"))
	var threads dap.ThreadsResponseBody
	c.Stopped("exception")
	if c.Ask("threads", "{}", &threads); len(threads.Threads) < 2 || len(threads.Threads) > 50 {
		t.Errorf("the threads are %v", threads)
	}
}

func TestAnOutsideClientOpensDumps(t *testing.T) {
	t.Parallel()
	adapter := testenv.Program(t, "gpucore") + " dap"
	daptest.Outside(t, adapter, "dump", testenv.Corpus(t, "rocm", "trap_callee_O0-gfx942", "gpucore.zst"), "solver.hip", "8", "top", "1842")
	daptest.Outside(t, adapter, "dump", testenv.Fixture("cuda", "illegal_inline_debug.core.zst"), "gather.cu", "7", "row", "68719477029")
}
