package damage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// The memory of a made-up process is one segment, with these parts.
const (
	base      = 0x100000
	rDebugAt  = base
	indicesAt = base + 0x1000
	saveAt    = base + 0x2000
	ringAt    = base + 0x200000
	listAt    = base + 0x1200000
	uriAt     = base + 0x1800000
	memoryEnd = base + 0x1900000
)

// forged is a dump that no writer of ours would agree to write.
type forged struct {
	note   amdgpu.Note
	memory map[int64][]byte
	// extra program headers come after those of the note and the memory. Their offsets are into tail.
	extra []elf.Prog64
	tail  []byte
}

func pack[T uint32 | uint64 | elf.Header64 | elf.Prog64](values ...T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // all have a fixed size
	return data
}

// forge makes a process whose queues all share one ring and one save area.
func forge(agents, queues int) *forged {
	f := &forged{memory: map[int64][]byte{rDebugAt: pack[uint64](10), saveAt: pack[uint32](64, 0, 64, 0)}}
	f.note = amdgpu.Note{KFDMajor: 1, KFDMinor: 16, Runtime: amdgpu.RuntimeInfo{RDebug: rDebugAt, State: amdgpu.RuntimeUp, TTMPSetup: 1}}
	for id := range wave.AgentID(agents) {
		f.note.Agents = append(f.note.Agents, amdgpu.AgentEntry{GPUID: id + 1, GFXTargetVersion: 90402, XCCCount: 1<<32 - 1})
	}
	for id := range wave.QueueID(queues) {
		f.note.Queues = append(f.note.Queues, amdgpu.QueueEntry{
			QueueID: id, GPUID: wave.AgentID(agents), Type: amdgpu.QueueAQL, Ring: ringAt, RingSize: listAt - ringAt,
			ReadIndexAddress: indicesAt, WriteIndexAddress: indicesAt + 8, SaveArea: saveAt, SaveAreaSize: 1 << 31,
		})
	}
	return f
}

func noteOf(name string, kind uint32, body []byte) []byte {
	return slices.Concat(pack(uint32(len(name)+1), uint32(len(body)), kind), []byte(name), make([]byte, 4-len(name)%4), body)
}

func (f *forged) write(t *testing.T) string {
	const headerSize, entrySize, manySegments = 64, 56, 0xffff
	note, count := noteOf(amdgpu.NoteName, amdgpu.NoteType, f.note.Encode()), len(f.extra)+2
	noteAt := uint64(headerSize + entrySize*count)
	tailAt := noteAt + uint64(len(note))
	memoryAt := tailAt + uint64(len(f.tail))
	headers := []elf.Prog64{
		{Type: uint32(elf.PT_NOTE), Off: noteAt, Filesz: uint64(len(note))},
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R), Off: memoryAt, Vaddr: base, Filesz: memoryEnd - base, Memsz: memoryEnd - base},
	}
	for _, header := range f.extra {
		header.Off += tailAt
		headers = append(headers, header)
	}
	head := elf.Header64{Type: uint16(elf.ET_CORE), Machine: uint16(elf.EM_X86_64), Phoff: headerSize, Phentsize: entrySize, Phnum: uint16(min(count, manySegments))}
	copy(head.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	file, err := os.Create(filepath.Join(t.TempDir(), "core"))
	testcore.Check(t, err)
	defer file.Close()
	_, err = file.Write(slices.Concat(pack(head), pack(headers...), note, f.tail))
	testcore.Check(t, err)
	for addr, data := range f.memory {
		_, err = file.WriteAt(data, int64(memoryAt)+addr-base)
		testcore.Check(t, err)
	}
	testcore.Check(t, file.Truncate(int64(memoryAt)+memoryEnd-base))
	return file.Name()
}

// withStack gives every queue the longest control stack, all of one word.
func (f *forged) withStack(word uint32) *forged {
	const offset, size, state = 64, 1 << 20, 1 << 30
	f.memory[saveAt] = pack[uint32](offset, size, offset+size+state, state)
	f.memory[saveAt+offset] = append(pack[uint32](0, 0, 1<<31), bytes.Repeat(pack(word), size/4-3)...)
	return f
}

// withWaves gives every queue whole waves, each at another PC.
func (f *forged) withWaves(count uint32) *forged {
	const offset, recordSize, stateWord = 64, 2240, 1 << 31
	stack := append(pack[uint32](0, 0, stateWord), make([]byte, 4*count)...)
	size := uint32(len(stack))
	f.memory[saveAt] = pack(offset, size, offset+size+count*recordSize, count*recordSize)
	for i := range count {
		stack = append(stack, bytes.Repeat(pack(4*i+4), recordSize/4)...)
	}
	f.memory[saveAt+offset] = stack
	return f
}

// withFullRing fills the ring with launches, each of another kernel.
func (f *forged) withFullRing() *forged {
	const slots = (listAt - ringAt) / amdgpu.PacketSize
	f.memory[indicesAt] = pack[uint64](0, slots)
	for slot := range uint64(slots) {
		f.memory[ringAt] = append(f.memory[ringAt], pack(2|1<<32|1<<48, 1|1<<32, 1|1<<32, 0, 1<<40+64*slot, 0, 0, 0)...)
	}
	return f
}

