package replay

import (
	"encoding/binary"
	"slices"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// operand changes each value that the guilty lane loaded last. It returns the latest
// that explains the fault, or else the latest that moves the address. If traced, the
// address's base is an argument, so none of them is.
func (s *search) operand(a *arrival, traced bool) (found *finding.Operand) {
	const mostFeeds = 3
	lane, _, _ := a.guilty.First()
	feeds := slices.DeleteFunc(slices.Clone(a.guilty.feeds), func(f feed) bool { return a.guilty.inputs>>f.source&1 == 0 })
	for _, f := range slices.Backward(feeds[max(len(feeds)-mostFeeds, 0):]) {
		if f.lanesFor(lane).Count() != 1 {
			continue
		}
		t := &trial{search: s, arrival: a, feed: f, lane: lane, traced: traced, gains: map[int]uint64{}}
		t.gain(0)
		for offset := 0; offset < len(t.data); {
			size := t.sizeAt(offset)
			switch o := t.operandAt(offset, size); {
			case o != nil && o.Explains():
				return o
			case found == nil:
				found = o
			}
			offset += size
		}
	}
	return found
}

// trial tries other data in one load, to see what becomes of the guilty lane's address.
type trial struct {
	*search
	arrival *arrival
	feed    feed
	lane    int
	traced  bool
	// address and data are what the lane really loaded. The first change finds them.
	address wave.Address
	data    []byte
	gains   map[int]uint64
}

func (t *trial) change(m mutation) *interp.Access {
	m.step, m.lanes = t.feed.step, t.feed.lanesFor(t.lane)
	v := t.arrival.variation
	v.mutation = &m
	varied := t.vary(t.arrival, v)
	if m.data != nil {
		t.address, t.data = m.address, m.data
	}
	return varied
}

// nudge is the size of the change that gain makes.
const nudge = 1 << 2

// gain returns how far, in either direction, the address moves with one bit of the byte at an offset.
func (t *trial) gain(offset int) uint64 {
	gain, known := t.gains[offset]
	if !known {
		gain = t.arrival.gainOf(t.change(mutation{bit: 8*offset + 2}))
		gain = min(gain, -gain)
		t.gains[offset] = gain
	}
	return gain
}

// sizeAt returns the size of the value at an offset in the data, which may hold several.
func (t *trial) sizeAt(offset int) int {
	left := len(t.data) - offset
	if t.feed.space == wave.Global && t.subject.ValueAt != nil {
		// Bytes that are loaded several at a time are more often something else, behind a cast.
		addr := t.address + wave.Address(offset)
		if value, ok := t.subject.ValueAt(addr); ok && (value.Size() > 1 || len(t.data) == 1) {
			return min(int(value.End-addr), left)
		}
	}
	// Two words are one number if the second weighs 2^32 times the first.
	if offset%8 == 0 && left >= 8 {
		if high := t.gain(offset) << 32; high != 0 && t.gain(offset+4) == min(high, -high) {
			return 8
		}
	}
	return min(left, 4)
}

// operandAt returns a value in the data, or nil if the address does not depend on it.
func (t *trial) operandAt(offset, size int) *finding.Operand {
	var word [8]byte
	copy(word[:], t.data[offset:offset+size])
	o := &finding.Operand{PC: t.feed.op.pc, Space: t.feed.space, Address: t.address + wave.Address(offset), Value: binary.LittleEndian.Uint64(word[:]), Size: size}
	moved := false
	for _, harmless := range []byte{0, 1} {
		if o.Value == uint64(harmless) {
			continue
		}
		data := slices.Clone(t.data)
		clear(data[offset : offset+size])
		data[offset] = harmless
		varied := t.change(mutation{substitute: data})
		if varied == nil {
			continue
		}
		if moved = t.arrival.gainOf(varied) != 0; !moved {
			return nil
		}
		if t.isHarmless(varied) {
			o.Mended = wave.Known(varied.Address[t.lane])
			return o
		}
	}
	if !moved && t.gain(offset) == 0 {
		return nil
	}
	o.Pointer = size == 8 && !t.traced && t.gain(offset) == nudge &&
		t.court.page(wave.Address(o.Value), t.arrival.guilty.op.Access.Kind) >= finding.Undecided
	return o
}

func (t *trial) isHarmless(access *interp.Access) bool {
	var judged Suspect
	t.court.judge(&judged, access, nil)
	return !(judged.Invalid | judged.Undecided).Has(t.lane)
}

// lanesFor returns the lanes of a load through which a lane may have got its data.
func (f feed) lanesFor(lane int) wave.LaneMask {
	if f.lanes.Has(lane) {
		return 1 << lane
	}
	return f.lanes
}
