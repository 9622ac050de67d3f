package isa_test

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// The compiler's last intermediate form lists, for each instruction, the registers
// that it defines and uses, implied ones included. That is a witness to Reads and
// Writes which owes nothing to the disassembler's text.

var (
	machineInstruction = regexp.MustCompile(`^ {4,}(?:(.*) = )?(?:[a-z-]+ )*([A-Z][A-Za-z0-9_]+)(.*?)(?: ::.*)?$`)
	numberedRegister   = regexp.MustCompile(`(sgpr|vgpr|agpr|ttmp)(\d+)`)
	// These become no machine code.
	noCode = regexp.MustCompile(`^(KILL|IMPLICIT_DEF|BUNDLE|CFI_INSTRUCTION|WAVE_BARRIER|SI_MASKED_UNREACHABLE)$`)
)

// compilerEffects is what the compiler says of one instruction.
type compilerEffects struct {
	text          string
	reads, writes isa.RegSet
}

// addOperand adds an operand such as "implicit-def dead $scc". Of implied registers it takes
// only the special ones: the numbered ones are there to keep larger values alive.
func addOperand(set *isa.RegSet, operand string, maskWords int) {
	_, name, isRegister := strings.Cut(operand, "$")
	if !isRegister {
		return
	}
	if !strings.Contains(operand, "implicit") {
		name = strings.NewReplacer("flat_scr_lo", "sgpr102", "flat_scr_hi", "sgpr103").Replace(name)
		for _, m := range numberedRegister.FindAllStringSubmatch(name, -1) {
			n, _ := strconv.Atoi(m[2])
			set.Add(map[string]isa.Reg{"sgpr": isa.S0, "vgpr": isa.V0, "agpr": isa.A0, "ttmp": isa.TTMP0}[m[1]]+isa.Reg(n), 1)
		}
	}
	for _, r := range []isa.Reg{isa.SCC, isa.M0, isa.VCCLo, isa.VCCHi, isa.ExecLo, isa.ExecHi} {
		if name == r.String() {
			set.Add(r, 1)
		} else if name+"_lo" == r.String() {
			set.Add(r, maskWords)
		}
	}
}

// parseEffects returns the instructions of each function.
func parseEffects(text string, maskWords int) [][]compilerEffects {
	var functions [][]compilerEffects
	for _, function := range strings.Split(text, "\nbody: ")[1:] {
		var list []compilerEffects
		function, _, _ = strings.Cut(function, "\n...")
		for line := range strings.SplitSeq(function, "\n") {
			m := machineInstruction.FindStringSubmatch(line)
			if m == nil || noCode.MatchString(m[2]) {
				continue
			}
			e := compilerEffects{text: strings.TrimSpace(line)}
			for operand := range strings.SplitSeq(m[1], ",") {
				addOperand(&e.writes, operand, maskWords)
			}
			for operand := range strings.SplitSeq(m[3], ",") {
				if strings.Contains(operand, "implicit-def") {
					addOperand(&e.writes, operand, maskWords)
				} else if !strings.Contains(operand, "undef") {
					addOperand(&e.reads, operand, maskWords)
				}
			}
			list = append(list, e)
		}
		functions = append(functions, list)
	}
	return functions
}

func TestEffectsAgreeWithCompiler(t *testing.T) {
	testenv.Long(t)
	for _, arch := range []wave.Arch{"gfx900", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"} {
		target, err := isa.Lookup(arch, 0)
		if err != nil {
			t.Fatal(err)
		}
		count, reported := 0, map[string]bool{}
		for _, source := range []string{"compute.c", "cooperate.c"} {
			text, err := os.ReadFile(clang(t, arch, source, "-O2", "-S", "-mllvm", "-stop-after=stack-frame-layout"))
			if err != nil {
				t.Fatal(err)
			}
			effects, code := parseEffects(string(text), target.MaskWords()), compiled(t, arch, source, "-O2")
			if len(effects) != len(code) {
				t.Fatalf("%s: %d functions, but code for %d", arch, len(effects), len(code))
			}
			for i, function := range effects {
				for _, want := range function {
					in, err := target.Decode(code[i])
					for err == nil && in.Name == "s_nop" && !strings.Contains(want.text, "S_NOP") { // It aligns a loop.
						code[i] = code[i][in.Size:]
						in, err = target.Decode(code[i])
					}
					if err != nil {
						t.Fatalf("%s: %s: %v", arch, want.text, err)
					}
					code[i], count = code[i][in.Size:], count+1
					if problem := compareEffects(in, want); problem != "" && !reported[in.Name] {
						reported[in.Name] = true
						t.Errorf("%s: %v %s; the compiler has %s", arch, in, problem, want.text)
					}
				}
			}
		}
		t.Logf("%s: %d instructions", arch, count)
	}
}

func compareEffects(in *isa.Instruction, want compilerEffects) string {
	reads, writes := in.Reads(), in.Writes()
	// The compiler lists exec for whatever must not move across a change of it.
	reads.Add(isa.ExecLo, 2)
	switch {
	case in.Flow != isa.Next && in.Flow != isa.Branch, strings.Contains(in.Name, "gpr_idx"), strings.Contains(want.text, "indirect"):
		return ""
	case writes != want.writes && (!strings.Contains(in.Name, "movrel") || writes.Union(want.writes) != writes):
		return "writes " + names(writes)
	case reads.Union(want.reads) != reads:
		return "reads " + names(in.Reads())
	}
	return ""
}

func names(set isa.RegSet) string {
	var list []string
	for _, r := range slices.Collect(set.All()) {
		list = append(list, r.String())
	}
	return strings.Join(list, " ")
}
