package eval_test

import (
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/eval"
)

// The texts are what C's printf gives for values of the conversions' types.
func TestPrintf(t *testing.T) {
	for arguments, want := range map[string]string{
		`"a, \"b\"\t100%%\101\x42\n"`:                      "a, \"b\"\t100%AB\n",
		`"%d %i %u %lu", -1, 7, -1, -1`:                    "-1 7 4294967295 18446744073709551615",
		`"%d %ld %hd %hhu", 1L<<32, 1L<<32, 65535, 257`:    "0 4294967296 -1 1",
		`"%lld %zu", -9223372036854775807 - 1, 5`:          "-9223372036854775808 5",
		`"[%5d][%-5d][%05d][%+d][% d]", 42, 42, -42, 1, 1`: "[   42][42   ][-0042][+1][ 1]",
		`"[%06.3d][%.0d][%+u]", 5, 0, 5`:                   "[   005][][5]",
		`"%#x %#x %#010X %#o %#o", 0, 255, 255, 8, 0`:      "0 0xff 0X000000FF 010 0",
		`"%f %.2f %e %08.2f", 1, 2.5f, 1234.5, -1.5`:       "1.000000 2.50 1.234500e+03 -0001.50",
		`"%g %g %G %#g", 100000.0, 1234567.0, 1e-5, 1.5`:   "100000 1.23457e+06 1E-05 1.50000",
		`"%05f %F %d", -1.0/0, 1.0/0, -2.9`:                " -inf INF -2",
		`"%c%c %p %p", 'a', 98, 4096, local#16`:            "ab 0x1000 local#0x10",
		`"[%s][%4s][%-4.1s]", "a,%d", "b", "cd"`:           "[a,%d][   b][c   ]",
	} {
		if got, err := (eval.Scope{}).Printf(arguments); got != want || err != nil {
			t.Errorf("printf %s gives %q, %v; want %q", arguments, got, err, want)
		}
	}
}

func TestPrintfMistakes(t *testing.T) {
	for arguments, want := range map[string]string{
		`1`: "double quotes", `"a`: "syntax error", `"%d" 1`: "syntax error", `"%d" + 1`: "comma", `"%d",`: "incomplete",
		`"%d %d", 1`: "takes 2 values, not 1", `"a", 1`: "takes 0 values, not 1", `"\q"`: `\q is no escape`, `"\777"`: "does not fit",
		`"%n", 1`: `"%n" is not`, `"%*d", 1, 1`: `"%*" is not`, `"%99999d", 1`: "is not a conversion", `"50%"`: `"%" is not`,
		`"%s", 1.5`: "not a string", `"%s", 16`: "0x10", `"%d", "a"`: "not a number", `"%d", 1.0/0`: "no whole number", `"%d", i`: "no wave",
	} {
		if _, err := (eval.Scope{}).Printf(arguments); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("printf %s fails with %v; want %q", arguments, err, want)
		}
	}
}
