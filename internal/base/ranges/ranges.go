// Package ranges is arithmetic on lists of address ranges.
package ranges

import (
	"cmp"
	"container/heap"
	"slices"

	"gpudbg/wave"
)

// Union sorts ranges in place, and joins those that overlap or touch.
func Union(list []wave.Range) []wave.Range {
	slices.SortFunc(list, func(a, b wave.Range) int { return cmp.Compare(a.Start, b.Start) })
	joined := list[:0]
	for _, r := range list {
		switch last := len(joined) - 1; {
		case r.Size() == 0:
		case last >= 0 && r.Start <= joined[last].End:
			joined[last].End = max(joined[last].End, r.End)
		default:
			joined = append(joined, r)
		}
	}
	return joined
}

// Intersect returns what two sorted lists without overlaps share, cut at the ends of the ranges of both.
func Intersect(a, b []wave.Range) []wave.Range {
	var shared []wave.Range
	for len(a) > 0 && len(b) > 0 {
		if both := a[0].Intersect(b[0]); both.Size() > 0 {
			shared = append(shared, both)
		}
		if a[0].End < b[0].End {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return shared
}

// Subtract returns the parts of a that are not in b. Both are sorted and without overlaps.
func Subtract(a, b []wave.Range) []wave.Range {
	outside, next := make([]wave.Range, 0, len(b)+1), wave.Address(0)
	for _, r := range b {
		outside, next = append(outside, wave.Range{Start: next, End: r.Start}), r.End
	}
	return Intersect(a, append(outside, wave.Range{Start: next, End: ^wave.Address(0)}))
}

// Size returns the sum of the ranges' sizes.
func Size(list []wave.Range) (total uint64) {
	for _, r := range list {
		total += r.Size()
	}
	return total
}

// Visible is the part of a layer that no earlier layer covers.
type Visible struct {
	wave.Range
	Layer int
}

// Overlay resolves overlaps in favour of the earliest layer. The result is sorted.
func Overlay(layers []wave.Range) []Visible {
	order := make([]int, len(layers))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(layers[a].Start, layers[b].Start) })

	visible := make([]Visible, 0, len(layers))
	var open earliestFirst
	for at := wave.Address(0); len(order) > 0 || len(open) > 0; {
		if len(open) == 0 {
			at = layers[order[0]].Start
		}
		for ; len(order) > 0 && layers[order[0]].Start <= at; order = order[1:] {
			heap.Push(&open, order[0])
		}
		top := open[0]
		end := layers[top].End
		if end <= at {
			heap.Pop(&open)
			continue
		}
		if len(order) > 0 {
			end = min(end, layers[order[0]].Start)
		}
		if last := len(visible) - 1; last >= 0 && visible[last].Layer == top {
			visible[last].End = end
		} else {
			visible = append(visible, Visible{wave.Range{Start: at, End: end}, top})
		}
		at = end
	}
	return visible
}

type earliestFirst []int

func (h earliestFirst) Len() int           { return len(h) }
func (h earliestFirst) Less(i, j int) bool { return h[i] < h[j] }
func (h earliestFirst) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *earliestFirst) Push(layer any)    { *h = append(*h, layer.(int)) }

func (h *earliestFirst) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
