package isa

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpudbg/internal/amd/isa/layout"
)

// Decode decodes the instruction at the start of code. Give it MaxSize bytes, or all that there are.
// The result is shared, and must not be changed.
func (t Target) Decode(code []byte) (*Instruction, error) {
	slot := t.slotFor(code)
	if known := slot.Load(); known.starts(t, code) {
		return &known.Instruction, nil
	}
	fresh := &decoded{Instruction: Instruction{Target: t}}
	d := decoder{Target: t, code: code, in: &fresh.Instruction}
	d.decode()
	switch {
	case d.in.Size > len(code):
		return nil, ErrTruncated
	case d.invalid:
		return nil, fmt.Errorf("%#08x is %w", d.word(0), ErrInvalid)
	}
	d.in.findEffects()
	copy(fresh.code[:], code)
	slot.Store(fresh)
	return d.in, nil
}

// decoder holds the state of decoding one instruction. Bytes past the code's end
// read as zero, and Decode sees from the size that they were needed.
type decoder struct {
	Target
	code     []byte
	encoding *layout.Encoding
	words    layout.Words
	in       *Instruction
	invalid  bool
	// literalAt is the index of the literal's word, which all operands share.
	literalAt int
}

func (d *decoder) word(i int) uint32 {
	if len(d.code) < 4*i+4 {
		return 0
	}
	return binary.LittleEndian.Uint32(d.code[4*i:])
}

// bits returns a field that package layout does not name.
func (d *decoder) bits(low, width uint8) uint32 {
	return layout.Field{Low: low, Width: width}.Of(&d.words)
}

func (d *decoder) field(slot layout.Slot) uint32 { return d.encoding.Slots[slot].Of(&d.words) }

func (d *decoder) decode() {
	in := d.in
	in.Size = 4
	if d.encoding = layout.Find(int(d.Generation()), d.word(0)); d.encoding == nil {
		d.invalid = true
		return
	}
	for i := range d.encoding.Length {
		d.words[i] = d.word(i)
	}
	in.Size, d.literalAt = 4*d.encoding.Length, d.encoding.Length
	in.Format = formatOf(d.encoding.Kind)
	if in.Format == Graphics {
		d.graphics()
		return
	}
	var storage [8]pattern
	patterns := d.name(in, d.encoding, storage[:0])
	switch {
	case in.Format == Image:
		d.image()
	case d.invalid:
	case in.Format == SMEM || in.Format >= DS:
		d.memory(patterns)
	case in.Format.IsScalar():
		d.scalar(patterns)
	case in.Format == VOPD:
		d.dual(patterns)
	default:
		d.vector(patterns)
	}
	in.Flow = flowOf(in)
}

// name sets the mnemonic and returns the operands' patterns.
func (d *decoder) name(in *Instruction, e *layout.Encoding, storage []pattern) []pattern {
	name, operands, found := d.lookup(e.Kind, e.OpcodeOf(&d.words))
	in.Name = name
	d.invalid = d.invalid || !found
	return d.patterns(storage, operands)
}

func formatOf(kind layout.Kind) Format {
	for format, k := range [...]layout.Kind{
		layout.SOP1, layout.SOP2, layout.SOPK, layout.SOPC, layout.SOPP, layout.SMEM,
		layout.VOP1, layout.VOP2, layout.VOPC, layout.VOP3, layout.VOP3P, layout.VOPD,
		layout.DS, layout.Flat, layout.Scratch, layout.Global, layout.MUBUF, layout.MTBUF, layout.Image,
	} {
		if k == kind {
			return Format(format)
		}
	}
	return Graphics
}

func (d *decoder) graphics() {
	d.in.Name = "export"
	if d.encoding.Kind == layout.Interpolate {
		d.in.Name = "interpolate"
		d.in.Dst = []Operand{d.register(V0, d.field(layout.Dst), 1)}
	}
}

func (d *decoder) scalar(patterns []pattern) {
	in := d.in
	if in.Format == SOPP || in.Format == SOPK {
		in.Immediate = uint16(d.words[0])
	}
	if in.Name == "s_sendmsg" || strings.HasPrefix(in.Name, "s_sendmsg_rtn") {
		in.Counters = d.scalarCounter()
	}
	// Many SOPK instructions keep a source in the destination's field.
	readsDst := in.Format == SOPK && hasAnyPrefix(in.Name, "s_cmpk", "s_setreg", "s_waitcnt", "s_cbranch")
	for _, p := range patterns {
		o := d.operand(d.encoding, p)
		if p.letter == 'D' && !readsDst {
			in.Dst = append(in.Dst, d.writable(o))
		} else {
			in.Src = append(in.Src, o)
		}
	}
}

