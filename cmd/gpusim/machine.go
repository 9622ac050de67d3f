//go:build linux

package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/sim"
	"gpudbg/internal/sim/gpu"
	"gpudbg/wave"
)

// machineFlags describes the simulated machine.
type machineFlags struct {
	chosen sim.Options
	arches []string
}

// choice is a flag that takes one of a few words.
type choice[T comparable] struct {
	value *T
	words map[string]T
}

func (c choice[T]) Type() string { return strings.Join(slices.Sorted(maps.Keys(c.words)), "|") }

func (c choice[T]) String() string {
	for word, value := range c.words {
		if value == *c.value {
			return word
		}
	}
	return ""
}

func (c choice[T]) Set(word string) error {
	value, ok := c.words[word]
	if !ok {
		return fmt.Errorf("choose among %s", c.Type())
	}
	*c.value = value
	return nil
}

func (m *machineFlags) register(flags *pflag.FlagSet) {
	d := &m.chosen.Driver
	flags.SortFlags = false
	flags.StringSliceVar(&m.arches, "arch", []string{"gfx942"}, "the machine's `GPUS`, with commas between: "+gpu.Names()+", or the integrated gfx1036")
	flags.Uint32Var(&d.Minor, "kfd-minor", 18, "give the driver's version as 1.`N`; from 21, device entries have 128 bytes")
	flags.Var(choice[bool]{&d.TracerOnlyToEnable, map[string]bool{"old": false, "new": true}},
		"permissions", "old: every debug call must come from the tracing thread; new: only the first")
	flags.BoolVar(&d.GiveFaultAddress, "fault-address", false, "tell a debugger a page fault's address, which today's drivers fail to do")
	flags.Var(choice[bool]{&d.PageFaultFirst, map[string]bool{"queue": false, "device": true}},
		"fault-first", "where a bad access is raised first")
	flags.DurationVar(&d.InterruptGap, "fault-gap", 5*time.Millisecond, "the time until it is raised in the other place")
	flags.DurationVar(&d.InterruptCost, "trap-cost", 0, "the time that the driver takes to hear of each wave's trap, one after another")
	flags.Var(choice[amdgpu.RuntimeState]{&d.FailedActivation, map[string]amdgpu.RuntimeState{"ok": 0, "busy": amdgpu.RuntimeBusy, "error": amdgpu.RuntimeError}},
		"activation", "how an attempt to debug ends")
	flags.Var(choice[int]{&m.chosen.Yama, map[string]int{"0": 0, "1": 1, "2": 2, "3": 3}},
		"yama", "limit ptrace as this kernel.yama.ptrace_scope does")
	flags.DurationVar(&m.chosen.DeviceReadDelay, "vram-delay", 0, "add this to each pread of device memory")
	flags.Uint64Var(&d.Seed, "seed", 0, "seed the garbage, the order of waves and the lateness of faults (default random)")
}

func (m *machineFlags) options() (sim.Options, error) {
	const mostGPUs = 16
	options := m.chosen
	if options.Driver.Seed == 0 {
		options.Driver.Seed = rand.Uint64()
	}
	if len(m.arches) == 0 || len(m.arches) > mostGPUs {
		return options, cli.UsageError(fmt.Sprintf("--arch takes from 1 to %d GPUs", mostGPUs))
	}
	for i, arch := range m.arches {
		agent, err := gpu.NewAgent(wave.Arch(arch), i)
		if err != nil {
			return options, cli.UsageError(err.Error())
		}
		options.Driver.Agents = append(options.Driver.Agents, agent)
	}
	return options, nil
}
