//go:build linux

package app

import (
	"cmp"
	"fmt"
	"slices"

	"gpudbg/fixtures/kernels"
	"gpudbg/internal/sim/codeobject"
	"gpudbg/wave"
)

// Sample is a built-in program.
type Sample struct {
	Name, Summary string
	// source names the file in fixtures/kernels.
	source string
	run    func(*sampleRun)
}

// Samples lists the built-in programs, the healthy ones first.
var Samples = []Sample{
	{"saxpy", "a call and a few variables, to step through", "saxpy", saxpy},
	{"reduce", "a sum with LDS, barriers and atomics", "reduce", reduce},
	{"digits", "nested calls, with a struct in scratch", "digits", func(r *sampleRun) { digits(r, 10) }},
	{"long", "a loop of --rounds that needs every register, LDS and scratch word", "mix", mix},
	{"debugtrap", "calls llvm.debugtrap in each of --rounds", "checkpoint", checkpoint},
	{"oob-store", "three lanes store out of bounds, on the second launch", "embedding", storeOutOfBounds},
	{"use-after-free", "every lane reads a buffer that was freed", "embedding", useAfterFree},
	{"null-read", "one lane follows a null pointer", "chase", func(r *sampleRun) { chase(r, 0) }},
	{"wild-pointer", "one lane follows a pointer outside the address space", "chase", func(r *sampleRun) { chase(r, 0x3ff0000000000040) }},
	{"assert", "one lane fails a device assert", "labels", failAssert},
	{"trap", "one lane calls __builtin_trap, two calls deep", "digits", func(r *sampleRun) { digits(r, 1) }},
	{"illegal", "one wave meets an illegal instruction", "illegal", illegal},
	{"bad-packet", "a launch asks for more LDS than there is", "reduce", badPacket},
	{"hang", "one wave spins on a flag, and the others wait at a barrier", "handoff", hang},
}

// SampleOptions adjusts a sample.
type SampleOptions struct {
	// Optimization is 0 or 2.
	Optimization int
	// Rounds is the length of a sample's loop; 0 picks its own.
	Rounds int
}

type sampleRun struct {
	*program
	kernel kernel
	rounds int
}

// Run runs the sample. A healthy one fails if its results are wrong.
func (s Sample) Run(options Options, adjust SampleOptions) error {
	return run(options, func(p *program) {
		file, err := kernels.CodeObject(s.source, string(p.agent.Arch()), adjust.Optimization)
		var object *codeobject.Object
		if err == nil {
			object, err = codeobject.Parse(file)
		}
		if p.check(err); err == nil {
			only := &object.Kernels[0]
			s.run(&sampleRun{p, kernel{only, p.load(object, "") + only.Descriptor}, max(adjust.Rounds, 0)})
		}
	})
}

