package gpulog

import (
	"cmp"
	"slices"

	"gpudbg/wave"
)

// FaultPage is a page on which the runtime or the driver saw a fault. It is what joins a log to a dump.
type FaultPage struct {
	Origin
	Page   wave.Range
	Vendor wave.Vendor
	// FromDriver is true for the kernel's log. Its pids are the host's, which
	// differ from those that a process sees inside a container.
	FromDriver bool
	// Access is "read", "write", "atomic" or "execute", where the driver says.
	Access  Text
	Meaning string
}

// FaultPages lists every fault of the log that has an address, in order of line.
func (l *Log) FaultPages() []FaultPage {
	var pages []FaultPage
	add := func(addr wave.Optional[wave.Address], page FaultPage) {
		if addr.Known {
			page.Page = PageOf(addr.Value)
			pages = append(pages, page)
		}
	}
	for _, m := range l.Runtime {
		if m.Fault == wave.MemoryViolation {
			add(m.Address, FaultPage{Origin: m.Origin, Vendor: wave.Vendor(m.Vendor), Meaning: m.Meaning})
		}
	}
	for _, f := range l.Driver {
		add(f.Address, FaultPage{Origin: f.Origin, Vendor: wave.AMD, FromDriver: true, Access: f.Access, Meaning: f.Meaning})
	}
	for _, e := range l.Events {
		add(e.Address, FaultPage{Origin: e.Origin, Vendor: wave.NVIDIA, FromDriver: true, Access: e.Access, Meaning: e.Meaning})
	}
	slices.SortStableFunc(pages, func(a, b FaultPage) int { return cmp.Compare(a.Line, b.Line) })
	return pages
}

// PageOf returns the GPU page that holds addr.
func PageOf(addr wave.Address) wave.Range {
	return wave.RangeOf(addr>>pageShift<<pageShift, 1<<pageShift)
}
