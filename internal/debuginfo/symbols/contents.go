package symbols

import (
	"cmp"
	"debug/elf"
	"slices"
	"sort"
	"strings"
	"sync"

	"gpudbg/internal/base/elfread"
	"gpudbg/wave"
)

// contents is what a code object says, in the file's own addresses. It holds
// nothing of any one process, so that a Cache can share it.
type contents struct {
	// file is nil if only the loaded copy is known.
	file    *elfFile
	dialect dialect
	// partial is true if code that was never loaded is left as zeros in file.
	partial bool
	// loaded and code are sorted.
	loaded, code []wave.Range
	symbols      func() *symbolTable
	metadata     func() metadata
	debug        func() *debugInfo
	attachments  sync.Map
}

func newContents(data []byte) (*contents, error) {
	f, err := parseELF(data)
	if err != nil {
		return nil, err
	}
	c := &contents{file: f, dialect: dialects[f.machine], loaded: f.ranges(false), code: f.ranges(true)}
	c.symbols = sync.OnceValue(func() *symbolTable {
		for _, kind := range []elf.SectionType{elf.SHT_SYMTAB, elf.SHT_DYNSYM} {
			if i := slices.IndexFunc(f.sections, func(s elfread.Section) bool { return s.Type == kind }); i >= 0 {
				return readSymbols(f.bytesOf(&f.sections[i]), f.linked(f.sections[i].Link), c.code)
			}
		}
		return &symbolTable{}
	})
	c.metadata = sync.OnceValue(func() metadata {
		return readMetadata(f.segments, func(s elfread.Segment) []byte { return f.slice(s.Offset, s.FileSize) })
	})
	c.debug = sync.OnceValue(func() *debugInfo { return newDebugInfo(c) })
	return c, nil
}

func (c *contents) isCode(addr uint64) bool {
	_, ok := findRange(c.code, wave.Address(addr))
	return ok
}

func byStart(a, b wave.Range) int { return cmp.Compare(a.Start, b.Start) }

func findRange(sorted []wave.Range, addr wave.Address) (wave.Range, bool) {
	i := sort.Search(len(sorted), func(i int) bool { return sorted[i].Start > addr }) - 1
	if i < 0 || !sorted[i].Contains(addr) {
		return wave.Range{}, false
	}
	return sorted[i], true
}

// symbol is a function or a variable in the symbol table.
type symbol struct {
	name       string
	start, end uint64
	// other is the entry's st_other.
	other uint8
	// index is the entry's number in the table.
	index uint32
	// reach is the highest end of this function and all before it.
	reach uint64
}

type symbolTable struct {
	// functions are sorted by start, and the widest first among equals.
	functions []symbol
	variables map[string]symbol
}

func readSymbols(entries elfread.SymbolTable, nameBytes []byte, code []wave.Range) *symbolTable {
	t := &symbolTable{variables: map[string]symbol{}}
	names := string(nameBytes)
	for i := range entries.Len() {
		e := entries.At(i)
		if e.Type != elf.STT_FUNC && e.Type != elf.STT_OBJECT || e.Section == elf.SHN_UNDEF {
			continue
		}
		s := symbol{name: elfread.String(names, uint64(e.Name)), start: e.Value, end: e.Value + min(e.Size, ^e.Value), other: e.Other, index: i}
		if e.Type == elf.STT_OBJECT {
			t.variables[s.name] = s
		} else if r, ok := findRange(code, wave.Address(s.start)); ok {
			s.end = min(s.end, uint64(r.End))
			t.functions = append(t.functions, s)
		}
	}
	slices.SortFunc(t.functions, func(a, b symbol) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end), cmp.Compare(a.index, b.index))
	})
	var reach uint64
	for i := range t.functions {
		s := &t.functions[i]
		if s.end == s.start && s.start >= reach { // kernels written in assembly often give no size
			r, _ := findRange(code, wave.Address(s.start))
			s.end = uint64(r.End)
			if next := t.firstAfter(s.start); next < len(t.functions) {
				s.end = min(s.end, t.functions[next].start)
			}
		}
		reach = max(reach, s.end)
		s.reach = reach
	}
	return t
}

func (t *symbolTable) firstAfter(addr uint64) int {
	return sort.Search(len(t.functions), func(i int) bool { return t.functions[i].start > addr })
}

// at returns the narrowest function that holds addr. NVIDIA nests callees in their kernel.
func (t *symbolTable) at(addr uint64) *symbol {
	for i := t.firstAfter(addr) - 1; i >= 0 && t.functions[i].reach > addr; i-- {
		if addr < t.functions[i].end {
			return &t.functions[i]
		}
	}
	return nil
}

// descriptorSuffix turns an AMD kernel's symbol into that of its descriptor.
const descriptorSuffix = ".kd"

// kernelOfDescriptor returns the kernel whose descriptor is at addr.
func (t *symbolTable) kernelOfDescriptor(addr uint64) *symbol {
	for i := range t.functions {
		if s, ok := t.variables[t.functions[i].name+descriptorSuffix]; ok && s.start == addr {
			return &t.functions[i]
		}
	}
	return nil
}

// plainSymbol drops the "$kernel$" that NVIDIA puts before a kernel's own copy of a function.
func plainSymbol(name string) string {
	if strings.HasPrefix(name, "$") {
		return name[strings.LastIndexByte(name, '$')+1:]
	}
	return name
}
