package control

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/trap"
	"gpudbg/wave"
)

// breakpoint is what it takes to keep one of the user's set.
type breakpoint struct {
	*process.Breakpoint
	byObject map[objectKey][]wave.Address
	// anchor finds an address again when its code is loaded elsewhere, as in the next run.
	anchor anchor
	// value is what a watchpoint saw last.
	value []byte
	slots map[wave.AgentID]kfd.WatchSlot
}

func newBreakpoint(b *process.Breakpoint) *breakpoint {
	return &breakpoint{Breakpoint: b, byObject: map[objectKey][]wave.Address{}}
}

// keep forgets the addresses in code objects that are not present, and lists the rest.
func (b *breakpoint) keep(present func(objectKey) bool) {
	maps.DeleteFunc(b.byObject, func(key objectKey, _ []wave.Address) bool { return !present(key) })
	b.Addresses = slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(b.byObject))...))))
}

// Breakpoints implements [process.Debugger].
func (d *Debugger) Breakpoints() (list []*process.Breakpoint) {
	for _, b := range d.breakpoints {
		list = append(list, b.Breakpoint)
	}
	return list
}

type anchor struct {
	symbol       string
	size, offset uint64
}

// Add implements [process.Debugger].
func (d *Debugger) Add(wanted *process.Breakpoint) error {
	b := newBreakpoint(wanted)
	d.breakpoints = append(d.breakpoints, b)
	err := d.place(b)
	if err == nil {
		err = d.Update()
	}
	if err != nil {
		return errors.Join(err, d.Delete(wanted))
	}
	d.lastNumber++
	b.Number = d.lastNumber
	return nil
}

// place looks at the process afresh: host threads have run on since the stop, and may have made queues and loaded code.
func (d *Debugger) place(b *breakpoint) error {
	if d.Table() == nil {
		return nil
	}
	if err := cmp.Or(d.hearOfLoads(), d.halt()); err != nil || b.Watch != nil || d.table == nil {
		return err
	}
	return b.resolve(d.code)
}

// Delete removes a breakpoint. Waves that wait to be reported at it go on instead.
func (d *Debugger) Delete(b *process.Breakpoint) error {
	b.Disabled = true
	err := d.Update()
	d.breakpoints = slices.DeleteFunc(slices.Clone(d.breakpoints), func(other *breakpoint) bool { return other.Breakpoint == b })
	return err
}

// resolve adds the addresses in a table's code objects.
func (b *breakpoint) resolve(table *symbols.Table) error {
	var found []wave.Address
	var err error
	if !b.Location.Address.Known {
		found = b.Location.Find(table)
	} else if found, err = b.findAddress(table); err != nil {
		return err
	}
	for _, address := range found {
		if object := table.ObjectAt(address); object != nil {
			if !b.Location.Address.Known {
				address = pastPreload(table, address)
			}
			key := keyOf(object.CodeObject)
			b.byObject[key], b.Found = append(b.byObject[key], address), true
		}
	}
	b.keep(func(objectKey) bool { return true })
	return nil
}

func (b *breakpoint) findAddress(table *symbols.Table) ([]wave.Address, error) {
	address := b.Location.Address.Value
	switch {
	case len(b.byObject) > 0, !b.Found && table.ObjectAt(address) == nil:
		return nil, nil
	case b.Found:
		functions := table.FunctionsNamed(b.anchor.symbol)
		i := slices.IndexFunc(functions, func(f *symbols.Function) bool { return f.Size() == b.anchor.size })
		if i < 0 {
			return nil, nil
		}
		address = functions[i].Start + wave.Address(b.anchor.offset)
	}
	if err := checkInstructionStart(table, address); err != nil {
		return nil, err
	}
	function := table.FunctionAt(address)
	b.Location.Address.Value, b.anchor = address, anchor{function.Symbol, function.Size(), uint64(address - function.Start)}
	return []wave.Address{address}, nil
}

// forgetAddresses is for when all code has gone. Watched memory has gone with it.
func (d *Debugger) forgetAddresses() {
	d.breakpoints = slices.DeleteFunc(slices.Clone(d.breakpoints), func(b *breakpoint) bool { return b.Watch != nil })
	for _, b := range d.breakpoints {
		b.keep(func(objectKey) bool { return false })
	}
}

// Update brings the process in line with the breakpoints. A wave that waits
// unreported at some place has not passed it, so it is judged by them anew.
func (d *Debugger) Update() error {
	if d.debuggee == nil {
		return nil
	}
	if err := d.hearOfLoads(); err != nil || d.table == nil {
		return err
	}
	err := errors.Join(d.plant(), d.armWatches())
	for _, w := range d.snapshotWaves() {
		if state := d.waves[w.ID]; state != nil && state.held && !state.seen && w.Fault() == wave.NoFault {
			before := state.reasons
			if d.judgeBreakpoints(w, state); state.reasons != before {
				err = cmp.Or(err, d.outdate(w))
			}
		}
	}
	return err
}

// wanted returns where traps belong: at breakpoints, and where steps are to end.
func (d *Debugger) wanted() map[wave.Address]bool {
	wanted := make(map[wave.Address]bool)
	for _, b := range d.breakpoints {
		for _, address := range b.Addresses {
			if !b.Disabled {
				wanted[address] = true
			}
		}
	}
	for _, state := range d.waves {
		for _, goal := range state.goals {
			wanted[goal] = true
		}
	}
	return wanted
}

func (d *Debugger) plant() error {
	wanted := d.wanted()
	for address := range d.planted {
		if !wanted[address] {
			if err := d.process.Unpatch(address); err != nil {
				return err
			}
			delete(d.planted, address)
		}
	}
	for address := range wanted {
		if d.planted[address] {
			continue
		}
		code, err := breakpointFor(d.code, address)
		if err == nil {
			err = d.process.Patch(address, code)
		}
		if err != nil {
			return fmt.Errorf("cannot set a breakpoint at %v: %w", address, err)
		}
		d.planted[address] = true
	}
	return nil
}

func breakpointFor(table *symbols.Table, address wave.Address) ([]byte, error) {
	arch, err := archAt(table, address)
	if err != nil {
		return nil, err
	}
	code, ok := amdgpu.TrapInstructionFor(arch, trap.Breakpoint)
	if !ok {
		return nil, fmt.Errorf("the code there is for %s, which this version does not know", arch)
	}
	return code, nil
}
