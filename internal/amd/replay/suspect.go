package replay

import (
	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Suspect is one execution of a memory instruction, with each lane's address judged.
type Suspect struct {
	PC          wave.Address
	Instruction *isa.Instruction
	// Returns lists the return addresses of the calls that led to it, innermost first.
	Returns []wave.Address
	// Size is the bytes that each lane touches. Scalar is true for an access by the whole wave.
	Size   int
	Scalar bool
	// Lanes took part, or may have. The other masks are among them.
	Lanes wave.LaneMask
	// Active is the exec mask, which differs from Lanes for a scalar access. It is 0 if unknown.
	Active wave.LaneMask
	// Invalid, Undecided and Plausible are the lanes whose address is that.
	Invalid, Undecided, Plausible wave.LaneMask
	// Vacant lanes are those of Invalid that are only presumed to be.
	Vacant wave.LaneMask
	// Lost lanes have an unknown address, and Maybe lanes may have been inactive.
	Lost, Maybe wave.LaneMask
	// Local and Private lanes reach LDS and scratch, where Address is an offset.
	Local, Private wave.LaneMask
	// Straddling lanes begin in a valid page and end in one that is not.
	Straddling wave.LaneMask
	// Address is each lane's, or the first bad byte of an access that only ends in a bad page.
	Address [64]wave.Address
	// Descriptor is nil unless the access goes through a buffer descriptor.
	Descriptor *finding.Descriptor

	approximate bool
}

// Cleared reports whether every lane's access is known to be valid.
func (s *Suspect) Cleared() bool { return s.Invalid|s.Undecided|s.Plausible|s.Lost == 0 }

// Culprits returns the lanes that most likely faulted.
func (s *Suspect) Culprits() wave.LaneMask {
	if lanes := s.Invalid | s.Undecided; lanes != 0 {
		return lanes
	}
	if s.Plausible != 0 {
		return s.Plausible
	}
	return 0
}

// First returns the address of the first culprit.
func (s *Suspect) First() (lane int, addr wave.Address, ok bool) {
	for lane := range s.Culprits().All() {
		return lane, s.Address[lane], true
	}
	return 0, 0, false
}

// Space returns the address space that a lane reaches.
func (s *Suspect) Space(lane int) wave.Space {
	switch {
	case s.Local.Has(lane):
		return wave.Local
	case s.Private.Has(lane):
		return wave.PrivateLane
	}
	return wave.Global
}

// Decided reports whether some lanes are known to have faulted, and the rest not to.
func (s *Suspect) Decided() bool {
	return s.Invalid != 0 && s.Undecided|s.Plausible|s.Lost|s.Invalid&s.Maybe == 0
}

// Within reports whether the addresses of some lanes lie in one aligned block of a size.
func (s *Suspect) Within(lanes wave.LaneMask, size wave.Address) bool {
	for lane := range lanes.All() {
		if s.Address[lane]/size != s.Address[lanes.First()]/size {
			return false
		}
	}
	return true
}

// presumed reports whether no lane is proven to be invalid.
func (s *Suspect) presumed() bool { return s.Invalid&^s.Vacant == 0 }

// keepOnly settles that of the lanes that may have taken part, just these did.
func (s *Suspect) keepOnly(lanes wave.LaneMask) {
	for _, mask := range []*wave.LaneMask{&s.Lanes, &s.Invalid, &s.Vacant, &s.Undecided, &s.Plausible, &s.Lost, &s.Local, &s.Private} {
		*mask &= lanes
	}
	s.Maybe = 0
}

// suspicion ranks suspects: the higher, the more likely guilty.
func (s *Suspect) suspicion() int {
	for rank, lanes := range [...]wave.LaneMask{s.Invalid &^ (s.Maybe | s.Vacant), s.Invalid &^ s.Maybe, s.Invalid, s.Undecided, s.Lost, s.Plausible} {
		if lanes != 0 {
			return 6 - rank
		}
	}
	return 0
}

// sameFault reports whether two suspects blame the same lanes and addresses.
func (s *Suspect) sameFault(other *Suspect) bool {
	if s.PC != other.PC || s.Culprits() != other.Culprits() {
		return false
	}
	for lane := range s.Culprits().All() {
		if s.Address[lane] != other.Address[lane] {
			return false
		}
	}
	return true
}

// mostSuspect returns the first of the suspects with the highest rank.
func mostSuspect(suspects []*Suspect) *Suspect {
	var best *Suspect
	for _, s := range suspects {
		if best == nil || s.suspicion() > best.suspicion() {
			best = s
		}
	}
	return best
}

// court judges accesses, and remembers the pages that it has seen.
type court struct {
	subject *Subject
	pages   map[judged]finding.Validity
}

type judged struct {
	page wave.Address
	kind wave.AccessKind
}

func (c *court) page(addr wave.Address, kind wave.AccessKind) finding.Validity {
	const remembered = 1 << 16
	key := judged{addr &^ (finding.PageSize - 1), kind}
	validity, ok := c.pages[key]
	if !ok {
		validity = c.subject.Judge(key.page, kind)
		if len(c.pages) < remembered {
			c.pages[key] = validity
		}
	}
	return validity
}

// judge fills in s from an access. reached holds pages that are known to have been reached before.
func (c *court) judge(s *Suspect, a *interp.Access, reached map[judged]bool) {
	*s = Suspect{
		PC: a.PC, Instruction: a.Instruction, Size: a.Size, Scalar: a.Scalar, Lanes: a.Lanes, Maybe: a.Maybe,
		Lost: a.UnknownAddress, Local: a.Local, Private: a.Private, Address: a.Address, approximate: a.Approximate != 0,
	}
	if words, ok := a.Descriptor.Get(); ok {
		s.Descriptor = &finding.Descriptor{Base: wave.Address(words[0]) | wave.Address(uint16(words[1]))<<32, Stride: words[1] >> 16 & 0x3fff, Size: words[2]}
	}
	w := c.subject.Wave
	// LDS has no pages. An offset out of range raises the other exception, if any.
	localCanFault := w.Reasons().Has(wave.StopAddressError)
	if !localCanFault {
		s.Lost &^= a.Local
	}
	lastPage, lastValidity := wave.Address(1), finding.Valid
	global := func(addr wave.Address) finding.Validity {
		if page := addr &^ (finding.PageSize - 1); page != lastPage {
			lastPage, lastValidity = page, c.page(page, a.Kind)
			if lastValidity != finding.Valid && lastValidity < finding.Vacant && reached[judged{page, a.Kind}] {
				lastValidity = finding.Valid
			}
		}
		if lastValidity != finding.Valid && c.subject.isLaunchData(addr) {
			return finding.Valid
		}
		return lastValidity
	}
	for lane := range (a.Lanes &^ a.UnknownAddress).All() {
		addr, validity := a.Address[lane], finding.Valid
		last := addr + wave.Address(max(a.Size, 1)-1)
		switch {
		case a.Local.Has(lane):
			if localCanFault && last >= wave.Address(w.Workgroup.LocalSize) {
				validity = finding.Undecided
			}
		case a.Private.Has(lane):
			if d := c.subject.Dispatch; d == nil {
				validity = finding.Plausible
			} else if last >= wave.Address(d.PrivateSegmentSize) {
				validity = finding.Undecided
			}
		default:
			if validity = global(addr); validity == finding.Valid && addr/finding.PageSize != last/finding.PageSize {
				if validity = global(last); validity != finding.Valid {
					s.Address[lane] = last &^ (finding.PageSize - 1)
					s.Straddling |= 1 << lane
				}
			}
		}
		switch validity {
		case finding.Vacant:
			s.Invalid, s.Vacant = s.Invalid|1<<lane, s.Vacant|1<<lane
		case finding.Invalid:
			s.Invalid |= 1 << lane
		case finding.Undecided:
			s.Undecided |= 1 << lane
		case finding.Plausible:
			s.Plausible |= 1 << lane
		}
	}
}
