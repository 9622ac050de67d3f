package sass

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
	accumulator = regexp.MustCompile(`^\.64x(\d+)x\d+\.F32`)
	pairs       = regexp.MustCompile(`WIDE|\.[US]?64\b`)
	widthPart   = regexp.MustCompile(`\.[US]8\b|\.[US]16\b|\.[FS]?64\b|\.128\b|\.256\b|\.F32x[24]\b`)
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
	checked, unknown := 0, map[string]int{}
	for line := range strings.Lines(string(data)) {
		m := listed.FindStringSubmatch(strings.TrimSpace(line))
		if m == nil {
			t.Fatalf("cannot read %q", line)
		}
		version, _ := strconv.Atoi(m[1])
		low, _ := strconv.ParseUint(m[2], 16, 64)
		high, _ := strconv.ParseUint(m[3], 16, 64)
		if in := Decode(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, low), high), version); in.Name() == "" {
			unknown[m[5]]++
		} else {
			checked++
			if problem := disagreement(in, version, m[4], m[5], m[6], m[7]); problem != "" {
				t.Errorf("%s: %s", strings.TrimSpace(line), problem)
			}
		}
	}
	t.Logf("%d instructions checked; unknown: %v", checked, unknown)
	if checked < 300 {
		t.Errorf("only %d instructions are known", checked)
	}
}

