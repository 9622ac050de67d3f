package wave

// ID numbers a wave, from 1. In a live process it stays the same across snapshots.
type ID uint64

// Workgroup is the waves that share local memory and barriers.
type Workgroup struct {
	// Position is unknown if the hardware did not record it at launch.
	Position Optional[Dim3]
	// Waves are those still resident; the others have ended.
	Waves []*Wave
	// Unit is the XCC (on NVIDIA, the SM) that runs it. A cut-off NVIDIA dump gives only the SMs' order.
	Unit int
	// LocalSize is the bytes of Local memory allocated, which may be more than were asked for.
	LocalSize uint32
}

// Wave is a group of lanes that run together.
type Wave struct {
	ID        ID
	Queue     *Queue
	Workgroup *Workgroup
	// Dispatch is nil if unknown.
	Dispatch *Dispatch
	// Index is the wave's number within its workgroup.
	Index Optional[int]
	// LaneCount is 32 or 64.
	LaneCount int
	// PC is the next instruction, as the vendor's debugger reports it.
	PC   Address
	Exec LaneMask
	// Stop says why the wave stopped. It is nil for a wave that was running.
	Stop *Stop
	// Halted is true for a wave that the hardware holds still, stopped or not.
	Halted bool
	// Source loads the rest on demand. Use the methods of Wave, which call it.
	Source Source
}

// Source gives the parts of a wave that cost a read.
type Source interface {
	Registers() (*Registers, error)
	// ReadAt reads from Local, PrivateLane or PrivateWave, as [Memory.ReadAt] does.
	// It reads Global too.
	ReadAt(p []byte, space Space, lane int, addr Address) (int, error)
	Lanes() ([]Lane, error)
}

// Lane is one work-item of a wave.
type Lane struct {
	Number int
	// Active is true if the lane is in the exec mask.
	Active bool
	// PC differs from the wave's only where lanes have their own.
	PC Address
	// WorkItem is the position within the workgroup.
	WorkItem Optional[Dim3]
	// Callers are return addresses, innermost first, where the source recorded them.
	Callers []Address
}

// Registers loads the wave's registers.
func (w *Wave) Registers() (*Registers, error) { return w.Source.Registers() }

// Lanes lists the lanes that hold a work-item, or all lanes if that is unknown.
func (w *Wave) Lanes() ([]Lane, error) { return w.Source.Lanes() }

// ReadAt reads from an address space as the lane sees it, as [Memory.ReadAt] does.
func (w *Wave) ReadAt(p []byte, space Space, lane int, addr Address) (int, error) {
	if space == Generic {
		space, addr = w.Queue.Agent.Resolve(addr)
	}
	return w.Source.ReadAt(p, space, lane, addr)
}

// Resolve says where a generic address leads.
func (a *Agent) Resolve(generic Address) (Space, Address) {
	switch {
	case a.LocalAperture.Contains(generic):
		return Local, generic - a.LocalAperture.Start
	case a.PrivateAperture.Contains(generic):
		return PrivateLane, generic - a.PrivateAperture.Start
	}
	return Global, generic
}

// Fault returns what the wave did wrong, or NoFault.
func (w *Wave) Fault() Fault {
	if w.Stop == nil || w.Stop.Fault == "" {
		return NoFault
	}
	return w.Stop.Fault
}

// Reasons returns why the wave stopped: none for a wave that was running.
func (w *Wave) Reasons() StopReasons {
	if w.Stop == nil {
		return 0
	}
	return w.Stop.Reasons
}

// SourcePC returns the address whose source line says where the wave is: the
// instruction that stopped it where that is known, else PC.
func (w *Wave) SourcePC() Address {
	if w.Stop != nil && w.Stop.Instruction.Known {
		return w.Stop.Instruction.Value
	}
	return w.PC
}

// groupSize returns the size of the wave's workgroup, which is smaller than the
// dispatch's at the edge of a grid that it does not divide.
func (w *Wave) groupSize() (Dim3, bool) {
	if w.Dispatch == nil || !w.Workgroup.Position.Known {
		return Dim3{}, false
	}
	if w.Dispatch.Workgroups != (Dim3{}) {
		return w.Dispatch.WorkgroupSize, true
	}
	var size Dim3
	for axis, full := range w.Dispatch.WorkgroupSize {
		before, grid := uint64(w.Workgroup.Position.Value[axis])*uint64(full), uint64(w.Dispatch.Grid[axis])
		if full == 0 || before >= grid {
			return Dim3{}, false
		}
		size[axis] = uint32(min(uint64(full), grid-before))
	}
	return size, true
}

// WorkItem returns a lane's position within the workgroup. It is unknown for a
// wave without identity and for a lane beyond the workgroup's last work-item.
func (w *Wave) WorkItem(lane int) Optional[Dim3] {
	size, ok := w.groupSize()
	flat := uint64(w.Index.Value*w.LaneCount + lane)
	if !ok || !w.Index.Known || lane < 0 || lane >= w.LaneCount || flat >= size.Volume() {
		return Optional[Dim3]{}
	}
	x, y := uint64(size[0]), uint64(size[1])
	return Known(Dim3{uint32(flat % x), uint32(flat / x % y), uint32(flat / x / y)})
}
