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
	// recordTail is unused bytes after each wave.
	recordTail = 64
)

// The words of the control stack.
const (
	stackEvent = 1 << 30
	stackState = 1 << 31

	stateScalarsShift      = 6
	stateLDSShift          = 9
	stateAccumulationShift = 24

	waveEngineShift = 9
	waveHasScratch  = 1 << 15
	waveIsLast      = 1 << 16
	waveIsFirst     = 1 << 17
)

// The hardware registers, by their word in the record.
const (
	wordM0        = 0
	wordPC        = 1
	wordExec      = 3
	wordStatus    = 5
	wordTrapsts   = 6
	wordMode      = 9
	wordTTMP0     = 16
	hardwareWords = 32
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

func (d *dispatch) recordSize(first bool) int {
	size := 4*(d.vectors*lanes+d.scalars+hardwareWords) + recordTail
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
		stack = append(stack, q.dispatch.stateWord())
		for _, w := range group.waves {
			if len(w.late) > 0 {
				q.trap(w, 0) // a save waits for memory
			}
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

func (d *dispatch) stateWord() uint32 {
	return stackState | uint32((d.vectors/8-1)|d.scalars/scalarUnit<<stateScalarsShift|
		d.ldsSize/ldsUnit<<stateLDSShift|(d.accumulationOffset/4-1)<<stateAccumulationShift)
}

func (d *dispatch) waveWord(w *hardwareWave) uint32 {
	waves := w.group.waves
	return uint32(w.slot|w.group.engine.index<<waveEngineShift) | bitIf(d.usesScratch, waveHasScratch) |
		bitIf(w.isFirst(), waveIsFirst) | bitIf(w == waves[len(waves)-1], waveIsLast)
}

func bitIf(condition bool, bit uint32) uint32 {
	if condition {
		return bit
	}
	return 0
}

func appendWords(image []byte, words []uint32) []byte {
	for _, word := range words {
		image = binary.LittleEndian.AppendUint32(image, word)
	}
	return image
}

func takeWords(words []uint32, image []byte) (rest []byte) {
	for i := range words {
		words[i] = binary.LittleEndian.Uint32(image[4*i:])
	}
	return image[4*len(words):]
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
	hardware := words[d.scalars:]
	hardware[wordM0], hardware[wordTrapsts], hardware[wordMode] = w.scalar(isa.M0), w.trapsts, w.Mode
	hardware[wordPC], hardware[wordPC+1] = uint32(w.PC), uint32(w.PC>>32)
	hardware[wordExec], hardware[wordExec+1] = w.scalar(isa.ExecLo), w.scalar(isa.ExecHi)
	hardware[wordStatus] = w.status | w.scalar(isa.SCC) | bitIf(w.atBarrier, statusInBarrier) |
		bitIf(w.scalar(isa.ExecLo)|w.scalar(isa.ExecHi) == 0, statusExecZero) |
		bitIf(w.scalar(isa.VCCLo)|w.scalar(isa.VCCHi) == 0, statusVCCZero)
	for n := range isa.Reg(ttmpCount) {
		hardware[wordTTMP0+n] = w.ttmp(n)
	}
	image = appendWords(image, words)
	if w.isFirst() {
		image = append(image, w.group.lds...)
	}
	return append(image, make([]byte, recordTail)...)
}

func (q *computeQueue) Restore() error {
	q.machine.ForgetCode()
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
	set := func(r isa.Reg, value uint32) { w.Set(r, 0, value, interp.Exact) }
	for slot := range d.scalars {
		if r, ok := d.scalarRegister(slot); ok {
			set(r, words[slot])
		}
	}
	hardware := words[d.scalars:]
	set(isa.M0, hardware[wordM0])
	set(isa.ExecLo, hardware[wordExec])
	set(isa.ExecHi, hardware[wordExec+1])
	set(isa.SCC, hardware[wordStatus]&statusSCC)
	for n := range isa.Reg(ttmpCount) {
		w.setTTMP(n, hardware[wordTTMP0+n])
	}
	w.PC = wave.Address(hardware[wordPC]) | wave.Address(uint16(hardware[wordPC+1]))<<32
	w.status = hardware[wordStatus] &^ (statusSCC | statusInBarrier | statusExecZero | statusVCCZero)
	w.trapsts, w.Mode = hardware[wordTrapsts], hardware[wordMode]
	// A wave that was waiting executes its s_barrier again.
	w.atBarrier, w.justRestored = false, true
	if w.isFirst() {
		image = image[copy(w.group.lds, image):]
	}
	return image[recordTail:]
}

// checkHalt models why gfx90a's waves are parked: one cannot stay stopped at s_endpgm.
func (q *computeQueue) checkHalt(w *hardwareWave) {
	const endProgram = 0xbf810000
	var raw [4]byte
	if q.mi300 || !w.halted() || w.ttmp(6)&ttmp6Stopped == 0 {
		return
	}
	if _, err := q.Memory.ReadAt(raw[:], w.PC); err == nil && binary.LittleEndian.Uint32(raw[:]) == endProgram {
		q.Interrupts.Mistake(fmt.Sprintf("a gfx90a wave was left stopped at s_endpgm (%s) without being parked, and has ended", w.PC))
		w.status &^= statusHalt
	}
}
