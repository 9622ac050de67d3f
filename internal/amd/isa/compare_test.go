package isa_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/llvm"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

var (
	encodingSuffix = regexp.MustCompile(`(_e32|_e64)?(_dpp|_sdwa)?$`)
	comment        = regexp.MustCompile(`\s*(/\*.*?\*/|;.*)`)
	hint           = regexp.MustCompile(`^(gds|sc[01]|nt|[gsd]lc|scc|nv|lds)?$`)
	scalarRegister = regexp.MustCompile(`^(s[0-9[]|vcc|exec|ttmp|m0|null|flat_scratch|xnack_mask)`)
)

// meaningful are the modifiers that bear on a result or an address. The others are hints.
var meaningful = []string{
	"offset", "offset0", "offset1", "offen", "idxen", "lds", "clamp", "mul", "div", "op_sel", "op_sel_hi", "neg_lo", "neg_hi", "bitop3",
	"dst_sel", "dst_unused", "src0_sel", "src1_sel", "quad_perm", "dpp8", "row_shl", "row_shr", "row_ror", "row_share", "row_xmask",
	"wave_shl", "wave_shr", "wave_rol", "wave_ror", "row_mirror", "row_half_mirror", "row_bcast", "row_mask", "bank_mask", "bound_ctrl", "fi",
}

// essence reduces an instruction's text, LLVM's or ours, to what both must agree on.
func essence(in *isa.Instruction, text string) string {
	if first, second, dual := strings.Cut(text, " :: "); dual {
		return essence(in, first) + " :: " + essence(in, second)
	}
	name, rest, _ := strings.Cut(comment.ReplaceAllString(text, ""), " ")
	name = encodingSuffix.ReplaceAllString(name, "")
	_, branches := in.BranchTarget(0)
	switch {
	case in.Format == isa.Graphics || in.Name == "image_unnamed":
		return ""
	case in.Format == isa.Image, name == "s_set_gpr_idx_on", strings.HasPrefix(name, "s_sendmsg_rtn"),
		in.Name == "s_waitcnt" && (in.Wait().Counters == 0 || in.Target.Generation() == isa.GFX12):
		return name
	case in.Name == "s_waitcnt":
		return text
	}
	operands := strings.Split(rest, ", ")
	words := strings.Fields(operands[len(operands)-1])
	operands = append(operands[:len(operands)-1], words[:min(len(words), 1)]...)
	var kept, modifiers []string
	for _, word := range words {
		key, value, _ := strings.Cut(strings.Replace(word, "row_newbcast", "row_share", 1), ":")
		if slices.Contains(meaningful, key) && number(value, 32) != "0" && in.Name != "ds_swizzle_b32" && !strings.Contains(name, "mfma") {
			modifiers = append(modifiers, key+":"+number(value, 32))
		}
	}
	for _, operand := range operands {
		switch {
		case strings.Contains(operand, ":") && !strings.Contains(operand, "[") || strings.HasPrefix(operand, "format:") || hint.MatchString(operand):
		case scalarRegister.MatchString(operand) && (in.Format != isa.SMEM || operand != "null"):
			kept = append(kept, operand)
		case in.Format == isa.SMEM:
			if offset := number(operand, 32); offset != "0" && operand != "null" && in.Access != nil {
				modifiers = append(modifiers, "offset:"+offset)
			}
		case branches:
			kept = append(kept, number(operand, 16))
		case in.Format != isa.SOPP && in.Format != isa.SOPK:
			kept = append(kept, number(operand, 32))
		}
	}
	if in.Format == isa.SMEM && in.Access == nil {
		modifiers = nil
	}
	slices.Sort(modifiers)
	return name + " " + strings.Join(kept, ", ") + " " + strings.Join(modifiers, " ")
}

// number writes an integer in one way, and leaves other text alone.
func number(text string, bits int) string {
	if inner, ok := strings.CutPrefix(text, "lit("); ok {
		text = strings.TrimSuffix(inner, ")")
	}
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return strconv.FormatInt(n&(1<<bits-1), 10)
	}
	return text
}

// tally counts the instructions that were compared.
type tally struct {
	all, memory, differing int
	reported               map[string]bool
	// skip is set for random code. It chooses lines of LLVM's that are not to be compared;
	// of the others only memory instructions must agree in more than length and name.
	skip func(text string) bool
}

func (c tally) String() string {
	return fmt.Sprintf("%d instructions, %d of them memory accesses: %d differ", c.all, c.memory, c.differing)
}

// compareWithLLVM checks the length and the text of each instruction that LLVM finds in code.
func compareWithLLVM(t *testing.T, arch wave.Arch, lanes int, code []byte, count *tally) {
	t.Helper()
	target, err := isa.Lookup(arch, lanes)
	if err != nil {
		t.Fatal(err)
	}
	lines, err := llvm.DisassembleWith(t.Context(), testenv.Tool(t, "llvm-objdump"), machine.Code{Arch: arch, Lanes: lanes, Range: wave.RangeOf(0, uint64(len(code)))}, code)
	if err != nil && count.skip != nil && strings.Contains(err.Error(), "signal") {
		t.Logf("%s: LLVM crashed on %d bytes", arch, len(code))
		return
	} else if err != nil {
		t.Fatal(err)
	}
	if count.reported == nil {
		count.reported = map[string]bool{}
	}
	reported := count.reported
	for _, line := range lines {
		if count.skip != nil && count.skip(line.Text) {
			continue
		}
		in, err := target.Decode(code[line.Address:])
		count.all++
		var problem string
		switch {
		case strings.HasPrefix(line.Text, ".long"):
			if err == nil {
				problem = "accepted as " + in.String()
			}
		case count.skip != nil && err != nil && target.Generation() == isa.GFX9 && strings.Contains(line.Text, "0x"):
			// LLVM allows a literal where gfx9 has no room for one.
		case count.skip != nil && target.Generation() > isa.GFX9 && code[line.Address+3] == 0xd3 && strings.Contains(line.Text, "_mix"):
			// LLVM tries gfx9's encoding of these on later GPUs too.
		case err != nil:
			problem = err.Error()
		case in.Size != len(line.Bytes):
			problem = fmt.Sprintf("%d bytes, want %d", in.Size, len(line.Bytes))
		case count.skip != nil && (in.Access == nil || in.Format == isa.Image) && strings.HasPrefix(line.Text, in.Name):
		case !sameText(in, line.Text):
			problem = "got " + in.String()
		case in.Access != nil:
			count.memory++
		}
		if name, _, _ := strings.Cut(line.Text, " "); problem != "" {
			if count.differing++; !reported[name] {
				t.Errorf("%s % x: %s: %s", arch, code[line.Address:][:len(line.Bytes)], line.Text, problem)
			}
			reported[name] = true
		}
	}
}

var half = regexp.MustCompile(`\bv(\d+)\.([lh])`)

func sameText(in *isa.Instruction, want string) bool {
	got := in.String()
	if got == want {
		return true
	}
	if !half.MatchString(want) {
		// Where LLVM does not name halves of registers, it shows the encoded number.
		got = half.ReplaceAllStringFunc(got, func(s string) string {
			n, _ := strconv.Atoi(s[1 : len(s)-2])
			if strings.HasSuffix(s, "h") && in.Format != isa.VOP3 {
				n += 128
			}
			return "v" + strconv.Itoa(n)
		})
	}
	return essence(in, got) == essence(in, want)
}
