package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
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
	var families []family
	for f := range numbers {
		families = append(families, f)
	}
	slices.SortFunc(families, func(a, b family) int {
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
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	var runs []string
	for start := 0; start < len(numbers); {
		end := start
		for end+1 < len(numbers) && numbers[end+1] == numbers[end]+1 {
			end++
		}
		run := fmt.Sprintf("%0*d", width, numbers[start])
		if end > start {
			run += fmt.Sprintf("-%0*d", width, numbers[end])
		}
		runs, start = append(runs, run), end+1
	}
	if len(numbers) == 1 {
		return runs[0]
	}
	return "[" + strings.Join(runs, ",") + "]"
}
