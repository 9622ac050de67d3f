// Package terminal makes text fit for people: safe to print, coloured where that
// is wanted, with sizes and counts in words. It knows nothing of GPUs.
package terminal

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clean makes one line of untrusted text safe to print. Control characters,
// invalid bytes and marks that reorder text are shown as Go escapes.
func Clean(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, isUnsafe) {
		return s
	}
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if isUnsafe(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// CleanLines is Clean for text whose line breaks and tabs should stay.
func CleanLines(s string) string {
	var out strings.Builder
	for {
		i := strings.IndexAny(s, "\n\t")
		if i < 0 {
			return out.String() + Clean(s)
		}
		out.WriteString(Clean(s[:i]))
		out.WriteByte(s[i])
		s = s[i+1:]
	}
}

func isUnsafe(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Size writes a number of bytes as "512 bytes" or "1.5 GiB".
func Size[N ~int | ~int64 | ~uint32 | ~uint64](bytes N) string {
	if bytes < 1024 {
		return Count(int(bytes), "byte")
	}
	value, unit := float64(bytes)/1024, 0
	for ; value >= 1023.95; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}

// Number writes n with commas between thousands.
func Number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Count writes "1 wave" or "77,824 waves".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ch"), strings.HasSuffix(noun, "ss"):
		noun += "es"
	default:
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Ranges writes a set of numbers as "0-3, 7, 9".
func Ranges(numbers []int) string { return strings.Join(Runs(numbers, 0), ", ") }

// Runs writes each run of consecutive numbers in a set, padded with zeros to width digits.
func Runs(numbers []int, width int) (runs []string) {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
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
	return runs
}
