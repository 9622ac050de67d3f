package live

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/trap"
	"gpudbg/wave"
)

// MathTraps asks that arithmetic errors stop waves.
type MathTraps struct {
	// Reasons are some of [wave.StopMath].
	Reasons wave.StopReasons
	// Kernels, if not nil, must match a kernel's name. The waves of the others go on.
	Kernels *regexp.Regexp
	// Files says where to find those names.
	Files symbols.Options
}

// CanTrapMath says why a GPU of this kind cannot, if so. Before gfx90a and on gfx10 all processes share
// the register that turns traps on, so the driver allows only watchpoints there.
func CanTrapMath(arch wave.Arch) error {
	if family, ok := trap.Lookup(arch); ok && slices.Contains([]string{"gfx900", "gfx908", "gfx1010", "gfx1030"}, family.Name()) {
		return fmt.Errorf("the driver cannot trap arithmetic while a %s is present: it can on gfx90a, gfx942, gfx950, gfx11 and gfx12", arch)
	}
	return nil
}

// traps has the same order as the reasons.
func (m MathTraps) traps() kfd.Traps { return kfd.Traps(m.Reasons / wave.StopFPInvalidOperation) }

func (p *Process) setMathTraps() error {
	traps := p.options.Math.traps()
	_, err := p.Driver.SetLaunchTraps(traps, traps)
	if i := slices.IndexFunc(p.agents, func(a amdgpu.AgentEntry) bool { return CanTrapMath(a.Arch()) != nil }); errors.Is(err, unix.EACCES) && i >= 0 {
		return CanTrapMath(p.agents[i].Arch())
	}
	p.trapsMath = err == nil
	return err
}

// MayPassMath reports whether an arithmetic error that was raised may be one of another kernel.
func (p *Process) MayPassMath() bool {
	return p.trapsMath && p.options.Math.Kernels != nil && p.Raised().Has(kfd.WaveMathError)
}

// PassOtherKernels turns the arithmetic traps off in the waves of kernels that were not asked for. The queues must be suspended.
func (p *Process) PassOtherKernels() error {
	snapshot, err := p.Snapshot()
	if err != nil {
		return err
	}
	table := symbols.New(snapshot, p.options.Math.Files)
	wanted := map[*symbols.Kernel]bool{nil: false}
	return p.passMath(snapshot, p.options.Math.Reasons, func(w *wave.Wave) bool {
		kernel := unwind.Kernel(table, w)
		if _, seen := wanted[kernel]; !seen {
			wanted[kernel] = p.options.Math.Kernels.MatchString(kernel.Name)
		}
		return !wanted[kernel]
	})
}

// endMathTraps leaves no wave that our traps could stop once we are gone.
func (p *Process) endMathTraps() error {
	p.trapsMath = false
	if _, err := p.Driver.SetLaunchTraps(0, p.options.Math.traps()); err != nil {
		return err
	}
	return p.untrapWaves()
}

// untrapWaves takes the recorded traps out of the waves, which keep them after their debugger has gone.
func (p *Process) untrapWaves() error {
	snapshot, err := p.Snapshot()
	if err != nil {
		return err
	}
	return p.passMath(snapshot, p.record.MathTraps, func(*wave.Wave) bool { return true })
}

// passMath lets the chosen waves go on without our traps, and forgets the errors of the queues in which no other has one.
func (p *Process) passMath(snapshot *wave.Snapshot, ours wave.StopReasons, chosen func(*wave.Wave) bool) error {
	passes := func(w *wave.Wave) bool { return w.Reasons()&^ours == 0 && chosen(w) }
	for _, w := range snapshot.Waves {
		if !passes(w) {
			continue
		}
		if err := p.edit(w, func(abi trap.ABI, r *trap.Registers) {
			if w.Reasons() != 0 {
				abi.Resume(r)
			}
			abi.Family.DisableTraps(r, ours)
		}); err != nil {
			return err
		}
	}
	p.dismiss(kfd.WaveMathError, func(w *wave.Wave) bool { return w.Reasons().Has(wave.StopMath) && !passes(w) })
	return nil
}
