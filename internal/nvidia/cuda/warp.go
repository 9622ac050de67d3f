package cuda

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// warp is a wave and the source of its lanes, registers and own memory. It keeps
// none of those: a full GPU's would take 100 MB.
type warp struct {
	wave.Wave
	*block
	at rowID
	// slot is the hardware's number for it within the SM.
	slot uint32
	// valid is the lanes that have not exited.
	valid     wave.LaneMask
	exception exception
	// called is true if a lane is inside a call, and diverged if the lanes' PCs differ.
	called, diverged bool
}

const (
	maxRegisters = 256
	maxCallDepth = 4 << 10
)

// laneRows reads the lane table, and if asked the headers of the lanes' sections.
func (w *warp) laneRows(withSections bool) (table, map[childKey]*section, error) {
	f := w.dump.file
	lanes, err := f.readTable(nil, f.child(w.at, laneTable))
	var sections map[childKey]*section
	if err == nil && withSections {
		sections, err = f.laneSections(lanes.index)
	}
	if err != nil {
		return table{}, nil, fmt.Errorf("the lanes of warp %d cannot be read: %w", w.ID, err)
	}
	return lanes, sections, nil
}

// Lanes lists the threads that have not exited.
func (w *warp) Lanes() ([]wave.Lane, error) {
	rows, sections, err := w.laneRows(w.called)
	if err != nil {
		return nil, err
	}
	lanes := make([]wave.Lane, 0, warpSize)
	for at, entry := range rows.rows(warpSize) {
		number := int(entry.u32(laneNumber) % warpSize)
		lanes = append(lanes, wave.Lane{
			Number: number, Active: w.Exec.Has(number), PC: entry.address(lanePC),
			WorkItem: wave.Known(entry.dim3(laneThread)), Callers: w.callers(sections[childKey{at, callerTable}]),
		})
	}
	return lanes, nil
}

func (w *warp) lane(number int) (wave.Lane, bool) {
	lanes, _ := w.Lanes()
	if i := slices.IndexFunc(lanes, func(lane wave.Lane) bool { return lane.Number == number }); i >= 0 {
		return lanes[i], true
	}
	return wave.Lane{}, false
}

// callers reads the driver's own unwinding, up to the first step that it failed at.
func (w *warp) callers(s *section) []wave.Address {
	rows, _ := w.dump.file.readTable(nil, s)
	var calls []row
	for _, entry := range rows.rows(maxCallDepth) {
		calls = append(calls, entry)
	}
	slices.SortStableFunc(calls, func(a, b row) int { return cmp.Compare(a.u32(16), b.u32(16)) })
	var callers []wave.Address
	for _, call := range calls {
		if call.u64(8) == 0 {
			break
		}
		callers = append(callers, w.returnAddress(call.address(8)))
	}
	return callers
}

// returnAddress mends a caller that the driver left as an offset into the kernel,
// as it does after a call to an address with no code.
func (w *warp) returnAddress(recorded wave.Address) wave.Address {
	if recorded >= maxCodeSize || w.Dispatch == nil {
		return recorded
	}
	entry := w.Dispatch.KernelEntry.Value
	if code, _ := w.codeAround(entry); code != nil {
		if in, _ := code.At(entry + recorded - sass.Size); in.IsCall() {
			return entry + recorded
		}
	}
	return recorded
}

// Registers reads the registers of all lanes.
func (w *warp) Registers() (*wave.Registers, error) {
	w.read.Store(true)
	rows, sections, err := w.laneRows(true)
	if err != nil {
		return nil, err
	}
	var general, predicates []wave.Register
	for at, entry := range rows.rows(warpSize) {
		lane := int(entry.u32(laneNumber) % warpSize)
		general = w.addLane(general, "R", 32, lane, sections[childKey{at, laneRegisters}], maxRegisters)
		predicates = w.addLane(predicates, "P", 1, lane, sections[childKey{at, lanePredicates}], min(w.device.predicates, 7))
	}
	if len(general) == 0 {
		return nil, fmt.Errorf("the registers of warp %d are %w", w.ID, wave.ErrNotSaved)
	}
	system := []wave.Register{
		{Name: "pc", Bits: 64, Value: uint64(w.PC)},
		{Name: "active", Bits: 32, Value: uint64(w.Exec)},
		{Name: "valid", Bits: 32, Value: uint64(w.valid)},
	}
	if w.exception != noException && w.exception != failedAssertion && w.Stop.Instruction.Known {
		system = append(system, wave.Register{Name: "errorpc", Bits: 64, Value: uint64(w.Stop.Instruction.Value)})
	}
	// The last predicate of each kind is the constant "true".
	return &wave.Registers{
		Vector: general,
		Scalar: w.shared("UR", 32, uniformRegisters, min(w.device.uniformRegisters, maxRegisters)),
		System: slices.Concat(system, predicates,
			w.shared("UP", 1, uniformPredicates, min(w.device.uniformPredicates, 7)), w.shared("B", 32, convergenceMasks, 16)),
	}, nil
}

// words reads up to limit values. A section that cannot be read has none.
func (w *warp) words(s *section, limit int) []uint32 {
	data, _ := w.dump.file.contents(s, 4*uint64(limit))
	values := make([]uint32, len(data)/4)
	for i := range values {
		values[i] = row(data).u32(4 * i)
	}
	return values
}

// addLane adds one lane's values to a class of registers.
func (w *warp) addLane(class []wave.Register, prefix string, width, lane int, s *section, limit int) []wave.Register {
	for number, value := range w.words(s, limit) {
		if number == len(class) {
			class = append(class, wave.Register{
				Name: prefix + strconv.Itoa(number), Bits: width,
				Lanes: make([]uint32, warpSize), Missing: wave.FirstLanes(warpSize),
			})
		}
		class[number].Lanes[lane] = value
		class[number].Missing &^= 1 << lane
	}
	return class
}

// shared reads a class of registers that all lanes share.
func (w *warp) shared(prefix string, width int, kind sectionType, limit int) []wave.Register {
	var class []wave.Register
	for number, value := range w.words(w.dump.file.child(w.at, kind), limit) {
		class = append(class, wave.Register{Name: prefix + strconv.Itoa(number), Bits: width, Value: uint64(value)})
	}
	return class
}

// ReadAt reads global, shared or local memory.
func (w *warp) ReadAt(p []byte, space wave.Space, lane int, addr wave.Address) (int, error) {
	switch space {
	case wave.Global:
		return w.dump.Snapshot.Memory.ReadAt(p, addr)
	case wave.Local:
		w.read.Store(true)
		return w.dump.file.readSection(p, w.dump.file.child(w.block.at, sharedMemory), addr)
	case wave.PrivateLane:
		stack, err := w.localMemory(lane)
		if err != nil {
			return 0, &wave.MemoryError{Address: addr, Err: err}
		}
		return w.dump.file.readSection(p, stack, addr)
	}
	return 0, &wave.MemoryError{Address: addr, Err: fmt.Errorf("an NVIDIA GPU has no %s address space", space)}
}

// localMemory returns the section of a lane's local memory, or nil.
func (w *warp) localMemory(lane int) (*section, error) {
	w.read.Store(true)
	rows, sections, err := w.laneRows(true)
	for at, entry := range rows.rows(warpSize) {
		if int(entry.u32(laneNumber)) == lane {
			return sections[childKey{at, localMemory}], nil
		}
	}
	return nil, err
}
