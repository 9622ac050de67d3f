package damage

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/host/stacks"
	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
	"gpudbg/wave"
)

// soundRecord fits the fixture overrun.
const soundRecord = `{"launches": [{"gpu": 0, "queue": 0, "packet": 1, "doubt": "maybe",
	"calls": [{"kernel": "tail_sum", "thread": 7, "stream": "0x1", "stack": 1, "replay": true, "capture": 2}, {"thread": 8, "stream": "0x1", "stack": 2, "backward": 1}],
	"buffers": [{"start": "0x7fd0b4800000", "end": "0x7fd0b4c00000", "source": "pool", "allocated": 1, "freed": 2, "released": 2}]}],
	"pending": [{"thread": 7, "stream": "0x1", "stack": 1}], "pending_count": 1,
	"stacks": [[{"language": "python", "function": "step", "file": "train.py", "line": 9}], [{"language": "native", "function": "main", "object": "app", "offset": "0x12"}]]}`

func withRecord(t *testing.T, record *wave.LaunchRecord) string {
	dump, path := testcore.Open(t, testenv.Fixture("cuda", "overrun.core.zst")), filepath.Join(t.TempDir(), "core")
	dump.Origin.Launches = record
	plan, err := shrink.PrepareDump(dump, shrink.Options{})
	testcore.Check(t, err)
	testcore.Check(t, plan.WriteFile(path, safefile.WriteOptions{}, nil))
	return path
}

func TestDamagedLaunchRecords(t *testing.T) {
	values := regexp.MustCompile(`: (\d+|"[^"]*")`)
	for way := range uint64(24) {
		random := rand.New(rand.NewPCG(2, way))
		text := values.ReplaceAllStringFunc(soundRecord, func(value string) string {
			edge := edgeValues[random.IntN(len(edgeValues))]
			switch escape, _ := json.Marshal(escapes[random.IntN(len(escapes))]); {
			case way == 0 || random.IntN(5) > 0:
				return value
			case strings.Contains(value, "0x"):
				return fmt.Sprintf(`: "%#x"`, edge)
			case strings.Contains(value, `"`):
				return ": " + string(escape)
			}
			return fmt.Sprint(": ", int32(edge))
		})
		var record wave.LaunchRecord
		_ = json.Unmarshal([]byte(text), &record) // It reads on after a value that does not fit.
		if got := gpucore(t, "explain", "--all", withRecord(t, &record)); !strings.Contains(got.stdout, "tail_sum") || way == 0 && !strings.Contains(got.stdout, "train.py:9") {
			t.Errorf("way %d: %s%s", way, got.stdout, got.stderr)
		}
	}
}

func TestAbsurdLaunchRecord(t *testing.T) {
	var record wave.LaunchRecord
	testcore.Check(t, json.Unmarshal([]byte(soundRecord), &record))
	launch := &record.Launches[0]
	launch.Calls, record.Stacks[0] = slices.Repeat(launch.Calls, 2000), slices.Repeat(record.Stacks[0], 10_000)
	if got := gpucore(t, "explain", "--json", withRecord(t, &record)); !strings.Contains(got.stdout, "train.py") {
		t.Error(got.stderr)
	}
}

// readsOf notes where a memory is read.
type readsOf struct {
	wave.Memory
	ranges *[]wave.Range
}

func (r readsOf) ReadAt(p []byte, addr wave.Address) (int, error) {
	*r.ranges = append(*r.ranges, wave.RangeOf(addr, uint64(len(p))))
	return r.Memory.ReadAt(p, addr)
}

// The damage is aimed at the interpreter's state and the stacks, in a core that Linux has written.
func TestDamagedHostCore(t *testing.T) {
	dir, gpu := t.TempDir(), testenv.Corpus(t, "cuda", "illegal_inline_lite", "core.zst")
	job := exec.Command("sh", "-c", `ulimit -c unlimited; exec "$0" -c 'import os
def step(n): [step(n - 1) if n else os.abort() for _ in "a"]
step(5)'`, testenv.Pythons(t)["3.12"])
	job.Dir = dir
	_ = job.Run() // It aborts.
	cores, _ := filepath.Glob(dir + "/core*")
	if len(cores) != 1 {
		testenv.Missing(t, "a kernel.core_pattern that writes to the working folder")
	}
	var read []wave.Range
	dump := testcore.Open(t, gpu, cores[0])
	dump.Host.Memory = readsOf{dump.Host.Memory, &read}
	stacks.Complete(dump, "")
	file, err := os.OpenFile(cores[0], os.O_RDWR, 0)
	testcore.Check(t, err)
	defer file.Close()
	headers, err := corefile.ReadHeaders(file)
	testcore.Check(t, err)
	var words []int64
	for _, r := range read {
		for _, s := range headers.Loads {
			for at := r.Start &^ 7; s.Contains(at) && at < min(r.End, r.Start+256) && int64(at-s.Start)+8 <= s.Size; at += 8 {
				words = append(words, s.Offset+int64(at-s.Start))
			}
		}
	}
	intact, changed := gpucore(t, "explain", "--all", gpu, cores[0]), 0
	for way := range uint64(12) {
		random, before := rand.New(rand.NewPCG(3, way)), map[int64][]byte{}
		for range 1 + len(words)/100 {
			at := words[random.IntN(len(words))]
			if before[at] == nil {
				before[at] = make([]byte, 8)
				_, _ = file.ReadAt(before[at], at)
			}
			// An address that is read anyway can close a cycle.
			value := []uint64{edgeValues[random.IntN(len(edgeValues))], uint64(read[random.IntN(len(read))].Start)}[random.IntN(2)]
			_, err = file.WriteAt(binary.LittleEndian.AppendUint64(nil, value), at)
			testcore.Check(t, err)
		}
		if got := gpucore(t, "explain", "--all", gpu, cores[0]); !strings.Contains(got.stdout, "Memory fault in gather_rows") {
			t.Errorf("way %d: %s", way, got.stderr)
		} else if got != intact {
			changed++
		}
		for at, word := range before {
			_, _ = file.WriteAt(word, at)
		}
	}
	if !strings.Contains(intact.stdout, "in step") || changed == 0 {
		t.Errorf("%d ways changed this:\n%s", changed, intact.stdout)
	}
}

func TestDamagedCutOffCUDADump(t *testing.T) {
	whole := testenv.ReadFile(t, testenv.Corpus(t, "cuda", "illegal_inline_lite", "core.zst"))
	const indexField = 40
	index, read := int(binary.LittleEndian.Uint64(whole[indexField:])), 0
	for way := range uint64(24) {
		random, path := rand.New(rand.NewPCG(4, way)), filepath.Join(t.TempDir(), "core")
		data := slices.Clone(whole[:index-random.IntN(index>>random.IntN(8))])
		for range 20 {
			place, patch := mutation(random, data[len(data)/2:])
			copy(data[len(data)/2+place:], patch)
		}
		testcore.Check(t, os.WriteFile(path, data, 0o600))
		if !useDump(t, path).failed {
			read++
		}
	}
	if read == 0 {
		t.Error("none was read")
	}
}
