package diagnose

import (
	"fmt"
	"slices"

	"gpudbg/internal/base/lazy"
	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// Allocation is a buffer as it was at the blamed launch.
type Allocation struct {
	wave.Range
	Source    wave.BufferSource `json:"source"`
	Allocated HostStack         `json:"allocated"`
	// IsFreed says that it had been freed, at Freed, and IsReleased that its memory had gone back to the driver, at Released.
	IsFreed    bool      `json:"is_freed"`
	Freed      HostStack `json:"freed"`
	IsReleased bool      `json:"is_released"`
	Released   HostStack `json:"released"`
	// Description is "a 147.0 MiB block, allocated at model.py:17".
	Description string `json:"description"`
}

func (q *inquiry) allocationAt(buffers []wave.Buffer, addr wave.Address) *Allocation {
	// A live block lies over those that were there before it, and inside the driver's.
	var b *wave.Buffer
	for i, other := range buffers {
		if other.Contains(addr) && (b == nil || b.Freed.Known && !other.Freed.Known && other.Source == b.Source || b.Freed.Known == other.Freed.Known && other.Size() < b.Size()) {
			b = &buffers[i]
		}
	}
	if b == nil {
		return nil
	}
	a := &Allocation{
		Range: b.Range, Source: b.Source, Allocated: q.hostStack(b.Allocated),
		IsFreed: b.Freed.Known, Freed: q.hostStack(b.Freed.Value), IsReleased: b.Released.Known, Released: q.hostStack(b.Released.Value),
	}
	a.Description = a.noun() + at(", allocated at ", a.Allocated)
	if a.IsFreed {
		a.Description += ", freed" + at(" at ", a.Freed)
	}
	return a
}

var vowelSound = lazy.Regexp(`^(8|1[18]\b)`)

var sourceNouns = map[wave.BufferSource]string{wave.PoolBuffer: "block", wave.DriverBuffer: "allocation", wave.PinnedBuffer: "pinned allocation"}

func (a *Allocation) noun() string {
	size := terminal.Size(a.Size())
	if a.Size() < 1<<10 {
		size = fmt.Sprintf("%d-byte", a.Size())
	}
	article := "a "
	if vowelSound.MatchString(size) {
		article = "an "
	}
	return article + size + " " + sourceNouns[a.Source]
}

// joinBuffers gives each pointer among the arguments its buffer, and places the bad address against them.
func (q *inquiry) joinBuffers(buffers []wave.Buffer) {
	v := q.verdict
	if q.dispatch != nil {
		pointers := q.launchOf(q.dispatch).pointers
		var visit func([]Argument)
		visit = func(arguments []Argument) {
			for i := range arguments {
				arg := &arguments[i]
				if at := slices.IndexFunc(pointers, func(p pointer) bool { return p.offset == arg.Offset }); at >= 0 && arg.Memory != nil {
					arg.Allocation = q.allocationAt(buffers, pointers[at].value)
				}
				visit(arg.Fields)
			}
		}
		visit(v.KernelArgs)
	}
	addr, known := v.FaultAddress.Get()
	if !known || v.Fault != wave.MemoryViolation || v.FaultMemory == nil || v.FaultMemory.Kind == LocalRegion || v.FaultMemory.Kind == PrivateRegion {
		return
	}
	var given *Allocation
	if v.Origin != nil {
		given = q.allocationAt(buffers, addr-wave.Address(v.Origin.Offset))
	}
	switch there := q.allocationAt(buffers, addr); {
	case given != nil && given.IsReleased && v.Origin.Traced:
		q.explainFreed(given)
	case given != nil && !given.Contains(addr) && (v.Origin.Traced || there == nil):
		q.explainOverrun(given, addr)
	case there != nil && there.IsReleased:
		q.explainFreed(there)
	}
}

func (q *inquiry) explainFreed(a *Allocation) {
	v := q.verdict
	v.FaultAllocation, q.dangling = a, true
	where := a.Freed
	if !a.IsFreed {
		where = a.Released
	}
	v.FaultMemory.Kind, v.FaultMemory.Description = UnmappedRegion, fmt.Sprintf("%s that was freed%s", a.noun(), at(" at ", where))
	if a.Released.Where() != where.Where() {
		q.note("Its memory went back to the driver%s.", at(" at ", a.Released))
	}
	q.step = "Keep the buffer" + at(" allocated at ", a.Allocated)
	if v.Launch.Replay {
		q.step += " alive for as long as the graph is replayed: a graph holds addresses, not references. Update it in place, or capture again."
	} else {
		q.step += " alive until this kernel has finished, and drop the pointers to it when it is freed."
	}
}

func (q *inquiry) explainOverrun(a *Allocation, addr wave.Address) {
	v := q.verdict
	side := terminal.Size(outside(a.Range, addr)) + " past the end of"
	switch {
	case addr == a.End:
		side = "just past the end of"
	case addr < a.Start:
		side = terminal.Size(outside(a.Range, addr)) + " before"
	}
	v.FaultAllocation = a
	v.FaultMemory.Description = fmt.Sprintf("%s `%s`, %s", side, v.Origin.Argument, a.Description)
	if !v.Origin.Traced {
		v.FaultMemory.Description += " (the nearest argument)"
	}
	if v.Cause == nil && v.Origin.Traced && (v.Operand == nil || !v.Operand.Explains) {
		q.step = fmt.Sprintf("Check the index or offset that is added to `%s`%s.", v.Origin.Argument, at(", and the indices, sizes and strides given at ", v.Launch.Stack))
	}
}
