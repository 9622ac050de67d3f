package diagnose_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// recipes write one kind of kernel each. Some are near misses of the others, and some are healthy.
var recipes = []struct {
	kind  string
	write func(*specimen)
}{
	{"overrun", func(s *specimen) {
		s.array(s.element.name, "data")
		s.number("long", "first", int64(bufferSize/s.element.size-s.IntN(s.groups*s.threads()-30)))
		s.access("long at = first + i + 64 * r;", true)
	}},
	{"wrong stride", func(s *specimen) {
		s.array(s.element.name, "data")
		s.number("long", "stride", int64(4000+s.IntN(1<<20)))
		s.access("long at = i * stride + r;", true)
	}},
	{"bad index in memory", func(s *specimen) {
		s.array(s.element.name, "data")
		index := make([]int32, s.groups*s.threads())
		index[s.IntN(s.groups)*s.threads()+21+3*s.IntN(14)] = pick[int32](s, -1000, 1<<28, 1<<20)
		s.array("const int", "index", index...)
		s.access("int at = index[i] + r;", true)
	}},
	{"bad argument", func(s *specimen) {
		s.variable = "data"
		freed := s.IntN(2) == 0
		s.declare(s.element.name+" *", "data", func(r *rig) uint64 {
			if !freed {
				return 0
			}
			b := r.process.find(wave.Address(buffer[int32](r)))
			b.Kind, b.unsaved, b.reachable = wave.ReservedMemory, true, false
			return uint64(b.Start)
		})
		s.access("int at = i + r;", true)
	}},
	{"product wraps", func(s *specimen) { s.largeProduct("int at = (first + block_index()) * pitch + t; // cause") }},
	{"product is wide", func(s *specimen) { s.largeProduct("long at = (long)(first + block_index()) * pitch + t; // cause") }},
	{"sum wraps", func(s *specimen) {
		first, more := int64(1<<30+s.IntN(1<<29)), int64(1<<30+s.IntN(1<<29))
		s.cause, s.exact = diagnose.WrappedIndex, func(_, thread int) int64 { return first + more + int64(thread) }
		s.array(s.element.name, "data")
		s.number("int", "first", first)
		s.number("int", "more", more)
		s.access("int at = first + more + t; // cause", false)
	}},
	{"unsigned difference", func(s *specimen) {
		halo := int64(30 + s.IntN(30))
		s.cause, s.exact = diagnose.WrappedIndex, func(group, thread int) int64 { return int64(group*s.threads()+thread) - halo }
		s.array(s.element.name, "data")
		s.number("unsigned", "halo", halo)
		s.access("unsigned at = i - halo; // cause", false)
	}},
	{"list walk", (*specimen).listWalk},
	{"lock within a wave", func(s *specimen) {
		s.outcome, s.cause = hangs, diagnose.ParkedLanes
		word := s.word(true)
		s.body += fmt.Sprintf("int *word = %s;\n%s{\n%s\nout[0] += 1;\n%s // cause\n}", word, pick(s, "", "if (t % 4 == 1)\n"), s.acquire(), s.release())
	}},
	{"flag within a wave", func(s *specimen) {
		s.outcome, s.cause = hangs, diagnose.ParkedLanes
		s.number("int", "writer", int64(s.IntN(32)))
		word := s.word(true)
		s.body += fmt.Sprintf("int *word = %s;\nif (t != writer) {\n%s\n}\n__builtin_amdgcn_wave_barrier();\nif (t == writer)\nSTORE(word, 1); // cause", word, s.spin("LOAD(word) == 0"))
	}},
	{"leaked lock", func(s *specimen) {
		s.outcome, s.cause = hangs, diagnose.LeakedLock
		s.number("int", "limit", int64(s.IntN(s.groups-1)))
		word := s.word(false)
		s.body += fmt.Sprintf("int *word = %s;\nif (t == 0) {\n%s\nif (atomicAdd(out, 1) == limit) return;\n%s\n}%s", word, s.acquire(), s.release(), pick(s, "", "\n__syncthreads();"))
	}},
	{"skipped barrier", func(s *specimen) {
		s.outcome, s.cause, s.block = hangs, diagnose.SplitBarrier, pick(s, wave.Dim3{128, 1, 1}, wave.Dim3{32, 6, 1}, wave.Dim3{200, 1, 1})
		s.number("int", "workers", 64)
		word := s.word(true)
		s.body += fmt.Sprintf("int *word = %s;\nif (t < workers) {\nout[i] = t;\n__syncthreads(); // cause\nif (t == 0) STORE(word, 1);\n}\n%s", word, s.spin("LOAD(word) == 0"))
	}},
	{"grid too large", func(s *specimen) {
		s.outcome, s.cause, s.groups = hangs, diagnose.GridTooLarge, s.fit+1+s.IntN(20)
		s.gridBarrier("", s.groups)
	}},
	{"barrier waits for too many", func(s *specimen) {
		s.outcome, s.cause = hangs, diagnose.BarrierCount
		s.gridBarrier("", s.groups+1+s.IntN(3))
	}},
	{"workgroup leaves early", func(s *specimen) {
		s.outcome, s.cause = hangs, diagnose.BarrierLeft
		s.number("int", "working", int64(s.groups-1))
		s.gridBarrier("if (block_index() >= working) return;\n", s.groups)
	}},
	{"waits for the host", func(s *specimen) {
		s.outcome, s.groups = hangs, s.fit+s.IntN(3)
		word := s.word(false)
		s.body += fmt.Sprintf("int *word = %s;\n%sif (t == 0) {\n%s\n}\n__syncthreads();\nout[i] = i;", word, pick(s, "", "out[i] = 1;\n"), s.spin(pick(s, "LOAD(word) == 0", "LOAD(word) < 7")))
	}},
	{"healthy lock", func(s *specimen) {
		s.outcome, s.groups = finishes, s.fit+s.IntN(3)
		word := s.word(true)
		s.body += fmt.Sprintf("int *word = %s;\nif (t %% 64 == 0) {\n%s\nfor (int k = 0; k < 20; k++) atomicAdd(out + k, t);\n%s\n}", word, s.acquire(), s.release())
	}},
	{"healthy barrier", func(s *specimen) {
		s.outcome = finishes
		s.gridBarrier("for (int k = 0; k < 12 * block_index(); k++) out[i + 3072] += k;\n", s.groups)
	}},
	{"healthy chain", func(s *specimen) {
		s.outcome, s.groups = finishes, s.fit+s.IntN(6)
		word := s.word(false)
		s.body += fmt.Sprintf("int *word = %s;\nif (t == 0) {\n%s\n}\n__syncthreads();\nout[i] = out[t] * 3 + 1;\n__syncthreads();\nif (t == 0) atomicAdd(word, 1);", word, s.spin("LOAD(word) < block_index()"))
	}},
}