func series[T any](n int, value func(i int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

// buffer puts values in device memory, and prints where.
func buffer[T any](r *sampleRun, name string, values []T) wave.Address {
	data := encode(values)
	addr := r.store(data, onDevice)
	r.print(fmt.Sprintf("%s: %d bytes at %s", name, len(data), addr))
	return addr
}

func expect[T comparable](r *sampleRun, name string, addr wave.Address, want []T) {
	got := load[T](r.program, addr, len(want))
	for i := range want {
		if got[i] != want[i] {
			r.check(fmt.Errorf("wrong result: %s[%d] is %v and should be %v", name, i, got[i], want[i]))
			return
		}
	}
	r.print(fmt.Sprintf("results are right: %s starts with %v", name, got[:min(len(got), 4)]))
}

func line(grid, workgroup uint32) Shape {
	return Shape{Grid: wave.Dim3{grid, 1, 1}, Workgroup: wave.Dim3{workgroup, 1, 1}}
}

func saxpy(r *sampleRun) {
	const n, a = 200, 2
	x := buffer(r, "x", series(n, func(i int) float32 { return float32(i) }))
	y := buffer(r, "y", slices.Repeat([]float32{1}, n))
	r.launch(r.kernel, line(256, 128), encode(y), encode(x), encode(float32(a)), encode(int32(n)))
	expect(r, "y", y, series(n, func(i int) float32 { return a*float32(i) + 1 }))
}

func reduce(r *sampleRun) {
	const n = 1000
	values := buffer(r, "values", series(n, func(i int) int32 { return int32(i + 1) }))
	total := buffer(r, "total", []int32{0})
	r.launch(r.kernel, line(1024, 256), encode(total), encode(values), encode(int32(n)))
	expect(r, "total", total, []int32{n * (n + 1) / 2})
}

func badPacket(r *sampleRun) {
	shape := line(256, 256)
	shape.DynamicLDS = r.family.MostLDS
	r.launch(r.kernel, shape, nil, nil, nil)
}

// digits reverses numbers in base 10, but for one work-item, which gets oddBase.
func digits(r *sampleRun, oddBase int32) {
	const n, odd = 256, 201
	values := series(n, func(i int) int32 { return int32(1234 + 37*i) })
	bases := slices.Repeat([]int32{10}, n)
	bases[odd] = oddBase
	out := buffer(r, "out", make([]int32, n))
	r.launch(r.kernel, line(n, 128), encode(out), encode(buffer(r, "values", values)), encode(buffer(r, "bases", bases)))
	expect(r, "out", out, series(n, func(i int) (reversed int32) {
		for value := values[i]; value > 0; value /= 10 {
			reversed = reversed*10 + value%10
		}
		return reversed
	}))
}

func mix(r *sampleRun) {
	const n, size = 384, 128
	rounds := cmp.Or(r.rounds, 1000)
	out := buffer(r, "out", make([]uint32, n))
	r.launch(r.kernel, line(n, size), encode(out), encode(int32(rounds)))

	state := series(n, func(i int) uint32 { return uint32(i) })
	history := slices.Repeat([][4]uint32{{1, 2, 3, 4}}, n)
	for round := range rounds {
		before := slices.Clone(state)
		for i := range state {
			state[i] = state[i]*1664525 + before[i/size*size+(i+65)%size] + history[i][round%4]
			history[i][round%4] = state[i] >> 7
		}
	}
	expect(r, "out", out, state)
}

func checkpoint(r *sampleRun) {
	const n = 128
	rounds := cmp.Or(r.rounds, 3)
	out := buffer(r, "out", make([]int32, n))
	r.launch(r.kernel, line(n, 64), encode(out), encode(int32(rounds)))
	expect(r, "out", out, series(n, func(i int) int32 { return int32(rounds*i + rounds*(rounds-1)/2) }))
}

// embedding has the buffers of embedding_backward.
type embedding struct {
	*sampleRun
	table, gradients, tokens wave.Address
}

const embeddingItems, embeddingWidth = 1024, 16

func newEmbedding(r *sampleRun) embedding {
	return embedding{r,
		buffer(r, "table", make([]float32, embeddingItems)),
		buffer(r, "gradients", series(embeddingItems, func(i int) float32 { return float32(i) })),
		buffer(r, "tokens", series(embeddingItems, func(i int) int32 { return int32(i / embeddingWidth) })),
	}
}

func (e embedding) backward() {
	e.launch(e.kernel, line(embeddingItems, 256),
		encode(e.table), encode(e.gradients), encode(e.tokens), encode(float32(0.5)), encode(int32(embeddingItems)))
	expect(e.sampleRun, "table", e.table, series(embeddingItems, func(i int) float32 { return float32(i) / 2 }))
}

func storeOutOfBounds(r *sampleRun) {
	const badWave, paddingToken = 2*256 + 1*64, 50256
	e := newEmbedding(r)
	e.backward()
	for _, lane := range []wave.Address{7, 8, 41} {
		r.writeBytes(e.tokens+4*(badWave+lane), encode(int32(paddingToken)))
	}
	e.backward()
}

func useAfterFree(r *sampleRun) {
	e := newEmbedding(r)
	e.backward()
	r.free(wave.RangeOf(e.gradients, 4*embeddingItems))
	e.backward()
}

func chase(r *sampleRun, badPointer wave.Address) {
	type node struct {
		Next   wave.Address
		Weight int64
	}
	const n, bad, nodeSize = 512, 339, 16
	nodes := buffer(r, "nodes", make([]node, n))
	list := series(n, func(i int) node { return node{nodes + wave.Address((i+1)%n*nodeSize), int64(i)} })
	list[bad].Next = badPointer
	r.writeBytes(nodes, encode(list))
	r.launch(r.kernel, line(n, 128), encode(buffer(r, "out", make([]int64, n))), encode(nodes))
}

func failAssert(r *sampleRun) {
	const n, classes, bad = 256, 10, 150
	labels := series(n, func(i int) int32 { return int32(i % classes) })
	labels[bad] = classes
	r.launch(r.kernel, line(n, 128), encode(buffer(r, "losses", make([]float32, n))),
		encode(buffer(r, "scores", make([]float32, n*classes))), encode(buffer(r, "labels", labels)), encode(int32(classes)))
}

func illegal(r *sampleRun) {
	r.launch(r.kernel, line(256, 128), encode(buffer(r, "out", make([]int32, 256))))
}

func hang(r *sampleRun) {
	const n = 1024
	out := buffer(r, "out", make([]int32, n))
	r.launch(r.kernel, line(n, 256), encode(out), encode(buffer(r, "ready", []int32{1, 1, 0, 1})))
	expect(r, "out", out, slices.Repeat([]int32{1}, n))
}
