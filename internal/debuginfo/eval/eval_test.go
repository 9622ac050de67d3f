package eval_test

import (
	"fmt"
	"strings"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/dev/testwave"
	"gpudbg/wave"
)

// expect checks an expression, which may start with "/format ". A wanted error need only be part of the message.
func expect(t *testing.T, scope eval.Scope, expression, want string) {
	t.Helper()
	format := ""
	if strings.HasPrefix(expression, "/") {
		format, expression, _ = strings.Cut(expression[1:], " ")
	}
	v, err := scope.Evaluate(expression)
	if part, ok := strings.CutPrefix(want, "error: "); ok {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%s = %s, %v; want an error with %q", expression, v.Text(eval.Natural), err, part)
		}
	} else if got := v.Text(eval.Format(format)); err != nil || got != want {
		t.Errorf("%s = %s, %v; want %s", expression, got, err, want)
	}
}

func expectAll(t *testing.T, scope eval.Scope, table string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		expression, want, _ := strings.Cut(line, "=>")
		expect(t, scope, strings.TrimSpace(expression), strings.TrimSpace(want))
	}
}

func TestConstants(t *testing.T) {
	expectAll(t, eval.Scope{}, `
		1 + 2 * 3 - -4 => 11
		-7 / 2 => -3
		-7 % 2 => -1
		-1 < 1u => false
		-1 < 1l => true
		2147483647 + 1 => -2147483648
		0xffffffff + 1 => 0
		4294967295 + 1 => 4294967296
		0x1e+1 => 31
		1 << 40 | 010 => 1099511627784
		-8 >> 1 => -4
		1 / 4.0 + 1e-2f * 0 => 0.25
		(unsigned char)300 => 44
		(int)-2.7 => -2
		(bf16)3.14159 => 3.1406
		0 && 1/0 || !0 ? 'a' : 0 => 97 'a'
		sizeof(long long[3]) + sizeof 1.0f => 28
		(float *)16 + 2 => 0x18
		(short *)local#0x10 + 1 => local#0x12
		/x -1 => 0xffffffff
		/t 5 => 101
		/f32 0x3fc00000 => 1.5
		/f16 0xc0003c00 => {1, -2}
		/bf16 0x7fc03f80 => {1, nan}
		sizeof(float (*)[4]) + sizeof(char *[3]) + sizeof(short[2][3]) => 44
		(float (*)[4])16 + 1 => 0x20
		static_cast<int>(2.5) + float(1) / 2 => 2.5
		reinterpret_cast<const float *>(8) + 1 => 0xc
		isnan(0.0 / 0) && isinf(-1.0f / 0) && !isfinite(1 / 0.0) && !std::isnan(1.0) => true
		(1, 2) => 2
		$_isvoid($nothing) => true
		isnan(1) => error: floating-point
		dynamic_cast<int *>(0) => error: use static_cast
		1 + (a = 1) => error: write ==
		1 / 0 => error: division by zero
		1 + => error: incomplete
		09 => error: not a number
		99999999999999999999 => error: 64 bits
		a = 1 => error: write ==
		f(1) => error: cannot be called
		nowhere#1 => error: no address space
		$v0 => error: no wave
		*(int *)8 => error: not in this dump`)
}

// trapped runs values.hip to its trap, and returns lane 5's two frames.
func trapped(t testing.TB, arch wave.Arch, flags ...string) (run *testwave.Run, method, kernel eval.Scope) {
	object := testwave.Compile(t, "testdata/values.hip", arch, append(flags, "-O0", "-w")...)
	run = testwave.Start(t, object, arch, "values", 7, 0, 0, 0, 9).Finish()
	table := symbols.New(run.Snapshot, symbols.Options{})
	frames := unwind.Stack(table, run.Wave, 5).Frames
	if len(frames) != 2 {
		t.Fatalf("the stack is %v", frames)
	}
	return run, eval.Scope{Table: table, Wave: run.Wave, Lane: 5}, eval.Scope{Table: table, Wave: run.Wave, Lane: 5, Frame: &frames[1]}
}

