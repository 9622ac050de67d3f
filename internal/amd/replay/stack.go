package replay

import (
	"gpudbg/internal/amd/interp"
	"gpudbg/wave"
)

// stackMemory lets the instructions before an access reload what they took from the lane's
// stack, as unoptimised code does for every variable. The saved stack is as it was at the stop,
// so it serves only the loads whose bytes nothing has written since.
type stackMemory struct {
	image *image
	// stale are the loads that a run has shown to be overwritten, and grew says that it found a new one.
	stale map[wave.Address]bool
	grew  bool
	// pc is the instruction being run.
	pc      wave.Address
	written overlay
	// readBy has, for each byte taken from the dump, the loads that took it.
	readBy map[wave.Address][]wave.Address
}

func (m *stackMemory) restart() {
	m.grew, m.written, m.readBy = false, overlay{}, map[wave.Address][]wave.Address{}
}

func (m *stackMemory) spoil(loads []wave.Address) {
	for _, pc := range loads {
		m.grew, m.stale[pc] = true, true
	}
}

func (m *stackMemory) Allow(_ *interp.Wave, a *interp.Access) bool {
	m.pc = a.PC
	if a.Kind != wave.Read && a.UnknownAddress != 0 && mayBePrivate(a.Instruction.Access) {
		m.written = overlay{}
		for _, loads := range m.readBy {
			m.spoil(loads)
		}
	}
	return true
}

func (m *stackMemory) Load(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	if space != wave.PrivateLane {
		return interp.Unknown
	}
	key := privateKey(lane, addr)
	switch quality, some, all := m.written.read(key, p); {
	case all:
		return quality
	case some || m.stale[m.pc]:
		return interp.Unknown
	}
	for i := range wave.Address(len(p)) {
		m.readBy[key+i] = append(m.readBy[key+i], m.pc)
	}
	return m.image.read(space, lane, addr, p)
}

func (m *stackMemory) Store(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, quality interp.Quality) {
	if space != wave.PrivateLane {
		return
	}
	key := privateKey(lane, addr)
	m.written.write(key, p, quality)
	for i := range wave.Address(len(p)) {
		m.spoil(m.readBy[key+i])
	}
}
