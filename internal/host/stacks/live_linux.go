package stacks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gpudbg/internal/host/native"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/wave"
)

// largestCopy bounds what is copied of one thread's stack.
const largestCopy = 2 << 20

var states = map[byte]wave.ThreadState{'R': wave.ThreadRunning, 'S': wave.ThreadSleeping, 'D': wave.ThreadBlocked, 'T': wave.ThreadStopped, 't': wave.ThreadStopped}

// liveReader reads thread after thread, and never stops the whole process.
type liveReader struct {
	*reader
	// holder traces some of the threads, or is nil. visitor is for the others, and is made when needed.
	holder, visitor *tracer.Tracer
}

// liveMemory is a process's, with the map that it had at the start.
type liveMemory struct {
	*procfs.Memory
	memoryMap *wave.MemoryMap
}

func (m liveMemory) Map() *wave.MemoryMap { return m.memoryMap }

// Read returns the threads of a live process. holder is the tracer that the caller has on it, or nil.
func Read(pid procfs.PID, holder *tracer.Tracer) (*wave.HostThreads, error) {
	memory, err := pid.OpenMemory()
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	memoryMap, err := pid.Map()
	if err != nil {
		return nil, err
	}
	r := &liveReader{reader: newReader(liveMemory{memory, memoryMap}, pid.Path("root")), holder: holder}
	host := r.readAll(pid)
	if len(host.Threads) == 0 {
		return nil, fmt.Errorf("process %d: %w", pid, procfs.ErrGone)
	}
	return host, nil
}

func (r *liveReader) readAll(pid procfs.PID) *wave.HostThreads {
	ids := slices.DeleteFunc(pid.Threads(), func(id procfs.PID) bool { return id == pid })
	for _, id := range slices.Insert(ids, 0, pid) {
		if status, err := id.Status(); err == nil && states[status.State] != "" && !r.add(r.read(id, status)) {
			break
		}
	}
	if r.visitor != nil {
		r.visitor.Close()
	}
	host := r.finish()
	if status, err := pid.Status(); err == nil {
		host.Parent = wave.Known(int(status.Parent))
	}
	return host
}

var errRunning = errors.New("it was running, and could not be stopped")

// read stops a thread only if it runs, or if what Linux shows of its sleep is too little.
func (r *liveReader) read(id procfs.PID, status procfs.Status) *thread {
	t := &thread{HostThread: wave.HostThread{ID: wave.ThreadID(id), Name: status.Name, State: states[status.State]}, inner: wave.ThreadID(status.Inner)}
	const tries = 3
	err := errRunning
	for try := 0; try < tries && errors.Is(err, errRunning); try++ {
		sleep, sleeps := id.Sleep()
		if sleeps {
			taken := r.take(t, native.Sleeping(tracer.Machine, sleep.PC, sleep.SP))
			if again, _ := id.Sleep(); again != sleep {
				t.runs = nil
				continue
			}
			if err = r.unwind(t, taken); !errors.Is(err, native.ErrRegisters) || !tracer.Resumes(sleep.Call) || status.State == 'D' {
				break
			}
		}
		var taken *moment
		_ = r.tracerOf(status).Peek(id, func(data []byte) { // Without it, what was found stands.
			if registers, ok := native.ParseRegisters(tracer.Machine, data); ok {
				taken = r.take(t, registers)
			}
		})
		if taken != nil {
			err = r.unwind(t, taken)
		}
	}
	if errors.Is(err, errRunning) {
		err = r.readRunning(t)
	}
	t.truncate(err)
	return t
}

// readRunning takes the Python frames of a thread that cannot be stopped, if it shows the same ones twice.
func (r *liveReader) readRunning(t *thread) error {
	_ = r.readPython(t, 0) // It leaves no frames if it fails.
	first := fmt.Sprint(t.runs)
	if _ = r.readPython(t, 0); fmt.Sprint(t.runs) != first {
		t.runs = nil
	}
	return errRunning
}

func (r *liveReader) tracerOf(status procfs.Status) *tracer.Tracer {
	if r.holder != nil && status.Tracer != 0 {
		return r.holder
	}
	if r.visitor == nil {
		r.visitor = tracer.New(tracer.Hooks{})
	}
	return r.visitor
}

// moment is all that is needed of a thread once it runs again.
type moment struct {
	registers native.Registers
	stack     []byte
	pythonErr error
}

func (m *moment) ReadAt(p []byte, addr wave.Address) (int, error) {
	if at := uint64(addr - m.registers.SP() + redZone); at < uint64(len(m.stack)) && copy(p, m.stack[at:]) == len(p) {
		return len(p), nil
	}
	return 0, &wave.MemoryError{Address: addr, Err: wave.ErrNotSaved}
}

// redZone is what a function may use below the stack pointer.
const redZone = 128

func (r *liveReader) take(t *thread, registers native.Registers) *moment {
	sp := registers.SP()
	size := uint64(largestCopy)
	if mapping, mapped := r.memory.Map().Find(sp); mapped {
		size = min(size, uint64(mapping.End-sp))
	}
	stack := make([]byte, redZone+size)
	n, _ := r.memory.ReadAt(stack, sp-redZone) // The walk ends where the copy does.
	return &moment{registers, stack[:n], r.readPython(t, sp)}
}

func (r *liveReader) unwind(t *thread, m *moment) (err error) {
	t.frames, err = r.process.Unwind(m.registers, m)
	return cmp.Or(m.pythonErr, err)
}
