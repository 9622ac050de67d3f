package shell

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

const maxLine = math.MaxInt32

func sourceCommands() []*Command {
	return []*Command{
		{Name: "list", Aliases: []string{"l"}, Group: Code, Usage: "[LOCATION[,LAST] | - | .]", Needs: NeedsSnapshot, Repeat: RepeatBare,
			Run: list, Complete: CompleteLocations,
			Summary: "Show source lines",
			Help: `A location is a line, FILE:LINE, a function or *ADDRESS. Without one it shows the lines around the
frame in focus, and then the next ones; "-" goes back and "." returns to the frame.
"=>" marks where the frame stands, "!!" the guilty line, and "B" a breakpoint.`},
		{Name: "info line", Group: Code, Usage: "[LOCATION]", Needs: NeedsSnapshot, Run: infoLine, Complete: CompleteLocations,
			Summary: "Show the source line of a location, and the addresses of its code"},
		{Name: "info symbol", Group: Code, Usage: "ADDRESS", Required: true, Needs: NeedsSnapshot, Run: infoSymbol, Complete: CompleteExpressions,
			Summary: "Name the function that holds an address"},
		{Name: "info functions", Group: Code, Usage: "[TEXT]", Needs: NeedsSnapshot, Run: infoFunctions, Complete: CompleteLocations,
			Summary: "List the kernels and functions, or those whose name holds TEXT"},
	}
}

// listPosition is the lines that list showed last.
type listPosition struct {
	file        string
	first, last int
}

// listFocus is the focus that a listing goes on in.
type listFocus struct {
	wave        *wave.Wave
	host        *diagnose.HostThread
	lane, frame int
}

// Listing is a source file with its lines of interest.
type Listing struct {
	// Text has line n at index n-1. It is untrusted: show it with Line.
	Text  []string
	Marks map[int]Mark
	// Changed is true if the file has been edited since it was compiled.
	Changed bool
}

// NewListing reads a source file and marks it for the frame in focus.
func NewListing(v session.View, file string) (*Listing, error) {
	source, err := v.Source(file)
	if err != nil {
		return nil, err
	}
	listing := &Listing{Text: source.Lines, Marks: map[int]Mark{}, Changed: source.Changed}
	if v.Wave != nil {
		// In the toolchain's code, the line that called it is where the user's file stands.
		frames := v.Stack().Frames
		for _, frame := range frames[min(v.Frame, len(frames)-1):] {
			if frame.File == file {
				listing.Marks[frame.Line] |= Current
			}
			if frame.File == file || !frame.Toolchain {
				break
			}
		}
	}
	if place, err := v.Spotlight(); v.Host != nil && err == nil && place.File == file {
		listing.Marks[place.Line] |= Current
	}
	if verdict := v.Guilt(); verdict != nil && string(verdict.File) == file {
		listing.Marks[int(verdict.Line)] |= Guilty
	}
	for _, address := range v.Breakpoints {
		if chain := v.Symbols.Places(address); len(chain) > 0 && chain[0].File == file {
			listing.Marks[chain[0].Line] |= Breakpoint
		}
	}
	return listing, nil
}

// Line returns line n with its marks and number.
func (l *Listing) Line(n int) Line {
	line := Line{Spans: gutter(l.Marks[n]), Marks: l.Marks[n]}
	line.Add(Faint.Textf(" %*d  ", len(strconv.Itoa(len(l.Text))), n))
	line.Add(highlight(l.Text[n-1])...)
	return line
}

// gutter returns the three columns before a line of a listing.
func gutter(marks Mark) []Span {
	spans := []Span{spaces(1), spaces(2)}
	if marks&Breakpoint != 0 {
		spans[0] = Notice.Text("B")
	}
	switch marks &^ Breakpoint {
	case Current:
		spans[1] = Notice.Text("=>")
	case Guilty:
		spans[1] = Bad.Text("!!")
	case Current | Guilty:
		spans[1] = Bad.Text("!>")
	}
	return spans
}

// printSourceLine shows a place's line, if its file can be found as it was compiled.
func (c *Call) printSourceLine(place symbols.Place) {
	if place.Line <= 0 || place.File == "" {
		return
	}
	if source, err := c.Source(place.File); err == nil && place.Line <= len(source.Lines) && !source.Changed {
		c.Print(append([]Span{Faint.Textf("%-7d ", place.Line)}, highlight(source.Lines[place.Line-1])...)...)
	}
}

// sourcePlace finds the line of a location.
func (c *Call) sourcePlace(location string) (symbols.Place, error) {
	if expression, ok := strings.CutPrefix(location, "*"); ok {
		_, address, err := c.Address(expression)
		if err != nil {
			return symbols.Place{}, err
		}
		return c.PlaceAt(address)
	}
	if location[0] == '+' || location[0] == '-' {
		at, err := c.Location(location)
		if err == nil && at.Line == 0 {
			return c.FunctionPlace(at.Function)
		}
		return symbols.Place{File: at.File, Line: at.Line}, err
	}
	name, number := "", location
	if colon := strings.LastIndexByte(location, ':'); colon >= 0 {
		name, number = location[:colon], location[colon+1:]
	}
	line, err := strconv.ParseUint(number, 10, 31)
	if err != nil {
		return c.FunctionPlace(strings.Trim(location, `'"`))
	}
	file, err := c.sourceFile(name)
	return symbols.Place{File: file, Line: int(line)}, err
}

