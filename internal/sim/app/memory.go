//go:build linux

package app

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"gpudbg/internal/sim/gpu"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

// place says where memory lies, and so who can reach it.
type place int

const (
	// onDevice is VRAM. As with a real one, /proc/PID/mem reaches it and process_vm_readv does not.
	onDevice place = iota
	// pinned is host memory that the GPU can reach.
	pinned
	hostOnly
)

// Allocations lie far apart in reserved address space, at distances that are
// no round numbers, so that a bad index faults and does not hit a neighbour.
const (
	arenaSize     = 1 << 43
	arenaMargin   = 64 << 30
	allocationGap = 1<<30 + 38<<20
	blockSize     = 2 << 20
	// largestBuffer is the most that one allocation may ask for.
	largestBuffer = 16 << 30
)

func roundUp[T ~uint32 | ~uint64](n, unit T) T { return (n + unit - 1) / unit * unit }

func mmap(r wave.Range, protection, flags uintptr) (wave.Address, error) {
	addr, _, errno := unix.Syscall6(unix.SYS_MMAP, uintptr(r.Start), uintptr(r.Size()), protection,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE|flags, ^uintptr(0), 0)
	if errno != 0 {
		return 0, fmt.Errorf("mapping %d bytes: %w", r.Size(), errno)
	}
	return wave.Address(addr), nil
}

// back gives a range fresh, zeroed memory.
func (p *program) back(r wave.Range, where place, owner wave.AgentID, flags uintptr) error {
	mapping, protection := link.Mapping{Range: r}, uintptr(unix.PROT_READ|unix.PROT_WRITE)
	if where == onDevice {
		mapping.GPU, protection = owner, unix.PROT_NONE
	}
	if _, err := mmap(r, protection, flags); err != nil || where == hostOnly {
		return err
	}
	_, err := p.device.call(link.Request{Map: &mapping})
	return err
}

// allocate returns zeroed memory. Like every step of a program, it does nothing once one has failed.
func (p *program) allocate(size uint64, where place) wave.Address {
	r := wave.RangeOf(p.nextFree, roundUp(max(size, 1), gpu.PageSize))
	if size > largestBuffer || r.End > p.arena.End {
		p.check(fmt.Errorf("out of simulated memory for %d bytes: one buffer may have %d", size, largestBuffer))
	}
	if p.err == nil {
		p.check(p.back(r, where, p.agent.GPUID, unix.MAP_FIXED))
		p.nextFree = roundUp(r.End+allocationGap, blockSize)
	}
	return r.Start
}

// free turns whole allocations back into reserved address space.
func (p *program) free(r wave.Range) {
	p.call(link.Request{Unmap: &r})
	if p.err == nil {
		r.End = roundUp(r.End, gpu.PageSize)
		_, err := mmap(r, unix.PROT_NONE, unix.MAP_FIXED)
		p.check(err)
	}
}

func (p *program) writeBytes(addr wave.Address, data []byte) {
	if p.err != nil {
		return
	}
	if _, err := p.mem.WriteAt(data, int64(addr)); err != nil {
		p.check(fmt.Errorf("%w (device memory needs a kernel whose proc_mem.force_override is 'always')", err))
	}
}

func (p *program) readBytes(addr wave.Address, size uint64) []byte {
	data := make([]byte, size)
	if p.err == nil {
		_, err := p.mem.ReadAt(data, int64(addr))
		p.check(err)
	}
	return data
}

func encode[T any](value T) []byte {
	raw, _ := binary.Append(nil, binary.LittleEndian, value) // T has a fixed size
	return raw
}

func load[T any](p *program, addr wave.Address, count int) []T {
	values := make([]T, count)
	_, _ = binary.Decode(p.readBytes(addr, uint64(binary.Size(values))), binary.LittleEndian, values) // T has a fixed size
	return values
}

// store allocates memory that holds data.
func (p *program) store(data []byte, where place) wave.Address {
	addr := p.allocate(uint64(len(data)), where)
	p.writeBytes(addr, data)
	return addr
}
