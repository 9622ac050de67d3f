package control

import (
	"fmt"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

type objectKey struct {
	uri  string
	load wave.Address
}

func keyOf(object *wave.CodeObject) objectKey { return objectKey{object.URI, object.LoadAddress} }

// tableOf returns the symbols of code objects, without waves. It outlasts a suspension.
func (d *Debugger) tableOf(objects []*wave.CodeObject) *symbols.Table {
	snapshot := &wave.Snapshot{Vendor: wave.AMD, CodeObjects: objects, Memory: d.process.Memory()}
	for _, agent := range d.process.Agents() {
		snapshot.Agents = append(snapshot.Agents, &wave.Agent{ID: agent.GPUID, Arch: agent.Arch()})
	}
	return symbols.New(snapshot, d.symbolOptions())
}

// listIsSettled is false while the loader edits its list. It then calls again when it is done.
func (d *Debugger) listIsSettled() bool {
	rDebug, err := amdgpu.ReadRDebug(d.process.Memory(), d.process.RDebug())
	return err == nil && !rDebug.Changing
}

// followObjects finds the breakpoints' places in the code objects that are new. It needs
// no suspension, which would stall the GPU for each of thousands of loads.
func (d *Debugger) followObjects() {
	memory := d.process.Memory()
	rDebug, err := amdgpu.ReadRDebug(memory, d.process.RDebug())
	objects, _ := rDebug.CodeObjects(memory) // a snapshot warns of a damaged list
	if d.code = d.tableOf(objects); err != nil || rDebug.Changing {
		return
	}
	present := make(map[objectKey]bool)
	var fresh []*wave.CodeObject
	for _, object := range objects {
		if present[keyOf(object)] = true; !d.objects[keyOf(object)] {
			fresh = append(fresh, object)
		}
	}
	d.objects = present
	table := d.tableOf(fresh)
	for _, b := range d.breakpoints {
		b.keep(func(key objectKey) bool { return present[key] })
		if b.Watch != nil || len(fresh) == 0 {
			continue
		}
		if err := b.resolve(table); err != nil {
			d.options.Warn(fmt.Sprintf("the breakpoint at %v is not set: %v", b.Location, err))
		}
	}
}

// hearOfLoads plants the host's breakpoint, but only once there is a use for it.
func (d *Debugger) hearOfLoads() error {
	if !d.process.RuntimeUp() || !slices.ContainsFunc(d.breakpoints, func(b *breakpoint) bool { return b.Watch == nil }) {
		return nil
	}
	memory := d.process.Memory()
	rDebug, err := amdgpu.ReadRDebug(memory, d.process.RDebug())
	if err != nil {
		return err
	}
	for _, patch := range d.process.Patches() {
		if patch.Address == rDebug.Breakpoint {
			return nil
		}
	}
	original := make([]byte, len(hostBreakpoint))
	if _, err := memory.ReadAt(original, rDebug.Breakpoint); err != nil {
		return err
	}
	d.host.setLoader(rDebug.Breakpoint, original)
	return d.process.Patch(rDebug.Breakpoint, hostBreakpoint)
}
