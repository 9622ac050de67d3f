package native

import (
	"debug/elf"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"gpudbg/wave"
)

// largestEntry bounds an entry of .eh_frame. An interpreter's main loop has a few KiB.
const largestEntry = 1 << 20

// rulesAt returns how to get from the frame of an instruction to its caller's, or nil.
func (p *Process) rulesAt(o *Object, pc wave.Address) (rules *frame.FrameContext) {
	rules, known := p.rules[pc]
	if known {
		return rules
	}
	// Delve's parser trusts its input, and a process's memory deserves none.
	defer func() { _, p.rules[pc] = recover(), rules }()
	at, found := o.findEntry(pc)
	own := o.entryAt(at)
	if !found || own == nil {
		return nil
	}
	// Parsing all of PyTorch's tables takes seconds, so Delve gets a table of two: the entry and its common part.
	common := o.entryAt(at + 4 - wave.Address(binary.LittleEndian.Uint32(own[4:])))
	binary.LittleEndian.PutUint32(own[4:], uint32(len(common)+4))
	entries, err := frame.Parse(slices.Concat(common, own), binary.LittleEndian, 0, 8, uint64(at)-uint64(len(common)))
	if err != nil || len(entries) != 1 || !entries[0].Cover(uint64(pc)) {
		return nil
	}
	if rules, err = entries[0].EstablishFrame(uint64(pc)); err != nil {
		return nil
	}
	return rules
}

// findEntry searches .eh_frame_hdr, which every linker writes as sorted pairs of 32-bit offsets from its start.
func (o *Object) findEntry(pc wave.Address) (wave.Address, bool) {
	const version, unsigned32, signedFromStart, headSize = 1, 0x03, 0x3b, 12
	i := slices.IndexFunc(o.Segments, func(s elf.Prog64) bool { return s.Type == uint32(elf.PT_GNU_EH_FRAME) })
	if i < 0 {
		return 0, false
	}
	start, head := o.Bias+wave.Address(o.Segments[i].Vaddr), make([]byte, headSize)
	if _, err := o.ReadAt(head, start); err != nil || head[0] != version || head[2] != unsigned32 || head[3] != signedFromStart {
		return 0, false
	}
	row := func(n int) (function, entry wave.Address) {
		var pair [8]byte
		_, _ = o.ReadAt(pair[:], start+headSize+8*wave.Address(n)) // Zeros lead to an entry that does not cover pc.
		return start + wave.Address(int32(binary.LittleEndian.Uint32(pair[:]))), start + wave.Address(int32(binary.LittleEndian.Uint32(pair[4:])))
	}
	after := sort.Search(int(binary.LittleEndian.Uint32(head[8:])), func(n int) bool {
		function, _ := row(n)
		return function > pc
	})
	_, entry := row(after - 1)
	return entry, after > 0
}

// entryAt returns an entry with its length, or nil.
func (o *Object) entryAt(addr wave.Address) []byte {
	var length [4]byte
	_, err := o.ReadAt(length[:], addr)
	size := binary.LittleEndian.Uint32(length[:])
	if err != nil || size < 4 || size > largestEntry {
		return nil
	}
	entry := make([]byte, 4+size)
	if _, err := o.ReadAt(entry, addr); err != nil {
		return nil
	}
	return entry
}
