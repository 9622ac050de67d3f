package shrink

import (
	"encoding/json"
	"errors"
	"slices"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/wave"
)

// PrepareDump is Prepare for a dump of either vendor, with its Origin.
func PrepareDump(dump *coredump.Dump, options Options) (*Plan, error) {
	if dump.Image != nil {
		img := *dump.Image
		img.Origin = dump.Origin
		return Prepare(&img, options)
	}
	source := cuda.DumpOf(dump.Snapshot)
	if source == nil {
		return nil, errors.New("the dump's format cannot be written")
	}
	return prepareCUDA(source, dump.Origin, options)
}

// detailedWarps is how many warps keep their registers and stacks though the
// diagnosis did not read them. Each takes 10 to 100 KiB.
const detailedWarps = 32

func prepareCUDA(source *cuda.Dump, origin coredump.Origin, options Options) (*Plan, error) {
	snapshot, memory := source.Snapshot, source.Snapshot.Memory
	seen := &recorder{Memory: memory}
	snapshot.Memory = seen
	table := symbols.New(snapshot, options.Symbols)
	verdict := diagnose.Explain(snapshot, table, diagnose.OptionsFor(origin))
	detailed := detailedBlocks(snapshot, verdict)
	lookAround(table)
	snapshot.Memory = memory

	origin.Level, origin.Tool = levelOf(options.Level, origin.Level), "gpudbg "+cli.Version()
	plan := &Plan{Image: &coredump.Image{Memory: memory, Origin: origin}, Verdict: verdict, Table: table, wanted: options.Level, Keep: seen.stop()}
	full := options.Level == Full
	if full {
		plan.Keep = everything(memory)
	} else if options.Level == Args {
		plan.keepBuffers(options.MaxSize)
		plan.Keep = append(plan.Keep, source.ConstantBanks()...)
	}
	plan.Keep = ranges.Union(plan.Keep)
	note, err := json.Marshal(plan.Image.Origin)
	if err != nil {
		return nil, err
	}
	used := table.Used()
	plan.core, err = source.Shrink(cuda.Selection{
		Memory: plan.Keep, WholeCode: full, Origin: note,
		Code: func(object *wave.CodeObject) bool {
			return full || slices.ContainsFunc(used, func(o *symbols.Object) bool { return o.CodeObject == object })
		},
		Detail: func(block *wave.Workgroup) bool { return full || detailed[block] },
	})
	return plan, err
}

// detailedBlocks chooses the blocks that a diagnosis read or named, then while
// there is room those that faulted, and then any.
func detailedBlocks(snapshot *wave.Snapshot, verdict *diagnose.Verdict) map[*wave.Workgroup]bool {
	chosen, room := map[*wave.Workgroup]bool{}, detailedWarps
	choose := func(w *wave.Wave) {
		if !chosen[w.Workgroup] {
			chosen[w.Workgroup] = true
			room -= len(w.Workgroup.Waves)
		}
	}
	for _, w := range snapshot.Waves {
		if w == verdict.Wave || cuda.WasRead(w) {
			choose(w)
		}
	}
	for _, faultedOnly := range []bool{true, false} {
		for _, w := range snapshot.Waves {
			if len(w.Workgroup.Waves) <= room && (!faultedOnly || w.Fault() != wave.NoFault) {
				choose(w)
			}
		}
	}
	return chosen
}
