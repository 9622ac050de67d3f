package main

import (
	"regexp"
	"strconv"
	"strings"

	"gpudbg/internal/amd/isa/layout"
)

type opcode struct {
	kind   layout.Kind
	number uint32
}

// sample is an instruction to show to LLVM.
type sample struct {
	encoding *layout.Encoding
	words    layout.Words
}

func (s sample) opcode() opcode { return opcode{s.encoding.Kind, s.encoding.OpcodeOf(&s.words)} }

// with returns s with a number added to a field.
func (s sample) with(f layout.Field, n uint32) sample {
	f.Add(&s.words, n)
	return s
}

// step keeps every register aligned, whatever its width.
const step = 8

// probe returns, for each opcode, its name and then one word for each operand.
func probe(d disassembler, generation int) (map[opcode][]string, error) {
	candidates := allCandidates(generation)
	answers, err := d.ask(candidates)
	if err != nil {
		return nil, err
	}
	// Each accepted sample is followed by one variation for each slot.
	var series []sample
	seen := map[opcode]bool{}
	for i, s := range candidates {
		if answers[i].name == "" || seen[s.opcode()] {
			continue
		}
		seen[s.opcode()] = true
		series = append(series, s)
		for _, field := range s.encoding.Slots {
			series = append(series, s.with(field, step))
		}
	}
	if answers, err = d.ask(series); err != nil {
		return nil, err
	}
	const group = 1 + int(layout.NumSlots)
	forms := map[opcode][]string{}
	for i := 0; i < len(series); i += group {
		forms[series[i].opcode()] = form(series[i].encoding.Kind, answers[i], answers[i+1:i+group])
	}
	return forms, nil
}

func allCandidates(generation int) []sample {
	var all []sample
	encodings := layout.All(generation)
	for i := range encodings {
		e := &encodings[i]
		if e.Opcode.Width == 0 {
			continue
		}
		for n := range uint32(1) << (e.Opcode.Width + e.OpcodeHigh.Width) {
			s := sample{e, layout.Words{e.Match}}.with(e.Opcode, n).with(e.OpcodeHigh, n>>e.Opcode.Width)
			if layout.Find(generation, s.words[0]).Kind == e.Kind {
				all = append(all, candidates(s, generation)...)
			}
		}
	}
	return all
}

// candidates returns the settings of the other fields under which an opcode
// may be valid, those that show the most operands first.
func candidates(s sample, generation int) []sample {
	e := s.encoding
	list := []sample{s}
	// either doubles the list, preferring the samples that have the value.
	either := func(f layout.Field, values ...uint32) {
		var more []sample
		for _, value := range values {
			for _, s := range list {
				more = append(more, s.with(f, value))
			}
		}
		list = append(more, list...)
	}
	const firstVector, dualMove = 256, 8
	for _, field := range e.Slots[layout.Src0 : layout.Src2+1] {
		if field.Width == 9 {
			either(field, firstVector)
		}
	}
	noBase := [...]uint32{0x7f, 0x7d, 0x7c, 0x7c}[generation-9]
	switch e.Kind {
	case layout.VOPD:
		for i := range list {
			list[i] = list[i].with(layout.DualX.Opcode, dualMove)
		}
	case layout.VOP3:
		// From gfx10 on, a v_cmpx has no destination and must name exec.
		list = append(list, s.with(e.Slots[layout.Dst], 0x7e))
	case layout.VOP3P:
		either(layout.Field{Low: 59, Width: 2}, 3)
		either(layout.Field{Low: 14, Width: 1}, 1)
	case layout.DS:
		list = append(list, s.with(e.LDS, 1))
	case layout.Flat, layout.Global, layout.Scratch:
		list = append(list, s.with(e.Slots[layout.Base], noBase))
		either(e.Returns, 1)
	case layout.MUBUF, layout.MTBUF:
		list = append(list, s.with(e.LDS, 1))
		either(e.UsesVector, 1)
		either(e.Returns, 1)
	case layout.SMEM:
		if generation == 9 {
			either(layout.Field{Low: 14, Width: 4}, 0b1001) // Both an immediate and a register.
		}
		either(e.Returns, 1)
	case layout.Image:
		either(e.Channels, 1, 3, 15)
	default:
	}
	return list
}

var registerText = regexp.MustCompile(`^([vsa])(?:\d+(\.l)?|\[(\d+):(\d+)\])$`)

// form describes each operand as a slot's letter, a register file and a width.
func form(kind layout.Kind, base answer, variations []answer) []string {
	words := []string{base.name}
	if kind == layout.SOPP || kind == layout.Image {
		return words
	}
	for i, text := range base.operands {
		slot := slotOf(i, base, variations)
		switch {
		case slot != "":
			words = append(words, slot+shape(text))
		case text == "vcc":
			words = append(words, "Vs2")
		case text == "vcc_lo":
			words = append(words, "Vs1")
		case base.hasLiteral && strings.HasSuffix(text, literalDigits):
			words = append(words, "Ki1")
		}
	}
	return words
}

// slotOf returns the letter of the first slot that changes an operand.
func slotOf(operand int, base answer, variations []answer) string {
	text := base.operands[operand]
	for slot, other := range variations {
		// Without a carry, VOP3 keeps modifiers in those bits, which change the text of vector operands.
		if layout.Slot(slot) == layout.Carry && !strings.HasPrefix(text, "s") {
			continue
		}
		if other.name == base.name && len(other.operands) == len(base.operands) && other.operands[operand] != text &&
			(layout.Slot(slot) != layout.Carry || strings.HasPrefix(other.operands[operand], "s")) {
			return layout.SlotLetters[slot : slot+1]
		}
	}
	return ""
}

func shape(text string) string {
	m := registerText.FindStringSubmatch(text)
	switch {
	case m == nil:
		return "i1"
	case m[2] != "":
		return "h1"
	case m[3] == "":
		return m[1] + "1"
	}
	first, _ := strconv.Atoi(m[3])
	last, _ := strconv.Atoi(m[4])
	return m[1] + strconv.Itoa(last-first+1)
}
