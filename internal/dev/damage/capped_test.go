package damage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-dap"

	"gpudbg/internal/dev/testenv"
)

// The caps on one command. Time is the CPU's, so a busy machine fails no test.
const (
	cpuSeconds = 20
	memoryKiB  = 1 << 20
	maxOutput  = 256 << 20
	// patience ends a command that waits, as on a named pipe.
	patience = 5 * time.Minute
)

// outcome is what a command that ended in good order printed.
type outcome struct {
	failed         bool
	stdout, stderr string
}

// boundedBuffer fails the writer that outruns maxOutput.
type boundedBuffer struct{ kept bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.kept.Len()+len(p) > maxOutput {
		return 0, io.ErrShortWrite
	}
	return b.kept.Write(p)
}

// bugs shows a panic that was recovered, or a wrong format string.
var bugs = regexp.MustCompile(`runtime error|internal error|%!\w\(`)

// gpucore runs one command under the caps, and fails the test unless it gives an answer or an error.
func gpucore(t *testing.T, args ...string) outcome {
	t.Helper()
	return gpucoreWith(t, nil, args...)
}

func gpucoreWith(t *testing.T, env []string, args ...string) outcome {
	t.Helper()
	limits := fmt.Sprintf(`ulimit -t %d; ulimit -d %d; exec "$@"`, cpuSeconds, memoryKiB)
	program := testenv.Program(t, "gpucore")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", limits, "sh", program}, args...)...)
	// Each thread's stack counts as memory.
	cmd.Env = slices.Concat(cmd.Environ(), env, []string{"GOMAXPROCS=2"})
	// Only inspect reads these, and from there it goes on after one that fails.
	cmd.Stdin = strings.NewReader(strings.Join(sessionCommands, "\n"))
	if args[0] == "dap" {
		cmd.Args, cmd.Stdin = cmd.Args[:len(cmd.Args)-len(args)+1], editorRequests(args[1:])
	}
	var stdout, stderr boundedBuffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	got := outcome{err != nil, stdout.kept.String(), stderr.kept.String()}
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) {
		t.Fatalf("%s: %v after %v of CPU time\n%.2500s", args[0], err, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), got.stderr)
	}
	text := got.stderr
	if writesDump := slices.Contains(args, "-"); !writesDump {
		text += strings.ReplaceAll(got.stdout, map[bool]string{true: "\r\n\r\n"}[args[0] == "dap"], "") // which ends the protocol's header
	}
	if at := strings.IndexFunc(text, actsOnTerminals); at >= 0 {
		t.Errorf("%s printed a control character: %q", args[0], text[max(at-80, 0):min(at+40, len(text))])
	} else if !utf8.ValidString(text) {
		t.Errorf("%s printed bytes that are not UTF-8", args[0])
	}
	if bugs.MatchString(got.stderr) {
		t.Errorf("%s reports a bug of its own: %.1000s", args[0], got.stderr)
	}
	// A session goes on after a command that fails, and names each.
	if errorLines := strings.Count("\n"+got.stderr, "\ngpucore: "); args[0] != "inspect" && (errorLines > 1 || got.failed != (errorLines == 1)) {
		t.Errorf("%s: failed is %v, with %d errors: %.1000s", args[0], got.failed, errorLines, got.stderr)
	}
	if !got.failed && got.stdout == "" {
		t.Errorf("%s succeeded without an answer", args[0])
	}
	return got
}

func actsOnTerminals(r rune) bool {
	return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control)
}

var sessionCommands = []string{
	"info agents", "info queues", "info dispatches", "info sharedlibrary", "info buffers", "info mappings", "info lanes",
	"info kernargs", "info registers", "info functions", "bt", "list", "disassemble", "info args", "info locals",
	"info types", "info scope", "info source", "up", "info frame", "info locals", "x/16xw $pc", "x/4s $pc", "info waves",
}

// editorRequests open a dump and its first wave's variables.
func editorRequests(dump []string) io.Reader {
	files, _ := json.Marshal(dump)
	var requests bytes.Buffer
	for _, request := range []string{
		`"launch", "arguments": {"dump": ` + string(files) + "}", `"configurationDone"`, `"threads"`, `"exceptionInfo"`, `"stackTrace", "arguments": {"threadId": 1}`,
		`"scopes", "arguments": {"frameId": 1}`, `"variables", "arguments": {"variablesReference": 1}`, `"variables", "arguments": {"variablesReference": 5}`,
		`"disassemble", "arguments": {"memoryReference": "$pc", "instructionOffset": -8, "instructionCount": 16}`,
	} {
		_ = dap.WriteBaseMessage(&requests, []byte(`{"seq": 1, "type": "request", "command": `+request+"}"))
	}
	return &requests
}

// useDump does all that users do with a dump, and returns what explain made of it.
func useDump(t *testing.T, dump ...string) outcome {
	t.Helper()
	explained := gpucore(t, append([]string{"explain", "--all"}, dump...)...)
	if explained.failed {
		return explained
	}
	for _, args := range [][]string{{"inspect", "--batch"}, {"dap"}, {"waves", "--registers", "--lds"}, {"shrink", "--level", "args", "--max-size", "1M", "-o", "-"}} {
		gpucore(t, append(args, dump...)...)
	}
	return explained
}
