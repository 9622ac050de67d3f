package diagnose_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// launch runs a kernel's workgroups one by one, until every wave has ended, stopped or used up its steps.
func (r *rig) launch(t testing.TB, name string, groups, size uint32, args ...uint64) {
	t.Helper()
	r.enqueue(t, name, groups, wave.Dim3{size, 1, 1}, args...)
	for n := range groups {
		g := r.start(t)
		// Waves that never end are left at different instructions.
		for r.run(t, g, func() int { return 5000 + int(n) }) {
		}
		r.save(g)
	}
}

// interleave runs as many workgroups at once as fit, each wave for a few instructions at a time. It stops
// after so many rounds, soon after a fault, or when nothing has changed for long, and returns the rounds.
func (r *rig) interleave(t testing.TB, fit, rounds int) (round int) {
	const slice, stillForHang, afterFault = 100, 60, 3
	var resident []*rigGroup
	for still := 0; round < rounds && still < stillForHang; round, still = round+1, still+1 {
		for ; len(resident) < fit && r.started*r.dispatch.WorkgroupSize[0] < r.dispatch.Grid[0]; still = 0 {
			resident = append(resident, r.start(t))
		}
		changes := r.changes
		for _, g := range resident {
			if r.run(t, g, func() int { return 1 + r.random.IntN(2*slice) }) {
				changes--
			}
			if slices.ContainsFunc(g.waves, func(w *rigWave) bool { return w.Stop != nil }) {
				rounds = min(rounds, round+afterFault)
			}
		}
		before := len(resident)
		resident = slices.DeleteFunc(resident, func(g *rigGroup) bool {
			return !slices.ContainsFunc(g.waves, func(w *rigWave) bool { return !w.ended })
		})
		if before == 0 {
			break
		} else if changes != r.changes || len(resident) < before {
			still = 0
		}
	}
	for _, g := range resident {
		r.save(g)
	}
	return round
}

// enqueue makes a dispatch. Each of args fills one argument, or eight bytes of a larger one.
func (r *rig) enqueue(t testing.TB, name string, groups uint32, size wave.Dim3, args ...uint64) {
	t.Helper()
	table := symbols.New(r.snapshot, symbols.Options{})
	functions := table.FunctionsNamed(name)
	if len(functions) != 1 {
		t.Fatalf("%d kernels are named %s", len(functions), name)
	}
	k := table.KernelAt(functions[0].Start)
	kernargs := r.process.find(launchBase).data
	put := func(offset, size uint32, value uint64) {
		copy(kernargs[offset:][:size], binary.LittleEndian.AppendUint64(nil, value))
	}
	for _, arg := range k.Args {
		for at := uint32(0); at < arg.Size; at, args = at+8, args[1:] {
			put(arg.Offset+at, min(arg.Size-at, 8), args[0])
		}
	}
	hidden := map[string]uint32{
		"hidden_block_count_x": groups, "hidden_block_count_y": 1, "hidden_block_count_z": 1,
		"hidden_group_size_x": size[0], "hidden_group_size_y": size[1], "hidden_group_size_z": size[2],
	}
	for _, arg := range k.Hidden {
		put(arg.Offset, min(arg.Size, 8), uint64(hidden[arg.Kind]))
	}
	queue := r.snapshot.Queues[0]
	r.kernel, r.started, r.dispatch = k, 0, &wave.Dispatch{
		Queue: queue, State: wave.Running, Grid: wave.Dim3{groups * size[0], size[1], size[2]}, WorkgroupSize: size,
		KernelDescriptor: k.Descriptor, KernelEntry: wave.Known(k.Start), KernargAddress: launchBase, Packet: launchBase + 4096,
		GroupSegmentSize: k.GroupSegmentSize, PrivateSegmentSize: k.PrivateSegmentSize + 1024,
	}
	queue.Dispatches = []*wave.Dispatch{r.dispatch}
}

type rigGroup struct {
	*wave.Workgroup
	waves   []*rigWave
	machine *interp.Machine
}

// start starts the dispatch's next workgroup.
func (r *rig) start(t testing.TB) *rigGroup {
	d, agent, position := r.dispatch, r.snapshot.Agents[0], wave.Dim3{r.started}
	r.started++
	launch := interp.Launch{
		Entry: r.kernel.Start, Packet: wave.Known(d.Packet), Kernarg: wave.Known(launchBase), Grid: d.Grid, WorkgroupSize: d.WorkgroupSize,
		Workgroup: wave.Known(position), ScratchBase: wave.Known(bufferBase), ScratchOffset: wave.Known[uint32](0),
		LocalBase: wave.Known(agent.LocalAperture.Start), PrivateBase: wave.Known(agent.PrivateAperture.Start),
	}
	const swizzled, addsLaneID = 1 << 31, 1 << 23
	launch.ScratchResource = wave.Known([4]uint32{0, uint32(bufferBase>>32) | swizzled, 1<<32 - 1, addsLaneID})
	copy(launch.Descriptor[:], r.process.find(codeBase).data[d.KernelDescriptor-codeBase:])
	const localSize = 2048
	g, local := &rigGroup{Workgroup: &wave.Workgroup{Position: wave.Known(position), LocalSize: localSize}}, make([]byte, localSize)
	for index := 0; index*r.kernel.WavefrontSize < int(d.WorkgroupSize.Volume()); index++ {
		launch.WaveInGroup = wave.Known(index)
		state, err := interp.Start(agent.Arch, &launch)
		if err != nil {
			t.Fatal(err)
		}
		r.litter(state)
		w := &rigWave{rig: r, state: state, local: local}
		w.Wave = &wave.Wave{Queue: d.Queue, Workgroup: g.Workgroup, Dispatch: d, Index: wave.Known(index), LaneCount: state.Target.Lanes(), Source: w}
		g.waves = append(g.waves, w)
	}
	g.machine = interp.New(g.waves[0].state.Target, r.process, r)
	return g
}

// run gives each wave of a workgroup a turn, and reports whether that opened a barrier.
func (r *rig) run(t testing.TB, g *rigGroup, steps func() int) (released bool) {
	for _, w := range g.waves {
		r.runWave(t, g.machine, w, steps())
	}
	released = !slices.ContainsFunc(g.waves, func(w *rigWave) bool { return !w.atBarrier && !w.ended }) &&
		slices.ContainsFunc(g.waves, func(w *rigWave) bool { return w.atBarrier })
	for _, w := range g.waves {
		if released && w.atBarrier {
			w.atBarrier, w.state.PC = false, w.state.PC+4
		}
	}
	return released
}

// save puts what is left of a workgroup into the snapshot. A wave with an access outstanding is saved only once that has faulted.
func (r *rig) save(g *rigGroup) {
	for _, w := range g.waves {
		if w.ended {
			continue
		}
		if w.truth != nil && w.Stop == nil {
			w.Stop = &wave.Stop{Reasons: wave.StopMemoryViolation, Fault: wave.MemoryViolation}
		}
		w.ID, w.PC = wave.ID(len(r.waves)+1), w.state.PC
		w.Exec, _ = w.state.Exec()
		r.waves, r.snapshot.Waves, g.Waves = append(r.waves, w), append(r.snapshot.Waves, w.Wave), append(g.Waves, w.Wave)
	}
}
