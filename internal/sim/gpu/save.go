package gpu

import (
	"encoding/binary"
	"fmt"
	"slices"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

// SaveAreaSize is the bytes of save area that a queue needs for each XCC.
const SaveAreaSize = 20 << 20

const (
	maxXCCs         = 64
	savedRangesSize = 16
	// The control stack grows down from stackEnd, and the wave state starts there.
	stackEnd = 0x2000
)

// The words of the control stack.
const (
	stackEvent = 1 << 30
	stackState = 1 << 31
)

// savedXCC remembers where a save put each wave.
type savedXCC struct {
	ranges link.SavedRanges
	// waves are in the order of their records, which is the reverse of the stack's.
	waves []*hardwareWave
}

func (w *Wiring) saveArea(xcc int) wave.Address {
	return w.Entry.SaveArea + wave.Address(xcc)*wave.Address(w.Entry.SaveAreaSize)
}

func (w *hardwareWave) isFirst() bool { return w == w.group.waves[0] }

// recordTail is the unused bytes after each wave.
func (d *dispatch) recordTail() int {
	if d.Generation == isa.GFX9 {
		return 64
	}
	return 0
}

func (d *dispatch) recordSize(first bool) int {
	size := 4*(d.vectors*d.lanes+d.scalars+hardwareWords) + d.recordTail()
	if first {
		size += d.ldsSize
	}
	return size
}

func (d *dispatch) vectorRegister(n int) isa.Reg {
	if n >= d.accumulationOffset {
		return isa.A0 + isa.Reg(n-d.accumulationOffset)
	}
	return isa.V0 + isa.Reg(n)
}

// scalarRegister returns what a slot of the record holds. The last six of the
// first 108 are flat_scratch, xnack_mask and vcc.
func (d *dispatch) scalarRegister(slot int) (isa.Reg, bool) {
	end := min(d.scalars, int(isa.VCCHi)+1)
	if slot >= end-scalarAliases {
		return isa.FlatScratchLo + isa.Reg(slot-(end-scalarAliases)), slot < end
	}
	return isa.Reg(slot), true
}

func (q *computeQueue) Save() error {
	for _, group := range q.groups {
		for _, w := range group.waves {
			if len(w.late) > 0 || w.leaving {
				q.trap(w, 0) // a save waits for memory
			}
		}
	}
	q.dropEnded()
	// No wave keeps its place from one save to the next.
	q.Random.Shuffle(len(q.groups), func(i, j int) { q.groups[i], q.groups[j] = q.groups[j], q.groups[i] })
	q.saved = make([]savedXCC, q.Agent.XCCCount)
	for xcc := range q.saved {
		q.saveXCC(xcc)
	}
	return q.Memory.flush()
}

func (q *computeQueue) saveXCC(xcc int) {
	saved := &q.saved[xcc]
	var stack []uint32
	for _, group := range q.groups {
		if group.engine.xcc != xcc {
			continue
		}
		if stack == nil {
			// Two packets of the command processor's lead the stack.
			stack = []uint32{q.Random.Uint32(), q.Random.Uint32(), stackEvent}
		}
		q.Random.Shuffle(len(group.waves), func(i, j int) { group.waves[i], group.waves[j] = group.waves[j], group.waves[i] })
		stack = q.dispatch.appendState(stack)
		for _, w := range group.waves {
			stack = append(stack, q.dispatch.waveWord(w))
			saved.waves = append(saved.waves, w)
		}
	}
	slices.Reverse(saved.waves)
	image := appendWords(nil, stack)
	for _, w := range saved.waves {
		image = q.dispatch.appendRecord(image, w)
	}
	stackSize := uint32(4 * len(stack))
	stateSize := uint32(len(image)) - stackSize
	saved.ranges = link.SavedRanges{StackOffset: stackEnd - stackSize, StackSize: stackSize, StateEnd: stackEnd + stateSize, StateSize: stateSize}
	q.Memory.write(image, q.saveArea(xcc)+wave.Address(saved.ranges.StackOffset))
	put(q.Memory, q.saveArea(xcc), saved.ranges)
}

// appendState adds what the control stack says of the waves that follow.
func (d *dispatch) appendState(stack []uint32) []uint32 {
	if d.Generation == isa.GFX9 {
		const scalarsShift, ldsShift, accumulationShift = 6, 9, 24
		return append(stack, stackState|uint32((d.vectors/8-1)|d.scalars/scalarUnit<<scalarsShift|
			d.ldsSize/d.ldsUnit<<ldsShift|(d.accumulationOffset/4-1)<<accumulationShift))
	}
	const ldsShift, wave32, blockWords = 10, 1 << 24, 256
	// The second word tells a debugger nothing.
	return append(stack, stackState|uint32((d.vectors*d.lanes/blockWords-1)|d.ldsSize/d.ldsUnit<<ldsShift)|bitIf(d.lanes == 32, wave32), stackState)
}

func (d *dispatch) waveWord(w *hardwareWave) uint32 {
	engineShift, hasScratch, isLast, isFirst := 9, uint32(1<<15), uint32(1<<16), uint32(1<<17)
	if d.Generation > isa.GFX9 {
		engineShift, hasScratch, isLast, isFirst = 24, 1<<11, 1<<29, 1<<12
	}
	waves := w.group.waves
	return uint32(w.slot|w.group.engine.index<<engineShift) | bitIf(d.usesScratch, hasScratch) |
		bitIf(w.isFirst(), isFirst) | bitIf(w == waves[len(waves)-1], isLast)
}

func bitIf(condition bool, bit uint32) uint32 {
	if condition {
		return bit
	}
	return 0
}

func appendWords(image []byte, words []uint32) []byte {
	image, _ = binary.Append(image, binary.LittleEndian, words) // they have a fixed size
	return image
}

func takeWords(words []uint32, image []byte) (rest []byte) {
	n, _ := binary.Decode(image, binary.LittleEndian, words) // the image is as long as it was saved
	return image[n:]
}

func (d *dispatch) appendRecord(image []byte, w *hardwareWave) []byte {
	for n := range d.vectors {
		image = appendWords(image, w.Lanes(d.vectorRegister(n)))
	}
	words := make([]uint32, d.scalars+hardwareWords)
	for slot := range d.scalars {
		if r, ok := d.scalarRegister(slot); ok {
			words[slot] = w.scalar(r)
		}
	}
	d.saveHardware(words[d.scalars:], w)
	image = appendWords(image, words)
	if w.isFirst() {
		image = append(image, w.group.lds...)
	}
	return append(image, make([]byte, d.recordTail())...)
}

func (q *computeQueue) Restore() error {
	if q.dispatch != nil {
		q.dispatch.machine.ForgetCode()
	}
	for xcc, saved := range q.saved {
		area := q.saveArea(xcc)
		image := make([]byte, saved.ranges.StateSize)
		q.Memory.read(image, area+stackEnd)
		for _, w := range saved.waves {
			image = q.dispatch.takeRecord(w, image)
			q.checkHalt(w)
		}
		q.Memory.poison(area, savedRangesSize)
		q.Memory.poison(area+wave.Address(saved.ranges.StackOffset), int(saved.ranges.StackSize+saved.ranges.StateSize))
	}
	q.saved = nil
	return q.Memory.flush()
}

func (d *dispatch) takeRecord(w *hardwareWave, image []byte) (rest []byte) {
	for n := range d.vectors {
		image = takeWords(w.Lanes(d.vectorRegister(n)), image)
	}
	words := make([]uint32, d.scalars+hardwareWords)
	image = takeWords(words, image)
	for slot := range d.scalars {
		if r, ok := d.scalarRegister(slot); ok {
			w.Set(r, 0, words[slot], interp.Exact)
		}
	}
	d.restoreHardware(w, words[d.scalars:])
	// A wave that was waiting executes its s_barrier again.
	w.atBarrier, w.justRestored = false, true
	if w.isFirst() {
		image = image[copy(w.group.lds, image):]
	}
	return image[d.recordTail():]
}

// checkHalt models why waves are parked: one cannot stay stopped at s_endpgm.
func (q *computeQueue) checkHalt(w *hardwareWave) {
	if !q.parks || !w.halted() || w.ttmp(6)&ttmp6Stopped == 0 {
		return
	}
	var raw [4]byte
	_, _ = q.Memory.ReadAt(raw[:], w.PC) // zeros are no s_endpgm
	if in, err := w.Target.Decode(raw[:]); err == nil && in.Flow == isa.End {
		q.Interrupts.Mistake(fmt.Sprintf("a %s wave was left stopped at s_endpgm (%s) without being parked, and has ended", q.Agent.Arch(), w.PC))
		w.status &^= statusHalt
	}
}
