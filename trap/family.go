package trap

import (
	"cmp"
	"slices"

	"gpudbg/wave"
)

// Family is the table of one group of GPUs that share an ABI.
type Family struct {
	name  string
	archs []wave.Arch
	hardware
	bookkeeping
	// parksFrom is the first version in which stopped waves are parked; 0 is never.
	parksFrom Version
}

// hardware is the state registers' layout.
type hardware struct {
	scc, halt, step, trapOnWatch field
	// skipExport has no use in compute kernels, so the handler sets it to say that it ran.
	skipExport field
	causes     []cause
	// others are fields that only matter to people.
	others []field
}

// cause is a sticky flag and the stop reason that it gives.
type cause struct {
	reason wave.StopReasons
	flag   field
	// enable must be set as well, where there is one.
	enable field
}

// bookkeeping is the layout of the trap temporaries.
type bookkeeping struct {
	// The launch hardware writes these.
	slot, waveInGroup field
	workgroup         [3]field
	// yzValid says that the y and z of workgroup were written.
	yzValid field

	// The handler and debuggers write these.
	stopped, wasHalted, trapID field
	parkedLow, parkedHigh      field
	// initialized says that the fields above are not left over from another wave.
	// Families without it have them cleared by the launch hardware.
	initialized field
	// anonymous is a debugger's mark on a wave that started without an identity.
	anonymous field
}

// Lookup returns the family of an architecture, such as "gfx942".
func Lookup(arch wave.Arch) (*Family, bool) {
	for _, family := range families {
		if slices.Contains(family.archs, arch) {
			return family, true
		}
	}
	return nil, false
}

// Name returns the family's first architecture, which stands for all of them.
func (f *Family) Name() string { return f.name }

// SCC returns the scalar condition code, which lives in a status register.
func (f *Family) SCC(r *Registers) bool { return f.scc.isSet(r) }

// Fields names the parts of a register, such as "status" or "ttmp6", lowest first.
func (f *Family) Fields(name string) []wave.Field {
	if !slices.Contains(registerNames[:], name) {
		return nil
	}
	all := make([]field, 0, 96)
	all = append(all,
		f.scc, f.halt, f.step, f.trapOnWatch, f.skipExport,
		f.slot, f.waveInGroup, f.workgroup[0], f.workgroup[1], f.workgroup[2], f.yzValid,
		f.stopped, f.wasHalted, f.trapID, f.initialized, f.anonymous,
	)
	if f.parksFrom != 0 {
		all = append(all, f.parkedLow, f.parkedHigh)
	}
	for _, c := range f.causes {
		all = append(all, c.flag, c.enable)
	}
	var fields []wave.Field
	for _, part := range append(all, f.others...) {
		if part.exists() && registerNames[part.in] == name {
			fields = append(fields, wave.Field{Name: part.name, Low: part.low, Width: part.width})
		}
	}
	slices.SortFunc(fields, func(a, b wave.Field) int { return cmp.Compare(a.Low, b.Low) })
	return slices.Compact(fields)
}
