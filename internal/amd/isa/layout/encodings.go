package layout

// In each list an encoding stands before those whose pattern includes its own.
// The positions are those of AMD's instruction set manuals.

const sixBits = 0xfc000000

var everywhere = []Encoding{
	{Kind: SOP1, Mask: 0xff800000, Match: 0xbe800000, Length: 1, Opcode: Field{8, 8}, Slots: Slots{Dst: {16, 7}, Src0: {0, 8}}},
	{Kind: SOPC, Mask: 0xff800000, Match: 0xbf000000, Length: 1, Opcode: Field{16, 7}, Slots: Slots{Src0: {0, 8}, Src1: {8, 8}}},
	{Kind: SOPP, Mask: 0xff800000, Match: 0xbf800000, Length: 1, Opcode: Field{16, 7}},
	{Kind: SOPK, Mask: 0xf0000000, Match: 0xb0000000, Length: 1, Opcode: Field{23, 5}, Slots: Slots{Dst: {16, 7}}},
	{Kind: SOP2, Mask: 0xc0000000, Match: 0x80000000, Length: 1, Opcode: Field{23, 7}, Slots: Slots{Dst: {16, 7}, Src0: {0, 8}, Src1: {8, 8}}},
	{Kind: VOP1, Mask: 0xfe000000, Match: 0x7e000000, Length: 1, Opcode: Field{9, 8}, Slots: Slots{Dst: {17, 8}, Src0: {0, 9}}},
	{Kind: VOPC, Mask: 0xfe000000, Match: 0x7c000000, Length: 1, Opcode: Field{17, 8}, Slots: Slots{Src0: {0, 9}, Src1: {9, 8}}},
	{Kind: VOP2, Mask: 0x80000000, Match: 0x00000000, Length: 1, Opcode: Field{25, 6}, Slots: Slots{Dst: {17, 8}, Src0: {0, 9}, Src1: {9, 8}}},
}

var (
	vop3Slots   = Slots{Dst: {0, 8}, Carry: {8, 7}, Src0: {32, 9}, Src1: {41, 9}, Src2: {50, 9}}
	packedSlots = Slots{Dst: {0, 8}, Src0: {32, 9}, Src1: {41, 9}, Src2: {50, 9}}
	scalarSlots = Slots{Dst: {6, 7}, Base: {0, 6}, ScalarOffset: {57, 7}}
	localSlots  = Slots{Dst: {56, 8}, Address: {32, 8}, Src0: {40, 8}, Src1: {48, 8}}
	flatSlots   = Slots{Dst: {56, 8}, Address: {32, 8}, Src0: {40, 8}, Base: {48, 7}}
	bufferSlots = Slots{Dst: {40, 8}, Address: {32, 8}, Base: {48, 5}, ScalarOffset: {56, 8}}
	imageSlots  = Slots{Dst: {40, 8}, Address: {32, 8}, Base: {48, 5}}

	flat9    = Memory{Offset: Field{0, 13}, LDS: Field{13, 1}, UsesVector: Field{13, 1}, Returns: Field{16, 1}, Accumulation: Field{55, 1}}
	flat10   = Memory{Offset: Field{0, 12}, LDS: Field{13, 1}, Returns: Field{16, 1}}
	flat11   = Memory{Offset: Field{0, 13}, Returns: Field{14, 1}, UsesVector: Field{55, 1}}
	flat12   = Memory{Offset: Field{72, 24}, Returns: Field{52, 1}, UsesVector: Field{49, 1}}
	buffer9  = Memory{Offset: Field{0, 12}, UsesVector: Field{12, 1}, UsesIndex: Field{13, 1}, Returns: Field{14, 1}, LDS: Field{16, 1}, Status: Field{55, 1}, Accumulation: Field{55, 1}}
	typed9   = Memory{Offset: Field{0, 12}, UsesVector: Field{12, 1}, UsesIndex: Field{13, 1}, Status: Field{55, 1}, Accumulation: Field{55, 1}}
	buffer11 = Memory{Offset: Field{0, 12}, Returns: Field{14, 1}, Status: Field{53, 1}, UsesVector: Field{54, 1}, UsesIndex: Field{55, 1}}

	flatSlots12  = Slots{Dst: {32, 8}, Address: {64, 8}, Src0: {55, 8}, Base: {0, 7}}
	imageSlots12 = Slots{Dst: {32, 8}, Address: {64, 8}, Base: {41, 9}}
)

// DualX is the first half of a VOPD instruction. The lists hold the second, which has all the opcodes.
var DualX = Encoding{Kind: VOPD, Length: 2, Opcode: Field{22, 4}, Slots: Slots{Dst: {56, 8}, Src0: {0, 9}, Src1: {9, 8}}}

var dualYSlots = Slots{Dst: {49, 7}, Src0: {32, 9}, Src1: {41, 8}}

