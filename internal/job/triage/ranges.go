package triage

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/base/terminal"
)

// nameRanges writes a set of names as Slurm does: "login, node[01-04,07]". PCI addresses stay whole.
func nameRanges(names []string) string {
	type family struct {
		prefix, suffix string
		width          int
	}
	numbers := map[family][]int{}
	for _, name := range names {
		short, _, _ := strings.Cut(name, ".")
		prefix := strings.TrimRight(short, "0123456789")
		n, err := strconv.Atoi(short[len(prefix):])
		key := family{prefix, name[len(short):], len(short) - len(prefix)}
		if err != nil || prefix == "" || isPCI(Text(name)) {
			key = family{prefix: name}
		}
		numbers[key] = append(numbers[key], n)
	}
	// Numbers without leading zeros are one family whatever their width: n9, n10.
	padded := func(f family) bool { return len(strconv.Itoa(slices.Min(numbers[f]))) < f.width }
	families := slices.SortedFunc(maps.Keys(numbers), func(a, b family) int {
		return cmp.Or(cmp.Compare(a.prefix, b.prefix), cmp.Compare(a.suffix, b.suffix), cmp.Compare(a.width, b.width))
	})
	var parts []string
	for i := 0; i < len(families); {
		f, all := families[i], numbers[families[i]]
		for i++; i < len(families) && f.width > 0 && families[i].prefix == f.prefix && families[i].suffix == f.suffix && !padded(families[i]); i++ {
			all = append(all, numbers[families[i]]...)
		}
		parts = append(parts, f.prefix+bracketed(all, f.width)+f.suffix)
	}
	return strings.Join(parts, ", ")
}

func bracketed(numbers []int, width int) string {
	if width == 0 {
		return ""
	}
	runs := strings.Join(terminal.Runs(numbers, width), ",")
	if slices.Min(numbers) == slices.Max(numbers) {
		return runs
	}
	return "[" + runs + "]"
}
