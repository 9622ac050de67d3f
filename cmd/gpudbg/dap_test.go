package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-dap"

	"gpudbg/internal/dev/daptest"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testwave"
)

// editor starts an adapter, sends it a launch or attach, and leaves its configuration open.
func (m *machine) editor(request, config string) (*daptest.Client, program) {
	var adapter program
	cmd := m.command("gpudbg dap")
	c := daptest.Start(m.T, cmd, func() error { adapter = m.startCommand(cmd); return nil })
	c.Ask(request, config, nil)
	c.Await("initialized")
	return c, adapter
}

func lines(file, breakpoints string) string {
	return fmt.Sprintf(`{"source": {"path": %q}, "breakpoints": [%s]}`, testenv.Fixture("kernels", file), breakpoints)
}

func showsTheMainThread(c *daptest.Client) {
	c.Helper()
	var list dap.ThreadsResponseBody
	c.Ask("threads", "{}", &list)
	i := slices.IndexFunc(list.Threads, func(t dap.Thread) bool {
		return strings.HasPrefix(t.Name, "host ") && strings.Contains(t.Name, "gpusim")
	})
	if i < 1 {
		c.Fatalf("the threads are %v", list.Threads)
	}
	c.Want("stackTrace", fmt.Sprintf(`{"threadId": %d}`, list.Threads[i].Id), `"name":"(runtime|syscall|internal)`)
}

func TestEditorStepsAndChanges(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.ok(os.Mkdir(m.path("work"), 0o700))
	m.write("work/job", "#!/bin/sh\necho \"$GREETING $1 in ${PWD##*/}\"; exec gpusim app saxpy -O0")
	c, adapter := m.editor("launch", `{"program": "./job", "args": ["a b"], "cwd": "work", "env": {"GREETING": "hello"}, "stopOnEntry": true, "preciseMemory": true}`)
	c.Want("setBreakpoints", lines("saxpy.hip", `{"line": 13, "condition": "i == 198"}, {"line": 12, "condition": "i % 128 == 5", "logMessage": "x[{i}] is {x[i]}"}, {"line": 14, "condition": "i ="}`),
		`"verified":false,"message":"Pending.*incomplete`)
	c.Want("setFunctionBreakpoints", `{"breakpoints": [{"name": "main"}]}`, "host's code")
	c.Ask("configurationDone", "{}", nil)
	m.match(string(c.Await("breakpoint")), `"verified":true,"line":13`)
	c.Stopped("entry")
	c.Ask("continue", `{"threadId": 1}`, nil)
	stop, frames := c.Stopped("breakpoint")
	top, thread := frames[0], fmt.Sprintf(`{"threadId": %d}`, stop.ThreadId)
	if top.Source.Path != testenv.Fixture("kernels", "saxpy.hip") {
		t.Errorf("it stopped in %+v, and not in the file that has the breakpoint", top.Source)
	}

	lane, scaled := c.Variable(top.Id, "Locals", "scaled", "lane 6")
	c.Want("setVariable", fmt.Sprintf(`{"variablesReference": %d, "name": %q, "value": "scaled + 604"}`, scaled, lane.Name), `"value":"1000"`)
	c.Want("dataBreakpointInfo", fmt.Sprintf(`{"frameId": %d, "name": "scaled"}`, top.Id), `"dataId":null.*not in global memory`)
	c.Want("dataBreakpointInfo", fmt.Sprintf(`{"frameId": %d, "name": "y[i]"}`, top.Id), `"dataId":"1"`)
	c.Want("setDataBreakpoints", `{"breakpoints": [{"dataId": "1"}]}`, `"verified":true`)
	c.Ask("next", fmt.Sprintf(`{"threadId": %d, "granularity": "instruction"}`, stop.ThreadId), nil)
	if _, frames = c.Stopped("step"); frames[0].Line != 13 || frames[0].InstructionPointerReference == top.InstructionPointerReference {
		t.Errorf("an instruction led from %+v to %+v", top, frames[0])
	}
	c.Want("scopes", fmt.Sprintf(`{"frameId": %d}`, top.Id), "before the program ran")
	c.Console(frames[0].Id, "next", `"result":""`)
	_, frames = c.Stopped("step")
	c.Console(frames[0].Id, "sum", `"1001"`)
	c.Ask("continue", thread, nil)
	if stop, _ = c.Stopped("data breakpoint"); stop.Text != "y[i] was 1, and is 1001" {
		t.Errorf("the watchpoint says %q", stop.Text)
	}
	c.Ask("continue", thread, nil)
	m.match(string(c.Await("exited")), `"exitCode":1`)
	c.Await("terminated")
	for _, text := range []string{"hello a b in work\n", "x[5] is 5\n", "x[133] is 133\n", "y[198] is 1001"} {
		m.count(c.Printed.String(), text, 1)
	}
	c.Ask("disconnect", "{}", nil)
	adapter.ends(0)
}

