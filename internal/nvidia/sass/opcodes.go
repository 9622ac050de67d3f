package sass

// opcode is the low 9 bits of an instruction. The uniform twin of an integer
// instruction has bit 7 set as well.
type opcode uint16

const (
	opMOV      opcode = 0x002
	opCS2R     opcode = 0x005
	opSEL      opcode = 0x007
	opISETP    opcode = 0x00c
	opIADD3    opcode = 0x010
	opLEA      opcode = 0x011
	opLOP3     opcode = 0x012
	opSHF      opcode = 0x019
	opPLOP3    opcode = 0x01c
	opIMAD     opcode = 0x024
	opIMADWide opcode = 0x025
	opHFMA2    opcode = 0x031
	opHFMA2MMA opcode = 0x035
	opVIADD    opcode = 0x036
	opLDSM     opcode = 0x03b
	opSTSM     opcode = 0x044
	opULDC     opcode = 0x0b9
	opR2UR     opcode = 0x0ca
	opS2R      opcode = 0x119
	opBAR      opcode = 0x11d
	opCALLRel  opcode = 0x144
	opLD       opcode = 0x180
	opLDG      opcode = 0x181
	opLDC      opcode = 0x182
	opLDL      opcode = 0x183
	opLDS      opcode = 0x184
	opST       opcode = 0x185
	opSTG      opcode = 0x186
	opSTL      opcode = 0x187
	opSTS      opcode = 0x188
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
	opLDGSTS   opcode = 0x1ae
	opUTMALDG  opcode = 0x1b4
	opUTMASTG  opcode = 0x1b5
	opS2UR     opcode = 0x1c3
	opUCGABAR  opcode = 0x1c7

	uniformTwin opcode = 0x080
)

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

