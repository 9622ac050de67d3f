package live

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/undo"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// suspendRounds bounds the chase after queues that are created while others are being suspended.
const suspendRounds = 8

type queueList struct {
	// serials has the queues of the last listing, and no others.
	serials map[wave.QueueID]source.QueueSerial
	last    source.QueueSerial
}

// listQueues also makes new queues fit to be suspended.
func (p *Process) listQueues() ([]amdgpu.QueueEntry, error) {
	entries, err := p.Driver.Queues(kfd.QueueNew)
	if err != nil {
		return nil, err
	}
	serials := make(map[wave.QueueID]source.QueueSerial, len(entries))
	for _, entry := range entries {
		serial, known := p.queues.serials[entry.QueueID]
		if !known || kfd.Exceptions(entry.Exceptions).Has(kfd.QueueNew) {
			p.queues.last++
			serial = p.queues.last
		}
		serials[entry.QueueID] = serial
	}
	p.queues.serials = serials
	return entries, nil
}

// Progress reads the indices of the compute queues that have work, which does not disturb them.
func (p *Process) Progress() ([]source.Progress, error) {
	if !p.RuntimeUp() {
		return nil, nil
	}
	entries, err := p.listQueues()
	var all []source.Progress
	memory := p.Memory()
	for _, entry := range entries {
		if entry.Type != amdgpu.QueueAQL {
			continue
		}
		read, readErr := wave.ReadUint64(memory, entry.ReadIndexAddress)
		write, writeErr := wave.ReadUint64(memory, entry.WriteIndexAddress)
		if readErr == nil && writeErr == nil && read < write { // An error means that it has just been destroyed.
			all = append(all, source.Progress{
				Serial: p.queues.serials[entry.QueueID], Position: read,
				Place: fmt.Sprintf("queue %d (packet %d, %s to go)", entry.QueueID, read, terminal.Count(int(write-read), "packet")),
			})
		}
	}
	return all, err
}

// suspension is the time from a Suspend to its Resume.
type suspension struct {
	// entries lists all queues, held those that are suspended, and broken those that the GPU did not give up.
	entries      []amdgpu.QueueEntry
	held, broken map[wave.QueueID]bool
	// snapshot is nil until it is asked for, and after an edit has outdated it.
	snapshot *wave.Snapshot
	// parkStubs has the queues whose stub has been written.
	parkStubs map[wave.QueueID]wave.Address
	// since is when the last queue was taken.
	since time.Time
	over  atomic.Bool
}

func (s *suspension) holds(id wave.QueueID) bool { return s.held[id] }

// Suspended reports whether the queues are suspended.
func (p *Process) Suspended() bool { return p.suspension != nil }

// Suspend takes every compute queue off its GPU, which saves the waves where they can be
// read and edited, and takes the exceptions raised until then. Before gfx11 it briefly
// preempts the other processes on those GPUs too. Host threads run on and may create more
// queues: calling it again takes those as well.
func (p *Process) Suspend() error {
	if !p.RuntimeUp() {
		return ErrNoRuntime
	}
	if p.suspension == nil {
		p.suspension = &suspension{held: map[wave.QueueID]bool{}, broken: map[wave.QueueID]bool{}, parkStubs: map[wave.QueueID]wave.Address{}}
	}
	s := p.suspension
	for round := 1; ; round++ {
		err := p.suspendAll(s)
		// The driver refuses while the runtime shuts down. Its event then ends the suspension.
		if drainErr := p.drain(); drainErr != nil {
			err = drainErr
		}
		switch {
		case p.suspension == nil && !errors.Is(err, ErrGone):
			return ErrNoRuntime
		case err != nil:
			_ = p.Resume() // The first error is the cause.
			return err
		case round == suspendRounds || !p.owesUnlistedQueue(s):
			return nil
		}
	}
}

// owesUnlistedQueue reports whether a queue has raised an exception that is newer than the
// last listing, or has been destroyed since.
func (p *Process) owesUnlistedQueue(s *suspension) bool {
	return slices.ContainsFunc(p.record.Owed, func(owed undo.Owed) bool {
		return owed.Exceptions.Has(queueErrors) && !slices.ContainsFunc(s.entries, func(e amdgpu.QueueEntry) bool { return e.QueueID == owed.Queue })
	})
}

func (p *Process) suspendAll(s *suspension) (err error) {
	for round := 0; ; round++ {
		if s.entries, err = p.listQueues(); err != nil {
			return err
		}
		var ids []wave.QueueID
		for i := range s.entries {
			if id := s.entries[i].QueueID; p.debuggable(&s.entries[i]) && !s.held[id] && !s.broken[id] {
				ids = append(ids, id)
			}
		}
		if len(ids) == 0 || round == suspendRounds {
			return nil
		}
		if err := p.Driver.Suspend(ids); err != nil {
			return err
		}
		// An invalid queue is being destroyed, or is a new one with an old id: the next listing tells.
		for _, id := range ids {
			if id&kfd.QueueError != 0 {
				id &^= kfd.QueueError | kfd.QueueInvalid
				s.broken[id] = true
				p.warn("the GPU did not give up queue %d, so its waves cannot be read: the kernel's log (dmesg) may say why", id)
			} else if id&kfd.QueueInvalid == 0 {
				s.held[id], s.snapshot, s.since = true, nil, time.Now()
			}
		}
	}
}

// Resume puts the queues back on their GPUs. Stopped waves stay stopped, and snapshots expire.
func (p *Process) Resume() error {
	if !p.Suspended() {
		return nil
	}
	ids := slices.Sorted(maps.Keys(p.suspension.held))
	if p.endSuspension(); len(ids) == 0 {
		return nil
	}
	err := p.Driver.Resume(ids)
	if errors.Is(err, unix.EPERM) {
		return nil // The runtime has shut down, which resumed them.
	}
	if i := slices.IndexFunc(ids, func(id wave.QueueID) bool { return id&kfd.QueueError != 0 }); i >= 0 && err == nil {
		return fmt.Errorf("the GPU did not take back queue %d: the kernel's log (dmesg) may say why", ids[i]&^(kfd.QueueError|kfd.QueueInvalid))
	}
	return err
}

func (p *Process) endSuspension() {
	if p.suspension != nil {
		p.suspension.over.Store(true)
		p.suspension = nil
	}
}
