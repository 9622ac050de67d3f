package isa

import (
	_ "embed"
	"sort"
	"strconv"
	"strings"

	"gpudbg/internal/amd/isa/layout"
)

//go:generate go run ./gen -o opcodes.txt

// opcodes is searched where it lies, so that it costs nothing until it is used.
// Each sorted line holds an encoding, an opcode, the set of variants that have
// it, a mnemonic and the operands in the assembler's order:
//
//	vop3 1e8 03f v_mad_u64_u32 Dv2 Cs2 Xv1 Yv1 Zv2
//
// An operand is a slot's letter (or V for vcc, K for a literal), a register
// file (s, v, a, h for half of a v, i for a plain number) and a width in
// words. "1/2" is a width for 32 lanes and one for 64.
//
//go:embed opcodes.txt
var opcodes string

// The columns of a line.
const (
	keyLength  = len("vop3 1e8")
	variantsAt = keyLength + 1
	nameAt     = variantsAt + len("03f ")
)

// lookup returns the mnemonic and operands of an opcode.
func (t Target) lookup(kind layout.Kind, opcode uint32) (name, operands string, found bool) {
	const hex = "0123456789abcdef"
	key := string([]byte{kind[0], kind[1], kind[2], kind[3], ' ', hex[opcode>>8&15], hex[opcode>>4&15], hex[opcode&15]})
	at := sort.Search(len(opcodes), func(i int) bool {
		start := strings.LastIndexByte(opcodes[:i], '\n') + 1
		return opcodes[start:start+keyLength] >= key
	})
	for line := range strings.Lines(opcodes[at:]) {
		if !strings.HasPrefix(line, key) {
			break
		}
		if set, err := strconv.ParseUint(line[variantsAt:nameAt-1], 16, 16); err == nil && set>>t.variant&1 != 0 {
			name, operands, _ = strings.Cut(strings.TrimSpace(line[nameAt:]), " ")
			return name, operands, true
		}
	}
	return "", "", false
}

// pattern is one operand of a line of the table.
type pattern struct {
	letter, file byte
	width        uint8
}

// slot returns the field that holds the operand; an implied operand has none.
func (p pattern) slot() (layout.Slot, bool) {
	i := strings.IndexByte(layout.SlotLetters, p.letter)
	return layout.Slot(i), i >= 0
}

// patterns appends the operands of a line to list.
func (t Target) patterns(list []pattern, operands string) []pattern {
	for word := range strings.FieldsSeq(operands) {
		text, wide, differs := strings.Cut(word[2:], "/")
		if differs && !t.wave32 {
			text = wide
		}
		width, _ := strconv.Atoi(text)
		list = append(list, pattern{word[0], word[1], uint8(width)})
	}
	return list
}
