package isa

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// String returns the instruction with its operands, much as LLVM prints it.
// It leaves out cache policies and other hints.
func (in *Instruction) String() string {
	var operands []string
	for _, list := range [][]Operand{in.Dst, in.Src} {
		for _, o := range list {
			operands = append(operands, in.operandText(o))
		}
	}
	if a := in.Access; a != nil && len(in.Dst) > 0 && in.Format != Image && a.Data.Kind == Register && !slices.Contains(in.Src, a.Data) {
		operands[0] = in.operandText(a.Data) // One field names both, and the result may be the shorter.
	}
	if immediate := in.immediateText(); immediate != "" {
		operands = append(operands, immediate)
	}
	words := []string{in.Name}
	if len(operands) > 0 {
		words = append(words, strings.Join(operands, ", "))
	}
	words = append(append(words, in.accessWords()...), in.modifierWords()...)
	if in.Second != nil {
		words = append(words, "::", in.Second.String())
	}
	return strings.Join(words, " ")
}

func (in *Instruction) operandText(o Operand) string {
	if o.Kind == Literal && in.Format != VOP3P && in.Format.IsVectorALU() && strings.HasSuffix(in.Name, "16") && !containsAny(in.Name, "32", "pk", "dot", "ak_", "mk_") {
		o.Value = uint64(uint16(o.Value)) // A 16-bit operation ignores the rest.
	}
	text := o.String()
	if in.Target.Generation() == GFX9 && o.Kind == Register && o.Reg >= FlatScratchLo && o.Reg < VCCLo && o.Count <= 2 {
		text = [...]string{"flat_scratch", "xnack_mask"}[(o.Reg-FlatScratchLo)/2]
		if o.Count == 1 {
			text += [...]string{"_lo", "_hi"}[o.Reg%2]
		}
	}
	if !in.SDWA && o.Part != Whole {
		text += [...]string{".l", ".h"}[o.Part-LowHalf]
	}
	if o.SignExtend {
		text = "sext(" + text + ")"
	}
	if o.Abs {
		text = "|" + text + "|"
	}
	switch {
	case o.Neg && o.Kind != Register && !o.Abs:
		return "neg(" + text + ")"
	case o.Neg:
		return "-" + text
	}
	return text
}

// String returns the operand without its modifiers, such as "v[2:3]", "0.5" or "off".
func (o Operand) String() string {
	switch o.Kind {
	case Register:
		return o.registerText()
	case Integer:
		return strconv.FormatInt(int64(o.Value), 10)
	case Float:
		if o.Value == inverseTwoPi && o.Count == 2 {
			return "0.15915494309189532"
		} else if o.Value == inverseTwoPi {
			return "0.15915494"
		}
		return strconv.FormatFloat(math.Float64frombits(o.Value), 'f', 1, 64)
	case Literal:
		return "0x" + strconv.FormatUint(o.Value, 16)
	case Null:
		return "null"
	case Special:
		return specialNames[SpecialSource(o.Value)]
	default:
		return "off"
	}
}

func (o Operand) registerText() string {
	first := o.Reg.String()
	if o.Count == 1 {
		return first
	}
	file := strings.TrimRight(first, "0123456789")
	number, err := strconv.Atoi(first[len(file):])
	if err != nil {
		return strings.TrimSuffix(first, "_lo")
	}
	return file + "[" + strconv.Itoa(number) + ":" + strconv.Itoa(number+int(o.Count)-1) + "]"
}

// specialNames is empty for a code that is no special source.
var specialNames = [256]string{
	SharedBase:   "src_shared_base",
	SharedLimit:  "src_shared_limit",
	PrivateBase:  "src_private_base",
	PrivateLimit: "src_private_limit",
	exitingWave:  "src_pops_exiting_wave_id",
	VCCIsZero:    "src_vccz",
	ExecIsZero:   "src_execz",
	SCCValue:     "src_scc",
	ldsDirect:    "src_lds_direct",
}

const exitingWave, ldsDirect = 239, 254

func (in *Instruction) immediateText() string {
	_, branches := in.BranchTarget(0)
	switch {
	case in.Format != SOPP && in.Format != SOPK:
		return ""
	case in.Name == "s_waitcnt" && in.Target.Generation() < GFX12:
		return in.Wait().String()
	case branches:
		return strconv.Itoa(int(int16(in.Immediate)))
	case in.Immediate == 0 && (in.Flow == End || in.Flow == Barrier || in.Flow == Illegal):
		return ""
	case in.Immediate < 10:
		return strconv.Itoa(int(in.Immediate))
	}
	return fmt.Sprintf("%#x", in.Immediate)
}

// String returns the counters as the assembler names them, such as "vmcnt(0) lgkmcnt(1)".
func (w Wait) String() string {
	names := [NumCounters]string{"vmcnt", "vscnt", "lgkmcnt", "dscnt", "kmcnt", "expcnt", "samplecnt", "bvhcnt"}
	var words []string
	for _, c := range []Counter{LoadCounter, StoreCounter, ExportCounter, LGKMCounter, DSCounter, KMCounter, SampleCounter, BVHCounter} {
		if limit, ok := w.For(c); ok {
			words = append(words, fmt.Sprintf("%s(%d)", names[c], limit))
		}
	}
	return strings.Join(words, " ")
}

// phrase collects the words that follow the operands.
type phrase []string

func (p *phrase) add(condition bool, word string) {
	if condition {
		*p = append(*p, word)
	}
}

func (p *phrase) number(name string, n int) {
	if n != 0 {
		*p = append(*p, name+":"+strconv.Itoa(n))
	}
}

