package amdgpu

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/trap"
	"gpudbg/wave"
)

const (
	// ttmpsAlwaysSetUp is the bit of an agent's DebugProp that says that every wave gets an identity.
	ttmpsAlwaysSetUp = 1 << 10
	// queueIDFlags are the driver's verdicts on a suspend, which the runtime leaves in the id.
	queueIDFlags wave.QueueID = 3 << 30
	// maxWaves bounds the memory that a damaged dump can cost. Eight MI300X hold 77,824.
	maxWaves = 1 << 20
	// maxStackBytes bounds all control stacks together, as queues can be made to share one.
	maxStackBytes = 16 * maxWaves
)

// Options adjusts decoding.
type Options struct {
	// AssumeVersion is used in place of a trap-handler ABI version that is unknown.
	AssumeVersion trap.Version
	// Images holds, by URI, files of code objects that came with the dump.
	Images map[string]*io.SectionReader
	// Peek, if set, is the same memory, for looking ahead of what is really needed.
	Peek wave.Memory
}

// TTMPsAlwaysSetUp reports whether the GPU gives each wave an identity unasked.
func (a *AgentEntry) TTMPsAlwaysSetUp() bool { return a.DebugProp&ttmpsAlwaysSetUp != 0 }

type agentState struct {
	*wave.Agent
	entry *AgentEntry
	// layout is nil for an unknown GPU.
	layout *layout
	abi    trap.ABI
}

type queueState struct {
	*wave.Queue
	entry       *QueueEntry
	agent       *agentState
	memory      wave.Memory
	bySlot      map[uint32]*wave.Dispatch
	errorReason wave.Address
	// wavesUnaccounted is true if some wave is unread or belongs to no known dispatch.
	wavesUnaccounted bool
}

type decoder struct {
	snapshot *wave.Snapshot
	memory   wave.Memory
	entries  map[wave.Address]wave.Optional[wave.Address]
	traps    map[trapSite]wave.Optional[wave.Address]
	// byAddress is the code objects, sorted.
	byAddress   []*wave.CodeObject
	listDamaged bool
	// packets and stackBytes count what all queues have cost.
	packets, stackBytes int
	// losses gathers the queues that share a problem, so that it is said once.
	losses []loss
}

type loss struct {
	problem string
	queues  []int
}

// Decode reads a process whose queues are suspended or saved in a dump. Damage
// costs only what it touched, and is named in the snapshot's warnings.
func Decode(note *Note, memory wave.Memory, options Options) *wave.Snapshot {
	d := &decoder{
		snapshot: &wave.Snapshot{Vendor: wave.AMD, Memory: memory},
		memory:   memory,
		entries:  make(map[wave.Address]wave.Optional[wave.Address]),
		traps:    make(map[trapSite]wave.Optional[wave.Address]),
	}
	if options.Peek == nil {
		options.Peek = memory
	}
	version := d.readRuntime(note, options)
	queues := d.listQueues(note, d.listAgents(note, version))
	var reading waveReaders
	for _, q := range queues {
		if q.Type != wave.ComputeQueue {
			continue
		}
		d.readPackets(q)
		if q.agent.layout == nil || !version.Known() {
			d.wavesLost(q, "")
			continue
		}
		for _, area := range d.readSaveAreas(q, maxWaves-reading.count) {
			reading.add(area)
		}
	}
	d.listWaves(reading.finish(), reading.count)
	if d.listDamaged {
		d.findUnlisted(options.Peek)
	}
	for _, q := range queues {
		q.settleDispatches()
	}
	d.readReports(note, queues)
	for _, l := range d.losses {
		d.warn("queues (id %s) %s", terminal.Ranges(l.queues), l.problem)
	}
	return d.snapshot
}

func (d *decoder) warn(format string, args ...any) {
	d.snapshot.Warnings = append(d.snapshot.Warnings, fmt.Sprintf(format, args...))
}

// lost notes a problem that completes the sentence "queues (id 1-3) …".
func (d *decoder) lost(q *queueState, problem string) {
	i := slices.IndexFunc(d.losses, func(l loss) bool { return l.problem == problem })
	if i < 0 {
		i, d.losses = len(d.losses), append(d.losses, loss{problem: problem})
	}
	if queues := d.losses[i].queues; len(queues) == 0 || queues[len(queues)-1] != int(q.ID) {
		d.losses[i].queues = append(d.losses[i].queues, int(q.ID))
	}
}

func (d *decoder) wavesLost(q *queueState, problem string) {
	d.snapshot.Incomplete, q.wavesUnaccounted = true, true
	if problem != "" {
		d.lost(q, problem)
	}
}

