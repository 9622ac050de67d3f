//go:build linux

package driver

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/gpu"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

type queue struct {
	process  *process
	device   *device
	entry    amdgpu.QueueEntry
	hardware gpu.Queue
	status   kfd.Exceptions
	frozen   bool
	// suspended is the debugger's doing, and evicted a page fault's.
	suspended, evicted bool
	// saved is true while the waves are in the save area.
	saved, dying, broken bool
}

func (p *process) queue(id wave.QueueID) *queue {
	if i := slices.IndexFunc(p.queues, func(q *queue) bool { return q.entry.QueueID == id }); i >= 0 {
		return p.queues[i]
	}
	return nil
}

func (p *process) createQueue(spec *link.Queue) (wave.QueueID, unix.Errno) {
	q := &queue{process: p, device: p.device(spec.Entry.GPUID), entry: spec.Entry, frozen: spec.Frozen, status: kfd.QueueNew}
	if q.device == nil || !spec.Frozen && q.entry.RingSize < link.PacketSize {
		return 0, unix.EINVAL
	}
	if !spec.Frozen {
		// The lowest free id is used, so 0 is a queue and ids come back.
		for q.entry.QueueID = 0; p.queue(q.entry.QueueID) != nil; {
			q.entry.QueueID++
		}
	}
	var err error
	q.hardware, err = gpu.NewQueue(gpu.Wiring{
		Agent: &q.device.entry, Entry: q.entry, Memory: p.memory,
		Settings: &q.device.settings, Interrupts: q, Random: p.driver.random,
	}, spec)
	if err != nil {
		return 0, unix.EINVAL
	}
	p.queues = append(p.queues, q)
	p.raise(&q.status, kfd.QueueNew)
	return q.entry.QueueID, 0
}

// destroyQueue waits for as long as a debugger keeps the queue suspended.
func (p *process) destroyQueue(id wave.QueueID) unix.Errno {
	q := p.queue(id)
	if q == nil {
		return unix.EINVAL
	}
	q.dying = true
	if !p.driver.sleepUntil(func() bool { return !q.suspended }) {
		return unix.EINTR
	}
	p.queues = slices.DeleteFunc(p.queues, func(other *queue) bool { return other == q })
	p.raise(&q.device.status, kfd.DeviceQueueDeleted)
	return 0
}

func (q *queue) setSuspended(suspended bool) {
	q.suspended = suspended
	q.place()
	q.process.driver.wakeSleepers()
}

// place moves the waves on or off the hardware, as the queue's state requires.
func (q *queue) place() {
	off := q.suspended || q.evicted
	if off == q.saved {
		return
	}
	q.saved = off
	move := q.hardware.Restore
	if off {
		move = q.hardware.Save
	}
	if err := move(); err != nil {
		q.process.fail(q, err)
	}
}

// changeQueues applies change to each queue in the caller's array, and marks the ids for which it failed.
func (p *process) changeQueues(c *caller, addr uint64, count uint32, change func(*queue) bool) (int, unix.Errno) {
	const mostIDs = 1 << 20
	if count > mostIDs {
		return 0, unix.ENOMEM
	}
	raw := make([]byte, 4*count)
	if !c.copyIn(addr, raw) {
		return 0, unix.EFAULT
	}
	var changed []*queue
	for word := range slices.Chunk(raw, 4) {
		id := binary.LittleEndian.Uint32(word)
		q := p.queue(wave.QueueID(id &^ kfd.QueueInvalid))
		if q != nil && !slices.Contains(changed, q) && change(q) {
			changed = append(changed, q)
			id &^= kfd.QueueInvalid
		} else {
			id |= kfd.QueueInvalid
		}
		binary.LittleEndian.PutUint32(word, id)
	}
	c.copyOut(addr, raw)
	return len(changed), 0
}

func (p *process) suspendQueues(c *caller, args *kfd.SuspendQueuesArgs) (int, unix.Errno) {
	return p.changeQueues(c, args.IDs, args.Count, func(q *queue) bool {
		if !q.suspended && (q.status.Has(kfd.QueueNew) || q.dying) {
			return false
		}
		q.setSuspended(true)
		q.status &^= args.Clear
		return true
	})
}

func (p *process) resumeQueues(c *caller, args *kfd.ResumeQueuesArgs) (int, unix.Errno) {
	return p.changeQueues(c, args.IDs, args.Count, func(q *queue) bool {
		q.setSuspended(false)
		return true
	})
}

func (p *process) queueSnapshot(c *caller, args *kfd.SnapshotArgs) unix.Errno {
	if args.EntrySize == 0 {
		args.Count = 0
		return unix.EINVAL
	}
	return snapshot(c, args, len(p.queues), amdgpu.QueueEntrySize, func(i int) []byte {
		q := p.queues[i]
		entry := q.entry
		entry.Exceptions = uint64(q.status)
		q.status &^= args.Clear
		return encode(entry)
	})
}

// The version from which a device entry also has capability2 and padding.
const longDeviceEntryMinor, longDeviceEntrySize = 21, 128

func (p *process) deviceSnapshot(c *caller, args *kfd.SnapshotArgs) unix.Errno {
	if args.Buffer == 0 {
		return unix.EINVAL
	}
	size := uint32(amdgpu.AgentEntrySize)
	if p.driver.options.Minor >= longDeviceEntryMinor {
		size = longDeviceEntrySize
	}
	return snapshot(c, args, len(p.devices), size, func(i int) []byte {
		d := p.devices[i]
		entry := d.entry
		entry.Exceptions = uint64(d.status)
		d.status &^= args.Clear
		return append(encode(entry), make([]byte, size-amdgpu.AgentEntrySize)...)
	})
}

// snapshot copies as many entries as the caller has room for, at the caller's stride.
func snapshot(c *caller, args *kfd.SnapshotArgs, total int, size uint32, take func(int) []byte) unix.Errno {
	room, stride := int(args.Count), uint64(args.EntrySize)
	args.Count, args.EntrySize = uint32(total), min(args.EntrySize, size)
	for i := range min(room, total) {
		if !c.copyOut(args.Buffer+uint64(i)*stride, take(i)[:args.EntrySize]) {
			return unix.EFAULT
		}
	}
	return 0
}
