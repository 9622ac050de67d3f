package isa

import "strings"

func (in *Instruction) findEffects() {
	if in.Second != nil {
		in.Second.findEffects()
	}
	in.reads, in.writes = in.findReads(), in.findWrites()
}

// Reads returns every register whose value the instruction may use, those that
// its text does not show included. Image instructions name only part of their
// address, and gfx9's register indexing mode is not seen here.
func (in *Instruction) Reads() RegSet { return in.reads }

func (in *Instruction) findReads() RegSet {
	var set RegSet
	for _, o := range in.Src {
		set = set.Union(o.Regs())
		if o.Kind == Special {
			in.addSpecial(&set, SpecialSource(o.Value))
		}
	}
	if in.ReadsDst() {
		set = set.Union(in.Dst[0].Regs())
	}
	if in.Access != nil {
		set = set.Union(in.Access.Data.Regs())
	}
	name, mask := in.Name, in.Target.MaskWords()
	if !in.Format.IsScalar() && !hasAnyPrefix(name, "v_readlane", "v_writelane") || containsAny(name, "exec") {
		set.Add(ExecLo, mask)
	}
	if hasAnyPrefix(name, "s_cbranch_vcc", "v_div_fmas", "v_dual_cndmask") {
		set.Add(VCCLo, mask)
	}
	if hasAnyPrefix(name, "s_cbranch_scc", "s_cselect", "s_cmov", "s_addc", "s_subb", "s_add_co_ci", "s_sub_co_ci") {
		set.Add(SCC, 1)
	}
	if containsAny(name, "movrel", "swaprel", "s_sendmsg", "gpr_idx", "addtid", "ds_gws", "ds_append", "ds_consume") ||
		in.Access != nil && in.Access.ToLDS {
		set.Add(M0, 1)
	}
	if containsAny(name, "movrels", "swaprel") {
		addOnward(&set, in.Src[0])
	}
	if in.Target.Generation() == GFX9 && (in.Format == Flat || in.Format == Scratch) && !in.Target.HasArchitectedScratch() {
		set.Add(FlatScratchLo, 2)
	}
	if in.Second != nil {
		set = set.Union(in.Second.Reads())
	}
	return set
}

func (in *Instruction) addSpecial(set *RegSet, source SpecialSource) {
	switch source {
	case VCCIsZero:
		set.Add(VCCLo, in.Target.MaskWords())
	case ExecIsZero:
		set.Add(ExecLo, in.Target.MaskWords())
	case SCCValue:
		set.Add(SCC, 1)
	default:
	}
}

// addOnward adds the registers that an index could reach from o.
func addOnward(set *RegSet, o Operand) {
	switch {
	case o.IsVector():
		set.Add(o.Reg, int(A0)-int(o.Reg))
	case o.Kind == Register:
		set.Add(o.Reg, max(int(VCCLo)-int(o.Reg), 0))
	}
}

// ReadsDst reports whether the new value of Dst[0] depends on the old, in the
// lanes that execute: an accumulator, or a write of part of the register.
func (in *Instruction) ReadsDst() bool {
	if len(in.Dst) == 0 {
		return false
	}
	name := in.Name
	switch {
	case in.Format.IsScalar():
		return hasAnyPrefix(name, "s_cmov", "s_bitset", "s_addk", "s_mulk", "s_fmac", "s_subvector")
	case !in.Format.IsVectorALU():
		return strings.Contains(name, "_d16")
	case !in.Dst[0].IsVector():
		return false
	case in.SDWA && in.Dst[0].Part != Whole:
		return in.Unused == PreserveUnused
	case in.DPP != nil && (!in.DPP.BoundControl || in.DPP.RowMask&in.DPP.BankMask != 15):
		return true
	}
	return in.KeepsOtherHalf() || containsAny(name, "mac_", "c_f32_", "c_i32_", "swap", "permlane", "writelane",
		"pkaccum", "mixlo", "mixhi", "_fp8_f", "_bf8_f", "_fp4_", "cvt_sr_", "cvt_scalef32_f16")
}

