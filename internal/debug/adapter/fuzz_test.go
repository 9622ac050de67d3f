package adapter

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/google/go-dap"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/dev/daptest"
	"gpudbg/internal/dev/shelltest"
	"gpudbg/internal/diagnose"
)

// FuzzServe takes a request a line, and checks that none makes the adapter panic or break the protocol.
func FuzzServe(f *testing.F) {
	const opening = `"launch", "arguments": {}` + "\n" + `"configurationDone"` + "\n" + `"stackTrace", "arguments": {"threadId": 2}` + "\n" + `"scopes", "arguments": {"frameId": 1}` + "\n"
	for _, number := range []string{"0", "4", "-1", "9223372036854775807", "-9223372036854775808"} {
		for _, request := range []string{
			`"variables", "arguments": {"variablesReference": 4, "start": N, "count": N}`, `"stackTrace", "arguments": {"threadId": 1, "startFrame": N, "levels": N}`,
			`"readMemory", "arguments": {"memoryReference": "local#8@1.N", "offset": N, "count": N}`, `"source", "arguments": {"sourceReference": N}`,
			`"disassemble", "arguments": {"memoryReference": "0x8000", "instructionOffset": N, "instructionCount": 4}`, `"completions", "arguments": {"text": "i r", "column": N}`,
			`"evaluate", "arguments": {"expression": "{int[N]}0x1000", "frameId": 1}` + "\n" + `"variables", "arguments": {"variablesReference": 5, "start": N}`,
			`"setVariable", "arguments": {"variablesReference": 2, "name": "threadIdx", "value": "N"}`, `"dataBreakpointInfo", "arguments": {"name": "$v0", "frameId": N}`,
			`"setBreakpoints", "arguments": {"source": {}, "breakpoints": [{"line": N}]}`, `"setFunctionBreakpoints", "arguments": {"breakpoints": [{"name": "-l N"}, {"name": "'"}]}`,
			`"exceptionInfo"`, `"threads"`, `"next", "arguments": {"threadId": N}`,
		} {
			f.Add(opening + strings.ReplaceAll(request, "N", number))
		}
	}
	table := shelltest.Shape{Waves: 2, Faulted: 2, GPUName: "\x1b[2J"}.Table()
	f.Fuzz(func(t *testing.T, requests string) {
		if strings.Contains(requests, "repl") || strings.Contains(requests, `\u`) {
			return // The fuzzer is not to run commands, which have a target of their own.
		}
		var in, out bytes.Buffer
		for line := range strings.Lines(requests) {
			_ = dap.WriteBaseMessage(&in, []byte(`{"seq": 1, "type": "request", "command": `+line+"}"))
		}
		_ = Serve(t.Context(), "test", &in, &out, func(Config, *os.File) (*session.Session, error) { return session.Open(table, diagnose.Options{}), nil })
		for sent := bufio.NewReader(&out); ; {
			content, err := dap.ReadBaseMessage(sent)
			if err != nil {
				return
			}
			daptest.Check(t, content)
		}
	})
}

func TestWhatIsNotTheProtocolIsRefused(t *testing.T) {
	for _, input := range []io.Reader{strings.NewReader("help\r\nbt\r\n"), strings.NewReader("Content-Length: 5000000\r\n\r\n"), rand.NewChaCha8([32]byte{}), strings.NewReader(strings.Repeat("x", 2*maxMessage))} {
		if err := Serve(t.Context(), "test", input, io.Discard, nil); err == nil || !strings.Contains(err.Error(), "not the Debug Adapter Protocol") {
			t.Error(err)
		}
	}
}
