package amdgpu

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"sync"

	"gpudbg/internal/base/terminal"
	"gpudbg/trap"
	"gpudbg/wave"
)

const (
	instructionAlignment = 4
	// wavesForAThread is where sharing the reads starts to pay.
	wavesForAThread = 512
)

// areaWaves is what one save area's records turned out to hold.
type areaWaves struct {
	*saveArea
	// before is the number of records in earlier areas.
	before int
	waves  []*wave.Wave
	// stopped lists those that have a Stop.
	stopped []*wave.Wave
	// running lists the dispatches that the waves belong to.
	running []*wave.Dispatch
	// probable lists waves that decode as running, but look trapped.
	probable         []trap.State
	dropped, unowned int
	// Neighbours are mostly of one dispatch.
	lastDispatch *wave.Dispatch
	lastSlot     uint32
}

// waveReaders read the waves of some save areas while the next are still being found.
type waveReaders struct {
	areas        []*areaWaves
	count, begun int
	waiting      chan *areaWaves
	helpers      sync.WaitGroup
}

func (r *waveReaders) add(area *saveArea) {
	const backlog = 256
	if r.waiting == nil {
		r.waiting = make(chan *areaWaves, backlog)
	}
	result := &areaWaves{saveArea: area, before: r.count}
	r.areas, r.count = append(r.areas, result), r.count+len(area.records)
	for ; r.begun < min(runtime.GOMAXPROCS(0)-1, r.count/wavesForAThread); r.begun++ {
		r.helpers.Go(r.work)
	}
	select {
	case r.waiting <- result:
	default:
		result.read()
	}
}

func (r *waveReaders) work() {
	for area := range r.waiting {
		area.read()
	}
}

func (r *waveReaders) finish() []*areaWaves {
	if r.waiting != nil {
		close(r.waiting)
		r.work()
		r.helpers.Wait()
	}
	return r.areas
}

func (d *decoder) listWaves(areas []*areaWaves, count int) {
	d.snapshot.Waves = make([]*wave.Wave, 0, count)
	var probable []trap.State
	for _, result := range areas {
		q := result.queue
		if !result.intact {
			d.wavesLost(q, "have a damaged control stack, so the waves after the damage are left out")
		} else if result.dropped > 0 {
			d.wavesLost(q, "have waves whose saved registers are missing or damaged, which are left out")
		}
		q.wavesUnaccounted = q.wavesUnaccounted || result.unowned > 0
		for _, dispatch := range result.running {
			dispatch.State = wave.Running
		}
		if dropped := result.before - len(d.snapshot.Waves); dropped > 0 {
			for _, w := range result.waves {
				w.ID -= wave.ID(dropped)
			}
		}
		d.snapshot.Waves = append(d.snapshot.Waves, result.waves...)
		for _, w := range result.stopped {
			w.Stop.Instruction = d.trapInstruction(q.agent, w)
		}
		probable = append(probable, result.probable...)
	}
	d.warnOfProbableStops(probable)
}

// read costs one small read for each wave, and allocates by the area, not by the wave.
// It runs beside the decoder, and so touches nothing of that but the area's own queue.
func (a *areaWaves) read() {
	q, abi := a.queue, a.queue.agent.abi
	leaders := 0
	for i := range a.records {
		if a.records[i].isFirst() {
			leaders++
		}
	}
	waves, groups := make([]wave.Wave, len(a.records)), make([]wave.Workgroup, 0, leaders)
	a.waves = make([]*wave.Wave, 0, len(a.records))
	var (
		control    Control
		leader     *Record
		group      *wave.Workgroup
		groupStart int
	)
	for i := range a.records {
		record := &a.records[i]
		if record.isFirst() || i == 0 || a.records[i-1].isLast() {
			leader, group = nil, nil
			if record.isFirst() {
				leader = record
			}
		}
		err := record.readControl(&control)
		registers := control.Registers()
		state := abi.Decode(&registers)
		if err != nil || !a.plausible(state.PC, registers.Status) {
			if a.dropped++; !a.intact {
				break
			}
			continue
		}
		if group == nil {
			groups = append(groups, wave.Workgroup{Unit: a.xcc, LocalSize: record.shape.ldsBytes})
			group, groupStart = &groups[len(groups)-1], len(a.waves)
		}
		w := &waves[i]
		*w = wave.Wave{
			ID: wave.ID(a.before + len(a.waves) + 1), Queue: q.Queue, Workgroup: group, LaneCount: int(record.shape.lanes),
			PC: state.PC, Exec: control.exec(record.shape.lanes), Halted: state.Halted, Source: record,
		}
		record.wave, record.leader = w, leader
		a.waves = append(a.waves, w)
		group.Waves = a.waves[groupStart:len(a.waves):len(a.waves)]
		if state.Stopped {
			w.Stop = &wave.Stop{Reasons: state.Reasons, Fault: state.Reasons.Fault(), TrapID: uint8(state.Trap)}
			a.stopped = append(a.stopped, w)
		} else if guess, ok := abi.ProbableStop(&registers); ok {
			a.probable = append(a.probable, guess)
		}
		a.identify(w, q, state.Identity)
	}
}

