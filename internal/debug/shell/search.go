package shell

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/store/safefile"
	"gpudbg/wave"
)

func searchCommands() []*Command {
	return []*Command{
		{Name: "find", Group: Data, Usage: "[/SIZE][/MOST] START, +BYTES|END, VALUE...", Needs: NeedsSnapshot, Run: find, Complete: CompleteExpressions,
			Summary: "Search memory for a sequence of values",
			Help: `Each value takes the bytes of its type, or of SIZE: b, h, w or g. END is included. $_ is the last match, and $numfound their count.

    find out, +4096, 0x7fc00000
    find/h local#0, +1024, 0x7e00`},
		{Name: "dump memory", Aliases: []string{"dump binary memory"}, Group: Data, Usage: "FILE START END", Needs: NeedsSnapshot, Run: dumpMemory,
			Summary: "Save the bytes from START up to END in a new file", Help: "    dump memory out.bin out out+n"},
		{Name: "dump value", Aliases: []string{"dump binary value"}, Group: Data, Usage: "FILE EXPRESSION", Needs: NeedsSnapshot, Run: dumpValue,
			Summary: "Save the bytes of a value in a new file"},
	}
}

// chunkSize is how much memory is read at once, and maxMatches how many are listed unless more are asked for.
const chunkSize, maxMatches = 1 << 20, 10000

// splitCommas splits a list of expressions.
func splitCommas(text string) (parts []string) {
	depth, start, quote := 0, 0, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ',' && depth == 0:
			parts, start = append(parts, strings.TrimSpace(text[start:i])), i+1
		}
	}
	return append(parts, strings.TrimSpace(text[start:]))
}

// span evaluates the two ends of a range. The second may be "+BYTES"; if not, included is added to it.
func (c *Call) span(from, to string, included wave.Address) (wave.Space, wave.Range, error) {
	space, start, err := c.Address(from)
	to, isLength := strings.CutPrefix(to, "+")
	_, end, errEnd := c.Address(to)
	if isLength {
		included = start
	}
	if err = cmp.Or(err, errEnd); err == nil && end+included <= start {
		err = errors.New("the range is empty, or ends before it starts")
	}
	return space, wave.Range{Start: start, End: end + included}, err
}

// eachChunk reads a range piece by piece, for as long as visit wants.
func (c *Call) eachChunk(ctx context.Context, space wave.Space, r wave.Range, visit func(wave.Address, []byte) bool) error {
	buffer := make([]byte, min(r.Size(), chunkSize))
	for at := r.Start; at < r.End; {
		n, err := c.Read(buffer[:min(uint64(r.End-at), chunkSize)], space, at)
		if !visit(at, buffer[:n]) {
			return nil
		}
		if at += wave.Address(n); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}

func (c *Call) pattern(expressions []string, size int) (pattern []byte, err error) {
	for _, expression := range expressions {
		value, err := c.Scope().Evaluate(expression)
		if err != nil {
			return nil, err
		}
		data, err := value.Bytes()
		if err != nil {
			return nil, err
		}
		if scalar, err := value.Scalar(); err == nil && size != 0 && size != len(data) {
			if value.Type.IsFloat() {
				return nil, fmt.Errorf("%s has %d bytes: cast it, as in (float)1.5", expression, len(data))
			}
			data = binary.LittleEndian.AppendUint64(nil, scalar.Bits)[:size]
		}
		pattern = append(pattern, data...)
	}
	return pattern, nil
}

func find(ctx context.Context, c *Call) error {
	letters, args := c.Format, c.Args
	if rest, ok := strings.CutPrefix(args, "/"); ok {
		rest, args = nextWord(rest)
		letters += rest
	}
	size, most, parts := 0, maxMatches, splitCommas(args)
	if i := strings.IndexAny(letters, "bhwg"); i >= 0 {
		size, letters = 1<<strings.IndexByte("bhwg", letters[i]), letters[:i]+letters[i+1:]
	}
	if letters != "" {
		most, _ = strconv.Atoi(letters) // what is no number is 0
	}
	if len(parts) < 3 || most < 1 {
		return c.UsageError()
	}
	space, r, err := c.span(parts[0], parts[1], 1)
	pattern, errPattern := c.pattern(parts[2:], size)
	if err != nil || len(pattern) == 0 {
		return cmp.Or(err, errPattern, c.UsageError())
	}
	found, window := []wave.Address{}, []byte{}
	err = c.eachChunk(ctx, space, r, func(at wave.Address, chunk []byte) bool {
		kept := window[max(len(window)-len(pattern)+1, 0):]
		at, window = at-wave.Address(len(kept)), slices.Concat(kept, chunk)
		for from := 0; len(found) < most; from++ {
			i := bytes.Index(window[from:], pattern)
			if from += i; i < 0 {
				break
			}
			found = append(found, at+wave.Address(from))
		}
		return len(found) < most
	})
	for _, address := range found {
		c.Print(Addr.Text(session.SpaceAddress(space, address)))
		c.Keep("_", eval.Pointer(space, address))
	}
	c.Keep("numfound", eval.Integer(int64(len(found))))
	switch c.Result = found; {
	case err != nil:
		return fmt.Errorf("the search ended early: %w", err)
	case len(found) == 0:
		c.Printf("Pattern not found.")
	case len(found) == most && letters == "":
		c.Printf("These are the first %s matches: give a higher limit after a slash.", terminal.Number(most))
	default:
		c.Printf("%s found.", terminal.Count(len(found), "pattern"))
	}
	return nil
}

type savedJSON struct {
	Path string `json:"path"`
}

// save writes a private file, whole or not at all.
func (c *Call) save(path string, replace bool, write func(io.Writer) error) error {
	if path = expandHome(path); path == "" {
		return c.UsageError()
	}
	err := safefile.Write(path, safefile.WriteOptions{Replace: replace}, func(f *os.File) error { return write(f) })
	if errors.Is(err, fs.ErrExist) {
		return errors.New(path + " exists: choose another name")
	} else if err == nil {
		c.Result = savedJSON{path}
	}
	return err
}

// expandHome reads "~/" as a shell would.
func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && os.Getenv("HOME") != "" {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

func dumpMemory(ctx context.Context, c *Call) error {
	path, rest := session.CutArgument(c.Args)
	from, to := session.CutArgument(rest)
	if to == "" {
		return c.UsageError()
	}
	space, r, err := c.span(from, to, 0)
	if err != nil {
		return err
	}
	return c.save(path, false, func(w io.Writer) (failed error) {
		err := c.eachChunk(ctx, space, r, func(_ wave.Address, chunk []byte) bool {
			_, failed = w.Write(chunk)
			return failed == nil
		})
		return cmp.Or(failed, err)
	})
}

func dumpValue(_ context.Context, c *Call) error {
	path, expression := session.CutArgument(c.Args)
	if expression == "" {
		return c.UsageError()
	}
	data, err := c.pattern([]string{expression}, 0)
	if err != nil {
		return err
	}
	return c.save(path, false, func(w io.Writer) error { _, err := w.Write(data); return err })
}
