package cuda

import (
	"cmp"
	"slices"
	"sort"

	"gpudbg/wave"
)

func (s *section) addresses() wave.Range { return wave.RangeOf(s.address, s.size) }

// readSection reads memory from the one section that may hold it, as [wave.Memory] does.
func (f *file) readSection(p []byte, s *section, addr wave.Address) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if s == nil || s.size == 0 || !f.holds(s.offset, s.size) {
		return 0, &wave.MemoryError{Address: addr, Err: wave.ErrNotSaved}
	}
	n := 0
	if r := s.addresses(); r.Contains(addr) {
		n = int(min(uint64(len(p)), uint64(r.End-addr)))
		if err := f.readAt(p[:n], s.offset+uint64(addr-r.Start)); err != nil {
			return 0, &wave.MemoryError{Address: addr, Err: err}
		}
	}
	if n < len(p) {
		return n, &wave.MemoryError{Address: addr + wave.Address(n), Err: wave.ErrUnmapped}
	}
	return n, nil
}

// globalMemory is the global and managed memory in a dump, and the code in its cubins.
type globalMemory struct {
	dump *Dump
	// saved is sorted and does not overlap.
	saved []section
	// known is the GPU's memory, host the process's map if a watcher added it, and joined both.
	known, host, joined wave.MemoryMap
	// listsAll is true if known has all that the driver dumps, which is all but its memory pools.
	listsAll bool
	// loan is nil unless the GPU itself is at hand.
	loan *loan
}

func (d *Dump) readMemory() *globalMemory {
	m := &globalMemory{dump: d}
	sections := slices.Clone(d.file.memory)
	slices.SortStableFunc(sections, func(a, b section) int {
		return cmp.Or(cmp.Compare(a.address, b.address), cmp.Compare(b.size, a.size))
	})
	var end wave.Address
	for _, s := range sections {
		r := s.addresses()
		if r.End <= end || r.Size() == 0 {
			continue
		}
		if !d.file.holds(s.offset, s.size) {
			d.problems["some global memory lies outside the file"]++
			s.offset = d.file.size
		}
		overlap := uint64(max(end, r.Start) - r.Start)
		s.address, s.offset, s.size, end = s.address+wave.Address(overlap), s.offset+overlap, r.Size()-overlap, r.End
		m.saved = append(m.saved, s)
		m.known.Mappings = append(m.known.Mappings, wave.Mapping{Range: s.addresses(), Kind: wave.DeviceMemory})
	}
	// Before driver 565 nothing says what was skipped, and constant banks look like global memory.
	m.listsAll = d.Driver != "" && d.skipped&skipGlobalMemory == 0 && len(m.saved) > 0
	d.readShrinkRecord(m)
	m.joinMaps()
	return m
}

func (m *globalMemory) Map() *wave.MemoryMap { return &m.joined }

// Saved lists the memory that the dump holds, less the code in its cubins.
func (m *globalMemory) Saved() (saved []wave.Range) {
	for _, s := range m.saved {
		if m.dump.file.holds(s.offset, s.size) {
			saved = append(saved, s.addresses())
		}
	}
	return saved
}

func (m *globalMemory) ReadAt(p []byte, addr wave.Address) (int, error) {
	for done := 0; done < len(p); {
		at := addr + wave.Address(done)
		s := m.sectionAt(at)
		if s == nil {
			n := copy(p[done:], m.loan.from(at))
			if done += n; n == 0 {
				return done, &wave.MemoryError{Address: at, Err: m.whyMissing(at)}
			}
			continue
		}
		n, err := m.dump.file.readSection(p[done:], s, at)
		if n == 0 {
			return done, err
		}
		done += n
	}
	return len(p), nil
}

func (m *globalMemory) sectionAt(addr wave.Address) *section {
	i := sort.Search(len(m.saved), func(i int) bool { return m.saved[i].addresses().End > addr })
	if i < len(m.saved) && m.saved[i].address <= addr {
		return &m.saved[i]
	}
	_, code := m.dump.codeAt(addr)
	return code
}

func (m *globalMemory) whyMissing(addr wave.Address) error {
	if _, mapped := m.known.Find(addr); mapped || !m.listsAll {
		return wave.ErrNotSaved
	}
	return wave.ErrUnmapped
}
