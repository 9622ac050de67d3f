package amdgpu

import (
	"encoding/binary"

	"gpudbg/trap"
	"gpudbg/wave"
)

// Record is where one wave is saved. In rising addresses it holds vector
// registers, SGPRs, the hardware block and, for a workgroup's first wave, the LDS.
// It is the Source of its wave. A live one is good only until its queue resumes.
type Record struct {
	area  *saveArea
	shape *shape
	wave  *wave.Wave
	// leader holds the workgroup's LDS; it is nil if the control stack names none.
	leader *Record
	start  wave.Address
	word   uint32
}

// RecordOf returns the record of a wave from Decode, or nil for any other wave.
func RecordOf(w *wave.Wave) *Record {
	record, _ := w.Source.(*Record)
	return record
}

func (r *Record) layout() *layout { return r.area.queue.agent.layout }

func (r *Record) memory() wave.Memory { return r.area.queue.memory }

// ABI returns the rules by which the wave was decoded.
func (r *Record) ABI() trap.ABI { return r.area.queue.agent.abi }

func (r *Record) isFirst() bool { return r.layout().first.of(r.word) != 0 }

func (r *Record) isLast() bool { return r.layout().last.of(r.word) != 0 }

func (r *Record) sgprs() wave.Address { return r.start + wave.Address(r.shape.vectorBytes()) }

func (r *Record) hardware() wave.Address { return r.sgprs() + wave.Address(4*r.shape.sgprs) }

func (r *Record) registersEnd() wave.Address {
	return r.hardware() + wave.Address(4*r.layout().hardware.count)
}

func (r *Record) size() uint32 {
	size := uint32(r.registersEnd()-r.start) + r.layout().tailBytes
	if r.isFirst() {
		size += r.shape.ldsBytes
	}
	return size
}

// LDS returns where the workgroup's local memory is saved.
func (r *Record) LDS() wave.Range {
	if r.leader == nil {
		return wave.Range{}
	}
	return wave.RangeOf(r.leader.registersEnd(), uint64(r.leader.shape.ldsBytes))
}

// Control is the 128 bytes of a record that say where a wave is and why: the
// hardware words and the TTMPs. Listing waves reads nothing else.
type Control struct {
	// Address is where Bytes belongs, for writing edits back.
	Address wave.Address
	Bytes   [4 * (usedWords + ttmpCount)]byte
	words   *hardwareWords
}

// ReadControl reads the wave's Control.
func (r *Record) ReadControl() (*Control, error) {
	control := new(Control)
	return control, r.readControl(control)
}

func (r *Record) readControl(c *Control) error {
	c.words = &r.layout().hardware
	c.Address = r.hardware() + wave.Address(4*min(c.words.ttmps, 0))
	_, err := r.memory().ReadAt(c.Bytes[:], c.Address)
	return err
}

// at returns the bytes from a word of the hardware block on.
func (c *Control) at(word int) []byte { return c.Bytes[4*(word-min(c.words.ttmps, 0)):] }

func (c *Control) exec(lanes uint32) wave.LaneMask {
	return wave.LaneMask(binary.LittleEndian.Uint64(c.at(wordExec))) & wave.FirstLanes(int(lanes))
}

type savedWord struct {
	word  int
	value *uint32
}

func (c *Control) stateWords(r *trap.Registers) [7]savedWord {
	w := c.words
	return [...]savedWord{
		{w.status, &r.Status}, {w.mode, &r.Mode}, {w.trapSts, &r.TrapSts}, {w.statePriv, &r.StatePriv},
		{w.excpFlagPriv, &r.ExcpFlagPriv}, {w.excpFlagUser, &r.ExcpFlagUser}, {w.trapCtrl, &r.TrapCtrl},
	}
}

// Registers returns those that the trap-handler ABI uses.
func (c *Control) Registers() (r trap.Registers) {
	w := c.words
	word := func(n int) uint32 {
		if n == 0 {
			return 0
		}
		return binary.LittleEndian.Uint32(c.at(n))
	}
	r.PC, r.Status, r.Mode, r.TrapSts = wave.Address(binary.LittleEndian.Uint64(c.at(wordPC))), word(w.status), word(w.mode), word(w.trapSts)
	r.StatePriv, r.ExcpFlagPriv, r.ExcpFlagUser, r.TrapCtrl = word(w.statePriv), word(w.excpFlagPriv), word(w.excpFlagUser), word(w.trapCtrl)
	ttmps := (*[4 * ttmpCount]byte)(c.at(w.ttmps))
	for n := range r.TTMP {
		r.TTMP[n] = binary.LittleEndian.Uint32(ttmps[4*n:])
	}
	return r
}

// SetRegisters puts edited registers into Bytes.
func (c *Control) SetRegisters(r *trap.Registers) {
	binary.LittleEndian.PutUint64(c.at(wordPC), uint64(r.PC))
	for n, value := range r.TTMP {
		binary.LittleEndian.PutUint32(c.at(c.words.ttmps+n), value)
	}
	for _, saved := range c.stateWords(r) {
		if saved.word != 0 {
			binary.LittleEndian.PutUint32(c.at(saved.word), *saved.value)
		}
	}
}

// Lanes implements wave.Source. All lanes of an AMD wave share its PC.
func (r *Record) Lanes() ([]wave.Lane, error) {
	w := r.wave
	identified := w.WorkItem(0).Known
	lanes := make([]wave.Lane, 0, w.LaneCount)
	for n := range w.LaneCount {
		lane := wave.Lane{Number: n, Active: w.Exec.Has(n), PC: w.PC, WorkItem: w.WorkItem(n)}
		if lane.WorkItem.Known || lane.Active || !identified {
			lanes = append(lanes, lane)
		}
	}
	return lanes, nil
}

// TrapInstruction returns the bytes of an s_trap on the wave's GPU.
func (r *Record) TrapInstruction(id trap.ID) []byte {
	return r.layout().trapInstruction(id)
}

// TrapInstructionFor returns the bytes of an s_trap on a GPU, if that is known.
func TrapInstructionFor(arch wave.Arch, id trap.ID) ([]byte, bool) {
	family, ok := trap.Lookup(arch)
	if !ok {
		return nil, false
	}
	return layoutOf(family).trapInstruction(id), true
}

func (l *layout) trapInstruction(id trap.ID) []byte {
	return binary.LittleEndian.AppendUint32(nil, l.trapOpcode|uint32(id))
}
