package elfread_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"os"
	"testing"

	"gpudbg/internal/base/elfread"
)

func system(t *testing.T) ([]byte, *elf.File, elfread.Header) {
	data, err := os.ReadFile("/bin/sh")
	if err != nil {
		t.Fatal(err)
	}
	want, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	header, err := elfread.ParseHeader(data)
	if err != nil {
		t.Fatal(err)
	}
	return data, want, header
}

func TestReadsWhatTheStandardLibraryReads(t *testing.T) {
	data, want, header := system(t)
	segments, _ := header.Segments(bytes.NewReader(data))
	sections, names, _ := header.Sections(bytes.NewReader(data))
	if len(segments) != len(want.Progs) || len(sections) != len(want.Sections) {
		t.Fatalf("got %d segments and %d sections", len(segments), len(sections))
	}
	for i, s := range segments {
		if p := want.Progs[i]; s != (elfread.Segment{Type: p.Type, Flags: p.Flags, Offset: p.Off, Address: p.Vaddr, Physical: p.Paddr, FileSize: p.Filesz, MemorySize: p.Memsz, Align: p.Align}) {
			t.Errorf("segment %d: got %+v, want %+v", i, s, p.ProgHeader)
		}
	}
	for i, s := range sections {
		name, w := elfread.String(data[sections[names].Offset:], uint64(s.Name)), want.Sections[i]
		if string(name) != w.Name || s != (elfread.Section{Name: s.Name, Type: w.Type, Flags: w.Flags, Address: w.Addr, Offset: w.Offset, Size: w.FileSize, Link: w.Link, Info: w.Info, Align: w.Addralign, EntrySize: w.Entsize}) {
			t.Errorf("section %d: got %s %+v, want %+v", i, name, s, w.SectionHeader)
		}
	}
	entries, _ := want.Section(".dynsym").Data()
	strings, _ := want.Section(".dynstr").Data()
	symbols, _ := want.DynamicSymbols()
	for i, w := range symbols {
		s := elfread.SymbolTable(entries).At(uint32(i + 1))
		if string(elfread.String(strings, uint64(s.Name))) != w.Name || s != (elfread.Symbol{Name: s.Name, Type: elf.ST_TYPE(w.Info), Other: w.Other, Section: w.Section, Value: w.Value, Size: w.Size}) {
			t.Errorf("symbol %d: got %+v, want %+v", i+1, s, w)
		}
	}
}

func TestCutOffTableGivesWhatLeads(t *testing.T) {
	data, _, header := system(t)
	segments, err := header.Segments(bytes.NewReader(data[:header.Phoff+2*elfread.SegmentSize+9]))
	if len(segments) != 2 || !errors.Is(err, elfread.ErrCutOff) {
		t.Errorf("got %d segments and %v", len(segments), err)
	}
	if lead, err := elfread.ReadAt(bytes.NewReader(data), 8, 1<<60); len(lead) != len(data)-8 || !errors.Is(err, elfread.ErrCutOff) {
		t.Errorf("a false size gave %d bytes and %v", len(lead), err)
	}
}