// The source is gone, and the dump's code object has it.
func TestEditorReadsEmbeddedSource(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	const source = "extern \"C\" __attribute__((global)) void gone(int *p) {\n  p[1 << 30] = 1;\n}\n"
	m.write("gone.hip", source)
	m.write("gone.co", string(testwave.Compile(t, m.path("gone.hip"), "gfx942", "-g", "-gembed-source")))
	m.ok(os.Remove(m.path("gone.hip")))
	m.start("gpudbg watch -o dumps -- gpusim app --code gone.co --arg buf:64").ends(aborted)
	m.ok(os.Remove(m.path("gone.co")))
	cmd := m.command("gpucore dap")
	c := daptest.Start(t, cmd, func() error { m.startCommand(cmd); return nil })
	c.Ask("launch", fmt.Sprintf(`{"dump": [%q]}`, m.dumps(1)[0]), nil)
	c.Ask("configurationDone", "{}", nil)
	_, frames := c.Stopped("exception")
	var body dap.SourceResponseBody
	showsTheMainThread(c)
	if c.Ask("source", fmt.Sprintf(`{"sourceReference": %d}`, frames[0].Source.SourceReference), &body); body.Content != source || frames[0].Line != 2 {
		t.Errorf("it stands at line %d of %q", frames[0].Line, body.Content)
	}
}

func TestEditorStopsAtAFault(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx90a", nil)
	c, adapter := m.editor("launch", `{"program": "gpusim", "args": ["app", "oob-store"]}`)
	c.Ask("configurationDone", "{}", nil)
	stop, frames := c.Stopped("exception")
	m.match(stop.Text, fmt.Sprintf(`^Memory fault.*%s:%d`, frames[0].Source.Name, frames[0].Line))
	c.Hang()
	adapter.ends(0)
}

// Breakpoints change while it runs, and none is left when the editor has gone, whichever way it goes.
func TestEditorLeavesAnAttachedJobRunning(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	job := m.start("gpusim app saxpy -O0 --until stop")
	job.await("bytes at")
	for _, politely := range []bool{true, false} {
		c, adapter := m.editor("attach", fmt.Sprintf(`{"pid": "%d"}`, job.PID))
		c.Ask("configurationDone", "{}", nil)
		c.Stopped("pause")
		c.Ask("continue", `{"threadId": 1}`, nil)
		c.Want("stackTrace", `{"threadId": 1}`, "is running")
		c.Ask("setFunctionBreakpoints", `{"breakpoints": [{"name": "nowhere"}]}`, nil)
		c.Ask("pause", `{"threadId": 1}`, nil)
		c.Stopped("pause")
		c.Ask("continue", `{"threadId": 1}`, nil)
		c.Ask("setFunctionBreakpoints", `{"breakpoints": [{"name": "scale", "hitCondition": "3"}]}`, nil) // pending, if it falls between two rounds
		c.Stopped("breakpoint")
		showsTheMainThread(c)
		if politely {
			c.Ask("disconnect", "{}", nil)
		}
		c.Hang()
		adapter.ends(0)
	}
	m.write("stop", "")
	m.match(job.ends(0), "results are right")
}

func TestAnOutsideClientSteps(t *testing.T) {
	t.Parallel()
	gpusim := testenv.Program(t, "gpusim")
	daptest.Outside(t, gpusim+" -- "+testenv.Program(t, "gpudbg")+" dap", "live", gpusim, testenv.Fixture("kernels", "saxpy.hip"))
}
