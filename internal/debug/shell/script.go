package shell

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"gpudbg/internal/debug/script"
	"gpudbg/internal/store/unpack"
)

// maxScript is the size of the largest script, and of the longest line on stdin.
const maxScript = 1 << 20

// scriptLine is a command and the line of its script on which it ends.
type scriptLine struct {
	text   string
	number int
}

// commandsIn yields the commands of a script as they arrive, without comments and
// blank lines. A line that ends in a backslash goes on in the next.
func commandsIn(r io.Reader) iter.Seq2[scriptLine, error] {
	return func(yield func(scriptLine, error) bool) {
		scanner := bufio.NewScanner(unpack.Text(bufio.NewReader(r)))
		scanner.Buffer(nil, maxScript)
		var line scriptLine
		for scanner.Scan() {
			for text := range strings.SplitSeq(scanner.Text(), "\r") {
				line.number++
				text, goesOn := strings.CutSuffix(text, `\`)
				if line.text += text; goesOn && len(line.text) < maxScript {
					continue
				}
				if line.text = strings.TrimSpace(line.text); line.text != "" && line.text[0] != '#' && !yield(line, nil) {
					return
				}
				line.text = ""
			}
		}
		switch err := scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(line, fmt.Errorf("line %d is longer than 1 MiB", line.number+1))
		case err != nil || line.text != "":
			yield(line, err)
		}
	}
}

// readScript returns a script's text. The file may be a pipe, as in -x <(…).
func readScript(path string) (io.Reader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(unpack.Text(bufio.NewReader(f)), maxScript+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxScript {
		return nil, fmt.Errorf("%s: a script may have at most 1 MiB", path)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%s: not a text file, so not a script", path)
	}
	return strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))), nil
}

func sourceScript(ctx context.Context, c *Call) error {
	path := expandHome(strings.Trim(c.Args, `'"`))
	text, err := readScript(path)
	if err != nil {
		return err
	}
	if script.IsStarlark(path) {
		c.Result, err = script.Run(ctx, path, text, script.Host{
			Session: c.Session,
			Print:   func(text string) { printText(c.Line, text+"\n") },
			Command: func(line string) (any, string, error) { return c.printed(ctx, line) },
		})
		return err
	}
	defer c.endBlock()
	results := []any{}
	for line, err := range commandsIn(text) {
		var result any
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			result, err = c.Do(ctx, line.text)
		}
		if _, placed := errors.AsType[*scriptError](err); placed {
			return err
		} else if err != nil {
			return &scriptError{path, line.number, err}
		}
		results = append(results, result)
	}
	c.Result = results
	return nil
}

// scriptError is a failure at a line of a script.
type scriptError struct {
	path string
	line int
	err  error
}

func (e *scriptError) Error() string { return fmt.Sprintf("%s:%d: %v", e.path, e.line, e.err) }

func (e *scriptError) Unwrap() error { return e.err }
