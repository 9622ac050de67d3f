// Package python reads the stacks of CPython 3.10 to 3.14 from outside, in a live
// process or a core. It reads names and lines, and no values. It needs no GIL and no symbols.
package python

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/host/native"
	"gpudbg/wave"
)

// Interpreter is the CPython of a process. It is not safe for concurrent use.
type Interpreter struct {
	layout
	// Version is as in "3.12.3", and Object the program or library that holds it.
	Version string
	Object  *native.Object

	memory  wave.Memory
	runtime wave.Address
	minor   int
	// codeType is the type of code objects, once one has been seen.
	codeType wave.Address
	texts    map[wave.Address]string
}

// Find returns a process's interpreter, or nil. The error says why one that is there cannot be read.
func Find(process *native.Process, memory wave.Memory) (*Interpreter, error) {
	var failure error
	for _, o := range candidates(process, memory.Map()) {
		p := &Interpreter{Object: o, memory: memory, texts: map[wave.Address]string{}}
		if p.runtime = p.findRuntime(); p.runtime == 0 {
			if strings.Contains(path.Base(o.Path), "python") && o.File == "" {
				failure = fmt.Errorf("%s is not here, or is another build", o.Path)
			}
			continue
		}
		if p.Version = p.findVersion(); p.Version == "" {
			return nil, fmt.Errorf("the version of the Python in %s cannot be told", o.Path)
		}
		_, rest, _ := strings.Cut(p.Version, ".")
		minor, _, _ := strings.Cut(rest, ".")
		// Layouts still change between previews.
		if p.minor, _ = strconv.Atoi(minor); strings.ContainsAny(p.Version, "ab") || !p.readLayout() {
			return nil, fmt.Errorf("this is Python %s, and only the releases of 3.10 to 3.14 can be read", p.Version)
		}
		return p, nil
	}
	return nil, failure
}

// candidates lists any libpython, and the program, which is the lowest file and may have Python linked in.
func candidates(process *native.Process, memory *wave.MemoryMap) (objects []*native.Object) {
	for _, m := range memory.Mappings {
		name := path.Base(m.Path)
		if path.IsAbs(m.Path) && (len(objects) == 0 && m.Executable || strings.HasPrefix(name, "libpython") || strings.HasPrefix(name, "python")) {
			if o := process.ObjectAt(m.Start); o != nil && !slices.Contains(objects, o) {
				objects = append(objects, o)
			}
		}
	}
	return objects
}

// cookie starts the runtime from 3.13 on.
const cookie = "xdebugpy"

// findRuntime goes by the section that CPython gives it for this purpose, which stripping leaves.
func (p *Interpreter) findRuntime() wave.Address {
	if file := p.Object.ELF(); file != nil {
		if section := file.Section(".PyRuntime"); section != nil {
			return p.Object.Bias + wave.Address(section.Addr)
		}
		return p.symbol("_PyRuntime")
	}
	start, data := p.writable()
	if at := strings.Index(string(data), cookie); at >= 0 {
		return start + wave.Address(at)
	}
	return 0
}

func (p *Interpreter) symbol(name string) wave.Address {
	file := p.Object.ELF()
	if file == nil {
		return 0
	}
	symbols, _ := file.DynamicSymbols() // A static program has none.
	if i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name && s.Section != elf.SHN_UNDEF }); i >= 0 {
		return p.Object.Bias + wave.Address(symbols[i].Value)
	}
	return 0
}

// writable returns the object's last segment, which has its variables.
func (p *Interpreter) writable() (wave.Address, []byte) {
	const largest = 16 << 20
	for _, s := range slices.Backward(p.Object.Segments) {
		if s.Type == uint32(elf.PT_LOAD) && s.Flags&uint32(elf.PF_W) != 0 && s.Memsz <= largest {
			start, data := p.Object.Bias+wave.Address(s.Vaddr), make([]byte, s.Memsz)
			// A core lacks the pages that were never written.
			for at := 0; at < len(data); at += 4096 - int(start+wave.Address(at))%4096 {
				n, _ := p.memory.ReadAt(data[at:], start+wave.Address(at))
				at += n
			}
			return start, data
		}
	}
	return 0, nil
}

// findVersion takes the number in the runtime or the exported one. Else it looks for sys.version, which is made in a static buffer.
func (p *Interpreter) findVersion() string {
	var number [len(cookie) + 4]byte
	_, _ = p.memory.ReadAt(number[:], p.runtime) // Zeros are no cookie.
	if string(number[:len(cookie)]) != cookie {
		if _, err := p.Object.ReadAt(number[len(cookie):], p.symbol("Py_Version")); err != nil {
			_, data := p.writable()
			if match := regexp.MustCompile(`\x00(3\.\d+\.\d+(?:(?:a|b|rc)\d+)?)\+? [(|]`).FindSubmatch(data); match != nil {
				return string(match[1])
			}
			return ""
		}
	}
	hex := binary.LittleEndian.Uint32(number[len(cookie):])
	version := fmt.Sprintf("%d.%d.%d", hex>>24, hex>>16&0xff, hex>>8&0xff)
	if preview, is := map[uint32]string{0xa: "a", 0xb: "b", 0xc: "rc"}[hex>>4&0xf]; is {
		version += fmt.Sprint(preview, hex&0xf)
	}
	return version
}

// pointer reads a word, which is 0 if it cannot be read.
func (p *Interpreter) pointer(addr wave.Address) wave.Address {
	word, _ := wave.ReadUint64(p.memory, addr)
	return wave.Address(word)
}

func (p *Interpreter) int32At(addr wave.Address) int {
	word, _ := wave.ReadUint32(p.memory, addr)
	return int(int32(word))
}
