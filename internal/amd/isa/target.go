package isa

import (
	"errors"
	"fmt"
	"strings"

	"gpudbg/wave"
)

// The reasons why code cannot be decoded. Test for them with errors.Is.
var (
	// ErrUnsupported means that the GPU's instruction set is not known.
	ErrUnsupported = errors.New("its instruction set is not supported")
	// ErrInvalid means that the bytes are no instruction of this GPU.
	ErrInvalid = errors.New("not a valid instruction")
	// ErrTruncated means that the code ends inside the instruction.
	ErrTruncated = errors.New("the code ends inside an instruction")
)

// Generation is the major version of an instruction set.
type Generation uint8

// The generations.
const (
	GFX9 Generation = iota + 9
	GFX10
	GFX11
	GFX12
)

// variant is a set of GPUs that share one opcode table.
type variant uint8

const (
	gfx900 variant = iota
	gfx906
	gfx908
	gfx90a
	gfx942
	gfx950
	gfx1010
	gfx1030
	gfx1100
	gfx1200
)

// Target is an instruction set and a wave size. The size matters because a
// lane mask takes one register or two. Targets are comparable.
type Target struct {
	variant variant
	wave32  bool
}

// Lookup returns the target for a GPU such as "gfx942" whose waves have the
// given number of lanes; 0 means the compiler's default.
func Lookup(arch wave.Arch, lanes int) (Target, error) {
	name, _, _ := strings.Cut(string(arch), ":")
	v, ok := variantOf(name)
	if !ok {
		return Target{}, fmt.Errorf("%q: %w", arch, ErrUnsupported)
	}
	t := Target{variant: v, wave32: v >= gfx1010 && lanes != 64}
	if lanes != 0 && lanes != t.Lanes() {
		return Target{}, fmt.Errorf("%q with %d lanes: %w", arch, lanes, ErrUnsupported)
	}
	return t, nil
}

func variantOf(name string) (variant, bool) {
	switch name {
	case "gfx900", "gfx902", "gfx909", "gfx90c", "gfx9-generic":
		return gfx900, true
	case "gfx904", "gfx906":
		return gfx906, true
	case "gfx908":
		return gfx908, true
	case "gfx90a":
		return gfx90a, true
	case "gfx940", "gfx941", "gfx942", "gfx9-4-generic":
		return gfx942, true
	case "gfx950":
		return gfx950, true
	case "gfx1010", "gfx1011", "gfx1012", "gfx1013", "gfx10-1-generic":
		return gfx1010, true
	case "gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036", "gfx10-3-generic":
		return gfx1030, true
	case "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx11-generic":
		return gfx1100, true
	case "gfx1200", "gfx1201", "gfx12-generic":
		return gfx1200, true
	}
	return 0, false
}

// Generation returns the major version of the instruction set.
func (t Target) Generation() Generation {
	switch {
	case t.variant >= gfx1200:
		return GFX12
	case t.variant >= gfx1100:
		return GFX11
	case t.variant >= gfx1010:
		return GFX10
	}
	return GFX9
}

// Lanes returns the number of lanes in a wave: 32 or 64.
func (t Target) Lanes() int { return 32 * t.MaskWords() }

// MaskWords returns the number of registers that hold a lane mask.
func (t Target) MaskWords() int {
	if t.wave32 {
		return 1
	}
	return 2
}

// PacksWorkItemIDs reports whether a kernel starts with x, y and z together in v0.
func (t Target) PacksWorkItemIDs() bool {
	return t.variant >= gfx1100 || t.variant >= gfx90a && t.variant <= gfx950
}

// HasArchitectedScratch reports whether the hardware, and not the kernel's
// prologue, sets the wave's scratch base.
func (t Target) HasArchitectedScratch() bool {
	return t.variant >= gfx1100 || t.variant == gfx942 || t.variant == gfx950
}
