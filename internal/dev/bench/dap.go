package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os/exec"

	"github.com/google/go-dap"
)

// benchDAP measures an editor's wait on the largest dump: from starting the adapter to its first
// stop, and on to the threads, frames and variables that the editor then asks for.
func benchDAP(b *bench) error {
	gpucore := b.program("gpucore")
	dump, err := b.unpacked("scale/mi300x-x8/core.zst")
	if err != nil {
		return err
	}
	times, err := medians(11, command(gpucore, "explain", dump),
		func() error { return openInEditor(gpucore, dump, false) }, func() error { return openInEditor(gpucore, dump, true) })
	if err != nil {
		return err
	}
	b.atMost("dap mi300x-x8: first stop, times explain", ratio(times[1], times[0]), 2, versus(times[1], times[0]))
	b.show("dap mi300x-x8: threads, frames and locals too, times explain", ratio(times[2], times[0]), versus(times[2], times[0]))
	return nil
}

// openInEditor includes the adapter's exit, as the time of explain does its own.
func openInEditor(gpucore, dump string, look bool) (err error) {
	cmd := exec.Command(gpucore, "dap")
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	if err := cmp.Or(errIn, errOut, cmd.Start()); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, in.Close(), cmd.Wait()) }()
	ask := func(command, arguments string, values ...any) error {
		return dap.WriteBaseMessage(in, fmt.Appendf(nil, `{"seq": 1, "type": "request", "command": %q, "arguments": {%s}}`, command, fmt.Sprintf(arguments, values...)))
	}
	err = cmp.Or(ask("initialize", ""), ask("launch", `"dump": [%q]`, dump))
	for reader := bufio.NewReader(out); err == nil; {
		var message dap.Message
		message, err = dap.ReadProtocolMessage(reader)
		switch m := message.(type) {
		case *dap.ErrorResponse:
			return errors.New(m.Message)
		case *dap.InitializedEvent:
			err = ask("configurationDone", "")
		case *dap.StoppedEvent:
			if !look {
				return nil
			}
			err = cmp.Or(ask("threads", ""), ask("stackTrace", `"threadId": %d`, m.Body.ThreadId))
		case *dap.StackTraceResponse:
			err = ask("scopes", `"frameId": %d`, m.Body.StackFrames[0].Id)
		case *dap.ScopesResponse:
			err = ask("variables", `"variablesReference": %d`, m.Body.Scopes[0].VariablesReference)
		case *dap.VariablesResponse:
			return nil
		}
	}
	return err
}
