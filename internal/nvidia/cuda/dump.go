// Package cuda reads the core dumps of NVIDIA's driver into the wave model, and
// writes smaller ones that cuda-gdb still opens.
//
// It knows the dump's tables and as much of a cubin as it takes to find code and
// constants. It knows nothing of source lines, and needs no CUDA installation.
// docs/formats.md describes the format.
package cuda

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// Dump is an open CUDA core dump. It reads from its file for as long as it is used.
type Dump struct {
	// FaultPages are those that the driver reported, which its file does not hold. Set them before a diagnosis.
	FaultPages []wave.Address
	Snapshot   *wave.Snapshot
	// Driver is the driver's version, such as "580.178". It and Time are zero
	// before driver 565.
	Driver string
	Time   time.Time
	// Origin is the JSON that was stored when the dump was shrunk, if any.
	Origin []byte

	file    *file
	skipped skipFlags
	memory  *globalMemory
	modules []*module
	grids   []*grid
	// lastSite spares reading a warp's registers again for each of its lanes.
	lastSite atomic.Pointer[site]
	// problems counts each kind of damage, so that a thousand bad warps make one warning.
	problems map[string]int
}

// skipFlags says what the driver was told to leave out.
type skipFlags uint32

const (
	skipOriginalCubins skipFlags = 1 << iota
	skipGlobalMemory
	skipSharedMemory
	skipLocalMemory
)

// grid is a launch, with what the model has no place for.
type grid struct {
	dispatch *wave.Dispatch
	module   *module
	// argumentOffset is where the arguments lie in constant bank 0.
	argumentOffset uint64
	clusterSize    wave.Dim3
	banks          map[uint32]wave.Range
}

// device is a GPU while its tables are read.
type device struct {
	agent *wave.Agent
	// at is the device's row, to which its tables link.
	at       rowID
	contexts map[uint64]*wave.Queue
	modules  map[uint64]*module
	grids    map[uint64]*grid
	// The counts of registers that exist. The sections can hold more.
	predicates, uniformRegisters, uniformPredicates int
	// version is 90 for sm_90.
	version int
}

// Open reads a dump's tables, down to the PC and exception of each warp. Damage
// below the device table becomes warnings.
func Open(r io.ReaderAt, size int64) (*Dump, error) {
	f, err := openFile(r, size)
	if err != nil {
		return nil, err
	}
	d := &Dump{file: f, Snapshot: &wave.Snapshot{Vendor: wave.NVIDIA}, problems: map[string]int{}}
	if inner, err := f.unpack(); err != nil {
		d.problems[fmt.Sprintf("only one block is left, as the packed ones cannot be read (%v)", err)]++
		d.Snapshot.Incomplete = true
	} else if inner != nil {
		inner.cutOff = f.cutOff
		d.file, f = inner, inner
	}
	d.readMetadata()
	devices, err := f.table(f.child(rowID{}, deviceTable))
	if err != nil {
		return nil, fmt.Errorf("its table of GPUs cannot be read: %w", err)
	}
	if devices.len() == 0 {
		return nil, errors.New("it lists no GPU")
	}
	d.memory = d.readMemory()
	d.Snapshot.Memory = d.memory
	for at, entry := range devices.rows(maxDevices) {
		dev := d.readDevice(at, entry)
		d.readContexts(dev)
		d.readGrids(dev)
		d.readSMs(dev)
	}
	d.finish()
	return d, nil
}

// Limits on what a table may list, each far above any real GPU's.
const (
	maxDevices  = 256
	maxContexts = 1 << 10
	maxModules  = 1 << 16
	maxGrids    = 1 << 14
	maxBanks    = 64
	// maxArguments is twice the most that a kernel can be passed.
	maxArguments = 64 << 10
)

func (d *Dump) readMetadata() {
	data, err := d.file.contents(d.file.child(rowID{}, metadata), 1<<10)
	if entry := row(data); err == nil && len(entry) >= 32 {
		d.Driver = fmt.Sprintf("%d.%d", entry.u32(8), entry.u32(12))
		d.skipped = skipFlags(entry.u32(metadataFlags))
		d.Time = time.Unix(int64(entry.u32(28)), 0).UTC()
	}
}

// metadataFlags is the offset of the skipFlags in the metadata.
const metadataFlags = 24

func (d *Dump) readDevice(at rowID, entry row) *device {
	agent := &wave.Agent{
		ID:           wave.AgentID(entry.u32(24)),
		Name:         d.file.text(entry.u64(0)),
		Arch:         wave.Arch(d.file.text(entry.u64(16))),
		Supported:    true,
		PCI:          fmt.Sprintf("%02x:%02x.0", entry.u32(28), entry.u32(32)),
		ComputeUnits: int(entry.u32(36)),
		XCCs:         1,
	}
	version := int(entry.u32(56))*10 + int(entry.u32(60))
	if agent.Arch == "" {
		agent.Arch = wave.Arch(fmt.Sprintf("sm_%d", version))
	}
	d.Snapshot.Agents = append(d.Snapshot.Agents, agent)
	return &device{
		agent: agent, at: at, version: version,
		contexts: map[uint64]*wave.Queue{}, modules: map[uint64]*module{}, grids: map[uint64]*grid{},
		predicates: int(entry.u32(52)), uniformRegisters: int(entry.u32(72)), uniformPredicates: int(entry.u32(76)),
	}
}

// windowSize is that of the generic addresses that lead to shared or to local memory.
const windowSize = 1 << 24

