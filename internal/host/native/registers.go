package native

import (
	"debug/elf"
	"encoding/binary"

	"gpudbg/wave"
)

// Registers are those of a thread that are known.
type Registers struct {
	cpu *cpu
	PC  wave.Address
	// values go by DWARF's numbers.
	values [32]wave.Optional[uint64]
}

// cpu is where a processor has its registers.
type cpu struct {
	// stack is DWARF's number for the stack pointer.
	stack int
	// saved gives, by DWARF's numbers, the index in Linux's user_regs_struct; pc is the program counter's.
	saved []int
	pc    int
	// addressBits masks off the signature of a return address.
	addressBits uint64
}

var cpus = map[elf.Machine]*cpu{
	elf.EM_X86_64: {stack: 7, saved: []int{10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0}, pc: 16, addressBits: 1<<64 - 1},
	elf.EM_AARCH64: {stack: 31, pc: 32, addressBits: 1<<48 - 1, saved: []int{
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
	}},
}

// ParseRegisters reads a user_regs_struct, as ptrace and cores give it.
func ParseRegisters(machine elf.Machine, data []byte) (Registers, bool) {
	r := Registers{cpu: cpus[machine]}
	if r.cpu == nil || len(data) < 8*(max(r.cpu.pc, r.cpu.saved[r.cpu.stack])+1) {
		return r, false
	}
	r.PC = wave.Address(binary.LittleEndian.Uint64(data[8*r.cpu.pc:]))
	for number, index := range r.cpu.saved {
		r.values[number] = wave.Known(binary.LittleEndian.Uint64(data[8*index:]))
	}
	return r, true
}

// Sleeping returns the two registers that Linux shows of a thread without stopping it.
func Sleeping(machine elf.Machine, pc, sp wave.Address) Registers {
	r := Registers{cpu: cpus[machine], PC: pc}
	r.values[r.cpu.stack] = wave.Known(uint64(sp))
	return r
}

// SP returns the stack pointer.
func (r *Registers) SP() wave.Address { return wave.Address(r.values[r.cpu.stack].Value) }

func (r *Registers) get(number uint64) wave.Optional[uint64] {
	if number >= uint64(len(r.values)) {
		return wave.Optional[uint64]{}
	}
	return r.values[number]
}
