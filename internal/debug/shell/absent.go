package shell

import (
	"fmt"
	"strings"
)

func absent(name, nearest string) error { return fmt.Errorf("%q is absent here: %s", name, nearest) }

// instead returns the nearest thing to one of gdb's commands that we lack, or "" for any other name.
func instead(name string) string {
	for _, row := range lacking {
		if strings.Contains(", "+row.names+",", ", "+name+",") {
			return row.nearest
		}
	}
	return ""
}

// lacking has gdb's commands by the nearest thing that works. For its other "info", "set"
// and "show" commands, that is a list of ours. A test holds this against gdb's "help all".
var lacking = []struct{ names, nearest string }{
	{"python, py, python-interactive, pi, guile, gu, guile-repl, gr, if, while, define, define-prefix, document, alias, eval, function, init-if-undefined, dont-repeat",
		`"source FILE.star" runs Starlark, which has functions, conditions and loops`},
	{"call, compile, expression, print-object, po, agent-printf", `nothing runs on the GPU for the debugger, but "print" evaluates and "set var" assigns`},
	{"explore, info vtbl, info classes", `"ptype" shows a type's members`},
	{"hbreak, thbreak, break-range, rbreak", `use "break" or "tbreak", once for each place; "info functions TEXT" lists names`},
	{"catch, tcatch, handle, signal, queue-signal, info signals, info handle, set follow-fork-mode, set detach-on-fork, set follow-exec-mode",
		"GPU faults always stop, and signals and forks are the program's own: attach to a worker by its pid, or use gdb on the host"},
	{"trace, trac, tra, tr, tp, ftrace, strace, actions, collect, passcount, tdump, teval, tfind, tsave, tstart, tstatus, tstop, tvariable, while-stepping, stepping, ws, " +
		"save tracepoints, delete tracepoints, delete tr, delete tvariable, info tracepoints", `"dprintf" prints without stopping, and "commands" does more`},
	{"record, rec, checkpoint, restart, reverse-continue, rc, reverse-finish, reverse-next, rn, reverse-nexti, rni, reverse-step, rs, reverse-stepi, rsi, " +
		"delete bookmark, delete checkpoint, detach checkpoint", `nothing runs backwards, but "gcore" saves a moment and "run" starts again`},
	{"jump, j, return", `"set $pc = ADDRESS" moves a wave, and "finish" runs it out of its frame`},
	{"starti", `"start" stops after the first kernel's prologue, and "tbreak *ADDRESS" anywhere`},
	{"set scheduler-locking, set non-stop, set schedule-multiple", `the whole GPU stops and runs together; a step moves the wave in focus, and the others' stops wait for "continue"`},
	{"attach, target, core-file, file, exec-file, load, remote, disconnect, monitor, add-inferior, clone-inferior, remove-inferiors, inferior, " +
		"detach inferiors, kill inferiors, info inferiors, flash-erase", "a session has one process: start another with gpudbg attach PID, gpudbg run -- PROGRAM or gpucore inspect DUMP"},
	{"add-symbol-file, add-symbol-file-from-memory, remove-symbol-file, symbol-file, sharedlibrary, nosharedlibrary, section, compare-sections, overlay, ov, ovly, " +
		"jit-reader-load, jit-reader-unload, save gdb-index, set solib-search-path, set debug-file-directory, set sysroot, info files, info target",
		`code objects are found by --search-path and --sysroot, and "info sharedlibrary" lists them`},
	{"add-auto-load-safe-path, add-auto-load-scripts-directory, set auto-load", `no file is ever run unasked: use "source FILE"`},
	{"tty, set inferior-tty", "the program shares our terminal: use gpudbg attach for one that has its own"},
	{"cd, pwd, path", `"set cwd" and "set environment" are for the program, and "shell pwd" shows our own folder`},
	{"edit, make", `use "shell"`},
	{"forward-search, fo, search, reverse-search, rev", `use "pipe list 1,9999 | grep TEXT", or / in the TUI`},
	{"tui, layout, focus, fs, refresh, winheight, wh, winwidth, update, new-ui", "start with gpucore tui, or gpudbg run --tui"},
	{"interpreter-exec, complete", `programs use --json, and editors "dap"`},
	{"append, restore, dump ihex, dump srec, dump tekhex, dump verilog", `"dump memory" saves bytes in a new file, and "set {TYPE}ADDRESS = VALUE" writes them`},
	{"mem, memory-tag, delete mem, disable mem, enable mem", `"info mappings" shows the memory map`},
	{"macro, info macro, info macros", `macros are not read: "list" shows the source`},
	{"demangle", `names are shown demangled, and "info functions" takes either kind`},
	{"with, w", `use "set" before the command, and again after it`},
	{"select-frame, up-silently, down-silently, frame address, frame view", `use "frame N", "up" or "down"`},
	{"taas, task", `use "wave apply all -s COMMAND"`},
	{"faas", `use "frame apply all -s COMMAND"`},
	{"tfaas", `use "wave apply all -s frame apply all -s COMMAND"`},
	{"cuda", `"wave (X,Y,Z)/N" goes to a block's warp, and "lane N" to a thread of it`},
	{"info cuda", `use "info agents", "info dispatches", "info warps" or "info lanes"`},
	{"wave find, wave name", `waves have no names: "info waves FILTER" finds them`},
	{"enable once, enable delete, enable count", `"tbreak" stops once, and "ignore" passes some hits`},
	{"delete display, disable display, enable display", `use "undisplay" and "display"`},
	{"disable frame-filter, disable pretty-printer, disable probes, disable type-printer, disable unwinder, disable xmethod, " +
		"enable frame-filter, enable pretty-printer, enable probes, enable type-printer, enable unwinder, enable xmethod",
		`there are no such extensions, but "source FILE.star" can print values its own way`},
	{"stop", `"interrupt" stops the GPU, and "commands" or "display" act at each stop`},
	{"end", `it only closes "commands"`},
	{"maintenance, mt", `"gpucore doctor" checks the set-up, and "info sharedlibrary" the symbols`},
	{"info variables", `use "info locals", or "print NAME" for a global`},
	{"info sources", `use "info source" or "info functions"`},
	{"info program", `"wave" says why the wave in focus has stopped`},
	{"info float, info vector", `use "info registers vector"`},
	{"show", `"help set" describes the settings; of a live process there are "show args" and "show amdgpu precise-memory"`},
	{"unset", `a live process has "unset environment"`},
}
