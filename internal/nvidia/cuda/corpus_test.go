package cuda

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

func open(t testing.TB, data []byte) *Dump {
	t.Helper()
	d, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func corpusDump(t testing.TB, name string) []byte {
	return testenv.ReadFile(t, testenv.Corpus(t, "cuda", name, "core.zst"))
}

func number(t testing.TB, text string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(text, 0, 64)
	if signed, signedErr := strconv.ParseInt(text, 0, 32); err != nil && signedErr == nil {
		return uint64(uint32(signed))
	}
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// transcript maps each command of a cuda-gdb session to what it printed.
type transcript map[string]string

func readTranscript(t *testing.T, path string) transcript {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	said := transcript{}
	for _, part := range strings.Split("\n"+string(data), "\n+")[1:] {
		command, output, _ := strings.Cut(part, "\n")
		said[command] = output
	}
	return said
}

func matches(pattern, text string) [][]string {
	return regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1)
}

func TestCorpusAgreesWithCudaGDB(t *testing.T) {
	for _, dir := range testenv.Cases(t, "cuda") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			d := open(t, corpusDump(t, filepath.Base(dir)))
			if s := d.Snapshot; len(s.Warnings) > 0 || s.Incomplete {
				t.Errorf("warnings: %q", s.Warnings)
			}
			said := readTranscript(t, filepath.Join(dir, "cuda-gdb.txt"))
			checkWarps(t, d.Snapshot, said["info cuda warps sm all"])
			w, lane := focus(t, d.Snapshot, said["cuda kernel block thread"])
			checkLanes(t, w, said["info cuda lanes"])
			checkRegisters(t, w, lane.Number, said)
			checkMemory(t, w, lane.Number, said)
			checkTruth(t, d.Snapshot, w, lane, filepath.Join(dir, "truth.json"))
			agent := w.Queue.Agent
			if devices := said["info cuda devices"]; !strings.Contains(devices, agent.PCI+" "+agent.Name) ||
				!strings.Contains(devices, fmt.Sprint(" ", agent.Arch, " ", agent.ComputeUnits)) {
				t.Errorf("the GPU is %+v, but cuda-gdb says\n%s", agent, devices)
			}
			if sizes := fmt.Sprintf(`%v +%v`, w.Dispatch.Workgroups, w.Dispatch.WorkgroupSize); len(matches(strings.NewReplacer("(", `\(`, ")", `\)`).Replace(sizes), said["info cuda kernels"])) != 1 {
				t.Errorf("the launch is %s, but cuda-gdb says\n%s", sizes, said["info cuda kernels"])
			}
		})
	}
}

func checkWarps(t *testing.T, s *wave.Snapshot, listing string) {
	want, sm := map[string]bool{}, ""
	for _, m := range matches(`^Device \d+ SM (\d+)|(0x\w{8}) +(0x\w{8}) (0x\w{16}) +\d+ +(\(\S+\)) +(\(\S+\))`, listing) {
		if m[1] != "" {
			sm = m[1]
			continue
		}
		want[strings.Join(append([]string{sm}, m[2:]...), " ")] = true
	}
	if len(want) != len(s.Waves) {
		t.Fatalf("%d warps, but cuda-gdb lists %d", len(s.Waves), len(want))
	}
	for _, w := range s.Waves {
		got := fmt.Sprintf("%d 0x%08x 0x%08x 0x%016x %v %v", w.Workgroup.Unit, uint64(w.Exec), uint64(w.Source.(*warp).valid&^w.Exec),
			uint64(w.PC), w.Workgroup.Position, w.WorkItem(w.Exec.First()))
		if !want[got] {
			t.Fatalf("cuda-gdb lists no warp %s", got)
		}
	}
}

