//go:build linux

package app

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"gpudbg/coredump"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/sim/gpu"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

// Present becomes the process that a dump was taken of: the same GPUs, queues
// and memory, with waves that never move. It prints "ready", and returns only if
// it fails. With raise, the waves that had faulted raise their exceptions.
func Present(options Options, paths []string, raise bool) error {
	dump, err := coredump.Open(paths, coredump.Options{})
	if err != nil {
		return err
	}
	if dump.Image == nil {
		return errors.New(paths[0] + " is NVIDIA's: only AMD's driver is simulated")
	}
	note, _, err := amdgpu.ParseNote(dump.Image.State)
	if err != nil {
		return err
	}
	note.Repair(dump.Image.Memory)
	memory, ok := dump.Image.Memory.(coredump.SavedMemory)
	if !ok || len(note.Agents) == 0 || len(note.Agents) > maxAgents {
		return fmt.Errorf("%s lists %d GPUs, and from 1 to %d can be presented", paths[0], len(note.Agents), maxAgents)
	}
	p, err := connect(options, note.Agents)
	if err != nil {
		return err
	}
	p.copyMemory(memory)
	if _, err := wave.ReadUint64(memory, note.Runtime.RDebug+breakpointOffset); err == nil {
		p.writeBytes(note.Runtime.RDebug+breakpointOffset, encode(debugStateAddress()))
	}
	exceptions := map[wave.QueueID]kfd.Exceptions{}
	for _, w := range dump.Snapshot.Waves {
		if raise && w.Stop != nil {
			exceptions[w.Queue.ID] |= exceptionsOf[w.Stop.Reasons.Fault()]
		}
	}
	p.check(dump.Close())

	p.enableRuntime(note.Runtime.RDebug, note.Runtime.TTMPSetup != 0)
	for _, entry := range note.Queues {
		entry.QueueID &^= kfd.QueueInvalid | kfd.QueueError
		p.call(link.Request{CreateQueue: &link.Queue{Entry: entry, Frozen: true, Raise: exceptions[entry.QueueID]}})
	}
	if p.print("ready"); p.err != nil {
		return p.err
	}
	return <-p.signalled
}

var exceptionsOf = map[wave.Fault]kfd.Exceptions{
	wave.MemoryViolation:    kfd.WaveMemoryViolation,
	wave.ApertureViolation:  kfd.WaveApertureViolation,
	wave.IllegalInstruction: kfd.WaveIllegalInstruction,
	wave.Abort:              kfd.WaveAbort,
	wave.MathError:          kfd.WaveMathError,
	wave.Trap:               kfd.WaveTrap,
}

// copyMemory puts each saved range at its old address. What the dump left out stays unmapped, but for the rest of a page.
func (p *program) copyMemory(memory coredump.SavedMemory) {
	var mappedUpTo wave.Address
	for _, saved := range memory.Saved() {
		for saved.Size() > 0 && p.err == nil {
			part, where := saved, hostOnly
			if mapping, ok := memory.Map().Find(saved.Start); ok {
				part.End = min(part.End, mapping.End)
				if mapping.Kind == wave.DeviceMemory {
					where = onDevice
				}
			}
			saved.Start = part.End
			pages := wave.Range{Start: max(part.Start&^(gpu.PageSize-1), mappedUpTo), End: roundUp(part.End, gpu.PageSize)}
			if pages.Size() > 0 {
				if err := p.back(pages, where, p.agents[0].GPUID, unix.MAP_FIXED_NOREPLACE); err != nil {
					cli.Warn(os.Stderr, fmt.Sprintf("%s of the dump is left out: %v", part, err))
					continue
				}
				mappedUpTo = pages.End
			}
			p.copyRange(memory, part)
		}
	}
}

func (p *program) copyRange(memory wave.Memory, r wave.Range) {
	const chunk = 256 << 10
	data, zeros := make([]byte, min(r.Size(), chunk)), make([]byte, min(r.Size(), chunk))
	for at := r.Start; at < r.End && p.err == nil; at += chunk {
		n, err := memory.ReadAt(data[:min(uint64(r.End-at), chunk)], at)
		if p.check(err); !bytes.Equal(data[:n], zeros[:n]) {
			p.writeBytes(at, data[:n])
		}
	}
}
