package testenv

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Expectation is a corpus case's expect.json.
type Expectation struct {
	Want, Launch, Ends string
	Must               []string
	MustNot            []string `json:"must_not"`
}

// Expected reads a case's expectation.
func Expected(t testing.TB, caseDir string) (e Expectation) {
	t.Helper()
	if err := json.Unmarshal(ReadFile(t, filepath.Join(caseDir, "expect.json")), &e); err != nil {
		t.Fatal(err)
	}
	return e
}

// Check holds a command's text against the patterns, which take the headline to be one line.
func (e Expectation) Check(t testing.TB, text string) {
	t.Helper()
	headline, rest, _ := strings.Cut(text, "\nConfidence")
	unwrapped := text
	if rest != "" {
		unwrapped = strings.ReplaceAll(headline, "\n", " ") + "\nConfidence" + rest
	}
	for wanted, patterns := range map[bool][]string{true: e.Must, false: e.MustNot} {
		for _, pattern := range patterns {
			if regexp.MustCompile("(?i)"+pattern).MatchString(unwrapped) != wanted {
				t.Errorf("a match for %s: %v, want %v. The truth is: %s\n%s", pattern, !wanted, wanted, e.Want, text)
			}
		}
	}
}
