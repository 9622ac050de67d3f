// Package daptest is an editor for tests. It holds every message of the adapter against the protocol's JSON schema.
package daptest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-dap"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"gpudbg/internal/dev/testenv"
)

// schemas compiles a definition of the protocol's schema, a copy of which comes with the library.
var schemas = sync.OnceValue(func() func(string) (*jsonschema.Schema, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/google/go-dap").Output()
	compiler, mu := jsonschema.NewCompiler(), new(sync.Mutex)
	return func(name string) (*jsonschema.Schema, error) {
		if err != nil {
			return nil, err
		}
		mu.Lock()
		defer mu.Unlock()
		return compiler.Compile(strings.TrimSpace(string(dir)) + "/cmd/gentypes/debugProtocol.json#/definitions/" + name)
	}
})

// Message is one of the adapter's.
type Message struct {
	Type, Command, Event, Message string
	RequestSeq                    int `json:"request_seq"`
	Success                       bool
	Body                          json.RawMessage
}

// Check reads a message, and fails the test unless it is valid.
func Check(t testing.TB, content []byte) (m Message) {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(content))
	if err = cmp.Or(err, json.Unmarshal(content, &m)); err != nil {
		t.Fatalf("%v in %s", err, content)
	}
	name := m.Command + "Response"
	if m.Type == "event" {
		name = m.Event + "Event"
	} else if !m.Success {
		name = "errorResponse"
	}
	schema, err := schemas()(strings.ToUpper(name[:1]) + name[1:])
	if err == nil {
		err = schema.Validate(document)
	}
	if err != nil {
		t.Errorf("%v\nin %s", err, content)
	}
	return m
}

// Client talks to one adapter.
type Client struct {
	testing.TB
	// Printed has all output so far, and Events those that have not been awaited.
	Printed strings.Builder
	Events  []Message

	in  io.WriteCloser
	out *os.File
	buf *bufio.Reader
	seq int
}

// Start gives a command the protocol's streams, has start run it, and sends "initialize".
func Start(t testing.TB, cmd *exec.Cmd, start func() error) *Client {
	t.Helper()
	requests, in, err := os.Pipe()
	out, answers, errOut := os.Pipe()
	cmd.Stdin, cmd.Stdout = requests, answers
	if err := cmp.Or(err, errOut, start(), requests.Close(), answers.Close()); err != nil {
		t.Fatal(err)
	}
	c := &Client{TB: t, in: in, out: out, buf: bufio.NewReader(out)}
	t.Cleanup(func() { in.Close(); out.Close() })
	c.Ask("initialize", `{"adapterID": "gpudbg", "supportsInvalidatedEvent": true}`, nil)
	return c
}

// Hang ends the adapter's input, as an editor that has crashed does.
func (c *Client) Hang() { c.in.Close() }

func (c *Client) read() Message {
	c.Helper()
	_ = c.out.SetReadDeadline(time.Now().Add(2 * time.Minute)) // which only tells a hang from a slow machine
	content, err := dap.ReadBaseMessage(c.buf)
	if err != nil {
		c.Fatalf("%v, with the events %s and the output:\n%s", err, c.Events, &c.Printed)
	}
	m := Check(c, content)
	if m.Event == "output" {
		var body dap.OutputEventBody
		_ = json.Unmarshal(m.Body, &body) // it is valid
		c.Printed.WriteString(body.Output)
	} else if m.Type == "event" {
		c.Events = append(c.Events, m)
	}
	return m
}

func (m Message) String() string { return m.Event + m.Command + m.Message + string(m.Body) }

// Try sends a request, and returns the response.
func (c *Client) Try(command, arguments string) Message {
	c.Helper()
	c.seq++
	if err := dap.WriteBaseMessage(c.in, fmt.Appendf(nil, `{"seq": %d, "type": "request", "command": %q, "arguments": %s}`, c.seq, command, arguments)); err != nil {
		c.Fatal(err)
	}
	for {
		if m := c.read(); m.RequestSeq == c.seq {
			return m
		}
	}
}

// Ask is Try for what must work. It reads the body, if that is wanted.
func (c *Client) Ask(command, arguments string, body any) {
	c.Helper()
	if m := c.Try(command, arguments); !m.Success || body != nil && json.Unmarshal(m.Body, body) != nil {
		c.Fatalf("%s %s: %s", command, arguments, m)
	}
}

