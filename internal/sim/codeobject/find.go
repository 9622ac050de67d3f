package codeobject

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
	"github.com/klauspost/compress/zstd"

	"gpudbg/wave"
)

// Found is a kernel and the code object that holds it.
type Found struct {
	*Object
	Kernel *Kernel
	// Offset is where the object lies in the file. It is unknown for one that was compressed.
	Offset wave.Optional[uint64]
}

// part is a code object within a file.
type part struct {
	data   []byte
	offset wave.Optional[uint64]
}

// Find looks for a kernel in a code object, an offload bundle, or a host binary
// that holds bundles. name is a symbol or a plain name, and may be empty if there is one kernel.
func Find(file []byte, arch wave.Arch, name string) (*Found, error) {
	parts, err := split(file)
	if err != nil {
		return nil, err
	}
	var matches []*Found
	var others, kernels, matching []string
	for _, part := range parts {
		if built := ArchOf(part.data); built != arch && len(parts) > 1 {
			others = append(others, string(built))
			continue
		}
		object, err := Parse(part.data)
		if err != nil {
			return nil, err
		}
		if object.Arch != arch {
			others = append(others, string(object.Arch))
			continue
		}
		for i := range object.Kernels {
			k := &object.Kernels[i]
			found := &Found{object, k, part.offset}
			if k.Name == name || k.Symbol == name {
				return found, nil
			}
			if kernels = append(kernels, k.Name); name == "" || isCalled(k.Name, name) {
				matches, matching = append(matches, found), append(matching, k.Name)
			}
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return nil, fmt.Errorf("choose one of these kernels: %s", strings.Join(matching, ", "))
	case len(others) > 0 && len(kernels) == 0:
		return nil, fmt.Errorf("it is built for %s, and the simulated GPU is a %s: see 'gpusim --arch'", strings.Join(slices.Compact(slices.Sorted(slices.Values(others))), ", "), arch)
	}
	return nil, fmt.Errorf("there is no kernel %q among [%s]", name, strings.Join(kernels, ", "))
}

// Split returns the code objects in any file that Find takes.
func Split(file []byte) (objects [][]byte, err error) {
	parts, err := split(file)
	for _, part := range parts {
		objects = append(objects, part.data)
	}
	return objects, err
}

// isCalled matches a C++ name, with or without its namespaces and template arguments.
func isCalled(symbol, name string) bool {
	const longestName = 12 // as a power of two
	squeeze := strings.NewReplacer(" ", "").Replace
	for _, options := range [][]demangle.Option{{demangle.NoParams}, {demangle.NoParams, demangle.NoTemplateParams}} {
		plain := demangle.Filter(symbol, append(options, demangle.MaxLength(longestName))...)
		if strings.HasSuffix("::"+squeeze(plain), "::"+squeeze(name)) {
			return true
		}
	}
	return false
}

var (
	bundleMagic     = []byte("__CLANG_OFFLOAD_BUNDLE__")
	compressedMagic = []byte("CCOB")
	errBundle       = errors.New("the offload bundle is damaged or cut off")
)

func split(file []byte) (parts []part, err error) {
	if bytes.HasPrefix(file, bundleMagic) || bytes.HasPrefix(file, compressedMagic) {
		return unbundle(part{file, wave.Known[uint64](0)})
	}
	host, err := elf.NewFile(bytes.NewReader(file))
	if err != nil || host.Section(".hip_fatbin") == nil {
		return []part{{file, wave.Known[uint64](0)}}, nil //nolint:nilerr // Parse says what is wrong with it
	}
	// Each source file's bundle starts on a page of its own.
	const alignment = 4096
	section := host.Section(".hip_fatbin")
	for at := section.Offset; at < uint64(len(file)) && at-section.Offset < section.Size; at += alignment {
		if bytes.HasPrefix(file[at:], bundleMagic) || bytes.HasPrefix(file[at:], compressedMagic) {
			more, err := unbundle(part{file[at:], wave.Known(at)})
			if err != nil {
				return nil, err
			}
			parts = append(parts, more...)
		}
	}
	return parts, nil
}

func unbundle(bundle part) (parts []part, err error) {
	if bytes.HasPrefix(bundle.data, compressedMagic) {
		bundle.offset.Known = false
		if bundle.data, err = decompress(bundle.data); err != nil {
			return nil, fmt.Errorf("%w: %w", errBundle, err)
		}
	}
	table := bytes.NewBuffer(bytes.TrimPrefix(bundle.data, bundleMagic))
	var count uint64
	if binary.Read(table, binary.LittleEndian, &count) != nil {
		return nil, errBundle
	}
	for size := uint64(len(bundle.data)); count > 0; count-- {
		var entry struct{ Offset, Size, TargetSize uint64 }
		if binary.Read(table, binary.LittleEndian, &entry) != nil || entry.TargetSize > size || entry.Offset > size || entry.Size > size-entry.Offset {
			return nil, errBundle
		}
		if bytes.Contains(table.Next(int(entry.TargetSize)), []byte("amdgcn")) {
			offset := bundle.offset
			offset.Value += entry.Offset
			parts = append(parts, part{bundle.data[entry.Offset:][:entry.Size], offset})
		}
	}
	return parts, nil
}

// largestBundle has room for RCCL's, which holds some ten GPUs' code.
const largestBundle = 2 << 30

func decompress(data []byte) ([]byte, error) {
	// By version: the length of the header, and where it holds the unpacked size.
	layouts := map[byte]struct{ header, sizeAt int }{1: {20, 8}, 2: {24, 12}, 3: {32, 16}}
	const versionAt, methodAt, longestHeader, zlibMethod = 4, 6, 32, 0
	if len(data) < longestHeader {
		return nil, io.ErrUnexpectedEOF
	}
	layout, known := layouts[data[versionAt]]
	size := int64(binary.LittleEndian.Uint32(data[layout.sizeAt:]))
	if !known || size > largestBundle {
		return nil, fmt.Errorf("only compression versions 1 to 3 and sizes up to %d MiB are read", largestBundle>>20)
	}
	packed := bytes.NewReader(data[layout.header:])
	var unpacker io.Reader
	var err error
	if data[methodAt] == zlibMethod {
		unpacker, err = zlib.NewReader(packed)
	} else {
		unpacker, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largest))
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unpacker, size))
}
