//go:build linux

package driver

import (
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/wave"
)

const firstRenderMinor = 128

// Buffer is device memory, and the render node that a real process would have mapped it from.
type Buffer struct {
	wave.Range
	Node string
}

// Buffers lists a process's device memory, by address.
func (d *Driver) Buffers(pid PID) (buffers []Buffer) {
	d.lock()
	defer d.unlock()
	d.reap()
	p := d.find(pid)
	if p == nil {
		return nil
	}
	for _, mapping := range p.memory.Mappings() {
		if i := slices.Index(p.devices, p.device(mapping.GPU)); mapping.GPU != 0 && i >= 0 {
			buffers = append(buffers, Buffer{mapping.Range, fmt.Sprint("/dev/dri/renderD", firstRenderMinor+i)})
		}
	}
	return buffers
}

// Sysfs returns the contents of each file under /sys/class/kfd/kfd. A name that ends in a slash is a folder.
func (d *Driver) Sysfs() map[string]string {
	d.lock()
	defer d.unlock()
	d.reap()
	files := map[string]string{
		"proc/":                       "",
		"topology/nodes/0/gpu_id":     "0\n",
		"topology/nodes/0/name":       "\n",
		"topology/nodes/0/properties": "cpu_cores_count 2\nsimd_count 0\ngfx_target_version 0\n",
	}
	for i, agent := range d.options.Agents {
		node := fmt.Sprintf("topology/nodes/%d/", i+1)
		files[node+"gpu_id"] = fmt.Sprintln(agent.GPUID)
		files[node+"name"] = "ip discovery\n"
		files[node+"properties"] = properties(&agent, i)
	}
	for _, p := range d.processes {
		p.describe(files)
	}
	return files
}

func (p *process) describe(files map[string]string) {
	folder := fmt.Sprintf("proc/%d/", p.pid)
	files[folder+"queues/"] = ""
	for _, q := range p.queues {
		queue := fmt.Sprintf("%squeues/%d/", folder, q.entry.QueueID)
		files[queue+"gpuid"] = fmt.Sprint(q.entry.GPUID)
		files[queue+"size"] = fmt.Sprint(q.entry.RingSize)
		files[queue+"type"] = "0"
		if q.entry.Type == amdgpu.QueueSDMA {
			files[queue+"type"] = "1"
		}
	}
	for _, d := range p.devices {
		var used uint64
		for _, mapping := range p.memory.Mappings() {
			if mapping.GPU == d.entry.GPUID {
				used += mapping.Size()
			}
		}
		files[fmt.Sprintf("%svram_%d", folder, d.entry.GPUID)] = fmt.Sprintln(used)
	}
}

func properties(agent *amdgpu.AgentEntry, index int) string {
	var text strings.Builder
	add := func(name string, value uint32) { fmt.Fprintln(&text, name, value) }
	add("cpu_cores_count", 0)
	add("simd_count", agent.SIMDCount)
	add("max_waves_per_simd", agent.MaxWavesPerSIMD)
	add("array_count", agent.ArrayCount*agent.XCCCount)
	add("simd_arrays_per_engine", agent.ArraysPerEngine)
	add("gfx_target_version", agent.GFXTargetVersion)
	add("vendor_id", agent.VendorID)
	add("device_id", agent.DeviceID)
	add("location_id", agent.LocationID)
	add("domain", 0)
	add("drm_render_minor", uint32(firstRenderMinor+index))
	add("fw_version", agent.FirmwareVersion)
	add("capability", agent.Capability)
	add("debug_prop", agent.DebugProp)
	add("num_xcc", agent.XCCCount)
	return text.String()
}