// Want fails unless the response to a request, which may be a refusal, matches a pattern.
func (c *Client) Want(command, arguments, pattern string) {
	c.Helper()
	if m := c.Try(command, arguments); !regexp.MustCompile(pattern).MatchString(strings.NewReplacer(`\u003c`, "<", `\u003e`, ">").Replace(m.String())) {
		c.Errorf("%s %s: no match for %s in %s", command, arguments, pattern, m)
	}
}

// Await returns the body of the next event of a name, and forgets those before it.
func (c *Client) Await(event string) json.RawMessage {
	c.Helper()
	for {
		if i := slices.IndexFunc(c.Events, func(m Message) bool { return m.Event == event }); i >= 0 {
			body := c.Events[i].Body
			c.Events = c.Events[i+1:]
			return body
		}
		c.read()
	}
}

// Stopped awaits a stop for a reason, and returns it with its thread's frames.
func (c *Client) Stopped(reason string) (stop dap.StoppedEventBody, frames []dap.StackFrame) {
	c.Helper()
	if body := c.Await("stopped"); json.Unmarshal(body, &stop) != nil || stop.Reason != reason {
		c.Fatalf("it stopped with %s, not for %q, after:\n%s", body, reason, &c.Printed)
	}
	var trace dap.StackTraceResponseBody
	c.Ask("stackTrace", fmt.Sprintf(`{"threadId": %d}`, stop.ThreadId), &trace)
	return stop, trace.StackFrames
}

// Variable opens a frame's tree along a path, of which each step is the start of a name. It returns the last row and its parent's reference.
func (c *Client) Variable(frame int, path ...string) (row dap.Variable, parent int) {
	c.Helper()
	var scopes dap.ScopesResponseBody
	c.Ask("scopes", fmt.Sprintf(`{"frameId": %d}`, frame), &scopes)
	var rows dap.VariablesResponseBody
	for _, scope := range scopes.Scopes {
		rows.Variables = append(rows.Variables, dap.Variable{Name: scope.Name, VariablesReference: scope.VariablesReference})
	}
	for step, name := range path {
		if parent = row.VariablesReference; step > 0 {
			rows = dap.VariablesResponseBody{}
			c.Ask("variables", fmt.Sprintf(`{"variablesReference": %d}`, parent), &rows)
		}
		i := slices.IndexFunc(rows.Variables, func(v dap.Variable) bool { return strings.HasPrefix(v.Name+" ", name+" ") })
		if i < 0 {
			c.Fatalf("no %s in %+v", name, rows.Variables)
		}
		row = rows.Variables[i]
	}
	return row, parent
}

// Console types a line in the debug console, and wants the answer to match.
func (c *Client) Console(frame int, line, pattern string) {
	c.Helper()
	c.Want("evaluate", fmt.Sprintf(`{"context": "repl", "frameId": %d, "expression": %q}`, frame, line), pattern)
}

// Outside runs a scenario of outside.js, in which Microsoft's test client drives the adapter that a shell command starts.
func Outside(t *testing.T, adapter string, scenario ...string) {
	t.Helper()
	node, dir := testenv.Tool(t, "node"), t.TempDir()
	if exec.Command(node, "-e", `require("@vscode/debugadapter-testsupport")`).Run() != nil {
		testenv.Missing(t, "npm's @vscode/debugadapter-testsupport on NODE_PATH")
	}
	if err := os.WriteFile(dir+"/adapter", fmt.Appendf(nil, "%s | tee '%s/sent'", adapter, dir), 0o600); err != nil {
		t.Fatal(err)
	}
	script := filepath.Join(testenv.Root(), "internal/dev/daptest/outside.js")
	if output, err := exec.Command(node, append([]string{script, dir + "/adapter"}, scenario...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	count := 0
	for sent := bufio.NewReader(bytes.NewReader(testenv.ReadFile(t, dir+"/sent"))); ; count++ {
		content, err := dap.ReadBaseMessage(sent)
		if err != nil {
			break
		}
		Check(t, content)
	}
	if count < 8 {
		t.Errorf("the adapter sent only %d messages", count)
	}
}