// readRuntime lists the code objects and returns the ABI version to decode waves by.
func (d *decoder) readRuntime(note *Note, options Options) trap.Version {
	fallback := cmp.Or(options.AssumeVersion, trap.NewestVersion())
	if note.Runtime.RDebug == 0 && len(note.Queues) == 0 {
		return fallback
	}
	rDebug, err := ReadRDebug(d.memory, note.Runtime.RDebug)
	if err != nil || rDebug.Version == 0 {
		d.listDamaged = true
		d.warn("the runtime's list of code objects cannot be read, so kernels have no source lines and trap-handler ABI %d is assumed", fallback)
		return fallback
	}
	if d.snapshot.CodeObjects, err = rDebug.codeObjects(d.memory, options.Peek); err != nil {
		d.listDamaged = true
		d.warn("the runtime's list of code objects is damaged (%v), so some kernels may have no source lines", err)
	} else if rDebug.Changing {
		d.warn("a code object was being loaded or unloaded, so their list may be off by one")
	}
	for _, object := range d.snapshot.CodeObjects {
		if image := options.Images[object.URI]; image != nil {
			object.Image = image
		}
	}
	d.byAddress = slices.SortedStableFunc(slices.Values(d.snapshot.CodeObjects), func(a, b *wave.CodeObject) int {
		return cmp.Compare(a.LoadAddress, b.LoadAddress)
	})
	switch {
	case rDebug.Version.Known():
	case options.AssumeVersion.Known():
		d.warn("trap-handler ABI %d is unknown and is read as %d, so stop reasons and PCs may be wrong", rDebug.Version, options.AssumeVersion)
		return options.AssumeVersion
	default:
		d.warn("the runtime uses trap-handler ABI version %d, and only %d to %d are known, so its waves are not decoded: use a newer gpucore, or try --assume-abi %[3]d",
			rDebug.Version, trap.OldestVersion, trap.NewestVersion())
	}
	return rDebug.Version
}

func aperture(base, limit wave.Address) wave.Range {
	if limit <= base {
		return wave.Range{}
	}
	return wave.Range{Start: base, End: max(limit+1, limit)}
}

func (d *decoder) listAgents(note *Note, version trap.Version) map[wave.AgentID]*agentState {
	agents := make(map[wave.AgentID]*agentState)
	for i := range note.Agents {
		e := &note.Agents[i]
		simdsPerUnit := uint32(4)
		if e.GFXTargetVersion >= 100000 {
			simdsPerUnit = 2
		}
		a := &agentState{entry: e, Agent: &wave.Agent{
			ID: e.GPUID, Arch: e.Arch(), XCCs: e.XCCs(), ComputeUnits: int(e.SIMDCount / simdsPerUnit),
			PCI:           fmt.Sprintf("%02x:%02x.%x", e.LocationID>>8&0xff, e.LocationID>>3&0x1f, e.LocationID&7),
			LocalAperture: aperture(e.LDSBase, e.LDSLimit), PrivateAperture: aperture(e.ScratchBase, e.ScratchLimit),
			GlobalAperture: aperture(e.GPUVMBase, e.GPUVMLimit),
		}}
		if family, ok := trap.Lookup(a.Arch); ok {
			a.Supported, a.layout = true, layoutOf(family)
			a.abi = trap.ABI{Family: family, Version: version, TTMPsSetUp: note.Runtime.TTMPSetup != 0 || e.TTMPsAlwaysSetUp()}
		} else {
			d.warn("%s", UnknownGPUWarning(a.Agent))
		}
		agents[a.ID], d.snapshot.Agents = a, append(d.snapshot.Agents, a.Agent)
	}
	return agents
}

// UnknownGPUWarning names a GPU that is not supported.
func UnknownGPUWarning(agent *wave.Agent) string {
	return fmt.Sprintf("GPU %d is a %s, which this version does not know, so its waves are not decoded", agent.ID, agent.Arch)
}

func (d *decoder) listQueues(note *Note, agents map[wave.AgentID]*agentState) []*queueState {
	var queues []*queueState
	for i := range note.Queues {
		e := &note.Queues[i]
		q := &queueState{entry: e, agent: agents[e.GPUID], memory: d.memory, Queue: &wave.Queue{
			ID: e.QueueID &^ queueIDFlags, Type: wave.OtherQueue, Ring: wave.RangeOf(e.Ring, uint64(e.RingSize)),
		}}
		if q.agent == nil {
			d.wavesLost(q, "belong to no listed GPU, and are left out")
			continue
		}
		switch q.Agent = q.agent.Agent; e.Type {
		case QueueAQL:
			q.Type, q.Descriptor = wave.ComputeQueue, e.Descriptor()
		case QueueSDMA, QueueSDMAOverXGMI:
			q.Type = wave.CopyQueue
		}
		queues = append(queues, q)
	}
	slices.SortStableFunc(queues, func(a, b *queueState) int { return cmp.Compare(a.ID, b.ID) })
	for _, q := range queues {
		d.snapshot.Queues = append(d.snapshot.Queues, q.Queue)
	}
	return queues
}

func (d *decoder) readSaveAreas(q *queueState, room int) (areas []*saveArea) {
	for xcc := range q.Agent.XCCs {
		area, err := q.readSaveArea(xcc, &d.stackBytes)
		switch {
		case errors.Is(err, errTooManyWaves), err == nil && len(area.records) > room:
			d.wavesLost(q, "have waves beyond the limit of "+terminal.Number(maxWaves)+", which are left out")
			return areas
		case err != nil:
			d.wavesLost(q, "have waves that cannot be listed: "+describeSaveAreaError(err))
		default:
			areas, room = append(areas, area), room-len(area.records)
		}
	}
	return areas
}
