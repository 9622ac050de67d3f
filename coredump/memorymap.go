package coredump

import (
	"cmp"
	"debug/elf"
	"slices"
	"sort"
	"strings"

	"gpudbg/internal/base/ranges"
	"gpudbg/internal/store/corefile"
	"gpudbg/wave"
)

// isDriverPath recognises the mappings of VRAM and of the driver's own host memory.
func isDriverPath(path string) bool { return strings.HasPrefix(path, "/dev/dri/renderD") }

// memoryMap joins what the files say of the address space. Our own record wins,
// then the runtime's segments, the host's, and last the host's list of files.
func (p *pair) memoryMap() *wave.MemoryMap {
	if own := p.gpu.own.memoryMap; own != nil {
		return own
	}
	host := cmp.Or(p.host, p.gpu)
	layers := make([]wave.Mapping, 0, len(p.gpu.headers.Loads)+len(host.headers.Loads)+len(host.mappedFiles))
	result := &wave.MemoryMap{Complete: host.listsEveryMapping()}
	for _, fromRuntime := range []bool{true, false} {
		for _, f := range p.files() {
			pure := f.needsHost()
			for _, s := range f.headers.Loads {
				if s.FromRuntime == fromRuntime {
					layers = append(layers, host.mappingOf(s, pure))
				}
			}
		}
	}
	for _, mapped := range host.mappedFiles {
		layers = append(layers, wave.Mapping{Range: mapped.Range, Kind: kindOfFile(mapped.Path), Path: mapped.Path})
	}
	bounds := make([]wave.Range, len(layers))
	for i := range layers {
		bounds[i] = layers[i].Range
	}
	parts := ranges.Overlay(bounds)
	result.Mappings = slices.Grow(result.Mappings, len(parts))
	for _, visible := range parts {
		mapping := layers[visible.Layer]
		mapping.Range = visible.Range
		result.Mappings = append(result.Mappings, mapping)
	}
	return result
}

func kindOfFile(path string) wave.MemoryKind {
	if isDriverPath(path) {
		return wave.DeviceMemory
	}
	return wave.HostMemory
}

// mappingOf classifies a segment by the host's notes. A pure one is from the
// runtime's own file, to which no host memory was added.
func (d *description) mappingOf(s corefile.Segment, pure bool) wave.Mapping {
	m := wave.Mapping{Range: s.Range, Kind: wave.UnknownMemory, Executable: s.Flags&elf.PF_X != 0}
	files := d.mappedFiles
	if i := sort.Search(len(files), func(i int) bool { return files[i].End > s.Start }); i < len(files) && files[i].Contains(s.Start) {
		m.Path = files[i].Path
	}
	switch {
	case pure || s.FromRuntime && d.hasThreads:
		m.Kind = wave.DeviceMemory
	case m.Path != "":
		m.Kind = kindOfFile(m.Path)
	case files == nil: // without the list of files, VRAM cannot be told from the rest
	case s.Flags == 0:
		m.Kind = wave.ReservedMemory
	default:
		m.Kind = wave.HostMemory
	}
	// The CPU's rights to a driver's buffer say nothing of the GPU's.
	m.ReadOnly = m.Kind == wave.HostMemory && s.Flags&elf.PF_W == 0
	return m
}

// listsEveryMapping is true of Linux's cores. GDB's, which have sections, leave some out.
func (d *description) listsEveryMapping() bool {
	return d.hasThreads && d.mappedFiles != nil && d.headers.Blank == 0 && d.headers.Header.Shnum <= 1
}
