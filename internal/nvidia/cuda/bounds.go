package cuda

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/base/lazy"
	"gpudbg/internal/nvidia/sass"
)

// testsOfOneValue picks, from the tests that led to an assertion, those of the value that failed it.
// Each has that value first. There are none if it cannot be told from the others.
func testsOfOneValue(tests []sass.Comparison, expression string) (sass.Term, []sass.Comparison) {
	for i, c := range tests {
		// What is tested is what was loaded, or else what is no literal or comes first.
		if x, y := c.Terms[0], c.Terms[1]; !x.Loaded && (y.Loaded || x.Literal || x.Value.Known && !y.Value.Known) {
			tests[i] = c.Swapped()
		}
	}
	// A test against 0 or -1 is of a sign or a truth value, which the expression tells.
	tests = slices.DeleteFunc(tests, func(c sass.Comparison) bool {
		return !c.Terms[1].Value.Known || c.Terms[1].Literal && c.Terms[1].Value.Value <= 0
	})
	// Beside a test of what was loaded, the others are masks.
	if slices.ContainsFunc(tests, func(c sass.Comparison) bool { return c.Terms[0].Loaded }) {
		tests = slices.DeleteFunc(tests, func(c sass.Comparison) bool { return !c.Terms[0].Loaded })
	}
	if len(tests) == 0 {
		return sass.Term{}, nil
	}
	tested := tests[0].Terms[0]
	other := func(c sass.Comparison) bool {
		return c.Terms[0].Value != tested.Value || !tested.Value.Known && c.Terms[0].Loaded != tested.Loaded
	}
	if i := slices.IndexFunc(tests, func(c sass.Comparison) bool { return exceeds(c, expression) }); i >= 0 {
		tested = tests[i].Terms[0]
	} else if slices.ContainsFunc(tests, other) {
		return sass.Term{}, nil
	}
	return tested, slices.DeleteFunc(tests, other)
}

// limitOf returns the number that a test's first term is less than, or else is not.
func limitOf(c sass.Comparison) int64 {
	if c.Splits == sass.Greater && c.Terms[1].Literal {
		return c.Terms[1].Value.Value + 1 // Compilers turn "< 8" into "<= 7".
	}
	return c.Terms[1].Value.Value
}

var (
	quoted = lazy.Regexp(`"[^"]*"|->`)
	// lowerBound is any that asks for more than a sign, and alternative an "or" or a "not".
	lowerBound, alternative = lazy.Regexp(`>=?\s*[^\s=0-]|\b[1-9]\d*\s*<=?\s*[a-zA-Z_]`), lazy.Regexp(`\|\||![^=]`)
	upperBound              = lazy.Regexp(`[^<]<[^<=]`)
	ordering                = lazy.Regexp(`^[\s(]*([^<]*?)\s*<(=?)\s*([^<]*?)[\s)]*$`)
)

// boundsFromBelow reports whether code such as "lo <= v" or "lo < v && v < hi" asks for more than a sign.
// Its lower bound's test looks like that of an upper one.
func boundsFromBelow(code string) bool {
	var lesser, greater []string
	for clause := range strings.SplitSeq(code, "&&") {
		parts := ordering().FindStringSubmatch(clause)
		if parts == nil || parts[1] == "0" || strings.HasPrefix(parts[1], "-") {
			continue
		}
		if lesser, greater = append(lesser, parts[1]), append(greater, parts[3]); parts[2] == "=" {
			return true
		}
	}
	return lowerBound.MatchString(code) || slices.ContainsFunc(lesser, func(name string) bool { return slices.Contains(greater, name) })
}

// exceeds reports whether a test shows a value that is too large for an expression that only asks for a range.
func exceeds(c sass.Comparison, expression string) bool {
	code := quoted().ReplaceAllString(expression, " ")
	value, known := c.Terms[0].Value.Get()
	return known && (c.Splits == sass.Less || c.Splits == sass.Greater && c.Terms[1].Literal) && limitOf(c) >= 0 && value >= limitOf(c) &&
		upperBound.MatchString(code) && !boundsFromBelow(code) && !alternative.MatchString(code)
}

// wordTests is decisive if its words alone say why the assertion failed.
func wordTests(tested sass.Term, tests []sass.Comparison, expression string) (words string, decisive bool) {
	var bounds []string
	for _, c := range tests {
		if exceeds(c, expression) {
			words = fmt.Sprintf("%d is not below %d", tested.Value.Value, limitOf(c))
			if strings.Contains(expression, "index") {
				words = "index " + words
			}
			return words, true
		}
		bounds = append(bounds, strconv.FormatInt(limitOf(c), 10))
	}
	if len(bounds) == 0 {
		return "", false
	}
	slices.Sort(bounds)
	if words = "tested against " + strings.Join(slices.Compact(bounds), " and "); tested.Value.Known {
		words = fmt.Sprintf("%d, %s", tested.Value.Value, words)
	}
	return words, false
}
