package ranges

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gpudbg/wave"
)

const space = 40

func first(list []wave.Range, addr wave.Address) int {
	return slices.IndexFunc(list, func(r wave.Range) bool { return r.Contains(addr) })
}

func TestAgainstEachAddress(t *testing.T) {
	lists := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) wave.Range {
		return wave.RangeOf(wave.Address(rapid.Uint64Max(space).Draw(t, "start")), rapid.Uint64Max(12).Draw(t, "size"))
	}), 0, 8)
	rapid.Check(t, func(t *rapid.T) {
		a, b := lists.Draw(t, "a"), lists.Draw(t, "b")
		unionA, unionB := Union(slices.Clone(a)), Union(slices.Clone(b))
		both, onlyA, visible := Intersect(unionA, unionB), Subtract(unionA, unionB), Overlay(a)
		for addr := range wave.Address(2 * space) {
			inA, inB, layer := first(a, addr) >= 0, first(b, addr) >= 0, -1
			if i := slices.IndexFunc(visible, func(v Visible) bool { return v.Contains(addr) }); i >= 0 {
				layer = visible[i].Layer
			}
			if first(unionA, addr) >= 0 != inA || first(both, addr) >= 0 != (inA && inB) || first(onlyA, addr) >= 0 != (inA && !inB) || layer != first(a, addr) {
				t.Fatalf("wrong at %v: union %v, both %v, only a %v, visible %v", addr, unionA, both, onlyA, visible)
			}
		}
	})
}
