package shell

import (
	"strings"
	"testing"

	"gpudbg/internal/dev/shelltest"
)

func TestDisplay(t *testing.T) {
	s := open(shelltest.Shape{Waves: 1})
	for _, c := range [][2]string{
		{"display/x $v0 + 16", "1: /x $v0 + 16 = 0x10"},
		{"disp 6 / $lane", "2: 6 / $lane = <division by zero>"},
		{"x/db 0x1020", "0x1020: 32"},
		{"display/2xb 0x1000 + $lane", "3: x/2xb 0x1000 + $lane\n0x1000: 0x00 0x01"},
		{"x", "0x1021: 33"},
		{"lane apply 2 -q display", "1: /x $v0 + 16 = 0x12\n2: 6 / $lane = 3\n3: x/2xb 0x1000 + $lane\n0x1002: 0x02 0x03"},
		{"undisplay 1 9", `there is no display "9": "info display" lists them`},
		{"undisplay 2 3", ""},
		{"display 7", "4: 7 = 7"},
		{"info display", "Num Expression\n1 /x $v0 + 16\n4 7"},
		{"undisplay", ""},
		{"print 1", "$1 = 1"},
	} {
		if got := say(s, c[0]); got != c[1] {
			t.Errorf("%s:\n%s\nwant:\n%s", c[0], got, c[1])
		}
	}
	for line, want := range map[string]string{
		"display nothing": "no symbol", "display 1 +": "incomplete", "display/q 1": "no format", "display $v0 = 1": "assignment", "display/x": "usage",
	} {
		if got := say(s, line); !strings.Contains(got, want) || len(s.displays) > 0 {
			t.Errorf("%s: %s, leaving %v; want %s", line, got, s.displays, want)
		}
	}
}
