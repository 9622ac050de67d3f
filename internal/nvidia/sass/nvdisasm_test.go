package sass

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"gpudbg/wave"
)

var (
	listed      = regexp.MustCompile(`^(\d+) ([0-9a-f]{16}) ([0-9a-f]{16}) (@\S+ )?([A-Z0-9]+)(\S*) ?(.*)$`)
	addressPart = regexp.MustCompile(`\[[^\[\]]*\]`)
	decoration  = regexp.MustCompile(`desc\[UR\d+\]|\.reuse|\.U32|\+URZ|\bRZ(\.\w+)?\+`)
	registerRun = regexp.MustCompile(`^(U?[RP])(\d+)$`)
	widthPart   = regexp.MustCompile(`\.[US]8\b|\.[US]16\b|\.[FS]?64\b|\.128\b|\.F32x[24]\b`)
)

// TestDecodeAgreesWithNvdisasm reads what nvdisasm printed for compiled code.
// Each line is the GPU's version, the encoding and the text, with branch targets
// made relative. $GPUDBG_SASS names a longer listing.
func TestDecodeAgreesWithNvdisasm(t *testing.T) {
	path := filepath.Join("testdata", "nvdisasm.txt")
	if other := os.Getenv("GPUDBG_SASS"); other != "" {
		path = other
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(data)) {
		m := listed.FindStringSubmatch(strings.TrimSpace(line))
		if m == nil {
			t.Fatalf("cannot read %q", line)
		}
		version, _ := strconv.Atoi(m[1])
		low, _ := strconv.ParseUint(m[2], 16, 64)
		high, _ := strconv.ParseUint(m[3], 16, 64)
		if in := (Instruction{low: low, high: high, hopper: version >= 90}); in.Name() != "" {
			checked++
			if problem := disagreement(in, version, m[5], m[6], m[7]); problem != "" {
				t.Errorf("%s: %s", strings.TrimSpace(line), problem)
			}
		}
	}
	if checked < 300 {
		t.Errorf("only %d instructions are known", checked)
	}
}

func disagreement(in Instruction, version int, name, modifiers, operands string) string {
	if version > 90 && in.class() < load {
		return "" // of later GPUs only accesses and control flow are used
	}
	if !strings.Contains(name, in.Name()) {
		return "is named " + in.Name()
	}
	if version > 90 {
		return ""
	}
	if name == "BAR" && in.Waits() == strings.Contains(modifiers, "ARV") || name == "UCGABAR" && in.Waits() != (modifiers == "_WAIT") {
		return fmt.Sprint("waits: ", in.Waits())
	}
	operands = decoration.ReplaceAllString(operands, "")
	if _, distance, ok := strings.Cut(operands, "relative "); ok && (in.class() == branch || in.opcode() == opCALLRel) {
		code := NewCode(0x1000_0000, binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, in.low), in.high), version)
		if target, _ := code.target(0); fmt.Sprint(int64(target)*Size) != distance {
			return fmt.Sprint("leads to ", int64(target)*Size)
		}
	}
	if a, ok := in.Access(); ok {
		if problem := accessDisagreement(in, a, modifiers, operands); problem != "" {
			return problem
		}
	}
	return resultDisagreement(in, name, modifiers, operands)
}

func accessDisagreement(in Instruction, a Access, modifiers, operands string) string {
	addresses := addressPart.FindAllString(operands, -1)
	if len(addresses) == 0 {
		return "has no address"
	}
	plain := strings.NewReplacer(".64", "", "[RZ]", "[0x0]", "[URZ]", "[0x0]")
	want := addresses[len(addresses)-1]
	if plain.Replace(a.String()) != plain.Replace(want) || strings.Contains(want, ".64") && !a.wideBase {
		return "has the address " + a.String()
	}
	size := map[string]int{"": 4, ".U8": 1, ".S8": 1, ".U16": 2, ".S16": 2, ".64": 8, ".F64": 8, ".S64": 8, ".128": 16, ".F32x2": 8, ".F32x4": 16}[widthPart.FindString(modifiers)]
	if op := in.opcode(); op != opLDSM && op != opSTSM && op != opSYNCS && a.Size != size {
		return fmt.Sprint("has the size ", a.Size)
	}
	if (a.Kind == wave.Read) != strings.HasPrefix(in.Name(), "LD") || (a.Kind == wave.Write) != strings.HasPrefix(in.Name(), "ST") {
		return "is a " + string(a.Kind)
	}
	return ""
}

// resultDisagreement checks that the results, which are written first, are all among the writes.
func resultDisagreement(in Instruction, name, modifiers, operands string) string {
	if in.class() > atomic || name == "NANOSLEEP" {
		return ""
	}
	writes, general := in.writes(), 0
	for i, operand := range strings.Split(operands, ", ") {
		if strings.HasSuffix(operand, "PT") && i < 2 {
			continue
		}
		m := registerRun.FindStringSubmatch(operand)
		if m == nil {
			break
		}
		number, _ := strconv.Atoi(m[2])
		r := Register{map[string]File{"R": General, "UR": Uniform, "P": Predicate, "UP": UniformPredicate}[m[1]], uint8(number)}
		if r.File < Predicate {
			general++
		}
		if compares := strings.Contains(name, "SETP") || name == "FCHK"; general > 1 || compares && general > 0 || i > 1 && name != "IADD3" {
			break
		}
		if !writes.has(r) || r.File < Predicate && strings.Contains(modifiers, "WIDE") && !writes.has(r.plus(1)) {
			return "does not write " + operand
		}
	}
	return ""
}

func FuzzCode(f *testing.F) {
	f.Add(bytes.Repeat([]byte{0x81, 0x79, 2, 2, 4, 0, 0, 0, 0, 0x19, 0x1e, 0x0c, 0, 0, 0, 0}, 3), uint8(1), uint8(2))
	f.Fuzz(func(_ *testing.T, data []byte, from, stop uint8) {
		code := NewCode(0, data, 90)
		pc := code.address(step(from))
		if in, ok := code.At(pc); ok {
			_ = in.String()
			recovery := code.Recover(code.Passage(pc, code.address(step(stop))), fakeLane{})
			recovery.Ran()
			recovery.Address()
		}
		code.Argument(pc)
		code.Poll(pc)
	})
}
