package diagnose

import (
	"slices"
	"sort"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

const (
	// nullLimit is Linux's default for the lowest address that a process may map.
	nullLimit = 64 << 10
	// addressBits is the width of a virtual address on every GPU that is supported.
	addressBits = 48
)

// atlas says what lies at an address, as one GPU sees it.
type atlas struct {
	memory *wave.MemoryMap
	agent  *wave.Agent
	terms  wave.Terms
}

func (q *inquiry) atlasFor(agent *wave.Agent) atlas {
	a := atlas{memory: &wave.MemoryMap{}, agent: agent, terms: q.terms}
	if q.snapshot.Memory != nil {
		a.memory = q.snapshot.Memory.Map()
	}
	return a
}

func (a atlas) region(addr wave.Address) Region {
	switch space, _ := a.agent.Resolve(addr); space {
	case wave.Local:
		return Region{Kind: LocalRegion, Description: a.terms.Local}
	case wave.PrivateLane:
		return Region{Kind: PrivateRegion, Description: a.terms.Private}
	}
	mapping, mapped := a.memory.Find(addr)
	switch {
	case mapped && mapping.Kind == wave.DeviceMemory:
		return Region{DeviceRegion, &mapping.Range, "device memory, in a block of " + terminal.Size(mapping.Size())}
	case mapped && mapping.Kind == wave.HostMemory:
		return Region{HostRegion, &mapping.Range, "host memory"}
	case mapped && mapping.Kind == wave.ReservedMemory:
		return Region{Kind: ReservedRegion, Description: "memory that is unmapped, or mapped for the GPU alone"}
	case mapped:
		return Region{UnknownRegion, &mapping.Range, "mapped memory of unknown kind"}
	case addr < nullLimit:
		return Region{Kind: NullRegion, Description: "null"}
	case addr>>addressBits != 0:
		return Region{Kind: NonCanonicalRegion, Description: "a non-canonical address"}
	case a.memory.Complete:
		return Region{Kind: UnmappedRegion, Description: "unmapped memory"}
	}
	return Region{Kind: UnknownRegion, Description: "memory that this dump does not list"}
}

// faultedRegion is region for an address at which the GPU has faulted.
func (a atlas) faultedRegion(addr wave.Address) Region {
	if region := a.region(addr); region.Kind != ReservedRegion {
		return region
	}
	return Region{Kind: UnmappedRegion, Description: "unmapped memory"}
}

// isNearDevice reports whether device memory lies within some distance of an unmapped address.
func (a atlas) isNearDevice(addr wave.Address, within uint64) bool {
	const neighbours = 64
	mappings := a.memory.Mappings
	at := sort.Search(len(mappings), func(i int) bool { return mappings[i].End > addr })
	return slices.ContainsFunc(mappings[max(at-neighbours, 0):min(at+neighbours, len(mappings))], func(m wave.Mapping) bool {
		return m.Kind == wave.DeviceMemory && outside(m.Range, addr) < within
	})
}

func distance(a, b wave.Address) uint64 { return uint64(max(a, b) - min(a, b)) }
