// Package stacks says what a process's CPU threads are doing: Python frames and native
// frames in the order of their calls. It reads a live process, or a core that Linux wrote.
package stacks

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"gpudbg/internal/host/hostsym"
	"gpudbg/internal/host/native"
	"gpudbg/internal/host/python"
	"gpudbg/wave"
)

// mostThreads bounds a process, and mostFrames all its stacks together.
const mostThreads, mostFrames = 4096, 1 << 18

// reader gathers the threads of one process.
type reader struct {
	memory  wave.Memory
	process *native.Process
	// python is nil without one that can be read.
	python   *python.Interpreter
	states   []python.Thread
	threads  []*thread
	frames   int
	warnings []string
}

// thread is one whose frames have been found, but not named.
type thread struct {
	wave.HostThread
	// inner is its id as the process itself knows it.
	inner  wave.ThreadID
	frames []native.Frame
	runs   []python.Run
}

func newReader(memory wave.Memory, root string) *reader {
	r := &reader{memory: memory, process: native.NewProcess(memory, root)}
	var err error
	if r.python, err = python.Find(r.process, memory); err != nil {
		r.warnings = append(r.warnings, fmt.Sprintf("the host's stacks have no Python frames: %v", err))
	} else if r.python != nil {
		r.states = r.python.Threads()
	}
	return r
}

// add reports whether there is room for another thread.
func (r *reader) add(t *thread) bool {
	r.threads, r.frames = append(r.threads, t), r.frames+len(t.frames)
	for _, run := range t.runs {
		r.frames += len(run.Frames)
	}
	if len(r.threads) < mostThreads && r.frames < mostFrames {
		return true
	}
	r.warnings = append(r.warnings, fmt.Sprintf("only the first %d threads of the host were read", len(r.threads)))
	return false
}

// readPython reads the frames of a thread that stands still. sp is 0 if unknown.
func (r *reader) readPython(t *thread, sp wave.Address) error {
	stack, _ := r.memory.Map().Find(sp)
	t.runs, t.HoldsGIL = nil, false
	for _, state := range r.states {
		// 3.10 records no id, and early releases of 3.11 kept the parent's after a fork.
		if (state.ID != t.inner && !stack.Contains(state.OnStack)) || len(t.runs) > 0 {
			continue
		}
		runs, err := r.python.Runs(state)
		if t.runs, t.HoldsGIL = runs, t.HoldsGIL || state.HoldsGIL; err != nil {
			return err
		}
	}
	return nil
}

func (t *thread) truncate(err error) {
	if t.Truncated = ""; err != nil {
		t.Truncated = err.Error()
	}
}

// finish names the frames, which takes longest and needs no thread to stand still.
func (r *reader) finish() *wave.HostThreads {
	defer r.process.Close()
	host, names := &wave.HostThreads{Warnings: r.warnings}, r.nameFrames()
	if r.python != nil {
		host.Python = r.python.Version
	}
	known := map[string]int{}
	for _, t := range r.threads {
		stack := r.merge(t, names)
		key := fmt.Sprint(stack)
		if _, seen := known[key]; !seen {
			known[key], host.Stacks = len(host.Stacks), append(host.Stacks, stack)
		}
		t.Stack = known[key]
		host.Threads = append(host.Threads, t.HostThread)
	}
	return host
}

// names has the frames at the addresses of each object, in the file's own terms.
type names map[*native.Object]map[wave.Address]wave.HostStack

func (r *reader) nameFrames() names {
	found := names{}
	for _, t := range r.threads {
		for _, f := range t.frames {
			if f.Object != nil && f.Object.File != "" {
				if found[f.Object] == nil {
					found[f.Object] = map[wave.Address]wave.HostStack{}
				}
				found[f.Object][f.Instruction-f.Object.Bias] = nil
			}
		}
	}
	var lookups sync.WaitGroup
	for object, addresses := range found {
		lookup := hostsym.Lookup
		// Python's own lines are of no use to its user, and would take longer than all the rest.
		if strings.Contains(path.Base(object.Path), "python") && !strings.Contains(object.Path, ".cpython-") || strings.Contains(object.Path, "/lib-dynload/") {
			lookup = hostsym.Names
		}
		lookups.Go(func() { maps.Copy(addresses, lookup(object.File, slices.Collect(maps.Keys(addresses)))) })
	}
	lookups.Wait()
	return found
}

// merge puts each run of Python frames in the place of the native frame that runs it.
func (r *reader) merge(t *thread, names names) (stack wave.HostStack) {
	runs, pastPython := t.runs, false
	for _, f := range t.frames {
		if at := slices.IndexFunc(runs, func(run python.Run) bool { return f.Stack.Contains(run.OnStack) }); at >= 0 {
			for _, run := range runs[:at+1] {
				stack = append(stack, run.Frames...)
			}
			runs, pastPython = runs[at+1:], true
			continue
		}
		for _, named := range names.of(f) {
			if len(t.runs) == 0 || f.Object != r.python.Object || !isPlumbing(named, pastPython) {
				stack = append(stack, named)
			}
		}
	}
	for _, run := range runs {
		stack = append(stack, run.Frames...)
	}
	return stack
}

func (n names) of(f native.Frame) wave.HostStack {
	if f.Object == nil {
		return wave.HostStack{{Language: wave.Native}}
	}
	named := slices.Clone(n[f.Object][f.Instruction-f.Object.Bias])
	if len(named) == 0 {
		named = wave.HostStack{{Language: wave.Native}}
	}
	for i := range named {
		named[i].Object, named[i].Offset = f.Object.Path, f.PC-f.Object.Bias
	}
	return named
}

// isPlumbing picks the interpreter's frames that only pass a call on. Those inside the
// last Python frame say what it waits for, and a program that embeds Python has its own.
func isPlumbing(f wave.HostFrame, pastPython bool) bool {
	if f.Function == "" || pastPython && strings.Contains(path.Base(f.Object), "python") {
		return true
	}
	return slices.ContainsFunc([]string{"PyEval_Eval", "PyEval_Vector", "PyObject_Vectorcall", "PyObject_Call", "PyObject_MakeTpCall", "vectorcall", "cfunction_call"},
		func(part string) bool { return strings.Contains(f.Function, part) })
}
