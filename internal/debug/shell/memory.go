package shell

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

func memoryCommands() []*Command {
	return []*Command{
		{Name: "x", Group: Data, Usage: "[/NFU] [ADDRESS]", Needs: NeedsSnapshot, Repeat: RepeatBare, Run: examine, Complete: CompleteExpressions,
			Summary: "Show memory",
			Help: `N is a count. F is x, d, u, o, t (binary), c, a, f, s (string), i (instruction), f16, bf16, f32 or f64.
U is b, h, w or g, for 1, 2, 4 or 8 bytes. The format and size stay for the next use, and without an address
it goes on from where it ended. An address may name its space:

    global#         the whole process's memory
    generic#        global, with windows into the next two
    local#          the workgroup's LDS, or NVIDIA's shared memory
    private_lane#   the lane's stack
    private_wave#   the scratch of all lanes, interleaved as the hardware keeps it

For example:

    x/8fw out
    x/16bf16 local#0x40
    x/4i $pc`},
	}
}

// maxExamine is the most items that one x shows.
const maxExamine = 1 << 20

// examinePosition is where x goes on, and how.
type examinePosition struct {
	space   wave.Space
	address wave.Address
	count   int
	format  string
	size    int
}

var firstExamine = examinePosition{count: 1, format: "x", size: 4}

// withFormat applies the letters after the slash.
func (p examinePosition) withFormat(letters string) (examinePosition, error) {
	rest := strings.TrimLeft(letters, "-0123456789")
	if digits := letters[:len(letters)-len(rest)]; digits != "" {
		count, err := strconv.Atoi(digits)
		if p.count = count; err != nil || count == 0 || count > maxExamine || count < -maxExamine {
			return p, fmt.Errorf("the count must be from 1 to %d", maxExamine)
		}
	}
	if size, ok := map[string]int{"f16": 2, "bf16": 2, "f32": 4, "f64": 8}[rest]; ok {
		p.format, p.size = rest, size
		return p, nil
	}
	size := 0
	for _, letter := range rest {
		if i := strings.IndexRune("bhwg", letter); i >= 0 {
			size = 1 << i
		} else if strings.ContainsRune("xduotcafsiz", letter) {
			p.format = string(letter)
		} else {
			return p, fmt.Errorf("%q is no format or size: see \"help x\"", letter)
		}
	}
	switch {
	case p.format == "a":
		p.size = 8
	case size != 0:
		if p.size = size; len(p.format) > 1 {
			p.format = "f"
		}
	case p.format == "c":
		p.size = 1
	case p.format == "f" && p.size == 1:
		p.size = 4
	}
	if p.format == "f" && p.size == 1 {
		return p, errors.New("a floating-point number has size h, w or g")
	}
	return p, nil
}

// MemoryJSON is the result of x.
type MemoryJSON struct {
	Space   wave.Space       `json:"space"`
	Address wave.Address     `json:"address"`
	Values  []json.Marshaler `json:"values"`
	// Letters are the format and size, as they follow the count.
	Letters string `json:"-"`
}

// Start returns the address as an expression.
func (m MemoryJSON) Start() string { return session.SpaceAddress(m.Space, m.Address) }

func examine(ctx context.Context, c *Call) error {
	at := c.examined
	if c.Args != "" || c.Format != "" {
		at.count = 1
	}
	at, err := at.withFormat(c.Format)
	if err != nil {
		return err
	}
	if c.Args != "" {
		if at.space, at.address, err = c.Address(c.Args); err != nil {
			return err
		}
	} else if at.space == "" {
		return c.UsageError()
	}
	if at.count < 0 {
		if at.format == "s" || at.format == "i" {
			return errors.New("strings and instructions cannot be read backwards")
		}
		at.count = -at.count
		at.address -= wave.Address(at.count * at.size)
	}
	switch at.format {
	case "i":
		at.address, err = c.examineCode(ctx, at)
	case "s":
		at.address, err = c.examineStrings(ctx, at)
	default:
		at.address, err = c.examineNumbers(ctx, at)
	}
	c.examined = at
	return err
}