// flags adds a list of bits, unless they have their usual value.
func (p *phrase) flags(name string, set, usual uint8, count int) {
	if (set^usual)&(1<<count-1) == 0 {
		return
	}
	digits := make([]string, count)
	for i := range digits {
		digits[i] = strconv.Itoa(int(set >> i & 1))
	}
	*p = append(*p, name+":["+strings.Join(digits, ",")+"]")
}

func (in *Instruction) accessWords() []string {
	var p phrase
	a := in.Access
	switch {
	case a != nil && a.Pair:
		unit := a.Size
		if containsAny(in.Name, "st64", "stride64") {
			unit *= 64
		}
		p.number("offset0", int(a.Offset)/unit)
		p.number("offset1", int(a.Offset2)/unit)
	case a != nil:
		p.add(a.HasIndex, "idxen")
		p.add(a.HasOffset, "offen")
		p.number("offset", int(a.Offset))
		p.add(a.ToLDS && !strings.Contains(in.Name, "_lds_"), "lds")
	case in.Format == DS:
		p.number("offset", int(in.Immediate))
	}
	return p
}

func (in *Instruction) modifierWords() []string {
	var p phrase
	switch {
	case in.Format == VOP3P && !in.isMatrix():
		usual := uint8(7)
		if in.isMixed() {
			usual = 0
		}
		p.flags("op_sel", in.OpSel, 0, len(in.Src))
		p.flags("op_sel_hi", in.OpSelHigh, usual, len(in.Src))
		p.flags("neg_lo", in.NegLow, 0, len(in.Src))
		p.flags("neg_hi", in.NegHigh, 0, len(in.Src))
	case in.Format == VOP3 && hasAnyPrefix(in.Name, "v_permlane16", "v_permlanex16") && in.Target.Generation() > GFX9:
		p.flags("op_sel", in.OpSel, 0, 2) // These bits say what inactive and missing lanes give.
	case in.Format == VOP3 && in.Name != "v_cndmask_b16":
		sources := len(in.Src)
		if strings.HasPrefix(in.Name, "v_cvt_sr_") && strings.HasSuffix(in.Name, "8_f32") && in.Target.Generation() == GFX9 {
			sources = 3 // The third bit helps to choose the result's byte.
		} else if in.Name == "v_fmac_f16" {
			sources = 3 // The result is the third.
		}
		p.flags("op_sel", in.OpSel&7&(1<<sources-1)|in.OpSel>>3<<sources, 0, sources+1)
	}
	p.number("bitop3", int(in.Table))
	p.add(in.Clamp, "clamp")
	p.add(in.OutputScale != 0, [...]string{"", "mul:2", "mul:4", "div:2"}[in.OutputScale])
	if in.SDWA {
		parts := [...]string{"DWORD", "BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1"}
		if in.Format != VOPC && !containsAny(in.Name, "_f32_fp8", "_f32_bf8") {
			p = append(p, "dst_sel:"+parts[in.Dst[0].Part], "dst_unused:UNUSED_"+[...]string{"PAD", "SEXT", "PRESERVE", "PAD"}[in.Unused])
		}
		for i, o := range in.Src[:min(len(in.Src), 2)] {
			p = append(p, fmt.Sprintf("src%d_sel:%s", i, parts[o.Part]))
		}
	}
	if in.DPP != nil {
		p = append(p, in.DPP.String())
	}
	return p
}

// The patterns of DPP. Those that take a count or a lane add it to the pattern.
const (
	RowShiftLeft    = 0x100
	RowShiftRight   = 0x110
	RowRotateRight  = 0x120
	WaveShiftLeft   = 0x130
	WaveRotateLeft  = 0x134
	WaveShiftRight  = 0x138
	WaveRotateRight = 0x13c
	RowMirror       = 0x140
	RowHalfMirror   = 0x141
	RowBroadcast15  = 0x142
	RowBroadcast31  = 0x143
	RowShare        = 0x150
	RowXOR          = 0x160
)

func (d *DPP) String() string {
	lanes := func(count, width int) string {
		digits := make([]string, count)
		for i := range digits {
			digits[i] = strconv.Itoa(int(d.Control >> (i * width) & (1<<width - 1)))
		}
		return "[" + strings.Join(digits, ",") + "]"
	}
	var p phrase
	if d.Eight {
		p.add(true, "dpp8:"+lanes(8, 3))
	} else {
		counted := map[uint32]string{RowShiftLeft: "row_shl", RowShiftRight: "row_shr", RowRotateRight: "row_ror", RowShare: "row_share", RowXOR: "row_xmask"}[d.Control&^15]
		fixed := map[uint32]string{
			WaveShiftLeft: "wave_shl:1", WaveRotateLeft: "wave_rol:1", WaveShiftRight: "wave_shr:1", WaveRotateRight: "wave_ror:1",
			RowMirror: "row_mirror", RowHalfMirror: "row_half_mirror", RowBroadcast15: "row_bcast:15", RowBroadcast31: "row_bcast:31",
		}[d.Control]
		p.add(d.Control < RowShiftLeft, "quad_perm:"+lanes(4, 2))
		p.add(counted != "", fmt.Sprintf("%s:%d", counted, d.Control&15))
		p.add(fixed != "", fixed)
		p.add(true, fmt.Sprintf("row_mask:%#x bank_mask:%#x", d.RowMask, d.BankMask))
		p.add(d.BoundControl, "bound_ctrl:1")
	}
	p.add(d.FetchInactive, "fi:1")
	return strings.Join(p, " ")
}
