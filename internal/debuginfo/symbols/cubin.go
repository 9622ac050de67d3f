package symbols

import (
	"cmp"
	"debug/elf"
	"io"
	"slices"
	"sort"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/base/lazy"
	"gpudbg/internal/debuginfo/cursor"
)

// cubin is NVIDIA's dialect.
type cubin struct{}

// cudaEntry is the bit of st_other that marks a kernel.
const cudaEntry = 0x10

func (cubin) isKernel(_ *contents, s *symbol) bool { return s.other&cudaEntry != 0 }

// internalScope is the namespace that nvcc puts around a file's static functions.
var internalScope = lazy.Regexp(`^_INTERNAL_[0-9a-f]{8}_\w+::`)

func (cubin) demangle(symbol string) string {
	return internalScope().ReplaceAllString(demangleAsGNU(symbol), "")
}

func (cubin) lineFlag() string { return "-lineinfo" }

// readLoadedParts reads a large cubin without the functions that were never loaded,
// which in a library are nine tenths of it. It returns nil for any other image.
func readLoadedParts(image *io.SectionReader) *contents {
	size := uint64(image.Size())
	if size < 1<<20 || size > MaxObjectSize {
		return nil
	}
	l, err := readLayout(image, true)
	if _, cut := elfread.ReadAt(image, size-1, 1); err != nil || cut != nil || l.machine != elf.EM_CUDA {
		return nil
	}
	unloaded := slices.DeleteFunc(l.sections, func(s elfread.Section) bool {
		return !s.IsCode() || s.Address != 0 || s.Offset > size || s.Size > size-s.Offset
	})
	slices.SortFunc(unloaded, func(a, b elfread.Section) int { return cmp.Compare(a.Offset, b.Offset) })
	data, next := make([]byte, size), uint64(0)
	for _, skipped := range append(unloaded, elfread.Section{Offset: size}) {
		if part := data[next:max(next, skipped.Offset)]; len(part) > 0 {
			if n, _ := image.ReadAt(part, int64(next)); n < len(part) {
				return nil
			}
		}
		next = max(next, skipped.Offset+skipped.Size)
	}
	c, err := newContents(data)
	if err != nil {
		return nil
	}
	c.partial = true
	return c
}

// A kernel's .nv.info section is a list of attributes: a format, a code, and 16
// bits that are the value or, in the sized format, the length of what follows.
const (
	sizedAttribute = 4

	attributeArgument      = 0x17
	attributeArgumentsSize = 0x19
	// attributeLargeArgument replaces attributeArgument where the arguments exceed 4 KiB.
	attributeLargeArgument = 0x45
)

func (cubin) kernel(c *contents, s *symbol) Kernel {
	const warpSize = 32
	k := Kernel{WavefrontSize: warpSize}
	for info := cursor.At(c.file.section(".nv.info."+s.name), 0); info.Len() > 0 && !info.Failed(); {
		format, code, value := info.Byte(), info.Byte(), info.Uint(2)
		if format != sizedAttribute {
			if code == attributeArgumentsSize {
				k.KernargSize = uint32(value)
			}
			continue
		}
		body := info.Sub(value)
		if code != attributeArgument && code != attributeLargeArgument {
			continue
		}
		body.Bytes(6) // a symbol index, and the argument's number
		arg := Arg{Offset: uint32(body.Uint(2)), Kind: "by_value"}
		flags := uint32(body.Uint(4))
		if arg.Size = flags & 0xffff; code == attributeArgument {
			arg.Size = flags >> 18
			// Triton marks its pointers with their address space.
			const globalSpace = 4
			if flags>>8&0xf == globalSpace && arg.Size == 8 {
				arg.Kind = "global_buffer"
			}
		}
		if arg.Type = typeFromName("", arg); !body.Failed() {
			k.add(arg)
		}
	}
	slices.SortStableFunc(k.Args, func(a, b Arg) int { return cmp.Compare(a.Offset, b.Offset) })
	return k
}

// inlineContext is the extended opcode with which -lineinfo records inlining. Its
// operands hold for the rows that follow: the call site, as a row of the same
// sequence counted from 1, or 0 for none; and where the inlined function's name is.
const inlineContext = 0x90

func (d cubin) inlineChain(c *contents, table *lineTable, seq *sequence, row int) []Place {
	const deepest = 256
	nameBase := cursor.At(table.headerTail, 0).Uint(4)
	var chain []Place
	for len(chain) < deepest {
		place := table.place(seq.rows[row])
		callSite, name := seq.inlineContextOf(row)
		// A call site comes before its callee, which also rules out a cycle.
		if callSite == 0 || callSite > uint64(row) {
			if chain == nil {
				return nil
			}
			return append(chain, place)
		}
		place.Function = d.demangle(elfread.String(c.debug().strings(), nameBase+name))
		chain, row = append(chain, place), int(callSite-1)
	}
	return append(chain, Place{})
}

func (s *sequence) inlineContextOf(row int) (callSite, name uint64) {
	after := sort.Search(len(s.extensions), func(i int) bool { return s.extensions[i].row > row })
	for _, e := range slices.Backward(s.extensions[:after]) {
		if e.opcode == inlineContext {
			operands := cursor.At(e.operands, 0)
			return operands.ULEB(), operands.ULEB()
		}
	}
	return 0, 0
}
