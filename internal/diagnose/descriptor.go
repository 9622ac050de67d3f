package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Descriptor is the buffer descriptor through which the guilty access went.
type Descriptor struct {
	Base wave.Address `json:"base"`
	// Size is in bytes, or with a stride in records. The GPU drops what lies beyond it, without a fault.
	Size   uint32 `json:"size"`
	Stride uint32 `json:"stride"`
	// Origin places the base against the argument that it was computed from.
	Origin      *Origin `json:"argument"`
	Description Text    `json:"description"`
}

func (q *inquiry) setDescriptor(found *finding.Descriptor) {
	v := q.verdict
	d := &Descriptor{Base: found.Base, Size: found.Size, Stride: found.Stride}
	base, size := d.Base.String(), terminal.Count(int(d.Size), "byte")
	if o := v.Origin; o != nil && o.Traced {
		p := pointer{name: o.Argument, value: v.FaultAddress.Value - wave.Address(o.Offset)}
		d.Origin = &Origin{Argument: p.name, Offset: int64(d.Base - p.value), Traced: true}
		d.Origin.Description, _, _ = strings.Cut(q.atlasFor(q.agent).placeAgainst(p, d.Base), ":")
		base += " (" + d.Origin.Description + ")"
	}
	if d.Stride != 0 {
		size = terminal.Count(int(d.Size), "record")
	} else if slices.Contains([]uint32{1<<31 - 2, 1<<31 - 1, 1 << 31, 1<<32 - 1}, d.Size) {
		size += " (no real bound)"
	}
	d.Description = Text(fmt.Sprintf("base %s, size %s, stride %d", base, size, d.Stride))
	v.Descriptor = d
}