func (a *areaWaves) identify(w *wave.Wave, q *queueState, identity wave.Optional[trap.Identity]) {
	if id, ok := identity.Get(); ok {
		w.Workgroup.Position, w.Index = wave.Known(id.Workgroup), wave.Known(id.WaveInGroup)
		if a.lastDispatch == nil || a.lastSlot != id.Slot {
			a.lastDispatch, a.lastSlot = q.bySlot[id.Slot], id.Slot
		}
		w.Dispatch = a.lastDispatch
	}
	switch {
	case w.Dispatch == nil:
		a.unowned++
	case len(a.running) == 0 || a.running[len(a.running)-1] != w.Dispatch:
		a.running = append(a.running, w.Dispatch)
	}
}

// plausible tells a saved PC from zeros or other bytes. In a damaged area it asks
// for more, as the records may have been looked for in the wrong place.
// A call through a null pointer leaves the PC 0 too, but not the status.
func (a *saveArea) plausible(pc wave.Address, status uint32) bool {
	if pc == 0 && status == 0 || pc%instructionAlignment != 0 {
		return false
	}
	if a.intact {
		return true
	}
	_, mapped := a.queue.memory.Map().Find(pc)
	return mapped
}

type trapSite struct {
	pc wave.Address
	id trap.ID
}

// trapInstruction finds the s_trap that stopped a wave. The handler moves the PC
// past it, except that runtimes since August 2026 leave it at an `s_trap 2`,
// without a new ABI version. So the code has to tell.
func (d *decoder) trapInstruction(agent *agentState, w *wave.Wave) wave.Optional[wave.Address] {
	const otherFaults = wave.StopMemoryViolation | wave.StopAddressError | wave.StopIllegalInstruction | wave.StopMath
	site := trapSite{w.PC, trap.ID(w.Stop.TrapID)}
	if site.id == trap.NoTrap || w.Stop.Reasons.Has(otherFaults) {
		return wave.Optional[wave.Address]{}
	}
	before := w.PC - instructionAlignment
	if site.id != trap.AssertTrap {
		return wave.Known(before)
	}
	found, ok := d.traps[site]
	if ok {
		return found
	}
	isAbort := func(addr wave.Address) bool {
		var word [instructionAlignment]byte
		return d.readLoaded(word[:], addr) && binary.LittleEndian.Uint32(word[:]) == agent.layout.trapOpcode|uint32(trap.AssertTrap)
	}
	const firstVersionThatMayStay = 11
	switch past, at := isAbort(before), isAbort(w.PC); {
	case at && !past:
		found = wave.Known(w.PC)
	case past && !at, agent.abi.Version < firstVersionThatMayStay:
		found = wave.Known(before)
	}
	d.traps[site] = found
	return found
}

func (d *decoder) warnOfProbableStops(states []trap.State) {
	if len(states) == 0 {
		return
	}
	d.snapshot.Incomplete = true
	example := states[0]
	for _, state := range states {
		if state.Reasons.Fault() != wave.NoFault {
			example = state
			break
		}
	}
	detail := fmt.Sprintf("one at pc %v", example.PC)
	if example.Reasons != 0 {
		detail += " with " + example.Reasons.String()
	}
	d.warn("%s listed as running probably stopped in the trap handler (%s), but this runtime does not mark that when TTMPs are not set up: run with HSA_ENABLE_DEBUG=1 or a newer ROCm",
		terminal.Count(len(states), "halted wave"), detail)
}
