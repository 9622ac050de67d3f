package symbols

import (
	"math/bits"

	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/wave"
)

// Home is where a cubin says that a variable is. Its DWARF names registers of the
// virtual instruction set, which a table of NVIDIA's own maps to real ones.
type Home struct {
	// Registers are the numbers of the vector registers that hold its words, in order.
	Registers []int
	// Space and Address are set instead for a variable in memory.
	Space   wave.Space
	Address wave.Address
	// OnStack is set instead for one at Offset from the top of its call's frame.
	OnStack bool
	Offset  int64
}

// The values of DW_AT_address_class for the memories that have fixed addresses.
var cubinSpaces = map[uint64]wave.Space{5: wave.Global, 8: wave.Local}

// CubinHome returns where a variable of f is when a lane is about to run pc.
func (f *Function) CubinHome(v Variable, pc wave.Address) (Home, bool) {
	const opAddress, opPlus, opRegister, opFrame, opNothing = 0x03, 0x23, 0x90, 0x91, 0x96
	expression := cursor.At(v.Location.Code, 0)
	switch expression.Byte() {
	case opAddress:
		space, ok := cubinSpaces[v.addressClass]
		home := Home{Space: space, Address: wave.Address(expression.Uint(8))}
		return home, ok && expression.Len() == 0 && !expression.Failed()
	case opFrame:
		home := Home{OnStack: true, Offset: expression.SLEB()}
		for expression.Len() > 0 {
			if op := expression.Byte(); op == opPlus {
				home.Offset += int64(expression.ULEB())
			} else if op != opNothing {
				return Home{}, false
			}
		}
		return home, !expression.Failed()
	case opRegister:
		// The number spells the virtual register's name, such as "%rd3".
		number := expression.ULEB()
		name := string(le.AppendUint64(nil, bits.ReverseBytes64(number))[bits.LeadingZeros64(number)/8:])
		if expression.Len() == 0 && v.Type.Size <= 16 {
			return f.realRegisters(name, int(v.Type.Size+3)/4, uint64(pc-f.Start))
		}
	}
	return Home{}, false
}

// realRegisters looks a virtual register up. For each function the table has its
// name, a count, and entries of: which word, the virtual register's name, the real
// one, the instruction that writes it and the last that needs it.
func (f *Function) realRegisters(name string, words int, offset uint64) (Home, bool) {
	const wholeRegister = 5
	home, found := Home{Registers: make([]int, words)}, 0
	for table := cursor.At(f.contents.file.section(".nv_debug_info_reg_sass"), 0); table.Len() > 0 && !table.Failed(); {
		ours := string(table.Text()) == f.Symbol
		for count := table.Uint(4); count > 0 && !table.Failed(); count-- {
			word, virtual, register, written, last := table.Uint(4), table.Text(), table.Uint(4), table.Uint(4), table.Uint(4)
			if ours && string(virtual) == name && word < uint64(words) && register>>24 == wholeRegister && written < offset && offset <= last {
				home.Registers[word], found = int(register&0xffff), found|1<<word
			}
		}
	}
	return home, words > 0 && found == 1<<words-1
}