func disagreement(in Instruction, version int, guard, name, modifiers, operands string) string {
	if !strings.Contains(name, in.Name()) {
		return "is named " + in.Name()
	}
	if guard != "" && !strings.HasPrefix(in.String(), guard) && !strings.Contains(guard, "PT") {
		return "reads " + in.String()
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
	if b, ok := in.Bulk(); ok {
		if problem := bulkDisagreement(b, modifiers, operands); problem != "" {
			return problem
		}
	}
	if mode := in.bits(arrivalMode, 3); strings.Contains(modifiers, "PHASECHK") != in.TestsPhase() || strings.Contains(modifiers, ".ARRIVE.") &&
		(mode == arriveAndExpect || mode == onlyExpect) == regexp.MustCompile(`\.A.T[01X]`).MatchString(modifiers) {
		return "is another use of an mbarrier"
	}
	if problem := operandDisagreement(in, modifiers, operands); problem != "" {
		return problem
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
	if plain.Replace(a.String()) != plain.Replace(want) || strings.Contains(want, ".64") && !a.wideBase && a.Space != wave.Local {
		return "has the address " + a.String()
	}
	if a.Copy && plain.Replace(in.Target().String()) != plain.Replace(addresses[0]) {
		return "has the target " + in.Target().String()
	}
	size := map[string]int{"": 4, ".256": 32, ".U8": 1, ".S8": 1, ".U16": 2, ".S16": 2, ".64": 8, ".F64": 8, ".S64": 8, ".128": 16, ".F32x2": 8, ".F32x4": 16}[widthPart.FindString(modifiers)]
	if op := in.opcode(); op != opLDSM && op != opSTSM && op != opSYNCS && a.Size != size {
		return fmt.Sprint("has the size ", a.Size)
	}
	if (a.Kind == wave.Read) != strings.HasPrefix(in.Name(), "LD") || (a.Kind == wave.Write) != strings.HasPrefix(in.Name(), "ST") {
		return "is a " + string(a.Kind)
	}
	return ""
}

func bulkDisagreement(b Bulk, modifiers, operands string) string {
	rank, rest, _ := strings.Cut(b.operands(), " ")
	kind, plain := map[string]wave.AccessKind{".S.G": wave.Read, ".G.S": wave.Write, ".S.S": ""}[strings.TrimSuffix(modifiers, ".MULTICAST")]
	if !strings.Contains(modifiers, rank) || !strings.HasPrefix(operands, rest) || plain && b.Kind != kind || b.Irregular != regexp.MustCompile(`IM2COL|GATHER|SCATTER|\.W\b`).MatchString(modifiers) {
		return fmt.Sprintf("is %+v", b)
	}
	return ""
}

// operandDisagreement checks the operands of the arithmetic that addresses are computed again with.
func operandDisagreement(in Instruction, modifiers, operands string) string {
	a, b, c := in.sources()
	var ours []source
	switch in.operation() {
	case opMOV, opIABS:
		ours = []source{b}
	case opSEL, opISETP, opIADD, opVIADD, opIMNMX, opVIMNMX, opLEA, opSGXT:
		ours = []source{a, b}
	case opIADD3, opIMAD, opIMADWide, opIMADHigh, opLOP3, opSHF, opPRMT:
		ours = []source{a, b, c}
	case opLDC, opULDC, opLDCU:
		if in.readsBank() && (in.op == opULDC || a.register.constant()) {
			ours = []source{in.constant()}
		}
	default:
		return ""
	}
	if len(ours) > 0 && ours[0].kind != inConstant && in.operation() != opSHF && in.wide() != regexp.MustCompile(`\.[US]?64\b`).MatchString(modifiers) {
		return fmt.Sprint("is wide: ", in.wide())
	}
	signs := map[opcode]bool{opIADD3: true, opIADD: true, opVIADD: true}
	rest := " " + strings.NewReplacer("~", "-", "[RZ]", "[0x0]", "[URZ]", "[0x0]").Replace(operands) + ","
	for _, s := range ours {
		texts := []string{s.register.String()}
		switch {
		case s.kind == inConstant:
			texts = []string{fmt.Sprintf("c[%#x][%#x]", s.bank, s.number)}
		case s.kind == immediate && in.wide() && in.form() == 2:
			continue
		case s.kind == immediate:
			texts = []string{fmt.Sprintf("%#x", s.number), fmt.Sprintf("%#x", int32(s.number))}
		}
		if s.negated && signs[in.operation()] {
			texts[0] = " -" + texts[0]
		} else if signs[in.operation()] {
			texts[0] = " " + texts[0]
		}
		i := slices.IndexFunc(texts, func(text string) bool { return strings.Contains(rest, text+",") })
		if i < 0 && !strings.Contains(operands, "@") {
			return "has the operand " + texts[0]
		} else if i >= 0 {
			_, rest, _ = strings.Cut(rest, texts[i]+",")
		}
	}
	return ""
}

// resultDisagreement checks that the results, which are written first, are all among the writes.
func resultDisagreement(in Instruction, name, modifiers, operands string) string {
	if in.class() > atomic || name == "NANOSLEEP" {
		return ""
	}
	writes, general := in.writes(), 0
	for number := range uint8(truePredicate) {
		if r := (Register{Predicate, number}); writes.has(r) && name != "R2P" && !strings.Contains(operands, r.String()) {
			return "is taken to write " + r.String()
		}
	}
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
		if compares := strings.Contains(name, "SETP") || name == "FCHK"; general > 1 || name == "VOTEU" && r.File == Predicate || compares && general > 0 || i > 1 && name != "IADD3" {
			break
		}
		count := 1
		if m := accumulator.FindStringSubmatch(modifiers); m != nil {
			count, _ = strconv.Atoi(m[1])
			count /= 2
		} else if pairs.MatchString(modifiers) && r.File < Predicate && name != "SHF" && name != "USHF" && !strings.Contains(name, "2") {
			count = 2
		}
		if !writes.has(r) || !writes.has(r.plus(count-1)) {
			return "does not write " + operand
		}
	}
	return ""
}

func FuzzCode(f *testing.F) {
	f.Add(bytes.Repeat([]byte{0x81, 0x79, 2, 2, 4, 0, 0, 0, 0, 0x19, 0x1e, 0x0c, 0, 0, 0, 0}, 3), uint8(1), uint8(2))
	f.Fuzz(func(_ *testing.T, data []byte, from, stop uint8) {
		code := NewCode(0, data, []int{80, 90, 100, 120}[len(data)%4])
		pc := code.address(step(from))
		if in, ok := code.At(pc); ok {
			_ = in.String()
			recovery := code.Recover(code.Passage(pc, code.address(step(stop))), fakeLane{})
			recovery.Ran()
			if a, ok := in.Access(); ok {
				recovery.Address(a)
			}
			if b, ok := in.Bulk(); ok {
				recovery.Copy(b)
			}
		}
		code.Pointers(pc)
		code.Came(pc, code.address(step(stop)), fakeLane{})
		code.ExpectedBytes(0, fakeLane{})
		code.Poll(pc)
	})
}