func (p examinePosition) itemType() *symbols.Type {
	bits := strconv.Itoa(8 * p.size)
	switch {
	case p.format == "bf16":
		return symbols.Builtin("bf16")
	case p.format[0] == 'f':
		return symbols.Builtin("f" + bits)
	case p.format == "d" || p.format == "c":
		return symbols.Builtin("i" + bits)
	}
	return symbols.Builtin("u" + bits)
}

// item returns one number as text and as JSON, in which a bit pattern is a hex string.
func (p examinePosition) item(v session.View, scalar symbols.Scalar) (string, json.Marshaler) {
	pattern := wave.Known(wave.Address(scalar.Bits))
	switch p.format {
	case "x", "z":
		return fmt.Sprintf("0x%0*x", 2*p.size, scalar.Bits), pattern
	case "o":
		return fmt.Sprintf("%#o", scalar.Bits), pattern
	case "t":
		return fmt.Sprintf("%0*b", 8*p.size, scalar.Bits), pattern
	case "c":
		quoted := strconv.QuoteToASCII(string([]byte{byte(scalar.Bits)}))
		return fmt.Sprintf("%v '%s'", scalar, quoted[1:len(quoted)-1]), scalar
	case "a":
		if v.Symbols.FunctionAt(pattern.Value) != nil {
			return fmt.Sprintf("%v <%s>", pattern, v.Symbols.Label(pattern.Value)), pattern
		}
		return pattern.String(), pattern
	}
	return scalar.String(), scalar
}

func (c *Call) examineNumbers(ctx context.Context, at examinePosition) (wave.Address, error) {
	data := make([]byte, at.count*at.size)
	n, readErr := c.Read(data, at.space, at.address)
	result := MemoryJSON{Space: at.space, Address: at.address, Values: make([]json.Marshaler, n/at.size), Letters: at.format}
	if len(at.format) == 1 {
		result.Letters += map[int]string{1: "b", 2: "h", 4: "w", 8: "g"}[at.size]
	}
	t, texts, width := at.itemType(), make([]string, n/at.size), 0
	for i := range texts {
		scalar, _ := t.Decode(data[i*at.size:])
		texts[i], result.Values[i] = at.item(c.View, scalar)
		width = max(width, len(texts[i]))
	}
	label := len(session.SpaceAddress(at.space, at.address+wave.Address(max(n-1, 0)))) + 1
	perRow := min(16/at.size, 8)
	for perRow > 1 && label+perRow*(width+2) > c.Width {
		perRow /= 2
	}
	for first := 0; first < len(texts) && ctx.Err() == nil; first += perRow {
		line := NewLine(Addr.Textf("%-*s", label, session.SpaceAddress(at.space, at.address+wave.Address(first*at.size))+":"))
		for _, text := range texts[first:min(first+perRow, len(texts))] {
			line.Add(Plain.Textf("  %*s", width, text))
		}
		c.Line(line)
	}
	c.Result = result
	return at.address + wave.Address(len(texts)*at.size), errors.Join(readErr, ctx.Err())
}

type stringJSON struct {
	Address wave.Address `json:"address"`
	Text    string       `json:"text"`
}

func (c *Call) examineStrings(ctx context.Context, at examinePosition) (wave.Address, error) {
	const longest = 200
	result := []stringJSON{}
	defer func() { c.Result = result }()
	for range at.count {
		data := make([]byte, longest)
		n, err := c.Read(data, at.space, at.address)
		text, _, ended := bytes.Cut(data[:n], []byte{0})
		if n == 0 || ctx.Err() != nil {
			return at.address, errors.Join(err, ctx.Err())
		}
		line := NewLine(Addr.Text(session.SpaceAddress(at.space, at.address)+":"), Literal.Text("  "+strconv.Quote(string(text))))
		result = append(result, stringJSON{at.address, string(text)})
		if at.address += wave.Address(len(text)); ended {
			at.address++
		} else {
			line.Add(Faint.Text("..."))
		}
		c.Line(line)
	}
	return at.address, nil
}
