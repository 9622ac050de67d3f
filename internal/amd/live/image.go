package live

import (
	"slices"
	"time"

	"gpudbg/coredump"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/wave"
)

const (
	// kernargBytes is the most that HIP lets a kernel's arguments take.
	kernargBytes = 4096
	// kernargsKept bounds the dispatches of one queue, oldest first, whose arguments are copied.
	kernargsKept = 64
	// scratchKept bounds the copy of the waves' stacks. What is beyond reads as not saved.
	scratchKept = 256 << 20
	// codeObjectKept bounds the copy of a code object in use. A larger one is a library's, which stays loaded.
	codeObjectKept = 4 << 20
	// listTries bounds the wait for the list of code objects to stand still.
	listTries = 20
)

// Image returns the suspended process in the raw, to be dumped. It copies next to
// nothing, and expires at [Process.Resume].
func (p *Process) Image() (*coredump.Image, error) {
	if !p.Suspended() {
		return nil, errRunning
	}
	memory := p.steadyCodeObjects(p.memoryUntil(&p.suspension.over))
	memory.seal()
	return p.imageOf(memory), nil
}

// Copy is Image for a process that is to run on at once. It copies what the GPU changes:
// the saved waves, their stacks, packets and arguments. Other memory is read when it is
// asked for, from the running process. It also returns what it copied.
func (p *Process) Copy() (*coredump.Image, []wave.Range, error) {
	if !p.Suspended() {
		return nil, nil, errRunning
	}
	live := p.memoryUntil(nil)
	go live.Map()
	memory := p.steadyCodeObjects(live)
	image, note := p.imageOf(memory), p.note()
	memory.keepBulk(note.UsedSaveAreas(memory), p.memory.ReadBulk)

	// Decoding reads the indices, packets and signals, and tells where the rest is.
	snapshot := amdgpu.Decode(note, memory, amdgpu.Options{})
	scratch, beyond := scratchOf(snapshot)
	memory.keepBulk(scratch, p.memory.ReadBulk)
	memory.withhold(beyond)
	for _, r := range append(argumentsOf(snapshot), codeOf(snapshot)...) {
		memory.keep(r)
	}
	live.Map()
	if memory.seal(); !p.Alive() {
		return nil, nil, ErrGone
	}
	return image, memory.kept(), nil
}

func (p *Process) imageOf(memory wave.Memory) *coredump.Image {
	note := p.note()
	if p.waves.version < firstVersionThatMarks && len(p.waves.tagged) > 0 {
		note.Runtime.TTMPSetup = 0 // A reader could not tell the waves without an identity from the others.
	}
	return &coredump.Image{Memory: memory, State: note.Encode(), Origin: p.Origin()}
}

// steadyCodeObjects returns memory that keeps one whole state of the list of code
// objects. The list has no lock, and host threads run on: two passes must agree.
func (p *Process) steadyCodeObjects(live wave.Memory) *keeper {
	list := func(memory wave.Memory) ([]*wave.CodeObject, bool) {
		rDebug, err := amdgpu.ReadRDebug(memory, p.runtime.RDebug)
		if err != nil {
			return nil, false
		}
		objects, err := rDebug.CodeObjects(memory)
		return objects, err == nil && !rDebug.Changing
	}
	same := func(a, b *wave.CodeObject) bool { return a.URI == b.URI && a.LoadAddress == b.LoadAddress }
	for try := 1; ; try++ {
		memory := newKeeper(live)
		first, firstWhole := list(memory)
		second, secondWhole := list(newKeeper(live))
		if firstWhole && secondWhole && slices.EqualFunc(first, second, same) || try == listTries {
			return memory
		}
		time.Sleep(time.Millisecond)
	}
}

// scratchOf puts the stacks of stopped waves first.
func scratchOf(snapshot *wave.Snapshot) (within, beyond []wave.Range) {
	var total uint64
	for _, stopped := range []bool{true, false} {
		for _, w := range snapshot.Waves {
			if (w.Stop != nil) != stopped {
				continue
			}
			scratch, err := amdgpu.RecordOf(w).Scratch()
			switch total += scratch.Size(); {
			case err != nil, scratch.Size() == 0:
			case total <= scratchKept:
				within = append(within, scratch)
			default:
				beyond = append(beyond, scratch)
			}
		}
	}
	return within, beyond
}

func argumentsOf(snapshot *wave.Snapshot) (ranges []wave.Range) {
	for _, queue := range snapshot.Queues {
		if queue.Descriptor != 0 {
			ranges = append(ranges, wave.RangeOf(queue.Descriptor, amdgpu.DescriptorSize))
		}
		for i, dispatch := range queue.Dispatches {
			if i < kernargsKept || dispatch.State == wave.Running {
				ranges = append(ranges, wave.RangeOf(dispatch.KernargAddress, kernargBytes))
			}
		}
	}
	return ranges
}

// codeOf returns the code that the waves are in, which may be unloaded once they have finished.
func codeOf(snapshot *wave.Snapshot) (ranges []wave.Range) {
	pages, objects := map[wave.Address]bool{}, map[*wave.CodeObject]bool{}
	for _, w := range snapshot.Waves {
		page := w.PC &^ (pageSize - 1)
		if pages[page] {
			continue
		}
		pages[page], ranges = true, append(ranges, wave.RangeOf(page, pageSize))
		var nearest *wave.CodeObject
		for _, object := range snapshot.CodeObjects {
			if object.LoadAddress <= w.PC && (nearest == nil || object.LoadAddress > nearest.LoadAddress) {
				nearest = object
			}
		}
		if nearest == nil || objects[nearest] {
			continue
		}
		objects[nearest] = true
		if file, ok := amdgpu.InMemory(nearest); ok && file.Size() <= codeObjectKept {
			ranges = append(ranges, file)
		}
	}
	return ranges
}
