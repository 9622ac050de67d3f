package symbols

import (
	"bytes"
	"debug/elf"
	"fmt"
	"strings"

	"gpudbg/internal/base/elfread"
	"gpudbg/wave"
)

const (
	// Code up to wholeCompareLimit is compared in full. Of more, sampleCount windows
	// are, and then each function when it is first asked for.
	wholeCompareLimit = 256 << 10
	sampleCount       = 32
	sampleSize        = 256
	// maxCodeRead bounds one call of Code.
	maxCodeRead = 64 << 20
	pageSize    = 4096
)

// likeness is ordered so that the greater of two results holds for both.
type likeness int

const (
	unchecked likeness = iota
	same
	different
)

// compareCode holds all of a file's code, or samples of it, against the loaded copy.
func (o *Object) compareCode(state *objectState) likeness {
	f, result := state.file, unchecked
	for _, s := range f.segments {
		if s.Type != elf.PT_LOAD || s.Flags&elf.PF_X == 0 {
			continue
		}
		if s.FileSize <= wholeCompareLimit {
			result = max(result, o.compare(f, s.Address, s.FileSize))
			continue
		}
		state.sampled = true
		for i := range uint64(sampleCount) {
			result = max(result, o.compare(f, s.Address+s.FileSize/sampleCount*i&^3, sampleSize))
		}
	}
	return result
}

// verifyInMemory refuses a buffer that holds other code by now. The runtime names
// the caller's own, which may be freed as soon as the object is loaded.
func (o *Object) verifyInMemory(state *objectState) error {
	if !strings.HasPrefix(o.URI, "memory://") {
		return nil
	}
	// Without its header, the loaded copy is missing or was filled in with zeros.
	if _, err := readLayout(o.loadedCopy(), false); err == nil && o.compareCode(state) == different {
		return errReused
	}
	return nil
}

// verify refuses a file whose code is not what was loaded.
func (o *Object) verify(state *objectState) error {
	switch f, result := state.file, o.compareCode(state); {
	case result == different:
		return fmt.Errorf("%s: %w", state.path, errRebuilt)
	case result == unchecked:
		o.table.warn("the loaded GPU code is not in this dump, so %s cannot be checked against it: names and lines are wrong if it has been rebuilt", state.path)
	case o.compare(f, 0, elfread.HeaderSize) == different:
		// The header locates the section table, which moves when debug info changes.
		o.table.warn("%s has the GPU code that was running, but has been rebuilt or stripped since: its lines are those of its own sources", state.path)
	}
	return nil
}

// compare holds the file's bytes at an address against those in the process, where it has them.
func (o *Object) compare(f *elfFile, addr, size uint64) (result likeness) {
	want := f.at(addr)
	want = want[:min(uint64(len(want)), size)]
	var relocated map[uint64]bool
	buffer := make([]byte, min(len(want), 16*pageSize))
	for len(want) > 0 {
		got := buffer[:min(len(buffer), len(want))]
		n, _ := o.loadedCopy().ReadAt(got, int64(addr))
		if n > 0 {
			result = same
		}
		if !bytes.Equal(got[:n], want[:n]) {
			if relocated == nil {
				relocated = f.relocatedWords()
			}
			for i := 0; i+4 <= n; i += 4 {
				if word := le.Uint32(got[i:]); word != le.Uint32(want[i:]) && !isBreakpoint(word) && !relocated[addr+uint64(i)] {
					return different
				}
			}
		}
		if n < len(got) { // go on after the page that is missing
			n = min(len(want), n+pageSize-int((uint64(o.address(addr))+uint64(n))%pageSize))
		}
		addr, want = addr+uint64(n), want[n:]
	}
	return result
}

// isBreakpoint reports whether a word is the s_trap that debuggers plant: trap 1,
// or trap 7 in older ones. The opcode changed with gfx11.
func isBreakpoint(word uint32) bool {
	const trapGFX9, trapGFX11 = 0xbf92, 0xbf90
	opcode, id := word>>16, word&0xffff
	return (opcode == trapGFX9 || opcode == trapGFX11) && (id == 1 || id == 7)
}

// relocatedWords returns the addresses of the 32-bit words that the loader changes.
func (f *elfFile) relocatedWords() map[uint64]bool {
	words := map[uint64]bool{}
	budget := len(f.data) // sections may overlap
	for i := range f.sections {
		s := &f.sections[i]
		if !s.IsRelocations() || s.Flags&elf.SHF_ALLOC == 0 {
			continue
		}
		entries := f.bytesOf(s)
		if budget -= len(entries); budget < 0 {
			break
		}
		for r := range s.Relocations(entries) {
			const abs64, rel64, relative64 = 3, 5, 13
			words[r.Offset&^3] = true
			if r.Type == abs64 || r.Type == rel64 || r.Type == relative64 {
				words[r.Offset&^3+4] = true
			}
		}
	}
	return words
}

// Code returns the bytes of r from the process, else the file. Where the file shows
// that a breakpoint was planted, it gives the original. With an error it returns
// the bytes that lead.
func (t *Table) Code(r wave.Range) ([]byte, error) {
	if r.Size() > maxCodeRead {
		return nil, fmt.Errorf("%s is too much code to read at once", r)
	}
	code := make([]byte, r.Size())
	n, err := memoryReader{t.snapshot.Memory, r.Start}.ReadAt(code, 0)
	original := func(offset int) []byte {
		addr := r.Start + wave.Address(offset)
		if o := t.ObjectAt(addr); o != nil {
			if s := o.load(); s.problem == nil {
				return s.file.at(o.fileAddress(addr))
			}
		}
		return nil
	}
	for i := int(-r.Start % 4); i+4 <= n; i += 4 {
		if isBreakpoint(le.Uint32(code[i:])) {
			copy(code[i:i+4], original(i))
		}
	}
	if err != nil {
		n += copy(code[n:], original(n))
	}
	if n < len(code) {
		return code[:n], err
	}
	return code, nil
}
