package interp

import (
	"encoding/binary"
	"fmt"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// DescriptorSize is the length in bytes of a kernel descriptor.
const DescriptorSize = 64

// Launch is what the hardware knows when it starts a wave. What is left
// unknown here makes the registers that would hold it unknown.
type Launch struct {
	// Descriptor is the kernel descriptor, and Entry the kernel's first instruction.
	Descriptor [DescriptorSize]byte
	Entry      wave.Address
	// Packet, Queue and Kernarg are the addresses of the dispatch packet, of
	// the runtime's amd_queue_t and of the arguments.
	Packet, Queue, Kernarg wave.Optional[wave.Address]
	DispatchID             wave.Optional[uint64]
	// Kernargs are the arguments' bytes, for a kernel that has some preloaded into registers.
	Kernargs []byte
	// Grid and WorkgroupSize count work-items. A workgroup at the grid's edge may be partial.
	Grid, WorkgroupSize wave.Dim3
	Workgroup           wave.Optional[wave.Dim3]
	WaveInGroup         wave.Optional[int]
	// PrivateSegmentSize is the dispatch's bytes of scratch for each lane.
	PrivateSegmentSize wave.Optional[uint32]
	// ScratchBase is the address of the queue's scratch memory, and ScratchOffset
	// that of this wave's share within it.
	ScratchBase   wave.Optional[wave.Address]
	ScratchOffset wave.Optional[uint32]
	// ScratchResource is the queue's buffer descriptor for scratch, which GPUs without
	// architected scratch use. If it is unknown, only what marks it as scratch is supplied.
	ScratchResource wave.Optional[[4]uint32]
	// LocalBase and PrivateBase start the LDS and scratch apertures.
	LocalBase, PrivateBase wave.Optional[wave.Address]
}

// The words of a kernel descriptor that decide a wave's first registers, by byte offset.
const (
	resource1At  = 48
	resource2At  = 52
	propertiesAt = 56
	preloadAt    = 58
)

// The bits of kernel_code_properties.
const (
	wantsScratchResource = 1 << iota
	wantsPacket
	wantsQueue
	wantsKernarg
	wantsDispatchID
	wantsFlatScratch
	wantsPrivateSize
	wantsWave32 = 1 << 10
)

// The bits of COMPUTE_PGM_RSRC2.
const (
	wantsScratchOffset = 1 << 0
	userCountShift     = 1
	wantsWorkgroupX    = 1 << 7
	wantsWorkgroupInfo = 1 << 10
	workItemDimsShift  = 11
)

// preloadPrologue is the code at a kernel's entry that loads arguments where
// the firmware cannot preload them. Firmware that can starts after it.
const preloadPrologue = 256

// Start returns a wave as the hardware hands it to a kernel. The descriptor gives its number of lanes.
func Start(arch wave.Arch, launch *Launch) (*Wave, error) {
	target, err := isa.Lookup(arch, 64)
	if err == nil && launch.half(propertiesAt)&wantsWave32 != 0 {
		target, err = isa.Lookup(arch, 32)
	}
	if err != nil {
		return nil, fmt.Errorf("starting a wave: %w", err)
	}
	w := NewWave(target)
	w.PC = launch.Entry
	w.LocalBase, w.PrivateBase = launch.LocalBase, launch.PrivateBase
	if launch.ScratchBase.Known && launch.ScratchOffset.Known {
		w.Scratch = wave.Known(launch.ScratchBase.Value + wave.Address(launch.ScratchOffset.Value))
	}
	resource1 := launch.word(resource1At)
	w.Mode = resource1 >> 12 & 0xff
	if target.Generation() < isa.GFX12 {
		w.Mode |= resource1>>21&1*modeDX10Clamp | resource1>>23&1*modeIEEE
	}
	launch.setUserRegisters(w)
	launch.setSystemRegisters(w)
	launch.setWorkItems(w)
	return w, nil
}

// The fields of the MODE register.
const (
	modeRounding      = 0xf
	modeDenormalShift = 4
	modeDX10Clamp     = 1 << 8
	modeIEEE          = 1 << 9
	modeIndexing      = 1 << 27
)

func (l *Launch) word(at int) uint32 { return binary.LittleEndian.Uint32(l.Descriptor[at:]) }
func (l *Launch) half(at int) uint16 { return binary.LittleEndian.Uint16(l.Descriptor[at:]) }

// filler hands out consecutive scalar registers.
type filler struct {
	w    *Wave
	next isa.Reg
}

func (f *filler) word(value uint32, known bool) {
	if f.next < isa.FlatScratchLo {
		f.w.Set(f.next, 0, value, qualityOf(!known, false))
		f.next++
	}
}

func (f *filler) address(a wave.Optional[wave.Address]) {
	f.word(uint32(a.Value), a.Known)
	f.word(uint32(a.Value>>32), a.Known)
}

// addLaneID is the bit of a buffer descriptor's last word that gives each lane its own record.
const addLaneID = 1 << 23

func (l *Launch) setUserRegisters(w *Wave) {
	properties := l.half(propertiesAt)
	f := filler{w: w}
	if properties&wantsScratchResource != 0 {
		for _, word := range l.ScratchResource.Value {
			f.word(word, l.ScratchResource.Known)
		}
		if !l.ScratchResource.Known {
			w.scalars[3] = scalar{bits: addLaneID, unknown: ^uint32(addLaneID)}
		}
	}
	dispatchID := wave.Optional[wave.Address]{Value: wave.Address(l.DispatchID.Value), Known: l.DispatchID.Known}
	for i, value := range [...]wave.Optional[wave.Address]{l.Packet, l.Queue, l.Kernarg, dispatchID, l.ScratchBase} {
		if properties&(wantsPacket<<i) != 0 {
			f.address(value)
		}
	}
	if properties&wantsPrivateSize != 0 {
		f.word((l.PrivateSegmentSize.Value+3)&^3, l.PrivateSegmentSize.Known)
	}
	count, first := int(l.half(preloadAt)&0x7f), int(l.half(preloadAt)>>7)
	if count == 0 || w.Target.Generation() != isa.GFX9 {
		return
	}
	if len(l.Kernargs) < 4*(first+count) {
		return // The prologue loads them from memory instead.
	}
	w.PC += preloadPrologue
	for i := range count {
		f.word(binary.LittleEndian.Uint32(l.Kernargs[4*(first+i):]), true)
	}
}

func (l *Launch) setSystemRegisters(w *Wave) {
	resource2 := l.word(resource2At)
	group, known := l.Workgroup.Get()
	f := filler{w: w, next: isa.Reg(resource2 >> userCountShift & 31)}
	for axis, id := range group {
		if resource2&(wantsWorkgroupX<<axis) != 0 {
			// gfx12's compilers read the ids from trap registers, and nothing vouches for these.
			f.word(id, known && w.Target.Generation() < isa.GFX12)
		}
	}
	if resource2&wantsWorkgroupInfo != 0 {
		f.word(0, false)
	}
	if resource2&wantsScratchOffset != 0 && !w.Target.HasArchitectedScratch() {
		f.word(l.ScratchOffset.Get())
	}
	if w.Target.Generation() < isa.GFX12 {
		return
	}
	w.Set(isa.TTMP0+9, 0, group[0], qualityOf(!known, false))
	w.Set(isa.TTMP0+7, 0, group[1]&0xffff|group[2]<<16, qualityOf(!known, false))
	if index, ok := l.WaveInGroup.Get(); ok {
		const shift, mask = 25, 31
		w.scalars[isa.TTMP0+8] = scalar{bits: uint32(index) & mask << shift, unknown: ^uint32(mask << shift)}
	}
}

// groupSize returns the size of this wave's workgroup, which is smaller at the grid's edge.
func (l *Launch) groupSize() (wave.Dim3, bool) {
	size := l.WorkgroupSize
	for axis, full := range size {
		if full == 0 {
			return size, false
		}
		rest := l.Grid[axis] % full
		if rest != 0 && !l.Workgroup.Known {
			return size, false
		}
		if rest != 0 && l.Workgroup.Value[axis] == l.Grid[axis]/full {
			size[axis] = rest
		}
	}
	return size, true
}

func (l *Launch) setWorkItems(w *Wave) {
	size, ok := l.groupSize()
	lanes := uint64(w.Target.Lanes())
	if !ok {
		return
	}
	if !l.WaveInGroup.Known && size.Volume() > lanes {
		if size.Volume()%lanes == 0 {
			w.SetExec(wave.FirstLanes(int(lanes)))
		}
		return
	}
	dims := min(int(l.word(resource2At)>>workItemDimsShift&3), 2) + 1
	var active wave.LaneMask
	for lane := range int(lanes) {
		n := uint64(l.WaveInGroup.Value)*lanes + uint64(lane)
		if n >= size.Volume() {
			break
		}
		active |= 1 << lane
		x, y := uint64(size[0]), uint64(size[1])
		id := [3]uint32{uint32(n % x), uint32(n / x % y), uint32(n / x / y)}
		var packed uint32
		for axis, value := range id[:dims] {
			packed |= value << (10 * axis)
			if !w.Target.PacksWorkItemIDs() {
				w.Set(isa.V0+isa.Reg(axis), lane, value, Exact)
			}
		}
		if w.Target.PacksWorkItemIDs() {
			w.Set(isa.V0, lane, packed, Exact)
		}
	}
	w.SetExec(active)
}
