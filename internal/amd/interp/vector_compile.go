package interp

import (
	"slices"
	"strings"

	"gpudbg/internal/amd/isa"
)

func compileVector(in *isa.Instruction) action {
	if !in.Format.IsVectorALU() || in.DPP != nil && !knowsPattern(in.DPP) {
		return nil
	}
	name := parseMnemonic(in.Name)
	var o *vectorOp
	switch {
	case in.Second != nil:
		return together(plainOp(in, name), plainOp(in.Second, parseMnemonic(in.Second.Name)))
	case strings.HasPrefix(name.stem, "movrel"):
		return compileRelativeMove(in)
	case strings.HasPrefix(name.stem, "pk_"):
		name.stem = name.stem[len("pk_"):]
		return together(packedHalf(in, name, 0), packedHalf(in, name, 1))
	case strings.Contains(name.stem, "_mix"):
		o = mixedOp(in, name)
	case in.Format == isa.VOP3P && (in.NegLow|in.NegHigh|in.OpSel != 0 || in.OpSelHigh != 7) && strings.HasPrefix(name.stem, "dot"):
	default:
		o = plainOp(in, name)
	}
	if o == nil {
		return nil
	}
	if isPlainCopy(in, name) {
		return withSpills(in, o.run)
	}
	return o.run
}

func isPlainCopy(in *isa.Instruction, name mnemonic) bool {
	return (name.stem == "mov" || strings.HasPrefix(name.stem, "accvgpr")) && name.result == u32 &&
		in.Format != isa.VOP3 && !in.SDWA && in.DPP == nil && in.Src[0].IsVector()
}

// newVectorOp binds a function to its operands, or returns nil if they do not fit it.
func newVectorOp(in *isa.Instruction, f *function, dst isa.Operand, operands []isa.Operand) *vectorOp {
	o := &vectorOp{function: *f, rounding: roundingOf(in, f), dpp: in.DPP, dst: dst}
	if f.accumulates {
		operands = append(slices.Clip(operands), dst)
	}
	if f.sources[2].class == laneNumber {
		operands = append(slices.Clip(operands), isa.Operand{})
	}
	if len(operands) > len(f.sources) || f.result.bits == 64 && (dst.Count == 1 || in.Clamp && !f.result.isFloat()) {
		return nil
	}
	for i, operand := range operands {
		if operand.IsVector() && f.sources[i].class == laneBit || in.SDWA && operand.Count > 1 && f.sources[i].class != laneBit {
			return nil
		}
		o.operands = append(o.operands, newSource(operand, f.sources[i]))
	}
	return o
}

func halfOf(selectors uint8, n int) isa.Part { return isa.LowHalf + isa.Part(selectors>>n&1) }

func plainOp(in *isa.Instruction, name mnemonic) *vectorOp {
	f, ok := functionOf(name, len(in.Src), in.Table)
	if !ok {
		return nil
	}
	mask := in.Target.MaskWords()
	operands := slices.Clone(in.Src)
	for i := range operands {
		if in.Format == isa.VOP3 && i < len(f.sources) && f.sources[i].bits == 16 {
			operands[i].Part = halfOf(in.OpSel, i)
		}
	}
	if in.Name == "v_dual_cndmask_b32" {
		operands = append(operands, registers(isa.VCCLo, mask))
	}
	var dst isa.Operand
	flags := in.Dst
	if len(flags) > 0 && flags[0].IsVector() {
		dst, flags = flags[0], flags[1:]
	}
	if strings.HasPrefix(name.stem, "cmpx") {
		flags = append(slices.Clip(flags), registers(isa.ExecLo, mask))
	}
	if len(flags) > 0 && f.flag == nil || dst.IsVector() && f.value == nil && f.real == nil {
		return nil
	}
	unused := in.Unused
	if dst.IsVector() && f.result.bits == 16 && dst.Part == isa.Whole {
		dst.Part, unused = isa.LowHalf, isa.PadUnused
		if in.KeepsOtherHalf() {
			dst.Part = halfOf(in.OpSel, 3)
		}
	}
	if in.KeepsOtherHalf() {
		unused = isa.PreserveUnused
	}
	o := newVectorOp(in, &f, dst, operands)
	if o != nil {
		o.flags, o.unused = flags, unused
	}
	return o
}

// packedHalf returns the operation that makes the low or the high half of a packed result.
func packedHalf(in *isa.Instruction, name mnemonic, half int) *vectorOp {
	f, ok := functionOf(name, len(in.Src), 0)
	if !ok || f.value == nil && f.real == nil {
		return nil
	}
	selectors, negations := [2]uint8{in.OpSel, in.OpSelHigh}[half], [2]uint8{in.NegLow, in.NegHigh}[half]
	operands, dst := slices.Clone(in.Src), in.Dst[0]
	switch {
	case in.Format != isa.VOP3P:
		selectors = 7 * uint8(half)
	case name.stem == "mov": // Each half of the result comes from a source of its own.
		operands, selectors = operands[half:half+1], in.OpSel>>half
	}
	for i := range operands {
		o := &operands[i]
		o.Neg = negations>>i&1 != 0 && f.result.isFloat()
		high := selectors>>i&1 != 0
		switch {
		case f.result.bits == 16:
			o.Part = halfOf(selectors, i)
		case high && o.Kind == isa.Register:
			o.Reg, o.Count = o.Reg+1, 1
		case high && o.Kind == isa.Integer:
			o.Value, o.Count = o.Value>>32, 1
		case high:
			return nil // Compilers do not ask for the upper word of another constant.
		default:
			o.Count = 1
		}
	}
	if f.result.bits == 16 {
		dst.Part = isa.LowHalf + isa.Part(half)
	} else {
		dst.Reg, dst.Count = dst.Reg+isa.Reg(half), 1
	}
	o := newVectorOp(in, &f, dst, operands)
	if o != nil {
		o.unused = isa.PreserveUnused
	}
	return o
}

// mixedOp is a 32-bit multiply-add whose sources and result may each have 16 bits.
func mixedOp(in *isa.Instruction, name mnemonic) *vectorOp {
	stem, half, _ := strings.Cut(name.stem, "_mix")
	f, ok := functionOf(mnemonic{stem, f32, f32}, len(in.Src), 0)
	if !ok {
		return nil
	}
	operands, dst := slices.Clone(in.Src), in.Dst[0]
	for i := range operands {
		if in.OpSelHigh>>i&1 != 0 {
			f.sources[i], operands[i].Part = f16, halfOf(in.OpSel, i)
		}
	}
	if half != "" {
		wide := f.real
		f.result, f.real = f16, func(a, b, c float64) float64 { return float64(float32(wide(a, b, c))) }
		dst.Part = isa.LowHalf + isa.Part(bit(half == "hi"))
	}
	o := newVectorOp(in, &f, dst, operands)
	if o != nil {
		o.unused = isa.PreserveUnused
	}
	return o
}
