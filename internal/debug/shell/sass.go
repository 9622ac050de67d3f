package shell

import (
	"context"
	"fmt"

	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// decodeSASS is decode for NVIDIA's code.
func (v View) decodeSASS(ctx context.Context, version int, r wave.Range) ([]instruction, error) {
	if r.Start%sass.Size != 0 {
		return nil, fmt.Errorf("no instruction starts at %v: they are %d bytes apart", r.Start, sass.Size)
	}
	code, err := v.Symbols.Code(wave.RangeOf(r.Start, (r.Size()+sass.Size-1)/sass.Size*sass.Size))
	var list []instruction
	for _, line := range sass.Disassemble(ctx, version, r.Start, code) {
		list = append(list, instruction{address: line.Address, bytes: line.Bytes, text: line.Text, branch: line.Target})
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return list, err
}