func (d *Dump) readContexts(dev *device) {
	for at, entry := range d.table(dev.at, contextTable, "contexts").rows(maxContexts) {
		if len(dev.contexts) == 0 && entry.u64(8) != 0 {
			dev.agent.LocalAperture = wave.RangeOf(entry.address(8), windowSize)
			dev.agent.PrivateAperture = wave.RangeOf(entry.address(16), windowSize)
		}
		queue := d.queueOf(dev, entry.u64(0))
		for at, entry := range d.table(at, moduleTable, "modules").rows(maxModules) {
			if image := d.file.child(at, relocatedCubin); image != nil {
				m := d.newModule(at, image, fmt.Sprintf("cuda://context%d/module%d", queue.ID, at.row))
				dev.modules[entry.u64(0)] = m
				d.modules = append(d.modules, m)
			}
		}
	}
}

// queueOf returns the queue that stands for a context.
func (d *Dump) queueOf(dev *device, context uint64) *wave.Queue {
	queue := dev.contexts[context]
	if queue == nil {
		queue = &wave.Queue{ID: wave.QueueID(len(d.Snapshot.Queues)), Agent: dev.agent, Type: wave.ComputeQueue}
		dev.contexts[context] = queue
		d.Snapshot.Queues = append(d.Snapshot.Queues, queue)
	}
	return queue
}

// The states of a grid that differ from "in flight".
const (
	gridPending    = 1
	gridTerminated = 4
)

func (d *Dump) readGrids(dev *device) {
	for at, entry := range d.table(dev.at, gridTable, "grids").rows(maxGrids) {
		dispatch := &wave.Dispatch{
			Queue: d.queueOf(dev, entry.u64(8)), ID: wave.PacketID(entry.u64(0)), State: wave.InFlight,
			Workgroups: entry.dim3(72), WorkgroupSize: entry.dim3(84),
			KernelEntry: wave.Optional[wave.Address]{Value: entry.address(24), Known: entry.u64(24) != 0},
		}
		for axis, blocks := range dispatch.Workgroups {
			dispatch.Grid[axis] = uint32(min(uint64(blocks)*uint64(dispatch.WorkgroupSize[axis]), 1<<32-1))
		}
		switch entry.u32(64) {
		case gridPending:
			dispatch.State = wave.Waiting
		case gridTerminated:
			dispatch.State = wave.Finished
		}
		arguments, err := d.file.contents(d.file.child(at, kernelArguments), maxArguments)
		if err != nil {
			d.problems["a grid's arguments cannot be read"]++
		}
		dispatch.Kernargs = bytes.Clone(arguments)

		g := &grid{dispatch: dispatch, module: dev.modules[entry.u64(32)], argumentOffset: entry.u64(48), clusterSize: entry.dim3(104), banks: map[uint32]wave.Range{}}
		for _, bank := range d.table(at, constantBankTable, "constant banks").rows(maxBanks) {
			g.banks[bank.u32(12)] = wave.RangeOf(bank.address(0), uint64(bank.u32(8)))
		}
		if g.module != nil {
			g.module.launched = true
		}
		dev.grids[entry.u64(0)] = g
		d.grids = append(d.grids, g)
		dispatch.Queue.Dispatches = append(dispatch.Queue.Dispatches, dispatch)
	}
}

// table reads a table that hangs from a row. One that is damaged is empty, with a warning.
func (d *Dump) table(parent rowID, kind sectionType, what string) table {
	t, err := d.file.table(d.file.child(parent, kind))
	if err != nil {
		d.problems[fmt.Sprintf("a table of %s cannot be read (%v)", what, err)]++
		d.Snapshot.Incomplete = true
	}
	if limit, ok := rowLimits[kind]; ok && t.len() > limit {
		d.problems[fmt.Sprintf("a table lists more than %d %s, and the rest are left out", limit, what)]++
		d.Snapshot.Incomplete = true
	}
	return t
}

var rowLimits = map[sectionType]int{
	contextTable: maxContexts, moduleTable: maxModules, gridTable: maxGrids,
	smTable: maxSMs, blockTable: maxBlocksPerSM, warpTable: maxWarpsPerBlock,
}

// finish puts the snapshot's lists in the model's order.
func (d *Dump) finish() {
	s := d.Snapshot
	// Whoever looks for a PC finds it sooner if the kernels' own modules come first.
	slices.SortStableFunc(d.modules, func(a, b *module) int { return cmp.Compare(a.rank(), b.rank()) })
	for _, m := range d.modules {
		s.CodeObjects = append(s.CodeObjects, m.object)
	}
	for _, queue := range s.Queues {
		slices.SortStableFunc(queue.Dispatches, func(a, b *wave.Dispatch) int { return cmp.Compare(a.ID, b.ID) })
	}
	if len(s.Queues) > 1 {
		slices.SortStableFunc(s.Waves, func(a, b *wave.Wave) int { return cmp.Compare(a.Queue.ID, b.Queue.ID) })
	}
	for i, w := range s.Waves {
		w.ID = wave.ID(i + 1)
	}
	s.Incomplete = s.Incomplete || d.file.lacksWarps
	if d.file.cutOff != "" && s.Incomplete {
		d.problems[fmt.Sprintf("%s (killed while dumping, or a full disk?). It has the kernels, their arguments, each SM's exception and %s; "+
			"the other warps and all global memory are missing", d.file.cutOff, terminal.Count(len(s.Waves), "warp"))]++
	} else if d.file.cutOff != "" {
		d.problems[d.file.cutOff+", within its index, which was made again. Every warp is there"]++
	}
	for problem, count := range d.problems {
		if count > 1 {
			problem += fmt.Sprintf(", %d times", count)
		}
		s.Warnings = append(s.Warnings, problem)
	}
	slices.Sort(s.Warnings)
}
