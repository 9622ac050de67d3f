package trap

import "gpudbg/wave"

// The positions here are those of the runtime's trap handlers (trap_handler.s,
// trap_handler_gfx12.s) and of AMD's debugger library (architecture.cpp).

var gfx9, gfx942, gfx12 = gfx9Hardware(), gfx942Hardware(), gfx12Hardware()

var families = []*Family{
	{"gfx900", []wave.Arch{"gfx900", "gfx906"}, gfx9, gfx9Bookkeeping(), OldestVersion},
	{"gfx908", []wave.Arch{"gfx908"}, gfx9, gfx9Bookkeeping(), OldestVersion},
	{"gfx90a", []wave.Arch{"gfx90a"}, gfx9, gfx9Bookkeeping(), OldestVersion},
	{"gfx942", []wave.Arch{"gfx940", "gfx941", "gfx942"}, gfx942, gfx942Bookkeeping(), 0},
	{"gfx950", []wave.Arch{"gfx950"}, gfx942, gfx942Bookkeeping(), 0},
	{"gfx1010", []wave.Arch{"gfx1010", "gfx1011", "gfx1012"}, gfx9, gfx9Bookkeeping(), OldestVersion},
	{"gfx1030", []wave.Arch{"gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"}, gfx9, gfx9Bookkeeping(), 0},
	{"gfx1100", []wave.Arch{"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"}, gfx11Hardware(), gfx9Bookkeeping(), versionParksRDNA},
	{"gfx1200", []wave.Arch{"gfx1200", "gfx1201"}, gfx12, gfx12Bookkeeping(), versionParksRDNA},
	{"gfx1250", []wave.Arch{"gfx1250"}, gfx12, gfx1250Bookkeeping(), 0},
}

func bit(name string, in register, position uint8) field { return field{name, in, position, 1} }

// bits is the field from high down to low, both included.
func bits(name string, in register, high, low uint8) field {
	return field{name, in, low, high - low + 1}
}

// mathCauses are the seven ALU exceptions, which have the same order everywhere.
func mathCauses(flags, enables register, firstEnable uint8) []cause {
	causes := make([]cause, 0, 16)
	for n, name := range [...]string{"invalid", "input_denorm", "float_div0", "overflow", "underflow", "inexact", "int_div0"} {
		causes = append(causes, cause{
			wave.StopFPInvalidOperation << n, bit(name, flags, uint8(n)), bit("trap_on_"+name, enables, firstEnable+uint8(n)),
		})
	}
	return causes
}

func commonStatus() []field {
	return []field{
		bit("priv", status, 5), bit("trap_en", status, 6), bit("execz", status, 9), bit("vccz", status, 10),
		bit("in_workgroup", status, 11), bit("trap", status, 14), bit("valid", status, 16), bit("fatal_halt", status, 23),
		bits("fp_round", mode, 3, 0), bits("fp_denorm", mode, 7, 4),
	}
}

func gfx9Hardware() hardware {
	watch := bit("trap_on_addr_watch", mode, 19)
	return hardware{
		scc: bit("scc", status, 0), halt: bit("halt", status, 13), skipExport: bit("skip_export", status, 18),
		step: bit("debug_en", mode, 11), trapOnWatch: watch,
		causes: append(mathCauses(trapSts, mode, 12),
			// The names mislead: a page fault sets xnack_error, and mem_viol alone is a bad address.
			cause{reason: wave.StopMemoryViolation, flag: bit("xnack_error", trapSts, 28)},
			cause{reason: wave.StopAddressError, flag: bit("mem_viol", trapSts, 8)},
			cause{reason: wave.StopIllegalInstruction, flag: bit("illegal_inst", trapSts, 11)},
			cause{wave.StopWatchpoint, bit("addr_watch0", trapSts, 7), watch},
			cause{wave.StopWatchpoint, bits("addr_watch1_3", trapSts, 14, 12), watch},
		),
		others: append(commonStatus(),
			bit("in_barrier", status, 12), bit("ecc_err", status, 17),
			bit("dx10_clamp", mode, 8), bit("ieee", mode, 9), bit("savectx", trapSts, 10),
		),
	}
}

