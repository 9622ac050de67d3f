package finding

import "gpudbg/wave"

// WavesExamined is how many faulted waves are examined in search of one that proves the fault.
const WavesExamined = 4

// IsMemoryFault reports whether an access raises this fault.
func IsMemoryFault(f wave.Fault) bool {
	return f == wave.MemoryViolation || f == wave.ApertureViolation || f == wave.MisalignedAddress
}

// Fault is what one wave did wrong. What is unknown is empty.
type Fault struct {
	Wave *wave.Wave
	// Identity is set for a wave whose place in the grid only its registers show.
	Identity *Identity
	// PC is the guilty instruction.
	PC          wave.Optional[wave.Address]
	Instruction string
	// LinePC is an instruction whose line serves better than PC's own.
	LinePC wave.Optional[wave.Address]
	// Returns are the return addresses at PC, if the wave may have entered or left a function since.
	Returns []wave.Address
	// Lanes are those shown to have faulted.
	Lanes  wave.LaneMask
	Access *Access
	// Jump is an address without code at which the wave tried to run.
	Jump       wave.Optional[wave.Address]
	Assertion  *Assertion
	Arithmetic *Arithmetic
	// Candidates are the accesses that may be guilty, where one could not be proven.
	Candidates []Candidate
	// OnlyTraps is true if the trap is all that its kernel does.
	OnlyTraps bool
	Evidence
}

// Arithmetic is the operation behind an arithmetic error.
type Arithmetic struct {
	Reason wave.StopReasons
	// Operation has the operands of the first lane: "inf - inf gives NaN".
	Operation string
}

// OrphanReader is a [Reader] that can say something of an instruction whose wave has ended.
type OrphanReader interface {
	// AccessAt returns nil unless the instruction touches memory. The access has no addresses.
	AccessAt(d *wave.Dispatch, pc wave.Address) (instruction string, access *Access)
}

// Identity is a wave's place in its grid.
type Identity struct {
	Workgroup wave.Dim3
	Index     int
}

// Access is an instruction that touched memory.
type Access struct {
	// Kind is empty if unknown.
	Kind  wave.AccessKind
	Space wave.Space
	// Size is the bytes that each lane touched; 0 if unknown.
	Size int
	// Addresses has one for each lane that may have run the instruction.
	Addresses map[int]wave.Address
	// Address is the guilty one, where it is known and its lanes are not.
	Address wave.Optional[wave.Address]
	// Among holds the guilty address, where even that is not known.
	Among wave.Range
	// Outside says what a bad address in local or private memory is: "an address beyond the stack".
	Outside string
	// Unreachable is true if the GPU said that it has no mapping for the faulting lanes' addresses.
	Unreachable bool
	// Dangling is true if the pointer that Argument names leads to no memory itself.
	Dangling bool
	// Argument is the offset among the kernel's arguments of the pointer from
	// which the code computed the addresses.
	Argument   wave.Optional[int]
	Operand    *Operand
	Descriptor *Descriptor
	// Wraps lists arithmetic in the first faulting lane's address that may have overflowed, the earliest first.
	Wraps []Wrap
}

// Descriptor is a buffer descriptor. Size counts records if there is a stride, and else bytes.
type Descriptor struct {
	Base         wave.Address
	Size, Stride uint32
}

// Operand is a value in memory that went into a guilty address: a bad index or pointer.
type Operand struct {
	// PC is the load, and Space and Address say where it read.
	PC      wave.Address
	Space   wave.Space
	Address wave.Address
	// Value has Size bytes.
	Value uint64
	Size  int
	// Pointer is true if it is the address's base, and invalid itself.
	Pointer bool
	// Mended is the valid address that comes of 0 or 1 in its place.
	Mended wave.Optional[wave.Address]
}

// Explains reports whether the value accounts for the fault, and is not merely a part of the address.
func (o *Operand) Explains() bool { return o.Pointer || o.Mended.Known }

// Candidate is an access that may have caused a memory fault.
type Candidate struct {
	PC          wave.Address
	Instruction string
	Kind        wave.AccessKind
	// Address is the most suspect lane's, in Space. Lost is true if some lane's is unknown.
	Address wave.Optional[wave.Address]
	Space   wave.Space
	Invalid bool
	Lost    bool
}

// Assertion is a failed assertion, in its own words. What is unknown is empty.
type Assertion struct {
	Expression, File string
	Line             int
	// Values says what its test compared: "4096, tested against 100". It is Decisive if it says why it failed: "4096 is not below 100".
	Values   string
	Decisive bool
	Evidence
}
