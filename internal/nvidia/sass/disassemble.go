package sass

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"gpudbg/internal/base/lazy"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/wave"
)

var archName = lazy.Regexp(`^sm_(\d{2,3})[a-z]?$`)

// Version returns 90 for sm_90. It fails for what is not an NVIDIA GPU from Volta on.
func Version(arch wave.Arch) (int, bool) {
	m := archName.FindStringSubmatch(string(arch))
	if m == nil {
		return 0, false
	}
	version, _ := strconv.Atoi(m[1])
	return version, version >= OldestVersion
}

// The GPUs whose code is decoded in full: Volta to Blackwell. Of later ones' only
// the opcodes of accesses and of control flow are known.
const (
	OldestVersion = 70
	NewestVersion = 121
)

// Disassemble lists the code at start, in which only accesses and branches have their operands.
func Disassemble(version int, start wave.Address, code []byte) []machine.Instruction {
	decoded := NewCode(start, code, version)
	lines := make([]machine.Instruction, len(decoded.instructions))
	for i, in := range decoded.instructions {
		line := machine.Instruction{Address: decoded.address(step(i)), Bytes: code[i*Size:][:Size]}
		if in.class() == branch || in.callsDirectly() {
			line.Target = wave.Known(in.target(line.Address))
		}
		line.Text = in.outline(version, line.Target)
		lines[i] = line
	}
	return lines
}

// outline is the instruction with "…" for the operands that are not decoded.
func (in Instruction) outline(version int, target wave.Optional[wave.Address]) string {
	_, isAccess := in.Access()
	switch {
	case in.Name() == "" || version > NewestVersion && in.class() < load:
		return fmt.Sprintf(".inst 0x%016x%016x", in.high, in.low)
	case version > NewestVersion:
		return in.Name() + " …"
	case target.Known:
		return in.String() + " " + target.String()
	case isAccess && in.class() == load, in.class() == leave, in.class() == bulk:
		return in.String()
	}
	return in.String() + " …"
}

var listedLine = lazy.Regexp(`(?m)^\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;`)

// Reword puts a listing of code in the words of NVIDIA's nvdisasm.
func Reword(ctx context.Context, version int, lines []machine.Instruction, code []byte) error {
	tool, err := exec.LookPath("nvdisasm")
	if err != nil {
		tool = filepath.Join(cmp.Or(os.Getenv("CUDA_HOME"), "/usr/local/cuda"), "bin", "nvdisasm")
	}
	input, err := os.CreateTemp("", "gpucore-*.sass")
	if err != nil {
		return err
	}
	defer os.Remove(input.Name())
	defer input.Close()
	if _, err := input.Write(code[:len(lines)*Size]); err != nil {
		return err
	}
	// The "a" form of an instruction set has all of that GPU's instructions.
	arch := fmt.Sprint("SM", version)
	if version >= 90 {
		arch += "a"
	}
	start := lines[0].Address
	output, err := exec.CommandContext(ctx, tool, "--binary", arch, "--base-address", start.String(), input.Name()).Output()
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("nvdisasm, from PATH or $CUDA_HOME/bin: %w", err))
	}
	for _, m := range listedLine().FindAllStringSubmatch(string(output), -1) {
		address, _ := strconv.ParseUint(m[1], 16, 64)
		if i := (address - uint64(start)) / Size; i < uint64(len(lines)) {
			lines[i].Text = strings.Join(strings.Fields(m[2]), " ")
		}
	}
	return nil
}
