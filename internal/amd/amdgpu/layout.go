package amdgpu

import "gpudbg/trap"

// bitRange is bits high down to low of a word, both included. The zero value is no bits.
type bitRange struct{ low, width uint8 }

func bitsOf(high, low uint8) bitRange { return bitRange{low, high - low + 1} }

func bitOf(position uint8) bitRange { return bitRange{position, 1} }

func (b bitRange) of(word uint32) uint32 { return word >> b.low & (1<<b.width - 1) }

// layout is how one GPU family saves its waves and lays out their scratch.
type layout struct {
	// Fields of a control stack's state word, which describes the waves after it.
	vgprBlocks, sgprBlocks, ldsBlocks bitRange
	// accumOffset splits one register file into VGPRs and AGPRs.
	accumOffset           bitRange
	wave32, sharedVGPRs   bitRange
	wholeLDS              bitRange
	vgprBlock, ldsBlock   uint32
	mirrorAGPRs, only32   bool
	stateWords, tailBytes uint32

	// Fields of a wave word.
	first, last, hasScratch, scratchSlot, engine bitRange

	hardware hardwareWords

	// scratchUnits is the field of the descriptor's tmpring word that gives each wave's scratch.
	scratchUnits     bitRange
	scratchUnit      uint32
	slotsArePerWhole bool
	// scratchRegister is true where the hardware itself keeps the wave's scratch address.
	scratchRegister bool
	// flatScratchIsGlobal is true where a generic private address names a lane and a global address.
	flatScratchIsGlobal bool
	// trapOpcode is s_trap with id 0.
	trapOpcode uint32
}

// hardwareWords says which word of a record's hardware block holds each register.
// Word 0 is m0, so 0 means that the family does not save the register there.
type hardwareWords struct {
	count                                           int
	status, trapSts, mode, xnackMask, scratch       int
	statePriv, excpFlagPriv, excpFlagUser, trapCtrl int
	// ttmps may be negative: gfx1250 keeps them at the end of the SGPRs.
	ttmps int
}

// These words are the same in all families.
const (
	wordM0   = 0
	wordPC   = 1
	wordExec = 3
	// usedWords are those at the start of the hardware block that any family uses.
	usedWords = 16
	ttmpCount = 16
)

const (
	wholeLDSBytes = 128 << 10
	// rdnaSGPRs are always saved from gfx10 on.
	rdnaSGPRs = 128
)

func layoutOf(family *trap.Family) *layout {
	l := &layout{
		vgprBlocks: bitsOf(5, 0), vgprBlock: 4, sgprBlocks: bitsOf(8, 6), ldsBlocks: bitsOf(17, 9), ldsBlock: 512,
		stateWords: 1, tailBytes: 64,
		first: bitOf(17), last: bitOf(16), hasScratch: bitOf(15), scratchSlot: bitsOf(8, 0), engine: bitsOf(12, 11),
		hardware:     hardwareWords{count: 32, status: 5, trapSts: 6, xnackMask: 7, mode: 9, ttmps: 16},
		scratchUnits: bitsOf(24, 12), scratchUnit: 1024, slotsArePerWhole: true,
		trapOpcode: 0xbf920000,
	}
	for _, change := range lineages[family.Name()] {
		change(l)
	}
	return l
}

// lineages lists, for each family of package trap, what has changed since gfx900.
var lineages = map[string][]func(*layout){
	"gfx900":  nil,
	"gfx908":  {asGFX908},
	"gfx90a":  {asGFX90a},
	"gfx942":  {asGFX90a, asGFX942},
	"gfx950":  {asGFX90a, asGFX942, asGFX950},
	"gfx1010": {asGFX10},
	"gfx1030": {asGFX10},
	"gfx1100": {asGFX10, asGFX11},
	"gfx1200": {asGFX10, asGFX11, asGFX12},
	"gfx1250": {asGFX10, asGFX11, asGFX12, asGFX1250},
}

