package symbols

import (
	"debug/elf"

	"gpudbg/wave"
)

// dialect is what differs between the vendors' code objects.
type dialect interface {
	isKernel(c *contents, s *symbol) bool
	// demangle spells a function's name as the vendor's debugger does.
	demangle(symbol string) string
	// kernel returns the launch facts and the layout of the arguments, with
	// Descriptor as an address in the file. Names and types from DWARF are added later.
	kernel(c *contents, s *symbol) Kernel
	// inlineChain returns the places of a row, innermost first, where the line table
	// itself records inlining; else nil. The outermost place needs no Function.
	inlineChain(c *contents, table *lineTable, seq *sequence, row int) []Place
	// localVariable returns the variable at an offset in a kernel's local memory, and the offset within it.
	localVariable(k *Kernel, statics []Variable, offset uint64) (name string, kind *Type, within uint64)
	// lineFlag is the compiler option that gives lines and leaves the code as it is.
	lineFlag() string
}

var dialects = map[elf.Machine]dialect{elf.EM_AMDGPU: amdgpu{}, elf.EM_CUDA: cubin{}}

type amdgpu struct{}

func (amdgpu) isKernel(c *contents, s *symbol) bool {
	_, ok := c.symbols().variables[s.name+descriptorSuffix]
	return ok
}

func (amdgpu) demangle(symbol string) string { return Demangle(symbol) }

func (amdgpu) kernel(c *contents, s *symbol) Kernel {
	k := c.metadata().kernel(s.name + descriptorSuffix)
	k.Descriptor = wave.Address(c.symbols().variables[s.name+descriptorSuffix].start)
	return k
}

func (amdgpu) inlineChain(*contents, *lineTable, *sequence, int) []Place { return nil }

func (amdgpu) lineFlag() string { return "-g or -gline-tables-only" }
