package eval_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testwave"
	"gpudbg/wave"
)

// generated is a seeded kernel whose variables each have one value in a lane, or one for each turn of a loop.
type generated struct {
	source strings.Builder
	random *rand.Rand
	// values has what each variable may hold, and current what those in scope do.
	values  map[string][]uint32
	current map[string]uint32
}

const generatedLane = 13

// statement returns the text of a variable's definition, and a function that carries it out.
func (g *generated) statement(name string, scope []string) func() {
	pick := func() string { return scope[len(scope)-1-g.random.IntN(min(len(scope), 8))] }
	a, b, k := pick(), pick(), g.random.Uint32N(29)+2
	forms := []struct {
		text  string
		value func(a, b uint32) uint32
	}{
		{"%[1]s * %[2]s + %[3]d", func(a, b uint32) uint32 { return a*b + k }},
		{"(%[1]s >> %[3]d) ^ %[2]s", func(a, b uint32) uint32 { return a>>k ^ b }},
		{"%[1]s + %[3]d", func(a, _ uint32) uint32 { return a + k }},
		{"(int)%[1]s >> %[3]d", func(a, _ uint32) uint32 { return uint32(int32(a) >> k) }},
		{"%[1]s - %[2]s * %[3]d", func(a, b uint32) uint32 { return a - b*k }},
		{"%[1]s < %[2]s ? %[1]s + %[3]d : %[2]s", func(a, b uint32) uint32 { return map[bool]uint32{true: a + k, false: b}[a < b] }},
		{"data[(%[1]s + %[3]d) & 255]", func(a, _ uint32) uint32 { return tableEntry((a + k) & 255) }},
		{"data[(%[1]s ^ %[2]s) & 255] + %[3]d", func(a, b uint32) uint32 { return tableEntry((a^b)&255) + k }},
	}
	form := forms[g.random.IntN(len(forms))]
	fmt.Fprintf(&g.source, "  unsigned %s = %s;\n", name, fmt.Sprintf(form.text, a, b, k))
	if g.random.IntN(3) == 0 {
		fmt.Fprintf(&g.source, "  data[%d + lane] = %s;\n", 256+64*g.random.IntN(50), name)
	}
	return func() { g.set(name, form.value(g.current[a], g.current[b])) }
}

func (g *generated) set(name string, value uint32) {
	g.current[name], g.values[name] = value, append(g.values[name], value)
}

func tableEntry(i uint32) uint32 { return i*2654435761 + 12345 }

func generate(seed uint64) *generated {
	g := &generated{random: rand.New(rand.NewPCG(seed, 0)), values: map[string][]uint32{}, current: map[string]uint32{}}
	g.source.WriteString("extern \"C\" __attribute__((global)) void generated(unsigned *data, unsigned n) {\n  unsigned lane = __builtin_amdgcn_workitem_id_x();\n")
	g.set("lane", generatedLane)
	g.set("n", 3)
	scope := []string{"n", "lane"}
	block := func(prefix string, count int) (steps []func()) {
		for i := range count {
			name := fmt.Sprint(prefix, i)
			steps, scope = append(steps, g.statement(name, scope)), append(scope, name)
		}
		return steps
	}
	run := func(steps []func()) {
		for _, step := range steps {
			step()
		}
	}
	run(block("a", 10))
	outer := len(scope)
	g.source.WriteString([]string{"  if (lane & 1)\n", ""}[seed%2] + "  for (unsigned i = 0; i < n; i++) {\n")
	scope = append(scope, "i")
	body := block("b", 6)
	g.source.WriteString("  data[4000 + 64 * i + lane] = b5 + b3;\n  }\n")
	for i := range uint32(3) {
		g.set("i", i)
		run(body)
	}
	g.set("i", 3)
	scope = scope[:outer]
	run(block("c", 10))
	g.source.WriteString("  data[8000 + lane] = c9 ^ c8 ^ c6 ^ a7 ^ a2;\n}\n")
	return g
}

func TestGeneratedVariablesAreRightOrAbsent(t *testing.T) {
	seeds := uint64(6)
	if os.Getenv("GPUDBG_LONG") != "" {
		seeds = 120
	}
	shown := 0
	for seed := range seeds {
		g, source := generate(seed), filepath.Join(t.TempDir(), "generated.hip")
		if err := os.WriteFile(source, []byte(g.source.String()), 0o600); err != nil {
			t.Fatal(err)
		}
		arch, level := []wave.Arch{"gfx942", "gfx1030", "gfx90a"}[seed%3], []string{"-O3", "-O1", "-O2", "-O3", "-Os"}[seed%5]
		object := testwave.Compile(t, source, arch, level, "-g", "-w")
		run := testwave.Start(t, object, arch, "generated", 3)
		for i := range uint32(256) {
			run.Store(wave.Global, 0, testwave.Buffer+wave.Address(4*i), binary.LittleEndian.AppendUint32(nil, tableEntry(i)))
		}
		table, wrong := symbols.New(run.Snapshot, symbols.Options{}), map[string]bool{}
		for running := true; running; running = run.Step() {
			locals, _ := eval.Scope{Table: table, Wave: run.Wave, Lane: generatedLane}.Locals()
			for _, v := range locals {
				if v.Err != nil {
					continue
				}
				got, _ := v.Value.Scalar()
				if shown++; !slices.Contains(g.values[v.Name], uint32(got.Bits)) && !wrong[v.Name] {
					wrong[v.Name] = true
					t.Errorf("seed %d, %s %s: at %v, %s is %v, and none of %v", seed, arch, level, run.Wave.PC-testwave.LoadAddress, v.Name, got, g.values[v.Name])
				}
			}
		}
	}
	if t.Logf("%d values were shown", shown); shown < 100*int(seeds) {
		t.Error("too few")
	}
}