// operand decodes a field as the table describes it.
func (d *decoder) operand(e *layout.Encoding, p pattern) Operand {
	slot, encoded := p.slot()
	switch {
	case p.letter == 'K':
		return d.source(literalCode, 1)
	case !encoded:
		return Operand{Kind: Register, Reg: VCCLo, Count: p.width}
	}
	field := e.Slots[slot]
	code := field.Of(&d.words)
	if field.Width < 9 && p.file != 's' && p.file != 'i' {
		code += firstVectorCode
	}
	return d.typed(code, p)
}

// typed decodes a 9-bit source code in the register file that the table gives.
func (d *decoder) typed(code uint32, p pattern) Operand {
	switch {
	case p.file == 'i':
		return Operand{Kind: Integer, Count: 1, Value: uint64(code)}
	case code < firstVectorCode:
		return d.source(code, p.width)
	case p.file == 'a':
		return d.register(A0, code-firstVectorCode, p.width)
	case p.file == 'h' && d.in.Format != VOP3:
		// A short encoding spends the top bit of the register's number on the half.
		o := d.register(V0, code&0x7f, 1)
		o.Part = LowHalf + Part(code>>7&1)
		return o
	}
	return d.register(V0, code-firstVectorCode, p.width)
}

// The codes of sources that are not registers.
const (
	zeroCode        = 128
	minusOneCode    = 193
	minus16Code     = 208
	firstFloatCode  = 240
	lastFloatCode   = 248
	literalCode     = 255
	firstVectorCode = 256
)

// inverseTwoPi is the hardware's 1/2π, which is one bit short of the nearest float64.
const inverseTwoPi = 0x3fc45f306dc9c882

// source decodes an 8-bit scalar source.
func (d *decoder) source(code uint32, width uint8) Operand {
	o := Operand{Kind: Integer, Count: width}
	switch {
	case code < zeroCode:
		return d.scalarRegister(code, width)
	case code < minusOneCode:
		o.Value = uint64(code - zeroCode)
	case code <= minus16Code:
		o.Value = -uint64(code - minusOneCode + 1)
	case code == lastFloatCode:
		o.Kind, o.Value = Float, inverseTwoPi
	case code >= firstFloatCode && code < lastFloatCode:
		o.Kind, o.Value = Float, math.Float64bits([...]float64{0.5, -0.5, 1, -1, 2, -2, 4, -4}[code-firstFloatCode])
	case code == literalCode:
		o.Kind, o.Value = Literal, uint64(d.word(d.literalAt))
		d.in.Size = max(d.in.Size, 4*d.literalAt+4)
		hasRoom := d.Generation() > GFX9 || d.encoding.Length == 1
		d.invalid = d.invalid || !hasRoom || d.in.SDWA || d.in.DPP != nil || d.in.Format == SMEM || d.in.Format >= DS
	case specialNames[SpecialSource(code)] != "":
		o.Kind, o.Value = Special, uint64(code)
	default:
		d.invalid = true
	}
	return o
}

func (d *decoder) scalarRegister(code uint32, width uint8) Operand {
	const nullCode = 125
	if d.Generation() >= GFX11 && code&^1 == uint32(M0) {
		code ^= 1 // gfx11 swapped the codes of m0 and null.
	}
	if code == nullCode {
		return Operand{Kind: Null, Count: width}
	}
	// The low bits of a misaligned run of registers are ignored.
	return d.register(S0, code&^[...]uint32{0, 0, 1, 3}[min(width, 3)], width)
}

// register returns width registers of a file, and refuses any that lie outside it.
func (d *decoder) register(file Reg, number uint32, width uint8) Operand {
	size := uint32(A0 - V0)
	if file == S0 {
		size = uint32(SCC)
	}
	d.invalid = d.invalid || number+uint32(width) > size
	return Operand{Kind: Register, Reg: file + Reg(number), Count: width}
}

// writable refuses a constant as a destination.
func (d *decoder) writable(o Operand) Operand {
	d.invalid = d.invalid || o.Kind != Register && o.Kind != Null
	return o
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

func flowOf(in *Instruction) Flow {
	switch in.Name {
	case "s_branch":
		return Jump
	case "s_call_b64", "s_swappc_b64":
		return Call
	case "s_setpc_b64", "s_rfe_b64", "s_rfe_restore_b64", "s_cbranch_join", "s_cbranch_g_fork":
		return IndirectJump
	case "s_endpgm", "s_endpgm_saved", "s_endpgm_ordered_ps_done":
		return End
	case "s_trap":
		return Trap
	case "s_sethalt":
		if in.Immediate&1 != 0 {
			return Halt
		}
	case "s_sendmsghalt":
		return Halt
	case "s_barrier", "s_barrier_wait":
		return Barrier
	case "s_barrier_signal", "s_barrier_signal_isfirst":
		return BarrierSignal
	case "v_illegal", "s_code_end":
		return Illegal
	}
	if hasAnyPrefix(in.Name, "s_cbranch_", "s_subvector_loop_") {
		return Branch
	}
	return Next
}