// sourceFile returns the recorded path that name is the end of; for "", the file last listed or in focus.
func (c *Call) sourceFile(name string) (string, error) {
	if c.listing.file != "" && (name == "" || symbols.IsFile(c.listing.file, name)) {
		return c.listing.file, nil
	}
	place, err := c.Spotlight()
	if name == "" || err == nil && symbols.IsFile(place.File, name) {
		return place.File, err
	}
	addresses, _ := c.Symbols.LineAddresses(name, 1)
	for _, address := range addresses {
		for _, place := range c.Symbols.Places(address) {
			if symbols.IsFile(place.File, name) {
				return place.File, nil
			}
		}
	}
	return "", fmt.Errorf("no loaded code comes from a file called %q", name)
}

// listRange works out which lines the arguments of list ask for.
func (c *Call) listRange() (listPosition, error) {
	size, was := c.listSize, c.listing
	switch {
	case c.Args == "-" && was.file != "":
		if was.first <= 1 {
			return was, errors.New("already at the start of " + path.Base(was.file))
		}
		return listPosition{was.file, was.first - size, was.first - 1}, nil
	case (c.Args == "" || c.Args == "+") && was.file != "":
		return listPosition{was.file, was.last + 1, was.last + size}, nil
	}
	location, last, ranged := c.Args, "", false
	if comma := strings.LastIndexByte(location, ','); comma > strings.LastIndexAny(location, ">)") {
		location, last, ranged = strings.TrimSpace(location[:comma]), strings.TrimSpace(location[comma+1:]), true
	}
	place, err := c.Spotlight()
	if location != "" && location != "." && location != "-" && location != "+" {
		place, err = c.sourcePlace(location)
	}
	if err != nil {
		return was, err
	}
	if !ranged {
		first := max(place.Line-size/2, 1)
		return listPosition{place.File, first, first + size - 1}, nil
	}
	end, err := strconv.ParseUint(last[strings.LastIndexByte(last, ':')+1:], 10, 31)
	switch {
	case last == "":
		return listPosition{place.File, place.Line, place.Line + size - 1}, nil
	case err == nil && location == "":
		return listPosition{place.File, int(end) - size + 1, int(end)}, nil
	case err != nil || int(end) < place.Line:
		return was, fmt.Errorf("%q is not a line at or after %d", last, place.Line)
	}
	return listPosition{place.File, place.Line, int(end)}, nil
}

// ListJSON is the result of list.
type ListJSON struct {
	File  string         `json:"file"`
	Lines []ListLineJSON `json:"lines"`
}

// ListLineJSON is a line that list showed.
type ListLineJSON struct {
	Line    int    `json:"line"`
	Text    string `json:"text"`
	Current bool   `json:"current"`
	Guilty  bool   `json:"guilty"`
}

func list(_ context.Context, c *Call) error {
	at, err := c.listRange()
	if err != nil {
		return err
	}
	listing, err := NewListing(c.View, at.file)
	if err != nil {
		return err
	}
	if at.first = max(at.first, 1); at.first > len(listing.Text) {
		return fmt.Errorf("line %d is past the end of %s, which has %d", at.first, path.Base(at.file), len(listing.Text))
	}
	at.last = min(at.last, len(listing.Text))
	if listing.Changed {
		c.Print(Notice.Text(path.Base(at.file) + " has changed since it was compiled, so these may not be the lines that ran."))
	}
	result := ListJSON{File: at.file}
	for n := at.first; n <= at.last; n++ {
		marks := listing.Marks[n]
		c.Line(listing.Line(n))
		result.Lines = append(result.Lines, ListLineJSON{n, listing.Text[n-1], marks&Current != 0, marks&Guilty != 0})
	}
	c.listing, c.Result = at, result
	return nil
}

type lineJSON struct {
	diagnose.Place
	Addresses []wave.Address `json:"addresses"`
}

func infoLine(_ context.Context, c *Call) error {
	place, err := c.Spotlight()
	if c.Args != "" {
		place, err = c.sourcePlace(c.Args)
	}
	if err != nil {
		return err
	}
	addresses, line := c.Symbols.LineAddresses(place.File, place.Line)
	if line != place.Line {
		addresses = []wave.Address{}
		c.Print(Plain.Textf("Line %d of ", place.Line), Path.Text(place.File), Plain.Text(" has no code."))
	}
	for _, address := range addresses {
		c.Print(Plain.Textf("Line %d of ", place.Line), Path.Text(place.File), Plain.Text(" starts at "), Addr.Text(address.String()),
			Plain.Text(" <"), Function.Text(c.Symbols.Label(address)), Plain.Text(">."))
	}
	c.Result = lineJSON{diagnose.PlaceOf(place), addresses}
	return nil
}
