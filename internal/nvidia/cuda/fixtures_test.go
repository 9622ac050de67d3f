package cuda_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/wave"
)

// crashes gives what is true of each fixture by construction, and the address that
// its program printed. What is left out is what the dump cannot prove, and must be unknown.
var crashes = map[string]struct {
	fault                             wave.Fault
	source, block, lanes, stack, says string
	access                            wave.AccessKind
	address                           wave.Address
}{
	"null_field": {
		fault: wave.MemoryViolation, source: "null_field.cu", block: "(2,1,0)", lanes: "13", access: wave.Write, address: 0x6d4,
		stack: "blend", says: "argument `#1+8` is null",
	},
	"null_field_debug": {
		fault: wave.MemoryViolation, source: "null_field.cu", block: "(2,1,0)", access: wave.Write,
		stack: "blend",
	},
	"deep_atomic": {
		fault: wave.MemoryViolation, source: "table.h", block: "(1,0,0)", lanes: "18", access: wave.Atomic, address: 0x7b30f8000618,
		stack: "atomicAdd sketch::Table::bump sketch::Table::record insert<4> visit count_keys",
	},
	"deep_atomic_lite": {
		fault: wave.MemoryViolation, source: "table.h", block: "(1,0,0)", lanes: "18", access: wave.Atomic, address: 0x7b6596000618,
		says: "furthest from its pointer",
	},
	"linked": {
		fault: wave.MemoryViolation, source: "linked_list.cu", block: "(0,0,0)", lanes: "13", access: wave.Read,
		stack: "list_next list_sum sum_lists",
	},
	"bad_call": {
		fault: wave.IllegalInstruction, source: "bad_call.cu", block: "(0,0,0)", lanes: "9",
		stack: " dispatch", says: "bad function pointer",
	},
	"asserts": {
		fault: wave.Abort, source: "asserts.cu", block: "(2,0,0)", lanes: "3, 28",
		stack: "checked embed", says: "token id is beyond the vocabulary",
	},
	"asserts_debug": {
		fault: wave.Abort, source: "asserts.cu", block: "(2,0,0)", lanes: "3, 28",
		stack: "__assert_fail checked embed", says: "token id is beyond the vocabulary",
	},
	"parted": {
		fault: wave.Abort, source: "parted.cu", block: "(0,2,0)", lanes: "16-31",
		stack: "at slope", says: "x < g.width && y < g.height",
	},
	"two_kernels": {
		fault: wave.MemoryViolation, source: "two_kernels.cu", block: "(0,0,0)", lanes: "0-31", access: wave.Read, address: 0x7f0e34000000,
		stack: "scale",
	},
	"overrun": {
		fault: wave.MemoryViolation, source: "overrun.cu", block: "(1,0,0)", lanes: "20-31", access: wave.Read, address: 0x7fd0b4c00000,
		stack: "tail_sum",
	},
	"many_kinds": {
		fault: wave.MemoryViolation, source: "many_kinds.cu", block: "(0,0,0)", access: wave.Read,
		stack: "sample", says: "among lanes 3, 20",
	},
	"in_loop": {
		fault: wave.MemoryViolation, source: "in_loop.cu", block: "(1,0,0)", lanes: "4", access: wave.Read, address: 0x7f7713e00000,
		stack: "spmv",
	},
	"shared_misaligned": {
		fault: wave.MisalignedAddress, source: "shared_misaligned.cu", block: "(0,0,0)", lanes: "26", access: wave.Write, address: 0x400 + 8*58 + 4,
		says:  "0x5d4 in shared memory",
		stack: "pack",
	},
	"async_copy": {
		fault: wave.MemoryViolation, source: "async_copy.cu", block: "(0,0,0)", lanes: "8", access: wave.Read, address: 0x7fc019e00000,
	},
	"cluster_rank": {
		fault: wave.MemoryViolation, source: "cluster_rank.cu", block: "(1,0,0)", lanes: "4", access: wave.Read, address: 0x7f8d05000400,
		stack: "exchange", says: "rank 5, but its cluster has only ranks 0 to 1",
	},
	"gone": {
		fault: wave.MemoryViolation, source: "gone.cu", access: wave.Write,
		stack: "publish", says: "has since ended",
	},
	"hang_lock": {
		fault: wave.NoFault, source: "hang_lock.cu", block: "(3,0,0)",
		stack: "acquire append", says: "at hang_lock.cu:5: argument `#1` is a lock that is taken",
	},
	"hang_split": {
		fault: wave.NoFault, source: "hang_split.cu", block: "(0,0,0)",
		stack: "pipeline", says: "seems to hang",
	},
	"hang_mbarrier": {
		fault: wave.NoFault, source: "hang_mbarrier.cu", block: "(0,0,0)",
		says: "reading shared memory address 0x400",
	},
	"hang_loop": {
		fault: wave.NoFault, source: "hang_loop.cu", block: "(0,0,0)",
		stack: "steps_to_zero countdown",
	},
}

func TestExplainOurOwnCrashes(t *testing.T) {
	for name, want := range crashes {
		t.Run(name, func(t *testing.T) {
			v := verdictOf(t, cuda.Fixture(t, name))
			source := strings.Split(string(testenv.ReadFile(t, testenv.Fixture("cuda", "src", want.source))), "\n")
			guilty := 1 + slices.IndexFunc(source, func(line string) bool { return strings.HasSuffix(line, "// guilty") })
			expect(t, "place", v.Position(), fmt.Sprint(want.source, ":", guilty))
			expect(t, "fault", v.Fault, want.fault)
			expect(t, "block", v.Workgroup.String(), cmp.Or(want.block, "unknown"))
			expect(t, "lanes", terminal.Ranges(v.FaultingLanes), want.lanes)
			expect(t, "access", v.Access, want.access)
			expect(t, "address", v.FaultAddress, wave.Optional[wave.Address]{Value: want.address, Known: want.address != 0})
			var stack []string
			for _, frame := range v.CallStack {
				stack = append(stack, string(frame.Function))
			}
			if want.stack != "" {
				expect(t, "stack", strings.Join(stack, " "), want.stack)
			}
			if said := v.Summary + strings.Join(v.Evidence, " "); !strings.Contains(said, want.says) {
				t.Errorf("%q is not in %q", want.says, said)
			}
		})
	}
}

func TestStructsOfUnknownLayout(t *testing.T) {
	args := verdictOf(t, cuda.Fixture(t, "null_field")).KernelArgs
	image, marked := args[0], args[2]
	if len(image.Fields) != 2 || image.Fields[1].Name != "#1+8" || image.Fields[1].Memory.Kind != diagnose.NullRegion {
		t.Errorf("the null pointer is not among %+v", image.Fields)
	}
	expect(t, "an int2's value", marked.Value, "")
	expect(t, "an int2's bytes", marked.Bytes, "150000000d000000")
}
