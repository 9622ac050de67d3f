package sass

import "sync"

// opcode is the low 9 bits of an instruction. The uniform twin of an integer
// instruction has bit 7 set as well.
type opcode uint16

const (
	opMOV      opcode = 0x002
	opR2P      opcode = 0x004
	opCS2R     opcode = 0x005
	opSEL      opcode = 0x007
	opISETP    opcode = 0x00c
	opIADD3    opcode = 0x010
	opLEA      opcode = 0x011
	opLOP3     opcode = 0x012
	opIABS     opcode = 0x013
	opPRMT     opcode = 0x016
	opIMNMX    opcode = 0x017
	opSHF      opcode = 0x019
	opSGXT     opcode = 0x01a
	opPLOP3    opcode = 0x01c
	opIMAD     opcode = 0x024
	opIMADWide opcode = 0x025
	opIMADHigh opcode = 0x027
	opELECT    opcode = 0x02f
	opHFMA2    opcode = 0x031
	opHFMA2MMA opcode = 0x035
	opVIADD    opcode = 0x036
	opLDSM     opcode = 0x03b
	opSTSM     opcode = 0x044
	opVIMNMX   opcode = 0x048
	opVOTEU    opcode = 0x086
	opUIADD64  opcode = 0x097
	opULDC     opcode = 0x0b9
	opR2UR     opcode = 0x0ca
	opF2I      opcode = 0x105
	opI2F      opcode = 0x106
	opMUFU     opcode = 0x108
	opS2R      opcode = 0x119
	opBAR      opcode = 0x11d
	opCALLRel  opcode = 0x144
	opWARPSYNC opcode = 0x148
	opEXIT     opcode = 0x14d
	opLDG256   opcode = 0x17e
	opSTG256   opcode = 0x17f
	opLD       opcode = 0x180
	opLDG      opcode = 0x181
	opLDC      opcode = 0x182
	opLDL      opcode = 0x183
	opLDS      opcode = 0x184
	opST       opcode = 0x185
	opSTG      opcode = 0x186
	opSTL      opcode = 0x187
	opSTS      opcode = 0x188
	opSHFL     opcode = 0x189
	opATOM     opcode = 0x18a
	opATOMCAS  opcode = 0x18b
	opATOMS    opcode = 0x18c
	opATOMSCAS opcode = 0x18d
	opRED      opcode = 0x18e
	opATOMF    opcode = 0x1a2
	opATOMGF   opcode = 0x1a3
	opREDF     opcode = 0x1a6
	opSYNCS    opcode = 0x1a7
	opATOMG    opcode = 0x1a8
	opATOMGCAS opcode = 0x1a9
	opLDCU     opcode = 0x1ac
	opLDGSTS   opcode = 0x1ae
	opUTMALDG  opcode = 0x1b4
	opUTMASTG  opcode = 0x1b5
	opUTMAREDG opcode = 0x1b6
	opUTMAPF   opcode = 0x1b8
	opUBLKCP   opcode = 0x1ba
	opUBLKRED  opcode = 0x1bb
	opSTAS     opcode = 0x1bd
	opREDAS    opcode = 0x1be
	opS2UR     opcode = 0x1c3
	opUCGABAR  opcode = 0x1c7
	opHGMMA    opcode = 0x1f0

	uniformTwin opcode = 0x080
)

// sm_120 gives some opcodes another meaning. Those have numbers of our own.
const (
	opIADD opcode = 0x200 + iota
	opMOV64
	opUVIADD
	opUVIMNMX
	opcodeCount
)

var reusedOpcodes = [0x200]opcode{0x035: opIADD, 0x049: opUVIADD, 0x04a: opUVIMNMX, 0x154: opMOV64}

// twins holds the uniform instructions that are not their twin's opcode plus uniformTwin.
var twins = [opcodeCount]opcode{
	0x04d: opIABS, 0x085: opIMNMX, 0x0a6: opIMADHigh, 0x0cb: opCS2R, opUIADD64: opIADD3, opULDC: opULDC, opUVIADD: opVIADD, opUVIMNMX: opVIMNMX,
}

// operation returns the opcode, with a uniform instruction taken for its twin.
func (in Instruction) operation() opcode {
	switch {
	case twins[in.op] != 0:
		return twins[in.op]
	case in.uniform() && in.op < 0x0b0:
		return in.op &^ uniformTwin
	}
	return in.op
}

// class is what matters about an instruction besides its results.
type class uint8

const (
	unknown class = iota
	// compute has no effect but its results.
	compute
	// toUniform is compute that writes a uniform register from outside the uniform unit.
	toUniform
	load
	store
	atomic
	// bulk hands a copy to the tensor memory accelerator.
	bulk
	branch
	// indirect is a jump whose target is not in the instruction.
	indirect
	call
	// leave ends the thread or the function.
	leave
	// rejoin waits for other lanes of the warp.
	rejoin
	barrier
	trap
)

