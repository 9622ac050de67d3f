package cuda

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/base/elfread"
	"gpudbg/wave"
)

// editSections returns a dump in which edit has changed the sections' headers.
// It may give a section new contents.
func editSections(t testing.TB, data []byte, edit func(s section, header, contents []byte) []byte) []byte {
	f, err := openFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	out := bytes.Clone(data)
	for i := range uint64(f.count) {
		header := bytes.Clone(data[f.header.Shoff+i*elfread.SectionSize:][:elfread.SectionSize])
		s := sectionOf(uint32(i), elfread.RawSection(header).Decode())
		if contents := edit(s, header, data[s.offset:][:s.size]); contents != nil {
			binary.LittleEndian.PutUint64(header[24:], uint64(len(out)))
			binary.LittleEndian.PutUint64(header[32:], uint64(len(contents)))
			out = append(out, contents...)
		}
		copy(out[f.header.Shoff+i*elfread.SectionSize:], header)
	}
	return out
}

// withRowSizes returns the dump as a driver with other rows would have written it.
func withRowSizes(t testing.TB, data []byte, sizes map[sectionType]int) []byte {
	return editSections(t, data, func(s section, header, contents []byte) []byte {
		size, ok := sizes[s.kind]
		if s.kind == metadata && sizes[smTable] == 8 {
			binary.LittleEndian.PutUint32(header[4:], 0)
		}
		if !ok {
			return nil
		}
		binary.LittleEndian.PutUint64(header[56:], uint64(size))
		resized := []byte{}
		for entry := range slices.Chunk(contents, int(s.entrySize)) {
			resized = append(resized, slices.Concat(entry, bytes.Repeat([]byte{0xa5}, size))[:size]...)
		}
		return resized
	})
}

// describe uses all that a dump offers, and returns the gist.
func describe(d *Dump) string {
	var text strings.Builder
	for _, w := range d.Snapshot.Waves[:min(len(d.Snapshot.Waves), 64)] {
		lanes, _ := w.Lanes()
		fmt.Fprintln(&text, w.Workgroup.Position, w.Index, w.PC, w.Exec, w.Stop, lanes)
		if registers, err := w.Registers(); err == nil {
			fmt.Fprintln(&text, registers.Vector)
		}
		for _, space := range []wave.Space{wave.Global, wave.Generic, wave.Local, wave.PrivateLane} {
			_, _ = w.ReadAt(make([]byte, 64), space, 0, w.PC)
		}
		source := w.Source.(*warp)
		if a := source.guiltyAccess(); a != nil {
			fmt.Fprintln(&text, a.lanes, a.Addresses)
		}
		r := &reader{spins: map[*warp]*spin{}}
		for _, poll := range r.Wait([]*wave.Wave{w}, source.Spot(), true).Polls {
			fmt.Fprintln(&text, r.Released(w, poll), r.Unbarred(w, poll), r.Arrival(wave.Dim3{}, poll))
		}
		fmt.Fprintln(&text, source.Assertion(source.SourcePC(), wave.Address.String), source.Trapped(), source.Spot().State)
	}
	return text.String()
}

func TestOtherDriversRows(t *testing.T) {
	data := corpusDump(t, "misaligned_nolines")
	want := describe(open(t, data))
	for name, sizes := range map[string]map[sectionType]int{
		"400":    {deviceTable: 80, gridTable: 104, smTable: 8, blockTable: 24, warpTable: 32, laneTable: 48},
		"525":    {deviceTable: 80, gridTable: 120, smTable: 8, blockTable: 40, warpTable: 40, laneTable: 48},
		"570":    {deviceTable: 80, smTable: 40, warpTable: 48, laneTable: 48},
		"590":    {warpTable: 80},
		"future": {deviceTable: 128, contextTable: 64, moduleTable: 24, gridTable: 200, smTable: 96, blockTable: 80, warpTable: 120, laneTable: 96},
	} {
		d := open(t, withRowSizes(t, data, sizes))
		if got := describe(d); got != want || len(d.Snapshot.Warnings) > 0 {
			t.Errorf("driver %s: %q\n%s\nwant\n%s", name, d.Snapshot.Warnings, got, want)
		}
	}
}

func TestDamagedWarpIsLeftOut(t *testing.T) {
	s := open(t, editSections(t, corpusDump(t, "trap_callee"), func(s section, header, _ []byte) []byte {
		if s.kind == laneTable && s.parent.row == 0 {
			binary.LittleEndian.PutUint64(header[24:], 1<<60)
		}
		return nil
	})).Snapshot
	if len(s.Waves) != 1 || s.Waves[0].Fault() != wave.Trap || !s.Incomplete || len(s.Warnings) != 1 {
		t.Errorf("%d warps, incomplete: %v, warnings: %q", len(s.Waves), s.Incomplete, s.Warnings)
	}
}

func TestMissingMemorySaysWhy(t *testing.T) {
	for name, want := range map[string]error{"illegal_inline": wave.ErrUnmapped, "illegal_inline_lite": wave.ErrNotSaved, "stack_overflow": wave.ErrNotSaved} {
		if _, err := wave.ReadUint32(open(t, corpusDump(t, name)).Snapshot.Memory, 0x1234_0000); !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", name, err, want)
		}
	}
}

func TestHugeGridKeepsItsThreads(t *testing.T) {
	w := open(t, editSections(t, corpusDump(t, "trap_callee"), func(s section, _, contents []byte) []byte {
		offset, ok := map[sectionType]int{gridTable: 72, blockTable: 8}[s.kind]
		if !ok || len(contents) == 0 {
			return nil
		}
		contents = bytes.Clone(contents)
		binary.LittleEndian.PutUint32(contents[offset:], 1<<30+uint32(offset))
		return contents
	})).Snapshot.Waves[1]
	if got := w.WorkItem(5); got != wave.Known(wave.Dim3{37, 0, 0}) {
		t.Errorf("lane 5 is thread %v", got)
	}
}

func FuzzOpen(f *testing.F) {
	for _, name := range []string{"device_assert", "trap_callee"} {
		f.Add(Fixture(f, name))
	}
	f.Fuzz(func(_ *testing.T, data []byte) {
		d, err := Open(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		describe(d)
		if core, err := d.Shrink(least); err == nil {
			_, _ = core.WriteTo(io.Discard)
		}
	})
}

func TestRowsPastALimitAreNamed(t *testing.T) {
	s := open(t, editSections(t, corpusDump(t, "trap_callee"), func(s section, _, contents []byte) []byte {
		if s.kind != warpTable {
			return nil
		}
		return append(bytes.Clone(contents), make([]byte, maxWarpsPerBlock*s.entrySize)...)
	})).Snapshot
	if !s.Incomplete || len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "more than 64 warps") {
		t.Errorf("incomplete: %v, warnings: %q", s.Incomplete, s.Warnings)
	}
}

func TestAbsurdSharedSizeIsNotBelieved(t *testing.T) {
	s := open(t, editSections(t, corpusDump(t, "trap_callee"), func(s section, _, contents []byte) []byte {
		if s.kind != warpTable {
			return nil
		}
		contents = bytes.Clone(contents)
		binary.LittleEndian.PutUint32(contents[40:], 1<<32-1)
		return contents
	})).Snapshot
	if size := s.Waves[0].Workgroup.LocalSize; size > maxSharedSize || len(s.Warnings) != 1 {
		t.Errorf("%d bytes, warnings: %q", size, s.Warnings)
	}
}
