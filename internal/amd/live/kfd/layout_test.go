package kfd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/dev/testenv"
)

// fact is a C expression over kfd_ioctl.h, and the value that our definitions give it.
type fact struct {
	expression string
	value      uint64
}

// layout pairs the fields of a Go struct, in order, with those of the kernel's.
func layout[T any](name, fields string) []fact {
	goType := reflect.TypeFor[T]()
	facts := []fact{{"sizeof(struct " + name + ")", uint64(goType.Size())}}
	for i, field := range strings.Fields(fields) {
		facts = append(facts,
			fact{fmt.Sprintf("offsetof(struct %s, %s)", name, field), uint64(goType.Field(i).Offset)},
			fact{fmt.Sprintf("sizeof(((struct %s *)0)->%s)", name, field), uint64(goType.Field(i).Type.Size())})
	}
	return facts
}

func constants[T ~uint32 | ~uint64](pattern string, values map[string]T) (facts []fact) {
	for name, value := range values {
		facts = append(facts, fact{fmt.Sprintf(pattern, name), uint64(value)})
	}
	return facts
}

func allFacts() (facts []fact) {
	const op = "kfd_ioctl_dbg_trap_"
	for _, group := range [][]fact{
		layout[Version]("kfd_ioctl_get_version_args", "major_version minor_version"),
		layout[RuntimeEnableArgs]("kfd_ioctl_runtime_enable_args", "r_debug mode_mask capabilities_mask"),
		layout[TrapArgs](op+"args", "pid op enable"),
		layout[EnableArgs](op+"enable_args", "exception_mask rinfo_ptr rinfo_size dbg_fd"),
		layout[SendRuntimeEventArgs](op+"send_runtime_event_args", "exception_mask gpu_id queue_id"),
		layout[SetExceptionsEnabledArgs](op+"set_exceptions_enabled_args", "exception_mask"),
		layout[SetLaunchOverrideArgs](op+"set_wave_launch_override_args", "override_mode enable_mask support_request_mask"),
		layout[SetLaunchModeArgs](op+"set_wave_launch_mode_args", "launch_mode"),
		layout[SuspendQueuesArgs](op+"suspend_queues_args", "exception_mask queue_array_ptr num_queues grace_period"),
		layout[ResumeQueuesArgs](op+"resume_queues_args", "queue_array_ptr num_queues"),
		layout[SetAddressWatchArgs](op+"set_node_address_watch_args", "address mode mask gpu_id id"),
		layout[ClearAddressWatchArgs](op+"clear_node_address_watch_args", "gpu_id id"),
		layout[SetFlagsArgs](op+"set_flags_args", "flags"),
		layout[QueryEventArgs](op+"query_debug_event_args", "exception_mask gpu_id queue_id"),
		layout[QueryExceptionInfoArgs](op+"query_exception_info_args", "info_ptr info_size source_id exception_code clear_exception"),
		layout[SnapshotArgs](op+"queue_snapshot_args", "exception_mask snapshot_buf_ptr num_queues entry_size"),
		layout[SnapshotArgs](op+"device_snapshot_args", "exception_mask snapshot_buf_ptr num_devices entry_size"),
		layout[MemoryFault]("kfd_hsa_memory_exception_data", "failure.NotPresent failure.ReadOnly failure.NoExecute failure.imprecise va gpu_id ErrorType"),
		layout[amdgpu.RuntimeInfo]("kfd_runtime_info", "r_debug runtime_state ttmp_setup"),
		layout[amdgpu.QueueEntry]("kfd_queue_snapshot_entry", `exception_status ring_base_address write_pointer_address read_pointer_address
			ctx_save_restore_address queue_id gpu_id ring_size queue_type ctx_save_restore_area_size`),
		// Newer kernels have added to this one, so its size is left out.
		layout[amdgpu.AgentEntry]("kfd_dbg_device_info_entry", `exception_status lds_base lds_limit scratch_base scratch_limit gpuvm_base gpuvm_limit
			gpu_id location_id vendor_id device_id revision_id subsystem_vendor_id subsystem_device_id fw_version gfx_target_version
			simd_count max_waves_per_simd array_count simd_arrays_per_engine num_xcc capability debug_prop`)[1:],
		layout[amdgpu.SaveAreaHeader]("kfd_context_save_area_header", `wave_state.control_stack_offset wave_state.control_stack_size
			wave_state.wave_state_offset wave_state.wave_state_size debug_offset debug_size err_payload_addr err_event_id`),
		constants("AMDKFD_IOC_%s", map[string]Request{"GET_VERSION": GetVersion, "RUNTIME_ENABLE": RuntimeEnable, "DBG_TRAP": DebugTrap}),
		constants("KFD_EC_MASK(EC_%s)", map[string]Exceptions{
			"QUEUE_WAVE_ABORT": WaveAbort, "QUEUE_WAVE_TRAP": WaveTrap, "QUEUE_WAVE_MATH_ERROR": WaveMathError,
			"QUEUE_WAVE_ILLEGAL_INSTRUCTION": WaveIllegalInstruction, "QUEUE_WAVE_MEMORY_VIOLATION": WaveMemoryViolation,
			"QUEUE_WAVE_APERTURE_VIOLATION": WaveApertureViolation, "QUEUE_NEW": QueueNew,
			"DEVICE_MEMORY_VIOLATION": DeviceMemoryViolation, "PROCESS_RUNTIME": ProcessRuntime,
		}),
		constants("KFD_EC_MASK_%s", map[string]Exceptions{"QUEUE": QueueExceptions, "DEVICE": DeviceExceptions, "PROCESS": ProcessExceptions}),
		constants("(unsigned)KFD_DBG_%s", map[string]uint32{
			"QUEUE_ERROR_MASK": QueueError, "QUEUE_INVALID_MASK": QueueInvalid, "TRAP_FLAG_SINGLE_MEM_OP": uint32(PreciseMemory),
			"TRAP_WAVE_LAUNCH_MODE_HALT": uint32(LaunchHalted), "TRAP_WAVE_LAUNCH_MODE_DEBUG": uint32(LaunchSingleStep),
			"TRAP_OVERRIDE_REPLACE": uint32(OverrideReplace), "TRAP_MASK_DBG_ADDRESS_WATCH": uint32(TrapOnAddressWatch),
			"TRAP_ADDRESS_WATCH_MODE_NONREAD": uint32(WatchWrite), "TRAP_ADDRESS_WATCH_MODE_ALL": uint32(WatchAll),
		}),
		constants("KFD_IOC_QUEUE_TYPE_%s", map[string]amdgpu.QueueType{"COMPUTE_AQL": amdgpu.QueueAQL, "SDMA": amdgpu.QueueSDMA}),
		constants("DEBUG_RUNTIME_STATE_%s", map[string]amdgpu.RuntimeState{"ENABLED": amdgpu.RuntimeUp, "ENABLED_BUSY": amdgpu.RuntimeBusy}),
	} {
		facts = append(facts, group...)
	}
	for op := range OpDeviceSnapshot + 1 {
		facts = append(facts, fact{"KFD_IOC_DBG_TRAP_" + op.String(), uint64(op)})
	}
	return facts
}

