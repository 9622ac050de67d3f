package diagnose_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

const generatedPrelude = `#include "device.h"
#define LOAD(p) __hip_atomic_load(p, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define STORE(p, v) __hip_atomic_store(p, v, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define EXCHANGE(p, v) __hip_atomic_exchange(p, v, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define NAP() __builtin_amdgcn_s_sleep(1)
#define THREAD (((int)__builtin_amdgcn_workitem_id_z() * (int)__builtin_amdgcn_workgroup_size_y() + (int)__builtin_amdgcn_workitem_id_y()) * block_size() + thread_index())
__device__ inline int swap_if(int *p, int old, int v) { __hip_atomic_compare_exchange_strong(p, &old, v, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); return old; }
`

// outcome is how a generated kernel is meant to end.
type outcome int

const (
	faults outcome = iota
	hangs
	finishes
)

// specimen is a generated kernel. In its source, "// guilty" marks the access or the spin, and "// cause" the bug.
type specimen struct {
	*rand.Rand
	kind, name string
	outcome    outcome
	cause      diagnose.CauseKind
	// variable is the pointer that is bad, or the word that is polled if it is no argument.
	variable string
	// groups is the grid, and fit how many of them the GPU holds at once.
	groups, fit int
	block       wave.Dim3
	element     element
	// exact, if set, gives the index that a work-item would have if nothing wrapped.
	exact func(group, thread int) int64

	parameters []parameter
	helpers    []string
	body       string
}

type element struct {
	name string
	size int
}

type parameter struct {
	declaration, name string
	value             func(*rig) uint64
}

func pick[T any](s *specimen, choices ...T) T { return choices[s.IntN(len(choices))] }

// newSpecimen makes the kernel of a seed.
func newSpecimen(seed uint64) *specimen {
	s := &specimen{Rand: rand.New(rand.NewPCG(seed, 7)), name: fmt.Sprint("k", seed)}
	s.block = pick(s, wave.Dim3{64, 1, 1}, wave.Dim3{128, 1, 1}, wave.Dim3{100, 1, 1}, wave.Dim3{32, 4, 1}, wave.Dim3{16, 6, 1}, wave.Dim3{8, 4, 4}, wave.Dim3{192, 1, 1})
	s.element = pick(s, element{"char", 1}, element{"short", 2}, element{"int", 4}, element{"long", 8}, element{"float", 4}, element{"double", 8})
	s.groups = 2 + s.IntN(4)
	s.fit = s.groups
	recipe := recipes[seed%uint64(len(recipes))]
	s.kind = recipe.kind
	recipe.write(s)
	return s
}

func (s *specimen) threads() int { return int(s.block.Volume()) }

func (s *specimen) declare(kind, name string, value func(*rig) uint64) {
	s.parameters = append(s.parameters, parameter{kind + " " + name, name, value})
	last, other := len(s.parameters)-1, s.IntN(len(s.parameters))
	s.parameters[last], s.parameters[other] = s.parameters[other], s.parameters[last]
}

func (s *specimen) number(kind, name string, value int64) {
	s.declare(kind, name, func(*rig) uint64 { return uint64(value) })
}

// array declares a buffer, which now and then is mapped for the GPU alone.
func (s *specimen) array(kind, name string, values ...int32) {
	hidden := len(values) == 0 && s.IntN(5) == 0
	s.declare(kind+" *", name, func(r *rig) uint64 {
		start := buffer(r, values...)
		if b := r.process.find(wave.Address(start)); hidden {
			b.Kind, b.unsaved, b.reserved = wave.ReservedMemory, true, 1<<30
		}
		return start
	})
}

// perhapsCalled leaves statements where they are, or moves them into a helper, or into a helper's helper.
func (s *specimen) perhapsCalled(statements string, locals ...string) string {
	for range pick(s, 0, 0, 1, 1, 2) {
		name := fmt.Sprintf("%s_%d", s.name, len(s.helpers))
		declared, passed := []string{"PARAMETERS", "int t", "int i"}, []string{"ARGUMENTS", "t", "i"}
		for _, local := range locals {
			declared, passed = append(declared, local), append(passed, local[strings.LastIndexAny(local, " *")+1:])
		}
		inlining := pick(s, "inline", "__forceinline__", "__noinline__")
		s.helpers = append(s.helpers, fmt.Sprintf("__device__ %s void %s(%s) {\n%s\n}", inlining, name, strings.Join(declared, ", "), statements))
		statements = fmt.Sprintf("%s(%s);", name, strings.Join(passed, ", "))
	}
	return statements
}