// opcodes gives each instruction's class, the most registers that it writes from
// its destination on, and how many of the two predicate results it has.
var opcodes = [512]struct {
	name                string
	class               class
	results, predicates uint8
}{
	opMOV: {"MOV", compute, 1, 0}, 0x003: {"P2R", compute, 1, 0}, opCS2R: {"CS2R", compute, 2, 0},
	0x006: {"VOTE", compute, 1, 1}, opSEL: {"SEL", compute, 1, 0}, 0x008: {"FSEL", compute, 1, 0},
	0x009: {"FMNMX", compute, 1, 0}, 0x00b: {"FSETP", compute, 0, 2}, opISETP: {"ISETP", compute, 0, 2},
	opIADD3: {"IADD3", compute, 1, 2}, opLEA: {"LEA", compute, 1, 1}, opLOP3: {"LOP3", compute, 1, 1},
	0x013: {"IABS", compute, 1, 0}, 0x016: {"PRMT", compute, 1, 0}, 0x017: {"IMNMX", compute, 1, 0},
	opSHF: {"SHF", compute, 1, 0}, 0x01a: {"SGXT", compute, 1, 0}, opPLOP3: {"PLOP3", compute, 0, 2},
	0x020: {"FMUL", compute, 1, 0}, 0x021: {"FADD", compute, 1, 0}, 0x023: {"FFMA", compute, 1, 0},
	opIMAD: {"IMAD", compute, 1, 1}, opIMADWide: {"IMAD", compute, 2, 1}, 0x027: {"IMAD", compute, 1, 1},
	0x028: {"DMUL", compute, 2, 0}, 0x029: {"DADD", compute, 2, 0}, 0x02a: {"DSETP", compute, 0, 2},
	0x02b: {"DFMA", compute, 2, 0}, 0x030: {"HADD2", compute, 1, 0}, opHFMA2: {"HFMA2", compute, 1, 0},
	0x032: {"HMUL2", compute, 1, 0}, 0x034: {"HSETP2", compute, 0, 2}, opHFMA2MMA: {"HFMA2", compute, 1, 0},
	opVIADD: {"VIADD", compute, 1, 0}, 0x03c: {"HMMA", compute, 4, 0}, 0x03e: {"F2FP", compute, 1, 0},
	0x045: {"I2FP", compute, 1, 0}, 0x046: {"VIADDMNMX", compute, 1, 0}, 0x048: {"VIMNMX", compute, 1, 2},

	0x082: {"UMOV", compute, 1, 0}, 0x086: {"VOTEU", compute, 1, 1}, 0x087: {"USEL", compute, 1, 0},
	0x08c: {"UISETP", compute, 0, 2}, 0x090: {"UIADD3", compute, 1, 2}, 0x091: {"ULEA", compute, 1, 1},
	0x092: {"ULOP3", compute, 1, 1}, 0x096: {"UPRMT", compute, 1, 0}, 0x099: {"USHF", compute, 1, 0},
	0x0a4: {"UIMAD", compute, 1, 1}, 0x0a5: {"UIMAD", compute, 2, 1}, opULDC: {"ULDC", compute, sized, 0},
	opR2UR: {"R2UR", toUniform, 1, 1}, 0x1c2: {"R2UR", toUniform, 1, 1}, opS2UR: {"S2UR", toUniform, 1, 0},
	0x1c4: {"REDUX", toUniform, 1, 0},

	0x100: {"FLO", compute, 1, 1}, 0x101: {"BREV", compute, 1, 0}, 0x102: {"FCHK", compute, 0, 1},
	0x104: {"F2F", compute, 1, 0}, 0x105: {"F2I", compute, 1, 0}, 0x106: {"I2F", compute, 1, 0},
	0x107: {"FRND", compute, 1, 0}, 0x108: {"MUFU", compute, 1, 0}, 0x109: {"POPC", compute, 1, 0},
	0x110: {"F2F", compute, 2, 0}, 0x111: {"F2I", compute, 2, 0}, 0x112: {"I2F", compute, 2, 0},
	0x113: {"FRND", compute, 2, 0}, 0x118: {"NOP", compute, 0, 0}, opS2R: {"S2R", compute, 1, 0},
	0x11a: {"DEPBAR", compute, 0, 0}, 0x11b: {"ENDCOLLECTIVE", compute, 0, 0}, 0x14e: {"LEPC", compute, 2, 0},
	0x155: {"BMOV", compute, 1, 0}, 0x156: {"BMOV", compute, 0, 0}, 0x15d: {"NANOSLEEP", compute, 0, 0},
	opLDC: {"LDC", compute, sized, 0}, 0x189: {"SHFL", compute, 1, 1}, 0x18f: {"CCTL", compute, 0, 0},
	0x192: {"MEMBAR", compute, 0, 0}, 0x1aa: {"QSPC", compute, 1, 1}, 0x1ab: {"ERRBAR", compute, 0, 0},
	0x1af: {"LDGDEPBAR", compute, 0, 0},

	opBAR: {"BAR", barrier, 0, 0}, opUCGABAR: {"UCGABAR", barrier, 0, 0},
	0x141: {"BSYNC", rejoin, 0, 0}, 0x148: {"WARPSYNC", rejoin, 0, 0},
	0x142: {"BREAK", compute, 0, 0}, 0x145: {"BSSY", compute, 0, 0}, 0x146: {"YIELD", compute, 0, 0},
	0x143: {"CALL", call, 0, 0}, opCALLRel: {"CALL", call, 0, 0}, 0x147: {"BRA", branch, 0, 0},
	0x149: {"BRX", indirect, 0, 0}, 0x14a: {"JMP", indirect, 0, 0}, 0x14c: {"JMX", indirect, 0, 0},
	0x158: {"BRXU", indirect, 0, 0}, 0x159: {"JMXU", indirect, 0, 0},
	0x14d: {"EXIT", leave, 0, 0}, 0x150: {"RET", leave, 0, 0}, 0x15c: {"BPT", trap, 0, 0},

	opLD: {"LD", load, sized, 0}, opLDG: {"LDG", load, sized, 1}, opLDL: {"LDL", load, sized, 0},
	opLDS: {"LDS", load, sized, 0}, opLDSM: {"LDSM", load, 4, 0}, opLDGSTS: {"LDGSTS", load, 0, 0},
	opST: {"ST", store, 0, 0}, opSTG: {"STG", store, 0, 0}, opSTL: {"STL", store, 0, 0},
	opSTS: {"STS", store, 0, 0}, opSTSM: {"STSM", store, 0, 0},
	opATOM: {"ATOM", atomic, sized, 1}, opATOMCAS: {"ATOM", atomic, sized, 1}, opATOMF: {"ATOM", atomic, sized, 1},
	opATOMG: {"ATOMG", atomic, sized, 1}, opATOMGCAS: {"ATOMG", atomic, sized, 1}, opATOMGF: {"ATOMG", atomic, sized, 1},
	opATOMS: {"ATOMS", atomic, sized, 0}, opATOMSCAS: {"ATOMS", atomic, sized, 1},
	opRED: {"RED", atomic, 0, 0}, opREDF: {"RED", atomic, 0, 0}, opSYNCS: {"SYNCS", atomic, 2, 1},
}
