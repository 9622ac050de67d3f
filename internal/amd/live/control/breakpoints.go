package control

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/trap"
	"gpudbg/wave"
)

// Number names a breakpoint or watchpoint, from 1.
type Number int

// Location is where to stop: an Address, a File and Line, or a Function.
type Location struct {
	Function, File string
	Line           int
	Address        wave.Optional[wave.Address]
}

func (l Location) String() string {
	switch {
	case l.Address.Known:
		return "*" + l.Address.String()
	case l.File != "":
		return fmt.Sprintf("%s:%d", l.File, l.Line)
	}
	return l.Function
}

// Breakpoint is a place in the code, or with Watch one in memory, at which waves stop.
type Breakpoint struct {
	Number   Number
	Location Location
	Watch    *Watch
	// Condition must hold in an active lane. Workgroup and Wave, if known, must match.
	Condition string
	Workgroup wave.Optional[wave.Dim3]
	Wave      wave.Optional[wave.ID]
	// Temporary ones are deleted at their first stop. Ignore is the number of hits still to pass.
	Temporary, Disabled bool
	Hits, Ignore        int

	// addresses is empty while the breakpoint is pending.
	addresses map[objectKey][]wave.Address
	// found is true once some code has had its place.
	found bool
	// anchor finds an address again when its code is loaded elsewhere, as in the next run.
	anchor anchor
}

type anchor struct {
	symbol       string
	size, offset uint64
}

// NeverFound reports whether no code that has been loaded so far had the breakpoint's place.
func (b *Breakpoint) NeverFound() bool { return b.Watch == nil && !b.found }

// Addresses lists where the breakpoint is set. Each GPU has its own copy of the code.
func (b *Breakpoint) Addresses() []wave.Address {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(b.addresses))...))))
}

// Breakpoints lists the breakpoints and watchpoints. After changing one, call Update.
func (d *Debugger) Breakpoints() []*Breakpoint { return d.breakpoints }

// Add numbers a breakpoint and sets it in the code that is loaded, and in all that is loaded later.
func (d *Debugger) Add(b *Breakpoint) error {
	b.addresses = make(map[objectKey][]wave.Address)
	d.breakpoints = append(d.breakpoints, b)
	err := d.place(b)
	if err == nil {
		err = d.Update()
	}
	if err != nil {
		return errors.Join(err, d.Delete(b))
	}
	d.lastNumber++
	b.Number = d.lastNumber
	return nil
}

// place looks at the process afresh: host threads have run on since the stop, and may have made queues and loaded code.
func (d *Debugger) place(b *Breakpoint) error {
	if d.Table() == nil {
		return nil
	}
	if err := cmp.Or(d.hearOfLoads(), d.halt()); err != nil || b.Watch != nil || d.table == nil {
		return err
	}
	return b.resolve(d.code)
}

// Delete removes a breakpoint. Waves that wait to be reported at it go on instead.
func (d *Debugger) Delete(b *Breakpoint) error {
	b.Disabled = true
	err := d.Update()
	d.breakpoints = slices.DeleteFunc(slices.Clone(d.breakpoints), func(other *Breakpoint) bool { return other == b })
	return err
}

// resolve adds the addresses in a table's code objects.
func (b *Breakpoint) resolve(table *symbols.Table) error {
	var found []wave.Address
	switch l := b.Location; {
	case l.Address.Known:
		var err error
		if found, err = b.findAddress(table); err != nil {
			return err
		}
	case l.File != "":
		found, _ = table.LineAddresses(l.File, l.Line)
	default:
		found = table.FunctionAddresses(l.Function)
	}
	for _, address := range found {
		if object := table.ObjectAt(address); object != nil {
			if !b.Location.Address.Known {
				address = pastPreload(table, address)
			}
			key := keyOf(object.CodeObject)
			b.addresses[key], b.found = append(b.addresses[key], address), true
		}
	}
	return nil
}

func (b *Breakpoint) findAddress(table *symbols.Table) ([]wave.Address, error) {
	address := b.Location.Address.Value
	switch {
	case len(b.addresses) > 0, !b.found && table.ObjectAt(address) == nil:
		return nil, nil
	case b.found:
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
	d.breakpoints = slices.DeleteFunc(slices.Clone(d.breakpoints), func(b *Breakpoint) bool { return b.Watch != nil })
	for _, b := range d.breakpoints {
		clear(b.addresses)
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
		for _, address := range b.Addresses() {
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

// triggers says whether a wave at the breakpoint is to stop, and for which lane.
// A condition that cannot be evaluated stops it, as in GDB.
func (b *Breakpoint) triggers(table *symbols.Table, w *wave.Wave) (lane wave.Optional[int], stops bool, err error) {
	if b.Disabled || b.Wave.Known && b.Wave.Value != w.ID {
		return lane, false, nil
	}
	if b.Workgroup.Known && !w.Workgroup.Position.Known {
		return lane, true, errors.New("the wave started before the debugger came, so its workgroup is unknown")
	}
	if b.Workgroup.Known && b.Workgroup != w.Workgroup.Position {
		return lane, false, nil
	}
	if b.Condition == "" {
		return lane, true, nil
	}
	for n := range w.Exec.All() {
		value, err := eval.Scope{Table: table, Wave: w, Lane: n}.Evaluate(b.Condition)
		holds := false
		if err == nil {
			holds, err = value.Truth()
		}
		if holds || err != nil {
			return wave.Known(n), true, err
		}
	}
	return lane, false, nil
}
