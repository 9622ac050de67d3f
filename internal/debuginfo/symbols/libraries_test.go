package symbols_test

import (
	"slices"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/libraries"
	"gpudbg/internal/sim/codeobject"
)

// The simulator's loader, which reads metadata with another library, is the second opinion.
func TestLibrariesLoad(t *testing.T) {
	libraries.Survey(t, func(t *testing.T, o libraries.Object, tally libraries.Tally) {
		other, err := codeobject.Parse(o.File)
		if err != nil {
			t.Fatal(err)
		}
		kernels := map[string]*symbols.Kernel{}
		for _, f := range o.Table.Objects()[0].Functions() {
			if f.IsKernel {
				kernels[f.Symbol] = f.Kernel()
			}
		}
		whole := len(kernels) == len(other.Kernels)
		for _, want := range other.Kernels {
			k := kernels[want.Name]
			right := k != nil && k.Descriptor == libraries.LoadAddress+want.Descriptor && k.Name != "" && k.Name[:min(len(k.Name), 2)] != "_Z" &&
				slices.EqualFunc(k.Args, slices.DeleteFunc(want.Args, codeobject.Arg.Hidden), func(a symbols.Arg, b codeobject.Arg) bool {
					return a.Offset == b.Offset && a.Size == b.Size
				})
			if tally.Count("kernels with name and arguments", right); !right && whole {
				t.Errorf("%s: %s is read as %+v", o.Arch, want.Name, k)
			}
			whole = whole && right
		}
		tally.Count("code objects", whole)
	})
}
