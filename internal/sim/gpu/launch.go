package gpu

import (
	"encoding/binary"
	"math/bits"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

// dispatch is a packet that is being carried out.
type dispatch struct {
	*Family
	machine  *interp.Machine
	id       uint64
	slot     uint32
	packetAt wave.Address
	packet   link.Packet
	scratch  link.Scratch
	launch   interp.Launch
	// Of a wave's vector registers, those from accumulationOffset on are its AGPRs.
	vectors, accumulationOffset, scalars int
	lanes, ldsSize                       int
	// traps are those that the kernel itself asks for.
	traps       kfd.Traps
	usesScratch bool
	launched    uint64
}

// engine is a shader engine.
type engine struct {
	xcc, index int
	// taken has a bit for each slot that holds a wave.
	taken uint32
}

type workgroup struct {
	id     wave.Dim3
	engine *engine
	waves  []*hardwareWave
	lds    []byte
}

// hardwareWave adds what the interpreter does not keep.
type hardwareWave struct {
	*interp.Wave
	group           *workgroup
	position, slot  int
	status, trapsts uint32
	atBarrier       bool
	ended           bool
	// leaving is true once the wave has given up its vector registers, after which it cannot be saved.
	leaving bool
	// justRestored is true until the wave's first instruction after a context restore.
	justRestored bool
	late         []lateException
}

// The units in which a workgroup gets its resources.
const (
	scalarUnit    = 16
	mostScalars   = 112
	scalarAliases = 6
	scalarsRDNA   = 128
)

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func (d *dispatch) readDescriptor() {
	const entryAt, resource3At, resource1At, resource2At, propertiesAt = 16, 44, 48, 52, 56
	raw := d.launch.Descriptor[:]
	word := func(at int) int { return int(binary.LittleEndian.Uint32(raw[at:])) }
	d.launch.Entry = d.packet.KernelDescriptor + wave.Address(binary.LittleEndian.Uint64(raw[entryAt:]))
	d.lanes, d.vectors = 64, 8*(word(resource1At)&63+1)
	d.accumulationOffset = 4 * (word(resource3At)&63 + 1)
	// The aliases get slots of their own, even in a kernel that counted on not using them.
	d.scalars = min(roundUp(8*(word(resource1At)>>6&15+1)+scalarAliases, scalarUnit), mostScalars)
	if d.Generation > isa.GFX9 {
		const wave32 = 1 << 10
		if word(propertiesAt)&wave32 != 0 {
			d.lanes = 32
		} else {
			d.vectors /= 2
		}
		d.accumulationOffset, d.scalars = d.vectors, scalarsRDNA
	}
	d.ldsSize = roundUp(int(d.packet.GroupSegmentSize), d.ldsUnit)
	d.usesScratch = word(resource2At)&1 != 0
	d.traps = kfd.Traps(word(resource2At)>>24) & kfd.TrapOnMath
}

// nextWorkgroup returns the id and the number of waves of the workgroup that is to launch next.
func (d *dispatch) nextWorkgroup() (id wave.Dim3, waves int, ok bool) {
	rest, items := d.launched, 1
	for axis, size := range d.launch.WorkgroupSize {
		grid := d.launch.Grid[axis]
		count := (uint64(grid) + uint64(size) - 1) / uint64(size)
		id[axis], rest = uint32(rest%count), rest/count
		items *= int(min(size, grid-id[axis]*size))
	}
	return id, roundUp(items, d.lanes) / d.lanes, rest == 0
}

// scratchSlots returns how many waves of one engine the scratch memory has room for, and each one's bytes.
func (q *computeQueue) scratchSlots() (slots, size int) {
	const wavesMask = 1<<link.TmpringSizeShift - 1
	tmpring := int(q.dispatch.scratch.Tmpring)
	unit, engines := q.ScratchUnits()
	return tmpring & wavesMask / engines, tmpring >> link.TmpringSizeShift * unit
}

// capacity returns how many waves an engine can hold, which must also fit in the save area.
func (q *computeQueue) capacity() int {
	d := q.dispatch
	most := min(SlotsPerEngine, (int(q.Entry.SaveAreaSize)-stackEnd)/Engines(q.Agent)/d.recordSize(true))
	most = max(most, roundUp(int(d.launch.WorkgroupSize.Volume()), d.lanes)/d.lanes)
	if slots, _ := q.scratchSlots(); d.usesScratch && slots > 0 {
		most = min(most, slots)
	}
	return most
}

// launchWorkgroups deals workgroups to the engines in turn, for as long as one has room.
func (q *computeQueue) launchWorkgroups() error {
	for full := 0; full < len(q.engines); q.nextEngine = (q.nextEngine + 1) % len(q.engines) {
		id, waves, ok := q.dispatch.nextWorkgroup()
		if !ok {
			break
		}
		e := &q.engines[q.nextEngine]
		if bits.OnesCount32(e.taken)+waves > q.capacity() {
			full++
			continue
		}
		group := &workgroup{id: id, engine: e, lds: make([]byte, q.dispatch.ldsSize)}
		for position := range waves {
			if err := q.launchWave(group, position); err != nil {
				return err
			}
		}
		q.groups = append(q.groups, group)
		q.dispatch.launched++
	}
	return nil
}

func (q *computeQueue) launchWave(group *workgroup, position int) error {
	e := group.engine
	w := &hardwareWave{group: group, position: position, slot: bits.TrailingZeros32(^e.taken), status: statusValid | statusTrapEnabled}
	slots, size := q.scratchSlots()
	launch := q.dispatch.launch
	launch.Workgroup, launch.WaveInGroup = wave.Known(group.id), wave.Known(position)
	launch.ScratchOffset = wave.Known(uint32(((e.xcc*Engines(q.Agent)+e.index)*slots + w.slot) * size))
	var err error
	if w.Wave, err = interp.Start(q.Agent.Arch(), &launch); err != nil {
		return err
	}
	w.ZeroUnknown()
	if q.MI300 && q.dispatch.usesScratch {
		w.Set64(isa.FlatScratchLo, 0, uint64(w.Scratch.Value), interp.Exact)
	}
	q.setUpTTMPs(w)
	w.Mode |= uint32(q.Settings.Traps|q.dispatch.traps) << modeExceptionsShift
	switch q.Settings.LaunchMode {
	case kfd.LaunchHalted:
		w.status |= statusHalt
	case kfd.LaunchSingleStep:
		w.Mode |= modeSingleStep
	}
	e.taken |= 1 << w.slot
	group.waves = append(group.waves, w)
	return nil
}

// setUpTTMPs writes the wave's identity, if this GPU does so now. All else is what an earlier wave left.
func (q *computeQueue) setUpTTMPs(w *hardwareWave) {
	for n := range isa.Reg(ttmpCount) {
		w.setTTMP(n, q.Random.Uint32())
	}
	if id := w.group.id; q.Generation == isa.GFX12 {
		const positionShift, yzValid = 25, 1 << 30
		w.setTTMP(7, id[1]&0xffff|id[2]<<16)
		w.setTTMP(8, q.dispatch.slot|uint32(w.position)<<positionShift|bitIf(q.dispatch.packet.Dimensions&3 > 1, yzValid))
		w.setTTMP(9, id[0])
		return
	}
	if q.Agent.DebugProp&ttmpsAlwaysSetUp == 0 && !q.Settings.SetUpTTMPs {
		return
	}
	for axis, id := range w.group.id {
		w.setTTMP(8+isa.Reg(axis), id)
	}
	if q.MI300 {
		const slotShift = 6
		w.setTTMP(11, q.dispatch.slot<<slotShift|uint32(w.position))
		return
	}
	w.setTTMP(4, 0)
	w.setTTMP(5, 0)
	w.setTTMP(6, q.dispatch.slot)
	w.setTTMP(7, 0)
	w.setTTMP(11, uint32(w.position))
}
