package trap

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

func abiOf(t *testing.T, arch wave.Arch, version Version, setUp bool) ABI {
	t.Helper()
	family, ok := Lookup(arch)
	if !ok {
		t.Fatalf("no family for %s", arch)
	}
	return ABI{family, version, setUp}
}

// Whole dumps of every family are compared with AMD's library in cmd/gpucore.
// These are the rules that differ by one bit.
func TestWhatCountsAsStopped(t *testing.T) {
	const stopped, assert, anonymous, skipExport, halt = 1 << 30, 2 << 25, 1 << 31, 1 << 18, 1 << 13
	for name, c := range map[string]struct {
		arch                        wave.Arch
		version                     Version
		setUp                       bool
		status, ttmp6, ttmp11       uint32
		stopped, identity, probable bool
	}{
		"set up":                     {"gfx90a", 10, true, 0, stopped | assert, 0, true, true, false},
		"garbage":                    {"gfx90a", 10, false, halt, stopped | assert, 0, false, false, false},
		"marked by the handler":      {"gfx90a", 10, false, skipExport, stopped | assert, 0, true, false, false},
		"no mark before version 10":  {"gfx90a", 9, false, skipExport | halt, stopped | assert, 0, false, false, true},
		"started before a debugger":  {"gfx90a", 10, true, 0, anonymous, 0, false, false, false},
		"that bit before version 10": {"gfx90a", 9, true, 0, anonymous, 0, false, true, false},
		"gfx942 garbage":             {"gfx942", 10, true, halt, anonymous | stopped, 0, false, true, false},
		"gfx942 initialised":         {"gfx942", 10, true, 0, anonymous | stopped, 1 << 31, true, false, false},
		"gfx1201 has no such mark":   {"gfx1201", 11, true, skipExport, anonymous | stopped, 0, false, true, false},
	} {
		abi, r := abiOf(t, c.arch, c.version, c.setUp), &Registers{Status: c.status}
		r.TTMP[6], r.TTMP[11] = c.ttmp6, c.ttmp11
		state := abi.Decode(r)
		_, probable := abi.ProbableStop(r)
		if state.Stopped != c.stopped || state.Identity.Known != c.identity || probable != c.probable || !c.stopped && state.Reasons != 0 {
			t.Errorf("%s: got %+v, probable stop %v", name, state, probable)
		}
	}
}

// The old printouts' TTMPs follow older handlers, so only the hardware's own registers are checked.
func TestRegistersOfRealGPUs(t *testing.T) {
	var entries []struct {
		Registers map[string]string
		Expect    struct {
			StopReason string `json:"stop_reason"`
			Event      string
		}
	}
	if err := json.Unmarshal(testenv.ReadFile(t, testenv.Corpus(t, "field", "waves.json")), &entries); err != nil {
		t.Fatal(err)
	}
	family, checked := abiOf(t, "gfx900", 8, true).Family, 0
	for i, entry := range entries {
		if entry.Registers["trapsts"] == "" {
			continue
		}
		word := func(name string) uint32 {
			n, _ := strconv.ParseUint(entry.Registers[name], 0, 32)
			return uint32(n)
		}
		var want wave.StopReasons
		if entry.Expect.StopReason == "MEMORY_VIOLATION" || entry.Expect.Event == "memory_fault" {
			want = wave.StopMemoryViolation
		}
		if got := family.raisedCauses(&Registers{Status: word("status"), TrapSts: word("trapsts"), Mode: word("mode")}); got != want {
			t.Errorf("entry %d: got %q, want %q", i, got, want)
		}
		checked++
	}
	if checked < 7 {
		t.Errorf("only %d entries have a trapsts", checked)
	}
}

func TestStopThenResume(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		abi := ABI{
			rapid.SampledFrom(families).Draw(t, "family"),
			Version(rapid.Uint32Range(uint32(versionMarks), uint32(newestVersion)).Draw(t, "version")), rapid.Bool().Draw(t, "set up"),
		}
		f := abi.Family
		abi.TTMPsSetUp = abi.TTMPsSetUp || f.initialized.exists()
		r := Registers{PC: wave.Address(rapid.Uint64Range(1, 1<<46-1).Draw(t, "pc") * 4)}
		for which := range trapCtrl + 1 {
			*r.word(which) = rapid.Uint32().Draw(t, "word")
		}
		before := abi.Decode(&r)
		abi.Claim(&r, 7)
		abi.TTMPsSetUp = true
		if after := abi.Decode(&r); after != before || abi.Tag(&r) != 7 {
			t.Fatalf("claiming changed %+v into %+v, tag %d", before, after, abi.Tag(&r))
		}

		const stub = 1 << 50
		abi.Stop(&r, stub)
		stopped := abi.Decode(&r)
		if !stopped.Stopped || stopped.PC != before.PC || stopped.Identity != before.Identity || !before.Stopped && abi.Parks() != (r.PC == stub) {
			t.Fatalf("stopping changed %+v into %+v", before, stopped)
		}
		abi.SetPC(&r, before.PC&^0xf0)
		abi.Resume(&r)
		resumed := abi.Decode(&r)
		if resumed.Stopped || r.PC != before.PC&^0xf0 || resumed.Identity != before.Identity || f.raisedCauses(&r) != 0 || f.Stepping(&r) ||
			!before.Stopped && resumed.Halted != before.Halted {
			t.Fatalf("resuming changed %+v into %+v with causes %q", before, resumed, f.raisedCauses(&r))
		}
	})
}

func TestWatchesAreToldApart(t *testing.T) {
	for arch, r := range map[wave.Arch]Registers{"gfx90a": {TrapSts: 1<<7 | 1<<13 | 1<<8}, "gfx1201": {ExcpFlagPriv: 0b10101}} {
		if family, _ := Lookup(arch); family.Watches(&r) != 0b101 {
			t.Errorf("%s: got %#b, want watches 0 and 2", arch, family.Watches(&r))
		}
	}
}

func TestFieldsDoNotOverlap(t *testing.T) {
	for _, family := range families {
		for _, name := range registerNames {
			next := uint8(0)
			for _, part := range family.Fields(name) {
				if part.Low < next || strings.TrimSpace(part.Name) == "" {
					t.Errorf("%s: %s.%s overlaps the field before it", family.name, name, part.Name)
				}
				next = part.Low + part.Width
			}
		}
	}
}