var gfx9 = []Encoding{
	{Kind: VOP3P, Mask: 0xff800000, Match: 0xd3800000, Length: 2, Opcode: Field{16, 7}, Slots: packedSlots},
	{Kind: VOP3, Mask: sixBits, Match: 0xd0000000, Length: 2, Opcode: Field{16, 10}, Slots: vop3Slots},
	{Kind: SMEM, Mask: sixBits, Match: 0xc0000000, Length: 2, Opcode: Field{18, 8}, Slots: scalarSlots, Memory: Memory{Offset: Field{32, 21}, Returns: Field{16, 1}}},
	{Kind: DS, Mask: sixBits, Match: 0xd8000000, Length: 2, Opcode: Field{17, 8}, Slots: localSlots, Memory: Memory{Offset: Field{0, 16}, LDS: Field{16, 1}, Accumulation: Field{25, 1}}},
	{Kind: Flat, Mask: 0xfc00c000, Match: 0xdc000000, Length: 2, Opcode: Field{18, 7}, Slots: flatSlots, Memory: flat9},
	{Kind: Scratch, Mask: 0xfc00c000, Match: 0xdc004000, Length: 2, Opcode: Field{18, 7}, Slots: flatSlots, Memory: flat9},
	{Kind: Global, Mask: 0xfc00c000, Match: 0xdc008000, Length: 2, Opcode: Field{18, 7}, Slots: flatSlots, Memory: flat9},
	{Kind: MUBUF, Mask: sixBits, Match: 0xe0000000, Length: 2, Opcode: Field{18, 7}, Slots: bufferSlots, Memory: buffer9},
	{Kind: MTBUF, Mask: sixBits, Match: 0xe8000000, Length: 2, Opcode: Field{15, 4}, Slots: bufferSlots, Memory: typed9},
	{Kind: Image, Mask: sixBits, Match: 0xf0000000, Length: 2, Opcode: Field{18, 7}, Slots: imageSlots, Memory: Memory{Channels: Field{8, 4}, Status: Field{16, 2}, Accumulation: Field{16, 1}}},
	{Kind: Export, Mask: sixBits, Match: 0xc4000000, Length: 2},
	{Kind: Interpolate, Mask: sixBits, Match: 0xd4000000, Length: 1, Slots: Slots{Dst: {18, 8}}},
}

var gfx10 = []Encoding{
	{Kind: VOP3P, Mask: 0xff800000, Match: 0xcc000000, Length: 2, Opcode: Field{16, 7}, Slots: packedSlots},
	{Kind: VOP3, Mask: sixBits, Match: 0xd4000000, Length: 2, Opcode: Field{16, 10}, Slots: vop3Slots},
	{Kind: SMEM, Mask: sixBits, Match: 0xf4000000, Length: 2, Opcode: Field{18, 8}, Slots: scalarSlots, Memory: Memory{Offset: Field{32, 21}, Returns: Field{16, 1}}},
	{Kind: DS, Mask: sixBits, Match: 0xd8000000, Length: 2, Opcode: Field{18, 8}, Slots: localSlots, Memory: Memory{Offset: Field{0, 16}, LDS: Field{17, 1}}},
	{Kind: Flat, Mask: 0xfc00c000, Match: 0xdc000000, Length: 2, Opcode: Field{18, 7}, Slots: flatSlots, Memory: flat10},
	{Kind: Scratch, Mask: 0xfc00c000, Match: 0xdc004000, Length: 2, Opcode: Field{18, 7}, Slots: flatSlots, Memory: flat10},
	{Kind: Global, Mask: 0xfc00c000, Match: 0xdc008000, Length: 2, Opcode: Field{18, 7}, Slots: flatSlots, Memory: flat10},
	{Kind: MUBUF, Mask: sixBits, Match: 0xe0000000, Length: 2, Opcode: Field{18, 8}, Slots: bufferSlots, Memory: buffer9},
	{Kind: MTBUF, Mask: sixBits, Match: 0xe8000000, Length: 2, Opcode: Field{16, 3}, OpcodeHigh: Field{53, 1}, Slots: bufferSlots, Memory: typed9},
	{Kind: Image, Mask: sixBits, Match: 0xf0000000, Length: 2, Opcode: Field{18, 7}, OpcodeHigh: Field{0, 1}, Slots: imageSlots, Memory: Memory{Channels: Field{8, 4}, Status: Field{16, 2}, MoreAddresses: Field{1, 2}}},
	{Kind: Export, Mask: sixBits, Match: 0xf8000000, Length: 2},
	{Kind: Interpolate, Mask: sixBits, Match: 0xc8000000, Length: 1, Slots: Slots{Dst: {18, 8}}},
}

