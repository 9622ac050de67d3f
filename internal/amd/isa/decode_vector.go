package isa

import (
	"strings"

	"gpudbg/internal/amd/isa/layout"
)

// The codes of a first source that announce an extension word.
const (
	dpp8Code         = 0xe9
	dpp8InactiveCode = 0xea
	sdwaCode         = 0xf9
	dppCode          = 0xfa
)

func (d *decoder) vector(patterns []pattern) {
	in := d.in
	if in.Name == "v_mfma_ld_scale_b32" && d.scaledMatrix(patterns) {
		return
	}
	extension, code := d.word(d.encoding.Length), d.field(layout.Src0)
	short := d.encoding.Length == 1
	switch {
	case len(patterns) == 0:
	case code == sdwaCode && short && d.Generation() <= GFX10:
		in.SDWA = true
	case !short && d.Generation() < GFX11:
	case code == dppCode:
		in.DPP = &DPP{
			Control: extension >> 8 & 0x1ff, RowMask: uint8(extension >> 28), BankMask: uint8(extension >> 24 & 15),
			BoundControl: extension>>19&1 != 0, FetchInactive: d.Generation() > GFX9 && extension>>18&1 != 0,
		}
	case (code == dpp8Code || code == dpp8InactiveCode) && d.Generation() > GFX9:
		in.DPP = &DPP{Control: extension >> 8, Eight: true, RowMask: 15, BankMask: 15, BoundControl: true, FetchInactive: code == dpp8InactiveCode}
	}
	if in.SDWA || in.DPP != nil {
		in.Size += 4
	}
	d.modifiers(patterns, extension)
	all := make([]Operand, len(patterns))
	results := 0
	for i, p := range patterns {
		all[i] = d.vectorOperand(p, extension)
		if i == results && strings.IndexByte("DCV", p.letter) >= 0 {
			d.writable(all[i])
			results++
		}
	}
	in.Dst, in.Src = all[:results:results], all[results:]
}

func (d *decoder) modifiers(patterns []pattern, extension uint32) {
	in := d.in
	switch {
	case in.SDWA && in.Format != VOPC:
		in.Unused, in.Clamp, in.OutputScale = Unused(extension>>11&3), extension>>13&1 != 0, uint8(extension>>14&3)
	case in.Format == VOP3P && in.isMatrix():
		in.Rearranged = d.bits(8, 7)|d.bits(61, 3) != 0
	case in.Format == VOP3P:
		in.NegHigh, in.OpSel, in.NegLow = uint8(d.bits(8, 3)), uint8(d.bits(11, 3)), uint8(d.bits(61, 3))
		in.OpSelHigh = uint8(d.bits(14, 1)<<2 | d.bits(59, 2))
		in.Clamp = d.bits(15, 1) != 0
		if in.isMixed() {
			in.NegLow, in.NegHigh = 0, 0
		}
	case in.Format == VOP3 && strings.HasPrefix(in.Name, "v_bitop3"):
		in.Table, in.OpSel = uint8(d.bits(59, 2)<<6|d.bits(8, 3)<<3|d.bits(61, 3)), uint8(d.bits(11, 4))
	case in.Format == VOP3:
		in.Clamp, in.OutputScale = d.bits(15, 1) != 0, uint8(d.bits(59, 2))
		if !hasCarry(patterns) {
			in.OpSel = uint8(d.bits(11, 4))
		}
	}
}

func hasCarry(patterns []pattern) bool { return len(patterns) > 1 && patterns[1].letter == 'C' }

// isMixed reports a multiply-add of mixed widths, which has a packed encoding but VOP3's Neg and Abs.
func (in *Instruction) isMixed() bool { return strings.Contains(in.Name, "_mix") }

func (in *Instruction) isMatrix() bool { return hasAnyPrefix(in.Name, "v_mfma", "v_smfmac") }

