package main

import (
	"fmt"
	"slices"
	"testing"
)

func TestDisplaysFollowTheirScope(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	out := m.debug("saxpy -O0", "display/i $pc", `tbreak saxpy.hip:12 if $_streq($_wave_id, "(0,0,0)/1") && $_lane == 6`, "run", "undisplay 1", "display i", "display/x $lane",
		"step", "info display", "finish", "kill")
	m.inOrder(out, `1: x/i \$pc\n => 0x`, `2: i = 70\n3: /x \$lane = 0x6\n`,
		`float product[^\n]*\n3: /x \$lane = 0x6\n`, `2 +i +saxpy +not in scope\n`, `float scaled[^\n]*\n2: i = 70\n3: `)
	m.match(m.run(`gpudbg run --batch --json --ex 'tbreak saxpy.hip:12 if i == 70' --ex run --ex 'display i' --ex next -- gpusim app saxpy -O0`),
		`"cause":"step".*"displays":\[\{"number":1,"format":"","expression":"i","function":"saxpy","result":\{"type":"int","value":70,`)
}

func TestUntilAndAdvance(t *testing.T) {
	line := func(text string) int { return sourceLine(t, "digits.hip", text) }
	guard, call, split, body := line("if (base < 2)"), line("= take_digit("), line("split(&number"), line("reversed * bases")
	moves := []struct {
		command string
		line    int
	}{
		{"advance take_digit", guard},
		{fmt.Sprint("until ", line("return digit")), line("return digit")},
		{fmt.Sprint("advance ", guard), call}, // The function returns first.
		{"until take_digit", split},           // Its other calls are in another frame.
		{fmt.Sprint("advance ", body), body},
		{"until", line("for (int d")},
		{"until", line("out[i] =")},
	}
	onEachGPU(t, func(m *machine) {
		commands := []string{fmt.Sprint("tbreak digits.hip:", split), "run"}
		for _, move := range moves {
			commands = append(commands, move.command)
		}
		records := m.records("digits -O0", slices.Concat(commands, []string{"continue"})...)[2:]
		for i, move := range moves {
			if got := records[i].Result; got.Cause != "step" || got.Line != move.line {
				m.Errorf("%s ended with %+v, want line %d", move.command, got, move.line)
			}
		}
		if last := records[len(moves)].Result; last.Cause != "exited" {
			m.Errorf("a trap was left behind: %+v", last)
		}
	})
}

func TestBreakpointsAsGDBWritesThem(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	out := m.debug("saxpy -O0", "set $want = 70", "tbreak -function saxpy lane 3 workgroup 1", "run", "tbreak +2 if i == $want + 128", "continue",
		"tbreak saxpy.hip:scale(float, float) wave 4 lane 7", "tbreak -source saxpy.hip -line 14", "disable $bpnum", "continue", "delete 1-9", "continue", "print $_exitcode")
	m.inOrder(out, `\(1,0,0\)/0, lane 3,[^#]*#0 [^\n]*saxpy.hip:10`, `\(1,0,0\)/1, lane 6,[^#]*#0 [^\n]*saxpy.hip:12`, `lane 7,[^#]*#0 [^\n]* scale `, `exited normally`, `\$1 = 0\n`)
	for command, want := range map[string]string{
		"break main": `host's code.*"start"`, "break hipMalloc": "host's code", "break +1": "no source line is in focus", "break -label x": "no option -label",
		"break saxpy task 1": `"task 1" cannot follow`, "break saxpy.hip": "FILE:LINE", "break saxpy if i = 3": "write ==", "break saxpy lane 64": "no lane 64",
		"set scheduler-locking on": `"set scheduler-locking" is absent`, "run < input": "no shell starts", "continue 3": `"ignore`,
	} {
		m.match(m.start(m.debugLine("run", "-- gpusim app saxpy -O0", command)).ends(1), want)
	}
}

func TestCommandsAndDprintfAreSavedAndReadAgain(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	set := []string{
		`dprintf saxpy.hip:13 lane 1,"scaled %g, of %d\n", scaled, i`, "break saxpy.hip:13", "commands", "silent", "set $waves += 1", "continue", "echo never", "end",
		"break scale", "disable 3", "save breakpoints saved", "save breakpoints saved",
	}
	for _, commands := range [][]string{set, {"source saved"}} {
		out := m.debug("saxpy -O0", append(commands, "set $waves = 0", "run", "print $waves", "info breakpoints")...)
		m.inOrder(out, `scaled 130, of 65\n`, `exited normally`, `= 4\n`, `dprintf +y +4 `, `silent; set`, `3 +break +n +0 `)
		m.count(out, "scaled ", 4+1)
		m.count(out, "Breakpoint 2,", 0)
		m.count(out, "\nnever", 0)
	}
	m.write("precious", "mine")
	m.match(m.start(m.debugLine("run", "-- true", "break f", "save breakpoints precious")).ends(1), "precious exists")
}

func TestStartSkipAndArguments(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	out := m.debug("hang", "set args app 'saxpy' -O0", "start", "advance 12", "skip scale", "step", "skip delete", "kill",
		"start app digits", "skip -rfunction ^(take_digit|split)$", "step 6", "bt", "show args", "shell echo $((6 * 7))", "kill")
	m.inOrder(out, `start of any kernel`, `saxpy.hip:10\n`, `Skip 1: function scale`, `saxpy.hip:13\n`, `digits.hip`, `arguments are: app digits\n42\n`)
	m.count(out, "in take_digit", 0)
	m.match(m.run(m.debugLine("run", `-- sh -c 'echo $A$HOME $PWD; kill -9 $$'`, "set environment A=b c", "unset environment HOME", "set cwd /", "run", "print $_isvoid($_exitcode) * $_exitsignal")), `(?s)^b c /\n.*= 9\n`)
}