func focus(t *testing.T, s *wave.Snapshot, text string) (*wave.Wave, wave.Lane) {
	m := matches(`block (\S+), thread (\S+)`, text)[0]
	for _, w := range s.Waves {
		if w.Workgroup.Position.String() != m[1] {
			continue
		}
		lanes, _ := w.Lanes()
		for _, lane := range lanes {
			if lane.WorkItem.String() == m[2] {
				return w, lane
			}
		}
	}
	t.Fatalf("no lane is at %s", text)
	return nil, wave.Lane{}
}

func checkLanes(t *testing.T, w *wave.Wave, listing string) {
	want := matches(`(\d+) +(active|divergent) +(0x\w+) +(\(\S+\))`, listing)
	lanes, err := w.Lanes()
	if err != nil || len(lanes) != len(want) {
		t.Fatalf("%d lanes (%v), but cuda-gdb lists %d", len(lanes), err, len(want))
	}
	for i, lane := range lanes {
		if m := want[i]; strconv.Itoa(lane.Number) != m[1] || lane.Active != (m[2] == "active") ||
			uint64(lane.PC) != number(t, m[3]) || lane.WorkItem.String() != m[4] {
			t.Errorf("lane %+v, but cuda-gdb says %s", lane, m[0])
		}
	}
}

func checkRegisters(t *testing.T, w *wave.Wave, lane int, said transcript) {
	registers, err := w.Registers()
	if err != nil {
		t.Fatal(err)
	}
	sampled := matches(`^(\w+) +(0x\w+)`, said["info registers R0 R1 R2 R3 R4 R5 R6 R7"]+"\n"+said["info registers P0 P1 UR4 UR5"])
	if len(sampled) != 12 {
		t.Errorf("%d registers in the transcript", len(sampled))
	}
	for _, m := range sampled {
		if got, ok := registers.Lookup(m[1]).For(lane); !ok || got != number(t, m[2]) {
			t.Errorf("%s is %#x (%v), but cuda-gdb says %s", m[1], got, ok, m[2])
		}
	}
}

func checkMemory(t *testing.T, w *wave.Wave, lane int, said transcript) {
	spaces := map[string]wave.Space{"@global": wave.Global, "@shared": wave.Local, "@local": wave.PrivateLane}
	for command, output := range said {
		m := matches(`^x/.*\((@\w+)`, command)
		if m == nil {
			continue
		}
		space := spaces[m[0][1]]
		for _, line := range matches(`^(0x\w+):\t(.*)`, output) {
			addr := wave.Address(number(t, line[1]))
			for i, field := range strings.Split(line[2], "\t") {
				var word [4]byte
				_, err := w.ReadAt(word[:], space, lane, addr+wave.Address(4*i))
				if refused := strings.Contains(field, " "); refused != (err != nil) {
					t.Errorf("%s at %v: %v, but cuda-gdb says %s", space, addr, err, field)
				} else if got := binary.LittleEndian.Uint32(word[:]); !refused && uint64(got) != number(t, field) {
					t.Errorf("%s at %v, word %d is %#x, but cuda-gdb says %s", space, addr, i, got, field)
				}
			}
		}
	}
}

func checkTruth(t *testing.T, s *wave.Snapshot, w *wave.Wave, lane wave.Lane, path string) {
	var truth struct {
		Fault     string
		PC        wave.Address
		ErrorPC   wave.Optional[wave.Address] `json:"error_pc"`
		WaveCount int                         `json:"wave_count"`
	}
	if err := json.Unmarshal(testenv.ReadFile(t, path), &truth); err != nil {
		t.Fatal(err)
	}
	fault := string(w.Fault())
	if w.Stop != nil && w.Stop.VendorFault != "" {
		fault = w.Stop.VendorFault
	}
	if fault != truth.Fault || lane.PC != truth.PC || len(s.Waves) != truth.WaveCount ||
		truth.ErrorPC.Known && w.Stop.Instruction != truth.ErrorPC {
		t.Errorf("%s at %v (%+v) among %d warps, want %+v", fault, lane.PC, w.Stop, len(s.Waves), truth)
	}
}