// KeepsOtherHalf reports whether the result has 16 bits and leaves the rest of
// its register alone. On gfx9 most 16-bit instructions clear the high half.
func (in *Instruction) KeepsOtherHalf() bool {
	if len(in.Dst) == 0 || !in.Dst[0].IsVector() || in.SDWA || in.Format < VOP1 || in.Format > VOP3 {
		return false
	}
	if in.Dst[0].Part != Whole {
		return true
	}
	if !in.hasHalfResult() {
		return false
	}
	// The instructions that gfx9 added have three sources and can select halves.
	return in.Target.Generation() > GFX9 || strings.HasPrefix(in.Name, "v_mad_") && !strings.Contains(in.Name, "legacy") ||
		hasAnyPrefix(in.Name, "v_fma_f16", "v_div_fixup_f16", "v_min3", "v_max3", "v_med3", "v_add_i16", "v_sub_i16", "v_bitop3")
}

// hasHalfResult goes by the first type in the mnemonic, which is the result's.
func (in *Instruction) hasHalfResult() bool {
	if containsAny(in.Name, "_pk", "v_sad") {
		return false
	}
	for word := range strings.SplitSeq(in.Name, "_") {
		switch word {
		case "f16", "bf16", "i16", "u16", "b16":
			return true
		case "f32", "i32", "u32", "b32", "f64", "i64", "u64", "b64":
			return false
		}
	}
	return false
}

// Writes returns every register that the instruction may change, those that its
// text does not show included. While gfx9's register indexing is on
// (s_set_gpr_idx_on), a vector result may land in a higher register.
func (in *Instruction) Writes() RegSet { return in.writes }

func (in *Instruction) findWrites() RegSet {
	var set RegSet
	for _, o := range in.Dst {
		set = set.Union(o.Regs())
	}
	name := in.Name
	switch {
	case strings.HasPrefix(name, "v_cmpx"), strings.HasPrefix(name, "s_subvector"), strings.HasSuffix(name, "_fork"), name == "s_cbranch_join":
		set.Add(ExecLo, in.Target.MaskWords())
	case containsAny(name, "saveexec", "wrexec"):
		set.Add(ExecLo, int(in.Dst[0].Count))
	case containsAny(name, "movreld", "movrelsd", "swaprel"):
		addOnward(&set, in.Dst[0])
	case strings.HasPrefix(name, "s_set_gpr_idx") && name != "s_set_gpr_idx_off":
		set.Add(M0, 1)
	}
	switch {
	case name == "v_swaprel_b32":
		addOnward(&set, in.Src[0])
	case in.Format.IsVectorALU() && strings.Contains(name, "swap"), strings.HasPrefix(name, "ds_bvh_stack"):
		set = set.Union(in.Src[0].Regs())
	case in.writesSCC():
		set.Add(SCC, 1)
	}
	if in.Second != nil {
		set = set.Union(in.Second.Writes())
	}
	return set
}

func (in *Instruction) writesSCC() bool {
	name := in.Name
	switch in.Format {
	case SOPC:
		return hasAnyPrefix(name, "s_cmp", "s_bitcmp")
	case SOPK:
		return hasAnyPrefix(name, "s_cmpk", "s_addk")
	case SOP1:
		return hasAnyPrefix(name, "s_not", "s_wqm", "s_bcnt", "s_quadmask", "s_abs", "s_alloc_vgpr") || containsAny(name, "exec", "isfirst")
	case SOP2:
		return !hasAnyPrefix(name, "s_mul", "s_cselect", "s_bfm", "s_pack", "s_cbranch", "s_rfe") && !containsAny(name, "_f16", "_f32", "_nc_")
	case SOPP:
		return name == "s_barrier_leave"
	default:
		return false
	}
}