func asGFX908(l *layout) { l.mirrorAGPRs, l.engine = true, bitsOf(13, 11) }

func asGFX90a(l *layout) {
	l.vgprBlock, l.accumOffset = 8, bitsOf(29, 24)
	l.ldsBlocks, l.engine = bitsOf(16, 9), bitsOf(11, 9)
}

func asGFX942(l *layout) { l.engine, l.scratchRegister = bitsOf(10, 9), true }

func asGFX950(l *layout) { l.ldsBlock = 1280 }

func asGFX10(l *layout) {
	l.sgprBlocks, l.ldsBlocks, l.wave32, l.sharedVGPRs = bitRange{}, bitsOf(17, 10), bitOf(24), bitsOf(29, 26)
	l.stateWords, l.tailBytes = 2, 0
	l.first, l.last, l.hasScratch, l.scratchSlot, l.engine = bitOf(12), bitOf(29), bitOf(11), bitsOf(9, 0), bitsOf(25, 24)
	l.hardware = hardwareWords{count: 32, status: 5, trapSts: 6, xnackMask: 7, mode: 8, scratch: 9, ttmps: 16}
}

func asGFX11(l *layout) {
	l.engine, l.trapOpcode = bitsOf(26, 24), 0xbf900000
	l.scratchUnits, l.scratchUnit, l.slotsArePerWhole, l.scratchRegister = bitsOf(26, 12), 256, false, true
}

func asGFX12(l *layout) {
	l.wholeLDS, l.scratchUnits = bitOf(6), bitsOf(29, 12)
	l.hardware = hardwareWords{
		count: 32, statePriv: 5, excpFlagPriv: 6, xnackMask: 7, mode: 8, scratch: 9,
		excpFlagUser: 11, trapCtrl: 12, status: 13, ttmps: 16,
	}
}

func asGFX1250(l *layout) {
	l.only32, l.vgprBlock, l.sharedVGPRs = true, 8, bitRange{}
	l.wholeLDS, l.ldsBlocks, l.ldsBlock, l.last = bitRange{}, bitsOf(18, 10), 1024, bitOf(13)
	l.hardware.count, l.hardware.ttmps = 128, -ttmpCount
	l.flatScratchIsGlobal = true
}

// savesSomeSGPRs is true on gfx9, which saves only those allocated and keeps
// vcc, xnack_mask and flat_scratch in the last of them.
func (l *layout) savesSomeSGPRs() bool { return l.sgprBlocks.width != 0 }

// shape is the sizes that a state word gives to the waves after it.
type shape struct {
	lanes, vgprs, agprs, sharedVGPRs, sgprs uint32
	ldsBytes                                uint32
}

func (l *layout) shapeOf(state uint32) shape {
	s := shape{lanes: 64, sgprs: rdnaSGPRs, ldsBytes: l.ldsBlocks.of(state) * l.ldsBlock}
	s.vgprs = (l.vgprBlocks.of(state) + 1) * l.vgprBlock
	s.sharedVGPRs = l.sharedVGPRs.of(state) * 8
	switch {
	case l.only32 || l.wave32.of(state) != 0:
		s.lanes, s.vgprs = 32, 2*s.vgprs
	case l.mirrorAGPRs:
		s.agprs = s.vgprs
	case l.accumOffset.width != 0:
		all := s.vgprs
		s.vgprs = min(all, (l.accumOffset.of(state)+1)*4)
		s.agprs = all - s.vgprs
	}
	if l.savesSomeSGPRs() {
		s.sgprs = l.sgprBlocks.of(state) * 16
	}
	if l.wholeLDS.of(state) != 0 {
		s.ldsBytes = wholeLDSBytes
	}
	return s
}

// vectorBytes is the size of a record's first part: VGPRs, then AGPRs or shared VGPRs.
func (s *shape) vectorBytes() uint32 { return 4 * (s.lanes*(s.vgprs+s.agprs) + 32*s.sharedVGPRs) }
