package sass

import "gpudbg/wave"

// fakeLane has the listed registers and nothing else.
type fakeLane map[Register]uint32

func (l fakeLane) Register(r Register) (uint32, bool) { value, ok := l[r]; return value, ok }

func (fakeLane) Constant(_, _ uint32) (uint32, bool) { return 0, false }

func (fakeLane) Memory(wave.Space, wave.Address) (uint32, bool) { return 0, false }

func (fakeLane) Position() (Position, bool) { return Position{}, false }
