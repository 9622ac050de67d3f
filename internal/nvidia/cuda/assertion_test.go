package cuda

import (
	"testing"

	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

func TestAssertionsTextAmongArguments(t *testing.T) {
	const pointer, message = "\x00\xf6\xe3\x31\x44\x7f\x41\x41", "probability tensor contains `nan`"
	for arguments, want := range map[string]string{
		pointer + message + "\x00\xff\x01":            message,
		pointer + "short\x00":                         "",
		pointer + message + "\x00" + message + "\x00": "",
	} {
		if got := only(textsAmong([]byte(arguments))); got != want {
			t.Errorf("%q gives %q", arguments, got)
		}
	}
}

func TestLowerBoundIsNotTakenForTheUpper(t *testing.T) {
	const unsure, sure = "2500, tested against 1000", "2500 is not below 1000"
	for expression, want := range map[string]string{
		"lo <= v && v < hi":          unsure,
		"(LOW < v) && (v < HIGH)":    unsure,
		"v < p->hi && p->lo <= v":    unsure,
		"v >= lo && v < hi":          unsure,
		"0 <= v && v < n":            sure,
		"-size[i] <= v && v < n":     sure,
		"x < width && y < p->height": sure,
	} {
		test := sass.Comparison{Terms: [2]sass.Term{{Value: wave.Known[int64](2500), Loaded: true}, {Value: wave.Known[int64](1000)}}, Splits: sass.Less}
		if got, _ := wordTests(test.Terms[0], []sass.Comparison{test}, expression); got != want {
			t.Errorf("%s: %q", expression, got)
		}
	}
}
