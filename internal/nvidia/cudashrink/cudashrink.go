// Package cudashrink makes a smaller dump of an NVIDIA GPU process: one that cuda-gdb still opens.
package cudashrink

import (
	"encoding/json"
	"io"
	"slices"

	"gpudbg/coredump"
	"gpudbg/elfwriter"
	"gpudbg/internal/base/elfread"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/internal/store/shrink/format"
	"gpudbg/wave"
)

type source struct {
	dump     *cuda.Dump
	memory   wave.Memory
	detailed map[*wave.Workgroup]bool
	blamed   *wave.Wave
	buffers  bool
	core     *elfwriter.Core
}

// New returns a CUDA dump as a source.
func New(dump *coredump.Dump) format.Source {
	return &source{dump: cuda.DumpOf(dump.Snapshot), memory: dump.Snapshot.Memory}
}

func (s *source) Memory() wave.Memory { return s.memory }

// DecodeThrough lends view to the snapshot until Cut, as decoding again would cost as much as all the rest.
func (s *source) DecodeThrough(view wave.Memory) (*wave.Snapshot, error) {
	s.dump.Snapshot.Memory = view
	return s.dump.Snapshot, nil
}

func (s *source) State(blamed *wave.Wave, buffers bool) []wave.Range {
	s.blamed, s.buffers = blamed, buffers
	if s.detailed = detailedBlocks(s.dump.Snapshot, blamed); buffers {
		return s.dump.ConstantBanks()
	}
	return nil
}

// detailedWarps is how many warps keep their registers and stacks though the
// diagnosis did not read them. Each takes 10 to 100 KiB.
const detailedWarps = 32

// detailedBlocks chooses the blocks that a diagnosis read or named, then while
// there is room those that faulted, and then any.
func detailedBlocks(snapshot *wave.Snapshot, blamed *wave.Wave) map[*wave.Workgroup]bool {
	chosen, room := map[*wave.Workgroup]bool{}, detailedWarps
	choose := func(w *wave.Wave) {
		if !chosen[w.Workgroup] {
			chosen[w.Workgroup] = true
			room -= len(w.Workgroup.Waves)
		}
	}
	for _, w := range snapshot.Waves {
		if w == blamed || cuda.WasRead(w) {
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

func (s *source) Cut(keep format.Selection) (format.File, error) {
	s.dump.Snapshot.Memory = s.memory
	origin, err := json.Marshal(keep.Origin)
	if err != nil {
		return nil, err
	}
	selection := cuda.Selection{
		Memory: ranges.Union(slices.Concat(keep.Memory, keep.Read)), WholeCode: keep.All, Origin: origin,
		Code: func(object *wave.CodeObject) bool {
			return keep.All || slices.ContainsFunc(keep.Code, func(o *symbols.Object) bool { return o.CodeObject == object })
		},
		Detail: func(block *wave.Workgroup) bool { return keep.All || s.detailed[block] },
	}
	// Buffers would be there twice if a dump with them were packed.
	if s.core, err = s.dump.Shrink(selection); err == nil && !keep.All && !s.buffers {
		s.core, err = s.dump.Pack(s.core, selection, s.blamed)
	}
	return s, err
}

func (s *source) Write(w io.Writer, progress func(done, total int64)) error {
	s.core.Progress = progress
	_, err := s.core.WriteTo(w)
	return err
}

func (s *source) Size() (size int64) {
	const perSection = elfread.SectionSize + 8
	for _, section := range s.core.Sections {
		size += perSection + int64(len(section.Name)) + section.Data.Size()
	}
	return size
}