// sized is the results of a load: as many registers as its size takes.
const sized = 0xff

// effects is an instruction's class, the most registers that it writes from its
// destination on, and how many of the two predicate results it has.
type effects struct {
	class               class
	results, predicates uint8
	// uniform is true if it runs once for the warp, on uniform registers.
	uniform bool
}

// opcodeRow is the instructions that have the same effects.
type opcodeRow struct {
	effects
	names map[opcode]string
}

func opcodeRows() []opcodeRow {
	return []opcodeRow{
		{effects{compute, 0, 0, false}, map[opcode]string{
			opR2P: "R2P", 0x02d: "PREEXIT", 0x02e: "ACQBULK", 0x118: "NOP", 0x11a: "DEPBAR", 0x11b: "ENDCOLLECTIVE", 0x142: "BREAK", 0x145: "BSSY",
			0x146: "YIELD", 0x156: "BMOV", 0x15d: "NANOSLEEP", 0x18f: "CCTL", 0x192: "MEMBAR", 0x1ab: "ERRBAR", 0x1af: "LDGDEPBAR",
			0x1b0: "ARRIVES", 0x1c5: "WARPGROUP", 0x1c6: "FENCE", 0x1ed: "STTM",
		}},
		{effects{compute, 0, 1, false}, map[opcode]string{0x102: "FCHK"}},
		{effects{compute, 0, 2, false}, map[opcode]string{
			0x00b: "FSETP", opISETP: "ISETP", opPLOP3: "PLOP3", 0x01d: "PLOP3", 0x01e: "PLOP3", 0x01f: "PLOP3", 0x02a: "DSETP", 0x034: "HSETP2",
		}},
		{effects{compute, 1, 0, false}, map[opcode]string{
			opMOV: "MOV", opMOV64: "MOV", 0x003: "P2R", opSEL: "SEL", 0x008: "FSEL", 0x009: "FMNMX", 0x00a: "FSET", 0x00f: "VIMNMX3", opIABS: "IABS", opPRMT: "PRMT",
			opSHF: "SHF", opSGXT: "SGXT", 0x01b: "BMSK", 0x020: "FMUL", 0x021: "FADD", 0x023: "FFMA", 0x026: "IDP", 0x030: "HADD2",
			opHFMA2: "HFMA2", 0x032: "HMUL2", 0x033: "HSET2", opHFMA2MMA: "HFMA2", opVIADD: "VIADD", 0x038: "I2I", 0x039: "I2IP", 0x03a: "MOVM",
			0x03e: "F2FP", 0x040: "HMNMX2", 0x043: "F2IP", 0x045: "I2FP", 0x046: "VIADDMNMX", 0x047: "VHMNMX", 0x076: "FMNMX3", 0x101: "BREV",
			0x104: "F2F", opF2I: "F2I", opI2F: "I2F", 0x107: "FRND", opMUFU: "MUFU", 0x109: "POPC", opS2R: "S2R", 0x155: "BMOV",
		}},
		{effects{compute, 1, 1, false}, map[opcode]string{
			0x006: "VOTE", opLEA: "LEA", opLOP3: "LOP3", opIADD: "IADD", opIMAD: "IMAD", opIMADHigh: "IMAD", 0x100: "FLO", 0x11c: "B2R",
			opSHFL: "SHFL", 0x1a1: "MATCH", 0x1aa: "QSPC",
		}},
		{effects{compute, 1, 2, false}, map[opcode]string{opIADD3: "IADD3", opIMNMX: "IMNMX", opVIMNMX: "VIMNMX"}},
		{effects{compute, 2, 0, false}, map[opcode]string{
			opCS2R: "CS2R", 0x028: "DMUL", 0x029: "DADD", 0x02b: "DFMA", 0x049: "FFMA2", 0x04a: "FMUL2", 0x04b: "FADD2",
			0x110: "F2F", 0x111: "F2I", 0x112: "I2F", 0x113: "FRND", 0x14e: "LEPC",
		}},
		{effects{compute, 2, 1, false}, map[opcode]string{opIMADWide: "IMAD"}},
		{effects{compute, 4, 0, false}, map[opcode]string{0x037: "IMMA", 0x03c: "HMMA", 0x07a: "QMMA", 0x07f: "OMMA"}},
		{effects{compute, 8, 0, false}, map[opcode]string{0x03f: "DMMA"}},
		{effects{compute, 128, 0, false}, map[opcode]string{0x1ee: "LDTM", opHGMMA: "HGMMA", 0x1f1: "IGMMA", 0x1f3: "QGMMA"}},
		{effects{compute, sized, 0, false}, map[opcode]string{opLDC: "LDC"}},
		{effects{toUniform, 1, 0, false}, map[opcode]string{0x0cc: "CREDUX", 0x1c4: "REDUX"}},
		{effects{toUniform, 1, 1, false}, map[opcode]string{opELECT: "ELECT", opR2UR: "R2UR", 0x1c2: "R2UR"}},

		{effects{compute, 0, 0, true}, map[opcode]string{0x084: "UR2UP", 0x1b7: "UTMACMDFLUSH", 0x1b9: "UTMACCTL", 0x1bc: "UBLKPF", 0x1e9: "UTCBAR", 0x1ea: "UTC"}},
		{effects{compute, 0, 1, true}, map[opcode]string{0x1c8: "USETMAXREG"}},
		{effects{compute, 0, 2, true}, map[opcode]string{0x053: "UFSETP", 0x08c: "UISETP", 0x09c: "UPLOP3"}},
		{effects{compute, 1, 0, true}, map[opcode]string{
			0x04d: "UIABS", 0x050: "UFMNMX", 0x051: "UFSEL", 0x054: "UFADD", 0x055: "UFFMA", 0x056: "UFMUL", 0x05a: "UI2F", 0x05e: "UI2FP",
			0x082: "UMOV", 0x083: "UP2UR", 0x087: "USEL", 0x096: "UPRMT", 0x099: "USHF", 0x09a: "USGXT", 0x09b: "UBMSK", 0x0be: "UBREV",
			0x0bf: "UPOPC", opS2UR: "S2UR", opUVIADD: "UVIADD", opUVIMNMX: "UVIMNMX",
		}},
		{effects{compute, 1, 1, true}, map[opcode]string{opVOTEU: "VOTEU", 0x091: "ULEA", 0x092: "ULOP3", 0x0a4: "UIMAD", 0x0a6: "UIMAD", 0x0bd: "UFLO"}},
		{effects{compute, 1, 2, true}, map[opcode]string{0x085: "UIMNMX", 0x090: "UIADD3", opUIADD64: "UIADD3"}},
		{effects{compute, 2, 1, true}, map[opcode]string{0x0a5: "UIMAD"}},
		{effects{compute, 2, 0, true}, map[opcode]string{0x0cb: "CS2UR", 0x1b2: "SYNCS"}},
		{effects{compute, sized, 0, true}, map[opcode]string{opULDC: "ULDC", 0x0bb: "ULDC", opLDCU: "LDCU"}},

		{effects{load, sized, 0, false}, map[opcode]string{opLD: "LD", opLDL: "LDL", opLDS: "LDS"}},
		{effects{load, sized, 1, false}, map[opcode]string{opLDG: "LDG"}},
		{effects{load, 4, 0, false}, map[opcode]string{opLDSM: "LDSM", opLDG256: "LDG"}},
		{effects{load, 0, 0, false}, map[opcode]string{opLDGSTS: "LDGSTS"}},
		{effects{store, 0, 0, false}, map[opcode]string{opST: "ST", opSTG: "STG", opSTG256: "STG", opSTL: "STL", opSTS: "STS", opSTSM: "STSM", opSTAS: "STAS"}},
		{effects{atomic, sized, 1, false}, map[opcode]string{
			opATOM: "ATOM", opATOMCAS: "ATOM", opATOMF: "ATOM", opATOMG: "ATOMG", opATOMGCAS: "ATOMG", opATOMGF: "ATOMG", opATOMSCAS: "ATOMS", opSYNCS: "SYNCS",
		}},
		{effects{atomic, sized, 0, false}, map[opcode]string{opATOMS: "ATOMS"}},
		{effects{atomic, 0, 0, false}, map[opcode]string{opRED: "RED", opREDF: "RED", opREDAS: "REDAS"}},
		{effects{bulk, 0, 0, true}, map[opcode]string{
			opUTMALDG: "UTMALDG", opUTMASTG: "UTMASTG", opUTMAREDG: "UTMAREDG", opUTMAPF: "UTMAPF", opUBLKCP: "UBLKCP", opUBLKRED: "UBLKRED",
		}},

		{effects{class: branch}, map[opcode]string{0x147: "BRA"}},
		{effects{class: indirect}, map[opcode]string{0x149: "BRX", 0x14a: "JMP", 0x14c: "JMX", 0x158: "BRXU", 0x159: "JMXU"}},
		{effects{class: call}, map[opcode]string{0x143: "CALL", opCALLRel: "CALL"}},
		{effects{class: leave}, map[opcode]string{opEXIT: "EXIT", 0x150: "RET"}},
		{effects{class: rejoin}, map[opcode]string{0x141: "BSYNC", opWARPSYNC: "WARPSYNC"}},
		{effects{class: barrier}, map[opcode]string{opBAR: "BAR", opUCGABAR: "UCGABAR"}},
		{effects{class: trap}, map[opcode]string{0x15c: "BPT"}},
	}
}

type opcodeInfo struct {
	effects
	name string
}

var opcodes = sync.OnceValue(func() *[opcodeCount]opcodeInfo {
	table := new([opcodeCount]opcodeInfo)
	for _, row := range opcodeRows() {
		for op, name := range row.names {
			table[op] = opcodeInfo{row.effects, name}
		}
	}
	return table
})