func (d *decoder) vectorOperand(p pattern, extension uint32) Operand {
	in := d.in
	if in.SDWA {
		return d.sdwaOperand(p, extension)
	}
	if in.Format == VOP3P && in.isMatrix() {
		p = d.matrixPattern(p)
	}
	var o Operand
	if in.DPP != nil && p.letter == 'X' {
		o = d.typed(firstVectorCode+extension&0xff, p)
	} else {
		o = d.operand(d.encoding, p)
	}
	source := strings.IndexByte("XYZ", p.letter)
	if in.Format == VOP3 && p.file == 'h' && o.IsVector() {
		o.Part = LowHalf + Part(in.OpSel>>(source&3)&1) // The result's bit is the fourth.
	}
	switch {
	case source < 0:
	case in.Format == VOP3 && !strings.HasPrefix(in.Name, "v_bitop3"), in.isMixed():
		o.Neg = d.bits(61+uint8(source), 1) != 0
		o.Abs = d.bits(8+uint8(source), 1) != 0 && !containsAny(in.Name, "_co_", "v_div_scale", "64_u32", "64_i32")
	case in.DPP != nil && !in.DPP.Eight && d.encoding.Length == 1:
		o.Neg, o.Abs = extension>>(20+2*source)&1 != 0, extension>>(21+2*source)&1 != 0
	}
	return o
}

// matrixPattern applies the bits that move a matrix operand between register files.
func (d *decoder) matrixPattern(p pattern) pattern {
	switch {
	case p.letter == 'X' || p.letter == 'Y':
		second := p.letter - 'X'
		p.file = "va"[d.bits(59+second, 1)]
		if strings.HasSuffix(d.in.Name, "f8f6f4") {
			// The operand's number format decides its width.
			p.width = [8]uint8{8, 8, 6, 6, 4, 8, 8, 8}[d.bits([2]uint8{8, 61}[second], 3)]
		}
	case p.letter == 'Z' && strings.HasPrefix(d.in.Name, "v_smfmac"):
	case d.variant >= gfx90a:
		p.file = "va"[d.bits(15, 1)]
	}
	return p
}

// scaledMatrix decodes gfx950's pair of a scale load and a matrix product as the one instruction that it is.
func (d *decoder) scaledMatrix(patterns []pattern) bool {
	const prefixSize = 8
	if len(d.code) < 2*prefixSize {
		return false
	}
	product, err := d.Decode(d.code[prefixSize : 2*prefixSize])
	if err != nil || !strings.HasSuffix(product.Name, "f8f6f4") {
		return false
	}
	for _, p := range patterns {
		product.Src = append(product.Src, d.operand(d.encoding, p))
	}
	product.Name = "v_mfma_scale" + strings.TrimPrefix(product.Name, "v_mfma")
	product.Size += prefixSize
	*d.in = *product
	return true
}

func (d *decoder) sdwaOperand(p pattern, extension uint32) Operand {
	part := func(selector uint32) Part {
		d.invalid = d.invalid || selector&7 == 7
		return Part(selector&7+1) % 7
	}
	switch p.letter {
	case 'D':
		o := d.operand(d.encoding, p)
		o.Part = part(extension >> 8)
		return o
	case 'V':
		if d.in.Format == VOPC && extension>>15&1 != 0 {
			return d.scalarRegister(extension>>8&0x7f, p.width)
		}
	case 'X', 'Y':
		code, controls := extension&0xff, extension>>16
		if p.letter == 'Y' {
			code, controls = d.field(layout.Src1), extension>>24
		}
		if controls>>7&1 == 0 {
			code += firstVectorCode
		}
		o := d.typed(code, p)
		o.Part, o.SignExtend, o.Neg, o.Abs = part(controls), controls>>3&1 != 0, controls>>4&1 != 0, controls>>5&1 != 0
		return o
	}
	return d.operand(d.encoding, p)
}

// dual decodes both halves of a VOPD instruction, given the patterns of the second.
func (d *decoder) dual(second []pattern) {
	x := d.in
	y := &Instruction{Target: d.Target, Format: VOPD, Name: x.Name}
	d.dualHalf(x, &layout.DualX, d.name(x, &layout.DualX, nil))
	d.dualHalf(y, d.encoding, second)
	if d.invalid {
		return
	}
	// The results must lie in different banks, so the second's lowest bit is implied.
	y.Dst[0].Reg = V0 + (y.Dst[0].Reg-V0)<<1 | ^x.Dst[0].Reg&1
	x.Second, y.Size = y, x.Size
}

func (d *decoder) dualHalf(half *Instruction, e *layout.Encoding, patterns []pattern) {
	for _, p := range patterns {
		if o := d.operand(e, p); p.letter == 'D' {
			half.Dst = append(half.Dst, o)
		} else {
			half.Src = append(half.Src, o)
		}
	}
}
