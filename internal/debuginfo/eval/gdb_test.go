package eval_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testwave"
)

// expressions makes C of the variables in plain.hip, and avoids what C leaves undefined, but for signed overflow.
// Truth values are cast, as gdb refuses arithmetic on two of them, and so is sizeof, which it takes for an int.
type expressions struct{ *rand.Rand }

func (g expressions) one(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g expressions) below(n, depth int) string {
	return fmt.Sprintf("(unsigned char)(%s) %% %d", g.whole(depth-1), n)
}

func (g expressions) whole(depth int) string {
	if depth <= 0 {
		return g.one("c", "uc", "s", "us", "i", "k", "u", "l", "ul", "(yes * 2)", "(int)colour", "record.id", "r->kind", "r->small", "(int)record.flag", "*p",
			"0", "1", "7", "0x80000000", "2147483648", "3u", "5l", "0xffffffffffffffff", "017", "'a'", "(long)sizeof(record)", "(long)sizeof(int (*)[3])", "(long)sizeof(short[2][5])",
			"((Base *)r)->id", "static_cast<Base *>(r)->id", "(p - &grid[0][0])", "*(unsigned *)&f", "{short}record.bytes")
	}
	a, b := g.whole(depth-1), g.whole(g.IntN(depth))
	switch g.IntN(14) {
	case 0, 1, 2:
		return a + g.one(" + ", " - ", " * ", " & ", " | ", " ^ ") + b
	case 3:
		return "(int)(" + a + g.one(" < ", " <= ", " == ", " != ", " > ", " >= ", " && ", " || ") + b + ")"
	case 4:
		return "(" + a + ")" + g.one(" / ", " % ") + "((" + b + ") & ~3 | 2)"
	case 5:
		return "((" + a + ")" + g.one(" << ", " >> ") + g.below(31, depth) + ")"
	case 6:
		return g.one("- ", "~", "(int)!", "+ ") + "(" + a + ")"
	case 7:
		return "(" + g.one("signed char", "unsigned char", "short", "unsigned short", "int", "unsigned int", "long", "unsigned long", "long long") + ")(" + a + ")"
	case 8:
		return "(" + g.whole(depth-1) + " ? " + a + " : " + b + ")"
	case 9:
		return g.one("grid["+g.below(3, depth)+"]["+g.below(4, depth)+"]", "*(p + "+g.below(5, depth)+")", "r->bytes["+g.below(4, depth)+"]")
	case 10:
		return "(*(int (*)[2])p)[" + g.below(2, depth) + "]"
	case 11:
		return "(int)(" + g.real(depth-1) + g.one(" < ", " >= ", " == ") + g.real(depth-1) + ")"
	case 12:
		return "(int)(" + g.real(0) + " * " + g.one("k", "c", "us", "f") + ")"
	}
	return "(" + a + ")"
}

func (g expressions) real(depth int) string {
	if depth <= 0 {
		return g.one("f", "d", "0.1", "2.5f", "1e3", "record.weights[2]", "r->weights[0]", "*record.weights")
	}
	a := g.real(depth - 1)
	return g.one("("+a+g.one(" + ", " - ", " * ")+g.real(depth-1)+")", a+" / "+g.real(0), "(float)("+a+")", "- "+a, "(double)("+g.whole(depth-1)+")", a+" * (short)("+g.whole(depth-1)+")")
}

// The values and types of plain C are those that gdb gives on a host build of the same source.
func TestValuesAreGDBs(t *testing.T) {
	count := 1000
	if os.Getenv("GPUDBG_LONG") != "" {
		count = 10000
	}
	dir, g := t.TempDir(), expressions{rand.New(rand.NewPCG(1, 2))}
	if output, err := exec.Command(testenv.Tool(t, "g++"), "-x", "c++", "-g", "-w", "-o", dir+"/plain", "testdata/plain.hip").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	var asked []string
	script := "run\n"
	for i := range count {
		text := g.whole(1 + i%4)
		// The last two show the type, which gdb's sizeof gets wrong. It also negates 0.0 to 0.0.
		line := `printf "=%%lu %%ld %%ld\n", (unsigned long)(%[1]s), (long)((%[1]s) * 0 - 1), (long)((%[1]s) * 0 + 0x7fffffff + 1)`
		if i%5 == 0 {
			text, line = g.real(1+i%3), `printf "=%%.17g %%.17g\n", (double)(%[1]s) + 0.0, (double)((%[1]s) * 0 + 0.1f + 1)`
		}
		asked = append(asked, fmt.Sprintf(line, text))
	}
	if err := os.WriteFile(dir+"/script", []byte(script+strings.Join(asked, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	output, err := exec.Command(testenv.Tool(t, "gdb"), "-nx", "-batch", "-x", dir+"/script", dir+"/plain").CombinedOutput()
	answers := regexp.MustCompile(`(?m)^=.*\n`).FindAllString(string(output), -1)
	if len(answers) != count {
		t.Fatalf("gdb gave %d answers of %d (%v), and ended with %s", len(answers), count, err, output[max(len(output)-400, 0):])
	}
	run := testwave.Start(t, testwave.Compile(t, "testdata/plain.hip", "gfx942", "-O0", "-g", "-w"), "gfx942", "plain").Finish()
	scope := eval.Scope{Table: symbols.New(run.Snapshot, symbols.Options{}), Wave: run.Wave, Lane: 3}
	for i, line := range asked {
		if got, err := scope.Printf(strings.TrimPrefix(line, "printf ")); got != answers[i] || err != nil {
			t.Errorf("%s gives %q (%v), and in gdb %q", line, got, err, answers[i])
		}
	}
}
