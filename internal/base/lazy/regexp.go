// Package lazy compiles patterns and computes values on first use, so that they cost other commands no start-up time.
package lazy

import (
	"regexp"
	"sync"
)

// Pattern returns its compiled form.
type Pattern func() *regexp.Regexp

// Regexp is [regexp.MustCompile], put off.
func Regexp(expression string) Pattern {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// MatchString is that of the compiled form.
func (p Pattern) MatchString(text string) bool { return p().MatchString(text) }

// FindStringSubmatch is that of the compiled form.
func (p Pattern) FindStringSubmatch(text string) []string { return p().FindStringSubmatch(text) }
