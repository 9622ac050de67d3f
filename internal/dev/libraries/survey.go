package libraries

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// LoadAddress is where each code object is taken to lie.
const LoadAddress wave.Address = 0x7e00_0000_0000

// Object is a code object, and the product's reading of it.
type Object struct {
	Arch  wave.Arch
	File  []byte
	Table *symbols.Table

	library string
}

// Tally counts, for one library and GPU, how many of what was tried came out right.
type Tally map[string]*[2]int

// Count adds a try.
func (t Tally) Count(what string, right bool) {
	if t[what] == nil {
		t[what] = &[2]int{}
	}
	if t[what][1]++; right {
		t[what][0]++
	}
}

// Survey measures each code object of each library, and logs the shares.
func Survey(t *testing.T, measure func(t *testing.T, o Object, tally Tally)) {
	for _, library := range Names {
		t.Run(library, func(t *testing.T) {
			tallies := map[wave.Arch]Tally{}
			Each(t, library, func(arch wave.Arch, file []byte) {
				if tallies[arch] == nil {
					tallies[arch] = Tally{}
				}
				measure(t, Object{arch, file, TableOf(file), library}, tallies[arch])
			})
			for _, arch := range GPUs {
				var shares []string
				for _, what := range slices.Sorted(maps.Keys(tallies[arch])) {
					n := tallies[arch][what]
					shares = append(shares, fmt.Sprintf("%s: %d of %d (%.1f%%)", what, n[0], n[1], 100*float64(n[0])/float64(n[1])))
				}
				t.Logf("%s: %s", arch, cmp.Or(strings.Join(shares, "; "), "none"))
			}
		})
	}
}

// oneIn leaves some 50 to 100 functions of each library for each GPU.
var oneIn = map[string]uint32{"librocblas5": 300, "libhipblaslt1": 200, "librccl1": 60, "librocrand1": 30, "librocsparse1": 250, "triton-kernels": 1}

// Sample picks among the object's functions by a hash of their names.
func (o Object) Sample() []*symbols.Function {
	return slices.DeleteFunc(slices.Clone(o.Table.Objects()[0].Functions()), func(f *symbols.Function) bool {
		return crc32.ChecksumIEEE([]byte(f.Symbol))%oneIn[o.library] != 0
	})
}

// KernelFor returns f if it is a kernel, and else any of the object's.
func (o Object) KernelFor(f *symbols.Function) *symbols.Kernel {
	if !f.IsKernel {
		all := f.Object.Functions()
		f = all[slices.IndexFunc(all, func(f *symbols.Function) bool { return f.IsKernel })]
	}
	return f.Kernel()
}

// TableOf returns the symbols of a process that has loaded one code object.
func TableOf(file []byte) *symbols.Table {
	loaded := wave.CodeObject{URI: "library", LoadAddress: LoadAddress, Image: io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))}
	return symbols.New(&wave.Snapshot{CodeObjects: []*wave.CodeObject{&loaded}}, symbols.Options{})
}