var gfx11 = []Encoding{
	{Kind: VOP3P, Mask: 0xff800000, Match: 0xcc000000, Length: 2, Opcode: Field{16, 7}, Slots: packedSlots},
	{Kind: VOP3, Mask: sixBits, Match: 0xd4000000, Length: 2, Opcode: Field{16, 10}, Slots: vop3Slots},
	{Kind: VOPD, Mask: sixBits, Match: 0xc8000000, Length: 2, Opcode: Field{17, 5}, Slots: dualYSlots},
	{Kind: SMEM, Mask: sixBits, Match: 0xf4000000, Length: 2, Opcode: Field{18, 8}, Slots: scalarSlots, Memory: Memory{Offset: Field{32, 21}}},
	{Kind: DS, Mask: sixBits, Match: 0xd8000000, Length: 2, Opcode: Field{18, 8}, Slots: localSlots, Memory: Memory{Offset: Field{0, 16}, LDS: Field{17, 1}}},
	{Kind: Flat, Mask: 0xfc030000, Match: 0xdc000000, Length: 2, Opcode: Field{18, 7}, Slots: flatSlots, Memory: flat11},
	{Kind: Scratch, Mask: 0xfc030000, Match: 0xdc010000, Length: 2, Opcode: Field{18, 7}, Slots: flatSlots, Memory: flat11},
	{Kind: Global, Mask: 0xfc030000, Match: 0xdc020000, Length: 2, Opcode: Field{18, 7}, Slots: flatSlots, Memory: flat11},
	{Kind: MUBUF, Mask: sixBits, Match: 0xe0000000, Length: 2, Opcode: Field{18, 8}, Slots: bufferSlots, Memory: buffer11},
	{Kind: MTBUF, Mask: sixBits, Match: 0xe8000000, Length: 2, Opcode: Field{15, 4}, Slots: bufferSlots, Memory: buffer11},
	{Kind: Image, Mask: sixBits, Match: 0xf0000000, Length: 2, Opcode: Field{18, 8}, Slots: imageSlots, Memory: Memory{Channels: Field{8, 4}, Status: Field{53, 2}, MoreAddresses: Field{0, 1}}},
	{Kind: Export, Mask: sixBits, Match: 0xf8000000, Length: 2},
	{Kind: Interpolate, Mask: 0xff000000, Match: 0xcd000000, Length: 2, Slots: Slots{Dst: {0, 8}}},
	{Kind: Interpolate, Mask: 0xff000000, Match: 0xce000000, Length: 1, Slots: Slots{Dst: {0, 8}}},
}

var gfx12 = []Encoding{
	{Kind: VOP3P, Mask: 0xff800000, Match: 0xcc000000, Length: 2, Opcode: Field{16, 7}, Slots: packedSlots},
	{Kind: VOP3, Mask: sixBits, Match: 0xd4000000, Length: 2, Opcode: Field{16, 10}, Slots: vop3Slots},
	{Kind: VOPD, Mask: sixBits, Match: 0xc8000000, Length: 2, Opcode: Field{17, 5}, Slots: dualYSlots},
	{Kind: SMEM, Mask: sixBits, Match: 0xf4000000, Length: 2, Opcode: Field{13, 6}, Slots: scalarSlots, Memory: Memory{Offset: Field{32, 24}}},
	{Kind: DS, Mask: sixBits, Match: 0xd8000000, Length: 2, Opcode: Field{18, 8}, Slots: localSlots, Memory: Memory{Offset: Field{0, 16}}},
	{Kind: Flat, Mask: 0xff000000, Match: 0xec000000, Length: 3, Opcode: Field{14, 8}, Slots: flatSlots12, Memory: flat12},
	{Kind: Scratch, Mask: 0xff000000, Match: 0xed000000, Length: 3, Opcode: Field{14, 8}, Slots: flatSlots12, Memory: flat12},
	{Kind: Global, Mask: 0xff000000, Match: 0xee000000, Length: 3, Opcode: Field{14, 8}, Slots: flatSlots12, Memory: flat12},
	{
		Kind: MUBUF, Mask: sixBits, Match: 0xc4000000, Length: 3, Opcode: Field{14, 8},
		Slots:  Slots{Dst: {32, 8}, Address: {64, 8}, Base: {41, 9}, ScalarOffset: {0, 7}},
		Memory: Memory{Offset: Field{72, 24}, Returns: Field{52, 1}, Status: Field{22, 1}, UsesVector: Field{62, 1}, UsesIndex: Field{63, 1}},
	},
	{Kind: Image, Mask: sixBits, Match: 0xd0000000, Length: 3, Opcode: Field{14, 8}, Slots: imageSlots12, Memory: Memory{Channels: Field{22, 4}, Status: Field{55, 1}}},
	{Kind: Image, Mask: sixBits, Match: 0xe4000000, Length: 3, Opcode: Field{14, 8}, Slots: imageSlots12, Memory: Memory{Channels: Field{22, 4}, Status: Field{3, 1}}},
	{Kind: Export, Mask: sixBits, Match: 0xf8000000, Length: 2},
	{Kind: Interpolate, Mask: 0xff000000, Match: 0xcd000000, Length: 2, Slots: Slots{Dst: {0, 8}}},
	{Kind: Interpolate, Mask: 0xff000000, Match: 0xce000000, Length: 1, Slots: Slots{Dst: {0, 8}}},
}
