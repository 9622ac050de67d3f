package interp

import (
	"strings"

	"gpudbg/internal/amd/isa"
)

// scalarOp is an instruction that computes one value for the whole wave.
type scalarOp struct {
	function
	rounding
	operands [3]source
	dst      isa.Operand
	setsSCC  bool
}

func compileScalar(in *isa.Instruction) action {
	name := parseMnemonic(in.Name)
	if strings.HasPrefix(name.stem, "movrel") {
		return compileRelativeMove(in)
	}
	stem, savesExec := strings.CutSuffix(name.stem, "_saveexec")
	stem, writesExec := strings.CutSuffix(stem, "_wrexec")
	name.stem = stem
	f, ok := functionOf(name, len(in.Src), 0)
	if !ok || in.Format == isa.SOPP || in.Format == isa.SMEM {
		return nil
	}
	o := &scalarOp{function: f, rounding: roundingOf(in, &f), setsSCC: in.Writes().Has(isa.SCC)}
	operands := append([]isa.Operand{}, in.Src...)
	if len(in.Dst) > 0 {
		o.dst = in.Dst[0]
	}
	if in.Format == isa.SOPK {
		immediate := number{name.source.class, 16}.extend(uint64(in.Immediate))
		operands = append(operands, isa.Operand{Kind: isa.Integer, Count: 1, Value: immediate})
	}
	if f.accumulates {
		operands = append(operands, o.dst)
	}
	exec := registers(isa.ExecLo, int(o.dst.Count))
	switch {
	case savesExec || writesExec:
		operands = append(operands, exec)
	case in.Reads().Has(isa.SCC) && len(operands) == 2 && (f.sources[2].class == laneBit || stem == "cselect" || strings.HasPrefix(stem, "cmov")):
		operands, f.sources[2] = append(operands, registers(isa.SCC, 1)), u32
	}
	for i, operand := range operands {
		if operand.IsVector() {
			return nil
		}
		o.operands[i] = newSource(operand, f.sources[i])
	}
	if !savesExec && !writesExec {
		return o.run
	}
	saved := o.dst
	o.dst = exec
	return func(m *Machine, w *Wave) Outcome {
		kept := w.read(exec)
		if o.run(m, w); writesExec {
			kept = w.read(exec)
		}
		w.write(saved, kept)
		return Executed
	}
}

func (o *scalarOp) run(m *Machine, w *Wave) Outcome {
	var values, unknown [3]uint64
	var v word
	for i := range o.operands {
		if s := &o.operands[i]; s.Kind != isa.Absent {
			operand := s.scalar(w, s.flushed(w.Mode, o.flushes))
			values[i], unknown[i] = operand.bits, operand.unknown
			v.approximate = v.approximate || operand.approximate
		}
	}
	anyUnknown := unknown[0]|unknown[1]|unknown[2] != 0
	if o.real != nil {
		v.bits = fromReal(o.real(toReal(values[0]), toReal(values[1]), toReal(values[2])))
	} else if o.value != nil {
		v.bits = o.value(values[0], values[1], values[2])
	}
	if anyUnknown {
		v.unknown = ^uint64(0)
		if o.value != nil {
			v.unknown = o.unknownBits(values, unknown)
		}
	}
	if o.result.isFloat() {
		vague := o.narrow(m, w, &v.bits)
		v.approximate = v.approximate || vague
		if active, _ := w.Exec(); m.Raise != nil && !anyUnknown && o.raises() {
			o.raise(m, active, values, v.bits)
		}
	}
	v.bits, v.unknown = v.bits&ones(o.result.bits), v.unknown&ones(o.result.bits)
	w.write(o.dst, v)
	switch {
	case !o.setsSCC:
	case o.flag == nil:
		w.write(registers(isa.SCC, 1), v.nonzero())
	default:
		w.write(registers(isa.SCC, 1), word{bit(o.flag(values[0], values[1], values[2])), bit(anyUnknown), v.approximate})
	}
	return Executed
}