// withStepFlags adds the causes that tell a step, and a wave's beginning or end.
func withStepFlags(h hardware, in register, stepped, waveBegin uint8) hardware {
	h.causes = append(h.causes,
		cause{reason: wave.StopSingleStep, flag: bit("trap_after_inst", in, stepped)},
		cause{reason: wave.StopTrap, flag: bit("wave_begin", in, waveBegin)},
		cause{reason: wave.StopTrap, flag: bit("wave_end", in, waveBegin+1)},
	)
	return h
}

func gfx942Hardware() hardware { return withStepFlags(gfx9Hardware(), trapSts, 25, 23) }

func gfx11Hardware() hardware { return withStepFlags(gfx9Hardware(), trapSts, 20, 17) }

func gfx12Hardware() hardware {
	watch := bit("trap_on_addr_watch", trapCtrl, 7)
	return withStepFlags(hardware{
		scc: bit("scc", statePriv, 9), halt: bit("halt", statePriv, 14),
		step: bit("trap_after_inst", trapCtrl, 9), trapOnWatch: watch,
		causes: append(mathCauses(excpFlagUser, trapCtrl, 0),
			cause{reason: wave.StopMemoryViolation, flag: bit("xnack_error", excpFlagPriv, 12)},
			cause{reason: wave.StopAddressError, flag: bit("mem_viol", excpFlagPriv, 4)},
			cause{reason: wave.StopIllegalInstruction, flag: bit("illegal_inst", excpFlagPriv, 6)},
			cause{wave.StopWatchpoint, bits("addr_watch", excpFlagPriv, 3, 0), watch},
		),
		others: append(commonStatus(), bit("barrier_complete", statePriv, 2), bit("save_context", excpFlagPriv, 5)),
	}, excpFlagPriv, 11, 8)
}

func gfx9Bookkeeping() bookkeeping {
	return bookkeeping{
		slot: bits("packet_slot", ttmp6, 24, 0), waveInGroup: bits("wave_in_group", ttmp11, 5, 0),
		workgroup: [3]field{bits("workgroup_x", ttmp8, 31, 0), bits("workgroup_y", ttmp9, 31, 0), bits("workgroup_z", ttmp10, 31, 0)},
		stopped:   bit("stopped", ttmp6, 30), wasHalted: bit("was_halted", ttmp6, 29), trapID: bits("trap_id", ttmp6, 28, 25),
		parkedLow: bits("parked_pc_low", ttmp7, 31, 0), parkedHigh: bits("parked_pc_high", ttmp11, 22, 7),
		anonymous: bit("no_identity", ttmp6, 31),
	}
}

func gfx942Bookkeeping() bookkeeping {
	b := gfx9Bookkeeping()
	b.slot = bits("packet_slot", ttmp11, 30, 6)
	b.initialized = bit("initialized", ttmp11, 31)
	return b
}

func gfx12Bookkeeping() bookkeeping {
	b := gfx9Bookkeeping()
	b.slot, b.waveInGroup = bits("packet_slot", ttmp8, 24, 0), bits("wave_in_group", ttmp8, 29, 25)
	b.workgroup = [3]field{bits("workgroup_x", ttmp9, 31, 0), bits("workgroup_y", ttmp7, 15, 0), bits("workgroup_z", ttmp7, 31, 16)}
	b.yzValid, b.initialized = bit("yz_valid", ttmp8, 30), bit("initialized", ttmp8, 31)
	b.parkedLow = bits("parked_pc_low", ttmp10, 31, 0)
	b.anonymous = field{} // that bit of ttmp6 is a saved SCC here
	return b
}

func gfx1250Bookkeeping() bookkeeping {
	b := gfx12Bookkeeping()
	b.trapID = bits("trap_id", ttmp11, 31, 28)
	return b
}
