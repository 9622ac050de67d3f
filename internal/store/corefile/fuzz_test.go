package corefile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"testing"

	"gpudbg/elfwriter"
)

func FuzzCore(f *testing.F) {
	mapped, _ := binary.Append(nil, binary.LittleEndian, []uint64{1, 4096, 0x1000, 0x2000, 0})
	for _, machine := range []elf.Machine{elf.EM_X86_64, elf.EM_AMDGPU} {
		core := elfwriter.Core{Machine: machine, Notes: [][]elfwriter.Note{{
			{Name: LinuxNoteName, Type: NoteProcess, Data: bytes.NewReader(make([]byte, 136))},
			{Name: LinuxNoteName, Type: NoteMappedFiles, Data: bytes.NewReader(append(mapped, "/lib\x00"...))},
		}}, Segments: []elfwriter.Segment{{Address: 0x1000, Data: bytes.NewReader([]byte(elf.ELFMAG))}}}
		var seed bytes.Buffer
		if _, err := core.WriteTo(&seed); err != nil {
			f.Fatal(err)
		}
		f.Add(seed.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, size := bytes.NewReader(data), int64(len(data))
		headers, err := ReadHeaders(file)
		if err != nil {
			return
		}
		if headers.DetectPiping(file, size) == Piped {
			headers.RemoveGap()
		}
		for _, s := range headers.Loads {
			if s.Offset < 0 || s.Size < 0 || uint64(s.Size) > s.Range.Size() || s.Size > 0 && s.Offset+s.Size > headers.Length() {
				t.Errorf("segment %+v makes no sense in a file of %d", s, headers.Length())
			}
		}
		notes, _ := headers.ReadNotes(file, size)
		for _, note := range notes {
			body, err := note.Bytes(size)
			if size -= int64(len(body)); err != nil {
				t.Fatalf("the notes hold more than the file: %v", err)
			}
			ParseProcess(body)
			ParseMappedFiles(body)
		}
	})
}