// pinnedFile has a line of value and expression for each fact, as a C compiler gave them.
const pinnedFile = "testdata/kfd_ioctl.txt"

func checkFacts(t *testing.T, lines string) {
	t.Helper()
	for _, f := range allFacts() {
		if !strings.Contains("\n"+lines, fmt.Sprintf("\n%d %s\n", f.value, f.expression)) {
			t.Errorf("%s is not %d", f.expression, f.value)
		}
	}
}

func TestLayoutsAreThePinnedOnes(t *testing.T) {
	checkFacts(t, string(testenv.ReadFile(t, pinnedFile)))
}

// TestLayoutsAreTheHeaders needs the header of Linux 6.5 or later, as the system's or named by
// $KFD_IOCTL_H. With $KFD_PIN set, it rewrites the pinned values.
func TestLayoutsAreTheHeaders(t *testing.T) {
	header := os.Getenv("KFD_IOCTL_H")
	if header == "" {
		header = "/usr/include/linux/kfd_ioctl.h"
	}
	if text, _ := os.ReadFile(header); !strings.Contains(string(text), "AMDKFD_IOC_DBG_TRAP") {
		testenv.Missing(t, "kfd_ioctl.h of Linux 6.5 or later, in /usr/include or as $KFD_IOCTL_H")
	}
	// The header's one include is needed only for the types that every uapi header has.
	dir := t.TempDir()
	var source strings.Builder
	fmt.Fprintf(&source, "#include <stddef.h>\n#include <stdio.h>\n#include %q\nint main(void) {\n", header)
	for _, f := range allFacts() {
		fmt.Fprintf(&source, "printf(\"%%llu %%s\\n\", (unsigned long long)(%s), %[1]q);\n", f.expression)
	}
	for name, text := range map[string]string{"drm/drm.h": "#include <linux/types.h>\n", "facts.c": source.String() + "}\n"} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command("sh", "-c", `"$0" -w -I. facts.c -o facts && ./facts | LC_ALL=C sort -k2`, testenv.Tool(t, "cc"))
	cmd.Dir = dir
	lines, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, lines)
	}
	if checkFacts(t, string(lines)); os.Getenv("KFD_PIN") != "" {
		if err := os.WriteFile(pinnedFile, lines, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
