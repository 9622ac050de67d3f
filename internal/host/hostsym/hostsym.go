// Package hostsym names addresses in the host's programs and libraries.
//
// PyTorch's have half a million symbols, of which a stack needs twenty, so nothing is indexed:
// one pass over a file's symbols answers for all addresses.
package hostsym

import (
	"bytes"
	"debug/elf"
	"io"
	"slices"
	"strings"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/store/safefile"
	"gpudbg/wave"
)

// Lookup returns the frames at each address of an ELF file, innermost first, with the function, file and line as far as
// they are known. Addresses are the file's own, and must lie in an instruction: take 1 off a return address.
func Lookup(path string, addresses []wave.Address) map[wave.Address]wave.HostStack {
	return lookup(path, addresses, true)
}

// Names is Lookup without lines.
func Names(path string, addresses []wave.Address) map[wave.Address]wave.HostStack {
	return lookup(path, addresses, false)
}

func lookup(path string, addresses []wave.Address, withLines bool) map[wave.Address]wave.HostStack {
	found := map[wave.Address]wave.HostStack{}
	for _, address := range addresses {
		found[address] = wave.HostStack{{Language: wave.Native}}
	}
	r, _, err := safefile.Open(path)
	if err != nil {
		return found
	}
	defer r.Close()
	file, err := elf.NewFile(r)
	if err != nil {
		return found
	}
	for address, symbol := range symbolsAt(file, slices.Sorted(slices.Values(addresses))) {
		found[address][0].Function = readable(symbol)
	}
	if withLines {
		addLines(file, found)
	}
	return found
}

func symbolsAt(file *elf.File, sorted []wave.Address) map[wave.Address]string {
	const chunkSize = 24 << 12
	table := file.SectionByType(elf.SHT_SYMTAB)
	if table == nil {
		table = file.SectionByType(elf.SHT_DYNSYM)
	}
	if table == nil || file.Class != elf.ELFCLASS64 || int(table.Link) >= len(file.Sections) || file.Sections[table.Link].ReaderAt == nil {
		return nil
	}
	offsets := map[wave.Address]uint32{}
	for in, chunk, n := table.Open(), make([]byte, chunkSize), chunkSize; n == chunkSize; {
		n, _ = io.ReadFull(in, chunk)
		part := elfread.SymbolTable(chunk[:n])
		for i := range part.Len() {
			symbol := part.At(i)
			if symbol.Type != elf.STT_FUNC {
				continue
			}
			at, _ := slices.BinarySearch(sorted, wave.Address(symbol.Value))
			for ; at < len(sorted) && uint64(sorted[at])-symbol.Value < symbol.Size; at++ {
				offsets[sorted[at]] = symbol.Name
			}
		}
	}
	names, text := map[wave.Address]string{}, make([]byte, 16<<10)
	for address, offset := range offsets {
		n, _ := file.Sections[table.Link].ReadAt(text, int64(offset))
		name, _, _ := bytes.Cut(text[:n], []byte{0})
		names[address] = string(name)
	}
	return names
}

// readable keeps a stack of templates from outweighing the rest of a mini dump.
func readable(symbol string) string {
	const longest = 160
	// After a dot comes the compiler's mark for a part or a copy of the function.
	for _, mark := range []string{".cold", ".lto_priv", ".part", ".isra", ".constprop", ".llvm"} {
		symbol, _, _ = strings.Cut(symbol, mark)
	}
	return symbols.Shorten(symbols.Demangle(symbol), longest)
}
