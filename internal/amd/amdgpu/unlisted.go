package amdgpu

import (
	"debug/elf"

	"gpudbg/internal/base/elfread"
	"gpudbg/wave"
)

const (
	loadAlignment = 4096
	// maxSearchedPages bounds the search for all waves together.
	maxSearchedPages = 1 << 16
)

// findUnlisted stands in for a list of code objects that is lost, as it is first
// when a host core is cut off. The GPU's memory still has the loaded copies, which
// start with their ELF header, so it looks for the nearest below each wave.
func (d *decoder) findUnlisted(peek wave.Memory) {
	listed, searched := make(map[wave.Address]bool), make(map[wave.Address]bool)
	for _, object := range d.snapshot.CodeObjects {
		listed[object.LoadAddress] = true
	}
	for _, w := range d.snapshot.Waves {
		mapping, ok := peek.Map().Find(w.PC)
		for page := w.PC &^ (loadAlignment - 1); ok && mapping.Contains(page) && !listed[page] && !searched[page]; page -= loadAlignment {
			if len(searched) == maxSearchedPages {
				return
			}
			searched[page] = true
			// Only the header that is found counts as read.
			if startsCodeObject(peek, page) && startsCodeObject(d.memory, page) {
				d.snapshot.CodeObjects = append(d.snapshot.CodeObjects, &wave.CodeObject{URI: "loaded://" + page.String(), LoadAddress: page})
				break
			}
		}
	}
}

func startsCodeObject(memory wave.Memory, addr wave.Address) bool {
	var start [elfread.IdentitySize]byte
	n, _ := memory.ReadAt(start[:], addr)
	_, machine := elfread.Identify(start[:n])
	return machine == elf.EM_AMDGPU
}
