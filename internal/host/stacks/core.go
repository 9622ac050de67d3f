package stacks

import (
	"cmp"
	"encoding/binary"
	"slices"

	"gpudbg/coredump"
	"gpudbg/internal/host/native"
	"gpudbg/internal/store/corefile"
	"gpudbg/wave"
)

// Complete gives a dump the threads of its host core, unless it has some. sysroot is where the process's files are.
func Complete(dump *coredump.Dump, sysroot string) {
	if dump.Origin.Threads == nil && dump.Host != nil && dump.Origin.Level != "mini" && dump.Origin.Level != "args" {
		dump.Origin.Threads = ofCore(dump.Host, sysroot)
	}
}

// ofCore returns nil for a core without threads.
func ofCore(core *coredump.Image, sysroot string) *wave.HostThreads {
	// These are in an NT_PRSTATUS.
	const idAt, registersAt, largest = 32, 112, 512
	var r *reader
	for _, note := range core.HostNotes {
		if note.Name != corefile.LinuxNoteName || note.Type != corefile.NoteThread || note.Data.Size() < registersAt {
			continue
		}
		status := make([]byte, min(note.Data.Size(), largest))
		_, _ = note.Data.ReadAt(status, 0) // Zeros give no frames.
		registers, ok := native.ParseRegisters(core.Machine, status[registersAt:])
		if !ok {
			continue
		}
		if r == nil {
			r = newReader(core.Memory, sysroot)
		}
		id := wave.ThreadID(binary.LittleEndian.Uint32(status[idAt:]))
		t := &thread{HostThread: wave.HostThread{ID: id}, inner: id}
		var err error
		t.frames, err = r.process.Unwind(registers, core.Memory)
		if t.truncate(cmp.Or(r.readPython(t, registers.SP()), err)); !r.add(t) {
			break
		}
	}
	if r == nil {
		return nil
	}
	// Linux writes the thread that was signalled first.
	if main := slices.IndexFunc(r.threads, func(t *thread) bool { return wave.Known(int(t.ID)) == core.Origin.PID }); main > 0 {
		r.threads = slices.Concat(r.threads[main:main+1], r.threads[:main], r.threads[main+1:])
	}
	return r.finish()
}
