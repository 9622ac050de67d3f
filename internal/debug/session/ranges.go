package session

import (
	"slices"
	"strconv"
	"strings"
)

// numberRange is the numbers from first to last.
type numberRange struct{ first, last uint64 }

// Ranges is a set of numbers, as in "3 7-9".
type Ranges []numberRange

// parseRange reads "7" or "3-9".
func parseRange(word string) (numberRange, bool) {
	from, to, isRange := strings.Cut(strings.TrimSuffix(word, ","), "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseUint(from, 10, 64)
	last, err2 := strconv.ParseUint(to, 10, 64)
	return numberRange{first, last}, err1 == nil && err2 == nil && first <= last
}

// CutRanges reads the numbers and ranges at the start of text.
func CutRanges(text string) (ranges Ranges, rest string) {
	for {
		word, after, _ := strings.Cut(text, " ")
		r, ok := parseRange(word)
		if !ok {
			return ranges, text
		}
		ranges, text = append(ranges, r), strings.TrimSpace(after)
	}
}

// Has reports whether n is in one of the ranges, or there are none.
func (rs Ranges) Has(n uint64) bool {
	return len(rs) == 0 || slices.ContainsFunc(rs, func(r numberRange) bool { return r.first <= n && n <= r.last })
}
