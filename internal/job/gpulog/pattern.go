package gpulog

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"gpudbg/wave"
)

// pattern is a regular expression that is compiled on first use, so that
// commands which read no log do not pay for it when they start.
type pattern struct {
	source string
	// words, if set, spare the search of a text that has none of them.
	words []string
	once  sync.Once
	// starts spares it that of a text with the wrong first byte, as most lines are for most prefixes.
	starts   [256]bool
	compiled *regexp.Regexp
}

// find returns the match and its groups, or nil.
func (p *pattern) find(text string) []string {
	if p.words != nil && !containsAny(text, p.words) {
		return nil
	}
	p.once.Do(func() { p.compiled, p.starts = regexp.MustCompile(p.source), firstBytes(p.source) })
	if text != "" && !p.starts[text[0]] {
		return nil
	}
	return p.compiled.FindStringSubmatch(text)
}

// firstBytes marks those with which a text that matches a valid expression may start.
func firstBytes(source string) (may [256]bool) {
	program := &syntax.Prog{Inst: []syntax.Inst{{Op: syntax.InstMatch}}}
	if strings.HasPrefix(source, "^") {
		parsed, _ := syntax.Parse(source, syntax.Perl)
		program, _ = syntax.Compile(parsed.Simplify())
	}
	anywhere, seen := program.StartCond()&syntax.EmptyBeginText == 0, make([]bool, len(program.Inst))
	var follow func(pc uint32)
	follow = func(pc uint32) {
		if seen[pc] {
			return
		}
		seen[pc] = true
		switch in := &program.Inst[pc]; in.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			follow(in.Out)
			follow(in.Arg)
		case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
			follow(in.Out)
		default:
			for b := range may {
				may[b] = may[b] || anywhere || b >= utf8.RuneSelf || in.Op == syntax.InstMatch || in.MatchRune(rune(b))
			}
		}
	}
	follow(uint32(program.Start))
	return may
}

// group returns the first group of the match, or "".
func (p *pattern) group(text string) string {
	if match := p.find(text); match != nil {
		return match[1]
	}
	return ""
}

func decimal(text string) wave.Optional[int] {
	n, err := strconv.Atoi(text)
	if err != nil {
		return wave.Optional[int]{}
	}
	return wave.Known(n)
}

// number reads decimal, or hex after "0x".
func number(text string) wave.Optional[int] {
	digits, isHex := strings.CutPrefix(text, "0x")
	if !isHex {
		return decimal(text)
	}
	n, err := strconv.ParseUint(digits, 16, 31)
	if err != nil {
		return wave.Optional[int]{}
	}
	return wave.Known(int(n))
}

// address reads what printf's %p gives, and NVIDIA's 0x7f_12345000.
func address(text string) wave.Optional[wave.Address] {
	if text == "(nil)" {
		return wave.Known(wave.Address(0))
	}
	n, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimPrefix(text, "0x"), "_", ""), 16, 64)
	if err != nil {
		return wave.Optional[wave.Address]{}
	}
	return wave.Known(wave.Address(n))
}

// dim3 reads "1, 2, 3".
func dim3(text string) wave.Optional[wave.Dim3] {
	var dim wave.Dim3
	fields := strings.Split(text, ",")
	if len(fields) != len(dim) {
		return wave.Optional[wave.Dim3]{}
	}
	for axis, field := range fields {
		n, err := strconv.ParseUint(strings.TrimSpace(field), 10, 32)
		if err != nil {
			return wave.Optional[wave.Dim3]{}
		}
		dim[axis] = uint32(n)
	}
	return wave.Known(dim)
}

// maxText is room for the longest of PyTorch's kernel names.
const maxText = 4096

// keep copies a piece of a line, so that a result does not hold on to the rest.
func keep(text string) Text {
	text = strings.TrimSpace(text)
	return Text(strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxText)], "\uFFFD")))
}
