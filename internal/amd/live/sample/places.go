package sample

import (
	"fmt"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// site is an instruction, as a kernel reaches it. There is one for each, however often its code is reloaded.
type site struct {
	kernel string
	// label names the instruction by its function and offset.
	label string
	chain []symbols.Place
}

// code is what it takes to name a sample's PCs after the queues have resumed.
type code struct {
	snapshot *wave.Snapshot
	memory   wave.Memory
	rDebug   wave.Address
}

type placeFinder struct {
	files symbols.Options
	// table and known hold for as long as the same code objects are loaded.
	table  *symbols.Table
	loaded []*wave.CodeObject
	known  map[reach]*site
	sites  map[[2]string]*site
}

type reach struct{ pc, kernelDescriptor wave.Address }

func newPlaceFinder(files symbols.Options) *placeFinder {
	const cacheBytes = 256 << 20
	files.Cache = symbols.NewCache(cacheBytes)
	return &placeFinder{files: files, sites: map[[2]string]*site{}}
}

func (f *placeFinder) use(c code) {
	same := func(a, b *wave.CodeObject) bool { return a.URI == b.URI && a.LoadAddress == b.LoadAddress }
	if f.table != nil && slices.EqualFunc(f.loaded, c.snapshot.CodeObjects, same) {
		return
	}
	// The snapshot's own objects read through memory that has expired.
	var objects []*wave.CodeObject
	if rDebug, err := amdgpu.ReadRDebug(c.memory, c.rDebug); err == nil {
		objects, _ = rDebug.CodeObjects(c.memory) // Those that are missing leave their PCs unnamed.
	}
	objects = slices.DeleteFunc(objects, func(object *wave.CodeObject) bool {
		return !slices.ContainsFunc(c.snapshot.CodeObjects, func(sampled *wave.CodeObject) bool { return same(object, sampled) })
	})
	f.table = symbols.New(&wave.Snapshot{Vendor: wave.AMD, Agents: c.snapshot.Agents, CodeObjects: objects, Memory: c.memory}, f.files)
	f.loaded, f.known = objects, map[reach]*site{}
}

func (f *placeFinder) siteOf(w *wave.Wave) *site {
	at := reach{pc: w.SourcePC()}
	if w.Dispatch != nil {
		at.kernelDescriptor = w.Dispatch.KernelDescriptor
	}
	if found := f.known[at]; found != nil {
		return found
	}
	kernel := f.table.KernelAt(at.pc)
	if kernel == nil && w.Dispatch != nil {
		kernel = f.table.KernelOf(w.Dispatch)
	}
	found := &site{label: f.table.Label(at.pc), chain: f.table.Places(at.pc)}
	if kernel != nil {
		found.kernel = kernel.Name
	}
	key := [2]string{found.kernel, fmt.Sprint(found.label, found.chain)}
	if f.sites[key] == nil {
		f.sites[key] = found
	}
	f.known[at] = f.sites[key]
	return f.known[at]
}

func (f *placeFinder) warnings() []string { return f.table.Warnings() }

// place is the site's line in the user's code, or the instruction where there is no line.
func (s *site) place() Place {
	place := Place{Kernel: text(s.kernel)}
	if user, ok := symbols.UserPlace(s.chain); ok && user.File != "" {
		place.Function, place.File = text(user.Function), text(user.File)
		place.Line = wave.Optional[int]{Value: user.Line, Known: user.Line > 0}
	} else {
		place.Instruction = text(s.label)
	}
	return place
}

func text(s string) wave.Optional[string] { return wave.Optional[string]{Value: s, Known: s != ""} }
