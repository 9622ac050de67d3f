package live

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/host/procfs"
	"gpudbg/trap"
)

// DebugAgent is the library of AMD's debug agent, which debugs its own process.
const DebugAgent = "librocm-debug-agent"

func enableRefusal(pid procfs.PID, err error) error {
	var why string
	switch {
	case errors.Is(err, ErrGone):
		return fmt.Errorf("process %d: %w", pid, ErrGone)
	case errors.Is(err, unix.EALREADY):
		why = "another debugger has its GPUs, or its runtime is writing a core dump: detach that debugger, or after a killed one run `gpudbg rescue`"
	case errors.Is(err, unix.ENODEV):
		why = "it can see a GPU older than gfx9: hide that one with a device cgroup, or leave its render node out of the container"
	case errors.Is(err, unix.EBUSY):
		why = "it uses a cooperative launch or PC sampling, which this GPU cannot combine with debugging: turn that off, or update the GPU's firmware"
	case errors.Is(err, unix.EINVAL):
		why = "the driver runs without hardware scheduling: load amdgpu with sched_policy=0"
	case errors.Is(err, unix.EPERM):
		why = "the driver does not see gpudbg as its tracer: run both as the same user, with the same devices"
	default:
		return fmt.Errorf("cannot debug the GPUs of process %d: %w", pid, err)
	}
	return fmt.Errorf("cannot debug the GPUs of process %d: %s", pid, why)
}

// checkNoDebugAgent spares the driver a second ENABLE, which would cost the agent its clean-up.
func checkNoDebugAgent(pid procfs.PID) error {
	memoryMap, err := pid.Map()
	if err != nil {
		return err
	}
	for _, mapping := range memoryMap.Mappings {
		if strings.HasPrefix(filepath.Base(mapping.Path), DebugAgent) {
			return fmt.Errorf("cannot debug the GPUs of process %d: AMD's debug agent has them: run it without %s in HSA_TOOLS_LIB", pid, DebugAgent)
		}
	}
	return nil
}

// whyNotDebuggable is empty for a GPU whose queues are safe to suspend. The driver does not check that itself.
func whyNotDebuggable(agent *amdgpu.AgentEntry) string {
	switch {
	case agent.Capability&kfd.CapabilityDebug == 0:
		return fmt.Sprintf("the driver cannot debug GPU %d (%s): a newer driver may", agent.GPUID, agent.Arch())
	case agent.Capability&kfd.CapabilityDebugFirmware == 0:
		return fmt.Sprintf("the firmware of GPU %d (%s, version %d) is too old for debugging: update linux-firmware or amdgpu-dkms-firmware",
			agent.GPUID, agent.Arch(), agent.FirmwareVersion)
	}
	return ""
}

func (p *Process) debuggable(queue *amdgpu.QueueEntry) bool {
	return queue.Type == amdgpu.QueueAQL && slices.ContainsFunc(p.agents, func(a amdgpu.AgentEntry) bool {
		return a.GPUID == queue.GPUID && whyNotDebuggable(&a) == ""
	})
}

// checkAgents wants one GPU that can be debugged. Another, such as an integrated one, may be beside it.
func checkAgents(agents []amdgpu.AgentEntry) error {
	why := "the process can see no GPU: run inside the job's allocation, or start the container with --device=/dev/dri"
	for i := range agents {
		if why = whyNotDebuggable(&agents[i]); why != "" {
			continue
		}
		if _, known := trap.Lookup(agents[i].Arch()); known {
			return nil
		}
		why = fmt.Sprintf("GPU %d is a %s, which this version does not know: use a newer gpudbg", agents[i].GPUID, agents[i].Arch())
	}
	return errors.New(why)
}

// checkRuntime returns the version of the trap-handler ABI, if the runtime can be debugged.
func (p *Process) checkRuntime() (trap.Version, error) {
	var why string
	switch p.runtime.State {
	case amdgpu.RuntimeUp:
		rDebug, err := amdgpu.ReadRDebug(p.Memory(), p.runtime.RDebug)
		if err != nil || rDebug.Version.Known() {
			return rDebug.Version, err
		}
		// Waves that stop only because a debugger is there could not be let go on.
		why = fmt.Sprintf("its runtime has trap-handler ABI %d, and only %d to %d are known: use a gpudbg and a ROCm of the same age",
			rDebug.Version, trap.OldestVersion, trap.NewestVersion())
	case amdgpu.RuntimeBusy:
		why = "a GPU is busy. Before gfx90a and on gfx10 each serves one debugger, so end the other or give each process only its own GPU; " +
			"gfx11 cannot debug a queue with a CU mask, so unset HSA_CU_MASK"
	default:
		why = "the driver failed to turn debugging on: the kernel's log (dmesg) may say why"
	}
	return 0, fmt.Errorf("cannot debug the GPUs of process %d: %s", p.PID, why)
}
