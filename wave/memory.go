package wave

import (
	"encoding/binary"
	"errors"
	"sort"
)

// The reasons why a read fails. Test for them with [errors.Is].
var (
	// ErrNotSaved means that the process had this memory, but the dump leaves it out.
	ErrNotSaved = errors.New("not in this dump")
	// ErrUnmapped means that the address is in no mapping that is known.
	ErrUnmapped = errors.New("not known to be mapped")
	// ErrExpired means that the live process has run on since the snapshot was taken.
	ErrExpired = errors.New("the process has run since this snapshot")
)

// MemoryError is a failed read.
type MemoryError struct {
	// Address is the first byte that could not be read.
	Address Address
	Err     error
}

func (e *MemoryError) Error() string {
	return "memory at " + e.Address.String() + ": " + e.Err.Error()
}

func (e *MemoryError) Unwrap() error { return e.Err }

// Memory is a process's global address space. Missing bytes are an error, never zeros.
type Memory interface {
	// ReadAt fills p from addr on. If it cannot, it returns how many leading
	// bytes it did read and a [*MemoryError].
	ReadAt(p []byte, addr Address) (int, error)
	// Map lists what the process had mapped, whether or not the bytes can be read.
	Map() *MemoryMap
}

// ReadUint32 reads a little-endian 32-bit number.
func ReadUint32(m Memory, addr Address) (uint32, error) {
	var b [4]byte
	_, err := m.ReadAt(b[:], addr)
	return binary.LittleEndian.Uint32(b[:]), err
}

// ReadUint64 reads a little-endian 64-bit number.
func ReadUint64(m Memory, addr Address) (uint64, error) {
	var b [8]byte
	_, err := m.ReadAt(b[:], addr)
	return binary.LittleEndian.Uint64(b[:]), err
}

// MemoryKind says whose memory a mapping is.
type MemoryKind string

// The kinds of mapping.
const (
	// UnknownMemory is mapped, but the source does not say by whom.
	UnknownMemory MemoryKind = "unknown"
	// DeviceMemory is a block from the GPU's driver. It may hold several allocations.
	DeviceMemory MemoryKind = "device"
	// HostMemory is the CPU's. The GPU can reach it only if it was pinned, which no map shows.
	HostMemory MemoryKind = "host"
	// ReservedMemory is address space that the CPU cannot touch. It may be unused, freed, or
	// mapped for the GPU alone, as hipMemMap leaves it. Its bytes cannot be read.
	ReservedMemory MemoryKind = "reserved"
)

// Mapping is one line of a memory map.
type Mapping struct {
	Range
	Kind MemoryKind
	// ReadOnly and Executable are the CPU's permissions, where the source has them.
	ReadOnly, Executable bool
	// Path is the mapped file, if any.
	Path string
}

// MemoryMap lists a process's mappings.
type MemoryMap struct {
	// Mappings are sorted and do not overlap.
	Mappings []Mapping
	// Complete is true if the whole map is here, so that an address in none of the
	// mappings really was unmapped.
	Complete bool
}

// Find returns the mapping that holds addr.
func (m *MemoryMap) Find(addr Address) (Mapping, bool) {
	i := sort.Search(len(m.Mappings), func(i int) bool { return m.Mappings[i].End > addr })
	if i == len(m.Mappings) || !m.Mappings[i].Contains(addr) {
		return Mapping{}, false
	}
	return m.Mappings[i], true
}

// KindAt returns the kind of the mapping that holds addr, or UnknownMemory.
func (m *MemoryMap) KindAt(addr Address) MemoryKind {
	if mapping, ok := m.Find(addr); ok {
		return mapping.Kind
	}
	return UnknownMemory
}

// Space is an address space as a wave sees it.
type Space string

// The address spaces, under the names that ROCgdb gives them.
const (
	// Global is the memory of the whole process.
	Global Space = "global"
	// Generic is Global, with windows that lead to Local and PrivateLane.
	Generic Space = "generic"
	// Local is the workgroup's memory: LDS, or NVIDIA's shared memory.
	Local Space = "local"
	// PrivateLane is one lane's stack: scratch, or NVIDIA's local memory.
	PrivateLane Space = "private_lane"
	// PrivateWave is the scratch of all lanes, interleaved as the hardware keeps it.
	PrivateWave Space = "private_wave"
)

// AccessKind says what an instruction does to memory. It is empty if unknown, and then null in JSON.
type AccessKind string

// The kinds of access.
const (
	Read   AccessKind = "read"
	Write  AccessKind = "write"
	Atomic AccessKind = "atomic"
)

// MarshalJSON implements [encoding/json.Marshaler].
func (k AccessKind) MarshalJSON() ([]byte, error) {
	return Optional[string]{string(k), k != ""}.MarshalJSON()
}