func (s *specimen) largeProduct(statement string) {
	pitch := int64(pick(s, 65536, 50257, 12288, 1<<20+8))
	first := (1<<31+s.Int64N(1<<30))/pitch + 1
	s.cause, s.exact = diagnose.WrappedIndex, func(group, thread int) int64 { return (first+int64(group))*pitch + int64(thread) }
	s.array(s.element.name, "data")
	s.number("int", "first", first)
	s.number("int", "pitch", pitch)
	s.access(statement, false)
}

// listWalk has each work-item look for its own key in a list, and one for a key that is not there.
func (s *specimen) listWalk() {
	const nodes, nodeSize = 6, 24
	s.cause, s.variable = diagnose.BadPointer, "n"
	fields := []string{"long key;", "double value;", "NAME_node *next;"}
	s.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	keyAt, nextAt, end := 8*slices.Index(fields, "long key;"), 8*slices.Index(fields, "NAME_node *next;"), pick[uint64](s, 0, 0, 0xdead_beef_0000)
	s.helpers = append(s.helpers, "struct NAME_node { "+strings.Join(fields, " ")+" };")
	s.declare(s.name+"_node *", "data", func(r *rig) uint64 {
		start := buffer[int32](r)
		for n := range nodes {
			node, next := r.process.find(wave.Address(start)).data[n*nodeSize:], start+uint64(n+1)*nodeSize
			if n == nodes-1 {
				next = end
			}
			binary.LittleEndian.PutUint64(node[keyAt:], uint64(n))
			binary.LittleEndian.PutUint64(node[nextAt:], next)
		}
		return start
	})
	s.array("double", "other")
	s.number("int", "unlucky", int64(s.IntN(s.groups*s.threads())))
	s.body = s.perhapsCalled("long key = i == unlucky ? 99 : t % 6;\nNAME_node *n = data;\nwhile (n->key != key) // guilty\nn = n->next;\nother[i] = n->value;")
}
