package recorder

import (
	"encoding/binary"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpudbg/internal/base/lazy"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// These keep a mini dump small.
const (
	mostLaunches = 8
	mostCalls    = 4
	mostBuffers  = 256
	// pendingShown is how many are kept from each end of the launches that were not waited for.
	pendingShown = 2
)

// TurnedOff says why a job has no record.
const TurnedOff = "the job was watched with --no-record"

var libraryName = lazy.Regexp(`/recorder-[0-9a-f]+\.so$`)

func isOurs(path string) bool { return libraryName.MatchString(path) }

// Join returns what the record knows of a snapshot's kernels, and of the pages at which they faulted.
func (r *Record) Join(table *symbols.Table, pages []wave.Address) *wave.LaunchRecord {
	switch {
	case !r.records:
		return &wave.LaunchRecord{Missing: TurnedOff}
	case r.header().now == 0:
		return &wave.LaunchRecord{Missing: "gpudbg's recorder was not loaded into the process, or saw no call of CUDA or HIP"}
	}
	record := join(readHistory(r.file), table, pages)
	nameNativeFrames(record.Stacks, r.root)
	for i := range record.Launches {
		dropFalseBackward(record, record.Launches[i].Calls)
	}
	dropFalseBackward(record, record.Pending)
	return record
}

// dropFalseBackward leaves the last backward pass only to the calls that autograd's own threads made.
func dropFalseBackward(record *wave.LaunchRecord, calls []wave.LaunchCall) {
	for i, call := range calls {
		if !slices.ContainsFunc(record.Stack(call.Stack), func(f wave.HostFrame) bool { return strings.HasPrefix(f.Function, "torch::autograd::Engine::thread_") }) {
			calls[i].Backward = 0
		}
	}
}

type joiner struct {
	*history
	table  *symbols.Table
	record *wave.LaunchRecord
	// pending are the launches and replays that no wait has covered.
	pending []*event
	graphs  graphs
	stacks  map[[2]key]wave.StackID
}

func join(h *history, table *symbols.Table, pages []wave.Address) *wave.LaunchRecord {
	j := &joiner{history: h, table: table, record: &wave.LaunchRecord{}, pending: h.notWaitedFor(), graphs: h.indexGraphs(), stacks: map[[2]key]wave.StackID{}}
	for _, t := range targets(table) {
		calls, doubt := j.callsOf(t)
		if len(calls) == 0 {
			continue
		}
		launch := wave.Launch{Agent: t.queue.Agent.ID, Queue: t.queue.ID, Doubt: doubt}
		if t.dispatch != nil {
			launch.Packet = wave.Known(t.dispatch.ID)
		}
		for _, c := range calls[:min(len(calls), mostCalls)] {
			launch.Calls = append(launch.Calls, j.describe(c))
		}
		launch.Buffers = j.buffersAt(calls[0], slices.Concat(pages, words(t.arguments)))
		j.record.Launches = append(j.record.Launches, launch)
	}
	if j.record.PendingCount = len(j.pending); len(table.Snapshot().Waves) == 0 {
		for i, e := range j.pending {
			if i < pendingShown || i >= len(j.pending)-pendingShown {
				j.record.Pending = append(j.record.Pending, j.describe(call{event: e}))
			}
		}
	}
	return j.record
}

// words returns all that may be pointers among a kernel's arguments.
func words(arguments []byte) (values []wave.Address) {
	for ; len(arguments) >= 8; arguments = arguments[8:] {
		if value := wave.Address(binary.LittleEndian.Uint64(arguments)); value>>32 != 0 && value>>sourceShift == 0 {
			values = append(values, value)
		}
	}
	return values
}

// stackOf puts a native stack before the Python frames that led to it.
func (j *joiner) stackOf(native, python key) wave.StackID {
	id, known := j.stacks[[2]key{native, python}]
	if known {
		return id
	}
	if frames := slices.Concat(j.frames(native), j.frames(python)); len(frames) > 0 {
		j.record.Stacks = append(j.record.Stacks, frames)
		id = wave.StackID(len(j.record.Stacks))
	}
	j.stacks[[2]key{native, python}] = id
	return id
}

func (j *joiner) describe(c call) wave.LaunchCall {
	described := wave.LaunchCall{Thread: int(c.thread), Stream: wave.Address(c.stream), Stack: j.stackOf(c.native, c.python), Replay: c.kind == replayed}
	if c.kind == launched {
		described.Kernel = unix.ByteSliceToString(j.kernelOf(c.event).symbol[:])
	}
	if c.capture != nil {
		described.Capture = j.stackOf(c.capture.native, c.capture.python)
	}
	if backward := j.backwardOf(c.event); backward != nil {
		described.Backward = j.stackOf(0, backward.python)
	}
	return described
}

// buffersAt returns the buffer that was last at each address when a call was made.
func (j *joiner) buffersAt(c call, addresses []wave.Address) (buffers []wave.Buffer) {
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	// A graph holds the addresses of the buffers that were there at its capture, whatever has come since.
	given := c.tick
	if c.capture != nil {
		given = c.capture.tick
	}
	last, segments := make([]*buffer, len(addresses)), make([]*buffer, len(addresses))
	keepLatest := func(kept **buffer, b *buffer, before tick) {
		if b.born < before && (*kept == nil || b.born > (*kept).born) {
			*kept = b
		}
	}
	for i := range j.buffers {
		b := &j.buffers[i]
		at, _ := slices.BinarySearch(addresses, b.extent().Start)
		for ; at < len(addresses) && addresses[at] < b.extent().End; at++ {
			if keepLatest(&last[at], b, given); b.source() != wave.PoolBuffer {
				keepLatest(&segments[at], b, c.tick)
			}
		}
	}
	for i, b := range last {
		if b == nil || slices.Contains(last[:i], b) || len(buffers) == mostBuffers {
			continue
		}
		described := wave.Buffer{Range: b.extent(), Source: b.source(), Allocated: j.stackOf(0, b.allocated), Released: j.freedBefore(segments[i], c.tick)}
		if !described.Released.Known {
			described.Released = j.partReleased(b, c.tick)
		}
		// A graph's own tensors are freed and stay good.
		if c.kind != replayed || described.Released.Known {
			described.Freed = j.freedBefore(b, c.tick)
		}
		buffers = append(buffers, described)
	}
	return buffers
}

// partReleased looks at all the memory under a freed block. In an expandable segment, its start may share a mapping with a live one.
func (j *joiner) partReleased(block *buffer, moment tick) wave.Optional[wave.StackID] {
	for i := 0; i < len(j.buffers) && block.died != 0 && block.died < moment; i++ {
		if b := &j.buffers[i]; b.source() == wave.DriverBuffer && b.born < block.born && b.died > block.died && b.died < moment && b.extent().Intersect(block.extent()).Size() > 0 {
			return j.freedBefore(b, moment)
		}
	}
	return wave.Optional[wave.StackID]{}
}

func (j *joiner) freedBefore(b *buffer, moment tick) wave.Optional[wave.StackID] {
	if b == nil || b.died == 0 || b.died > moment {
		return wave.Optional[wave.StackID]{}
	}
	return wave.Known(j.stackOf(0, b.freed))
}