func TestVariables(t *testing.T) {
	for arch, debug := range map[wave.Arch]string{"gfx942": "-g", "gfx90a": "-gdwarf-4", "gfx1030": "-g", "gfx1201": "-g"} {
		t.Run(string(arch), func(t *testing.T) {
			_, method, kernel := trapped(t, arch, debug)
			expectAll(t, kernel, `
				box => {<geo::Base> = {id = 5}, at = {0.5, -5}, side = left, small = -2, flag = 33, {f = 1, bits = 1065353216}}
				(&box)->id + box.small * box.flag => -61
				box.side == geo::Side::left => true
				((geo::Base *)&box)->id => 5
				(*(geo::Box<float, 2> *)&box).at[0] => 0.5
				grid => {{0, 1, 2}, {3, 4, 5}}
				&grid[1][2] - grid[0] => 5
				sizeof(grid) => 12
				(half) * 2 => 3
				quad.z => 3
				word => "h\x1b"
				id => 2
				counter => 41
				shape => {rows = {7, 9}, data = 0x0}
				out[threadIdx.x] => 81
				*shared => 30
				shared == &tile[3] => true
				&tile[2] => local#0x8
				*(int *)local#8@2 => {20, 30}
				out[64]@100 => {0 <repeats 100 times>}
				*shape.data => error: memory at 0x0
				*(short (*)[3])&grid[1] => {3, 4, 5}
				{short[2]}&grid[1][1] => {4, 5}
				{int}local#8 => 20
				static_cast<geo::Base>(box) => {id = 5}
				static_cast<geo::Box<float, 2> *>((geo::Base *)&box)->flag => 33
				reinterpret_cast<unsigned &>(box.f) => 1065353216
				isnan(box.at) => false
				box.nothing => error: no member
				nothing => error: no symbol
				$exec => error: only in the innermost frame`)
			expectAll(t, method, `
				limit => 100
				at[1] < limit => true
				this->flag => 33
				arg2.rows[1] => 9
				$lane => 5`)
			if got := listing(kernel.Args()); got != "out = "+testwave.Buffer.String()+"; shape = {rows = {7, 9}, data = 0x0}" {
				t.Errorf("arguments: %s", got)
			}
			if got := listing(kernel.Locals()); !strings.HasPrefix(got, "id = 2; tile = {0, 10, ") || !strings.HasSuffix(got, "; id = 1") {
				t.Errorf("locals: %s", got)
			}
		})
	}
}

func TestRegistersAndAssignment(t *testing.T) {
	run, method, kernel := trapped(t, "gfx942", "-g")
	run.State.Set64(isa.S0+50, 0, 0x1_0000_0002, 0)
	run.State.Set(isa.V0+100, 5, 0x3c00, 0)
	run.State.Set(isa.V0+100, 6, 77, 0)
	expectAll(t, method, `
		/x $s[50:51] => 0x100000002
		($s51 << 32 | $s50) == $s[50:51] => true
		/f16 $v100 => {1, 0}
		$V100[6] => 77
		/x $exec_hi => 0xffffffff
		$v100[64] => error: no lane 64
		$v999 => error: no register
		&$v100 => error: in register v100`)

	for statement, want := range map[string]string{
		"$v100 = 1.0":    "[{{ 0x0 v100 0 5} [0 0 128 63]}]",
		"$s[50:51] += 1": "[{{ 0x0 s50 0 5} [3 0 0 0]} {{ 0x0 s51 0 5} [1 0 0 0]}]",
		"$exec_hi = 1":   "[{{ 0x0 exec 4 5} [1 0 0 0]}]",
		"arg1[1] = -1":   "[{{global 0x7f0000200004  0 5} [255 255 255 255]}]",
		"arg1 = 0":       "would not reach the wave",
		"1 = 2":          "not stored",
	} {
		_, writes, err := method.Execute(statement)
		if got := fmt.Sprint(writes, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", statement, got, want)
		}
	}
	for _, statement := range []string{"box.flag = 62", "box.at[0] *= 3", "box.id++, grid[0][0] = grid[0][1] = 9", "shared = &tile[4]", "half = 0.25"} {
		_, writes, err := kernel.Execute(statement)
		if err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
		for _, w := range writes {
			run.Store(w.Space, w.Lane, w.Address, w.Bytes)
		}
	}
	expectAll(t, kernel, "box.flag => 62\nbox.small => -2\nbox.at => {1.5, -5}\n*shared => 40\nhalf => 0.25\nbox.id => 6\ngrid[0] => {9, 9, 2}")
	kernel.Lane = 6
	expectAll(t, kernel, "box.flag => 33\nbox.id => 6")
}

func TestLineTablesOnly(t *testing.T) {
	_, method, kernel := trapped(t, "gfx942", "-gline-tables-only")
	if got := listing(method.Locals()); !strings.Contains(got, "compile with -g") {
		t.Errorf("locals: %s", got)
	}
	if got := listing(kernel.Args()); got != "arg1 = "+testwave.Buffer.String()+"; arg2 = {0x900000007, 0x0}" {
		t.Errorf("arguments: %s", got)
	}
}

func FuzzEvaluate(f *testing.F) {
	for _, seed := range []string{"*(int *)local#8@2", "box.at[1] += $v3[2] ? 1.5f : 'a'", "(geo::Box<float, 2>[2])$s[0:7]", "sizeof(&grid) << -id"} {
		f.Add(seed)
	}
	_, _, kernel := trapped(f, "gfx942", "-g")
	f.Fuzz(func(t *testing.T, expression string) {
		v, err := kernel.Evaluate(expression)
		if err == nil && strings.ContainsAny(v.Text(eval.Natural)+v.Text(eval.F16), "\x1b\n") {
			t.Errorf("%q gives a control character", expression)
		}
		_, _, _ = kernel.Execute(expression)
	})
}