// withCodeObjects lists objects that share one URI.
func (f *forged) withCodeObjects(count uint64, uri string) *forged {
	const linkSize = 40
	f.memory[rDebugAt], f.memory[uriAt] = pack[uint64](10, listAt), []byte(uri)
	for i := range count {
		next := (listAt + linkSize*(i+1)) * min(count-1-i, 1)
		f.memory[listAt] = append(f.memory[listAt], pack(1<<40+i<<12, uriAt, 0, next, 0)...)
	}
	return f
}

func (f *forged) withSegments(count uint64) *forged {
	for i := range count {
		f.extra = append(f.extra, elf.Prog64{Type: uint32(elf.PT_LOAD), Vaddr: 1<<32 + i<<13, Memsz: 1 << 12})
	}
	return f
}

// withNotes adds note segments that all hold the same bytes.
func (f *forged) withNotes(segments int, notes []byte) *forged {
	f.tail = notes
	f.extra = slices.Repeat([]elf.Prog64{{Type: uint32(elf.PT_NOTE), Filesz: uint64(len(notes))}}, segments)
	return f
}

func TestAbsurdCounts(t *testing.T) {
	const eventWord, waveWord, mappedFiles, ownInfo = 1 << 30, 0, 0x46494c45, 0x47440001
	for name, c := range map[string]struct {
		dump func() *forged
		want string
	}{
		"GPUs":           {func() *forged { return forge(50_000, 1) }, "50,000 GPUs"},
		"queues":         {func() *forged { return forge(1, 100_000) }, "100,000 queues"},
		"XCCs":           {func() *forged { return forge(256, 4096) }, "a save area is not in this dump"},
		"control stacks": {func() *forged { return forge(1, 4096).withStack(eventWord) }, "beyond the limit"},
		"waves":          {func() *forged { return forge(1, 4096).withStack(waveWord) }, "beyond the limit"},
		"long URIs":      {func() *forged { return forge(1, 1).withCodeObjects(70_000, strings.Repeat("x", 16_000)) }, "list of code objects is damaged"},
		"segments":       {func() *forged { return forge(1, 1).withSegments(300_000) }, ""},
		"note segments": {func() *forged {
			return forge(1, 1).withNotes(60_000, noteOf("CORE", mappedFiles, make([]byte, 8<<20)))
		}, "notes are cut off or damaged"},
		"damaged notes": {func() *forged {
			return forge(1, 1).withNotes(1, bytes.Repeat(noteOf("GPUDBG", ownInfo, nil), 200_000))
		}, "origin is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.dump().check(t, c.want)
		})
	}
}

// These reach their limits, which takes some seconds.
func TestAbsurdWork(t *testing.T) {
	testenv.Long(t)
	t.Run("packets", func(t *testing.T) {
		forge(1, 256).withFullRing().withCodeObjects(20_000, "file:///none").check(t, "packets beyond the limit")
	})
	t.Run("waves", func(t *testing.T) { forge(1, 4096).withWaves(300).check(t, "waves beyond the limit") })
}

// check wants a short complaint that holds want, or for an empty one an answer.
func (f *forged) check(t *testing.T, want string) {
	path := f.write(t)
	got := gpucore(t, "explain", path)
	if !strings.Contains(got.stderr, want) || want == "" && got.failed || strings.Count(got.stderr, "\n") > 30 {
		t.Errorf("want %q in a few lines, got %.2000s", want, got.stderr)
	}
	gpucore(t, "shrink", "-o", "-", path)
}

func TestURIsThatNameNoCodeObject(t *testing.T) {
	dir := t.TempDir()
	testcore.Check(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	// A link stands in for a device file, which only root can make.
	testcore.Check(t, os.Symlink(os.DevNull, filepath.Join(dir, "device")))
	testcore.Check(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
	testcore.Check(t, os.WriteFile(filepath.Join(dir, "huge"), append([]byte(elf.ELFMAG+"\x02\x01\x01"), append(make([]byte, 11), byte(elf.EM_AMDGPU))...), 0o600))
	testcore.Check(t, os.Truncate(filepath.Join(dir, "huge"), 64<<30))
	testcore.Check(t, os.WriteFile(filepath.Join(dir, "bomb"), bomb(nil, 64<<30, 27), 0o600))
	for name, want := range map[string]string{"pipe": "is a pipe", "device": "is a device", "folder": "is a folder", "huge": "over the limit", "bomb": "not the build"} {
		t.Run(name, func(t *testing.T) {
			f := forge(1, 1).withCodeObjects(1, fmt.Sprintf("file://%s/%s", dir, name))
			got := gpucore(t, "extract", "--code-objects", "-o", filepath.Join(t.TempDir(), "out"), f.write(t))
			if !strings.Contains(got.stderr, want) {
				t.Errorf("want %q, got %s%s", want, got.stdout, got.stderr)
			}
		})
	}
}
