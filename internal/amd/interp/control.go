package interp

import (
	"slices"
	"strings"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

func compileFlow(in *isa.Instruction) action {
	switch in.Flow {
	case isa.End:
		return always(Ended)
	case isa.Trap:
		return always(Trapped)
	case isa.Halt:
		return always(Halted)
	case isa.Barrier:
		return always(AtBarrier)
	case isa.Illegal:
		return always(Illegal)
	case isa.BarrierSignal:
		writes := in.Writes()
		return func(_ *Machine, w *Wave) Outcome { w.Forget(writes); return Signalled }
	case isa.Branch:
		return compileBranch(in)
	default:
		return compileJump(in)
	}
}

func compileJump(in *isa.Instruction) action {
	distance, direct := in.BranchTarget(-wave.Address(in.Size))
	if !direct && in.Name != "s_setpc_b64" && in.Name != "s_swappc_b64" {
		return always(UnknownBranch)
	}
	return func(_ *Machine, w *Wave) Outcome {
		target := word{bits: uint64(w.PC + distance)}
		if !direct {
			target = w.read(in.Src[0])
		}
		if target.unknown != 0 {
			return UnknownBranch
		}
		if in.Flow == isa.Call {
			w.write(in.Dst[0], word{bits: uint64(w.PC)})
		}
		w.PC, w.ApproximatePath = wave.Address(target.bits), w.ApproximatePath || target.approximate
		return Executed
	}
}

func compileBranch(in *isa.Instruction) action {
	var tested isa.Operand
	condition := strings.TrimPrefix(in.Name, "s_cbranch_")
	switch condition {
	case "scc0", "scc1":
		tested = registers(isa.SCC, 1)
	case "vccz", "vccnz":
		tested = registers(isa.VCCLo, in.Target.MaskWords())
	case "execz", "execnz":
		tested = registers(isa.ExecLo, in.Target.MaskWords())
	default:
		return always(UnknownBranch)
	}
	takenOn := bit(condition == "scc1" || strings.HasSuffix(condition, "nz"))
	distance, _ := in.BranchTarget(-wave.Address(in.Size))
	return func(_ *Machine, w *Wave) Outcome {
		v := w.read(tested).nonzero()
		if v.unknown != 0 {
			return UnknownBranch
		}
		if v.bits == takenOn {
			w.PC += distance
		}
		w.ApproximatePath = w.ApproximatePath || v.approximate
		return Executed
	}
}

// compileSystem handles the instructions that compute nothing: waits, hints, caches, the mode and the clock.
func compileSystem(in *isa.Instruction) action {
	name := in.Name
	const realTimeMessage = 0x83
	switch {
	case in.Wait().Counters != 0:
		return always(Waited)
	case strings.HasPrefix(name, "s_sleep"):
		return always(Slept)
	case name == "s_getpc_b64":
		return func(_ *Machine, w *Wave) Outcome {
			pc := uint64(w.PC)
			if w.Target.Generation() >= isa.GFX12 {
				pc &= ones(48) // Its compilers extend the sign themselves.
			}
			w.write(in.Dst[0], word{bits: pc})
			return Executed
		}
	case name == "s_memtime", name == "s_memrealtime", strings.HasPrefix(name, "s_sendmsg_rtn") && in.Src[0].Value == realTimeMessage:
		return func(m *Machine, w *Wave) Outcome {
			if m.Clock == nil {
				w.write(in.Dst[0], unknownWord)
				return Unsupported
			}
			w.write(in.Dst[0], word{bits: m.Clock()})
			return Executed
		}
	case strings.HasPrefix(name, "s_set_gpr_idx"):
		return compileIndexingControl(in)
	case name == "s_round_mode":
		return setMode(0, 4, isa.Operand{Kind: isa.Literal, Count: 1, Value: uint64(in.Immediate)})
	case name == "s_denorm_mode":
		return setMode(modeDenormalShift, 4, isa.Operand{Kind: isa.Literal, Count: 1, Value: uint64(in.Immediate)})
	case strings.HasPrefix(name, "s_setreg"), name == "s_getreg_b32":
		return compileHardwareRegister(in)
	case hasNoEffect(in):
		return always(Executed)
	}
	return nil
}

func hasNoEffect(in *isa.Instruction) bool {
	if len(in.Dst) > 0 {
		return false
	}
	return slices.ContainsFunc([]string{
		"nop", "s_wait", "s_delay", "s_clause", "prio", "prefetch", "cache", "_inv", "_wb", "s_sendmsg",
		"s_ttrace", "perflevel", "s_version", "s_wakeup", "s_sethalt", "s_atc_probe", "v_pipeflush", "v_clrexcp",
	}, func(part string) bool { return strings.Contains(in.Name, part) })
}

func setMode(offset, size uint8, from isa.Operand) action {
	mask := uint32(ones(size) << offset)
	return func(_ *Machine, w *Wave) Outcome {
		v := w.read(from)
		if uint32(v.unknown<<offset)&mask != 0 {
			w.modeUnknown = true
		} else {
			w.Mode = w.Mode&^mask | uint32(v.bits<<offset)&mask
		}
		return Executed
	}
}

// The numbers of the hardware registers that are modelled.
const (
	modeRegister      = 1
	aperturesRegister = 15
)

func compileHardwareRegister(in *isa.Instruction) action {
	register, offset, size := in.Immediate&63, uint8(in.Immediate>>6&31), uint8(in.Immediate>>11)+1
	switch {
	case len(in.Dst) == 0 && register == modeRegister:
		return setMode(offset, size, in.Src[0])
	case len(in.Dst) == 0:
		return always(Executed) // No other register changes what is modelled; scratch is addressed by offset.
	case register != modeRegister && (register != aperturesRegister || in.Target.Generation() >= isa.GFX12):
		return nil
	}
	return func(_ *Machine, w *Wave) Outcome {
		v := word{bits: uint64(w.Mode), unknown: ^uint64(0x3ff) | -bit(w.modeUnknown)}
		if w.zeroed {
			v.unknown = 0
		}
		if register == aperturesRegister {
			v = word{bits: uint64(w.LocalBase.Value>>48<<16 | w.PrivateBase.Value>>48), unknown: -bit(!w.LocalBase.Known || !w.PrivateBase.Known)}
		}
		w.write(in.Dst[0], word{bits: v.bits >> offset & ones(size), unknown: v.unknown >> offset & ones(size)})
		return Executed
	}
}
