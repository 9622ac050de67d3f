package terminal

import (
	"strings"
	"testing"
)

func TestLayoutCountsCells(t *testing.T) {
	for want, got := range map[string][]string{
		"use|--precise-memory|now": Wrap("use --precise-memory now", 17, ""),
		"漢字 漢|  漢字":                Wrap("漢字 漢 漢字", 8, "  "),
		"abcd|efg":                 Wrap("abcdefg", 4, ""),
		"漢…":                       {Clip("漢字漢", 4)},
		`漢字  a|b     \a|the rest`:  Table([][]string{{"漢字", "", "a"}, {"b", "", "\a"}, {"the rest"}}),
	} {
		if strings.Join(got, "|") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