func (s *specimen) source() string {
	var declared, passed []string
	for _, p := range s.parameters {
		declared, passed = append(declared, p.declaration), append(passed, p.name)
	}
	text := fmt.Sprintf("%s\nextern \"C\" __global__ void %s(PARAMETERS) {\nint t = THREAD;\nint i = block_index() * %d + t;\n%s\n}\n",
		strings.Join(s.helpers, "\n"), s.name, s.threads(), s.body)
	return strings.NewReplacer("PARAMETERS", strings.Join(declared, ", "), "ARGUMENTS", strings.Join(passed, ", "), "ELEMENT", s.element.name, "NAME", s.name).Replace(text)
}

// access writes a body around one access to data[at], where the statements set `at`.
func (s *specimen) access(statements string, mayLoop bool) {
	s.array(s.element.name, "other")
	forms := []string{"data[at] = (ELEMENT)i;", "other[i] = data[at];", "data[at] += (ELEMENT)t;", "other[i] += 3 * data[at];"}
	if s.element.name == "int" || s.element.name == "long" {
		forms = append(forms, "atomicAdd(&data[at], 1);")
	}
	body := s.perhapsCalled(statements+"\n"+pick(s, forms...)+" // guilty", "int r")
	body = pick(s, "", "", "if (t % 3 != 1)\n", "if (t >= 20)\n") + "{\n" + body + "\n}"
	if loop := pick(s, "", "\n#pragma nounroll\n", "\n#pragma unroll 2\n"); mayLoop && loop != "" {
		s.number("int", "rounds", int64(2+s.IntN(4)))
		body = loop + "for (int r = 0; r < rounds; r++)\n" + body
	} else {
		body = "int r = 0;\n" + body
	}
	s.body = pick(s, "", "other[i + 1024] = 1;\n", "other[i + 1024] += other[i + 2048];\n") + body + pick(s, "", "\nother[i + 3072] = (ELEMENT)t;", "\n__syncthreads();\nother[i + 3072] += 1;")
}

// word declares what waves wait on, and returns its address.
func (s *specimen) word(mayBeShared bool) (address string) {
	s.array("int", "out")
	switch choice := s.IntN(4); {
	case choice == 0 && mayBeShared:
		s.variable, s.body = "flag", "__shared__ int tile[64];\n__shared__ int flag;\ntile[t % 64] = t;\nif (t == 0) flag = 0;\n__syncthreads();\nout[i + 2048] = tile[(t + 1) % 64];\n"
		return "&flag"
	case choice == 1:
		s.variable, s.helpers = s.name+"_flag", append(s.helpers, "__device__ int NAME_flag;")
		return "&NAME_flag"
	}
	s.array("int", "flags")
	return pick(s, "flags", "flags + 5")
}

// spin returns a loop that goes on while a condition on `word` holds.
func (s *specimen) spin(condition string) string {
	return s.perhapsCalled(fmt.Sprintf(pick(s,
		"while (%s) {} // guilty",
		"while (%s) // guilty\nNAP();",
		"int tries = 0;\nwhile (%s) // guilty\ntries++;\nout[i + 1024] = tries;",
		"int pause = 1;\nwhile (%s) { // guilty\nfor (int k = 0; k < pause; k++) NAP();\nif (pause < 16) pause *= 2;\n}",
	), condition), "int *word")
}

func (s *specimen) acquire() string {
	return s.spin(pick(s, "swap_if(word, 0, 1) != 0", "swap_if(word, 0, i + 1)", "EXCHANGE(word, 1)"))
}

func (s *specimen) release() string { return pick(s, "EXCHANGE(word, 0);", "STORE(word, 0);") }

// gridBarrier writes a barrier across workgroups, which waits for `awaited` of them.
func (s *specimen) gridBarrier(before string, awaited int) {
	s.number("int", "awaited", int64(awaited))
	word := s.word(false)
	wait := s.spin(pick(s, "atomicAdd(word, 0) < awaited", "LOAD(word) < awaited", "*(volatile int *)word != awaited"))
	s.body += fmt.Sprintf("int *word = %s;\n%sout[i] = i;\n__syncthreads();\nif (t == 0) {\natomicAdd(word, 1);\n%s\n}\n__syncthreads();\nout[i] += 1;", word, before, wait)
}
