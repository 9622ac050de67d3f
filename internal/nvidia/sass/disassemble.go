package sass

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gpudbg/wave"
)

// Line is one instruction as text.
type Line struct {
	Address wave.Address
	Bytes   []byte
	Text    string
	// Target is where a branch or call leads, if that is fixed.
	Target wave.Optional[wave.Address]
}

var archName = regexp.MustCompile(`^sm_(\d{2,3})[a-z]?$`)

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

// Disassemble lists the code at start, in the words of NVIDIA's nvdisasm if that
// is installed. Otherwise only accesses and branches have their operands.
func Disassemble(ctx context.Context, version int, start wave.Address, code []byte) []Line {
	decoded := NewCode(start, code, version)
	full := nvdisasm(ctx, version, start, code[:len(code)/Size*Size])
	lines := make([]Line, len(decoded.instructions))
	for i, in := range decoded.instructions {
		line := Line{Address: decoded.address(step(i)), Bytes: code[i*Size:][:Size]}
		if in.class() == branch || in.callsDirectly() {
			line.Target = wave.Known(in.target(line.Address))
		}
		line.Text = cmp.Or(full[line.Address], in.outline(version, line.Target))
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

var listedLine = regexp.MustCompile(`(?m)^\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;`)

// nvdisasm returns the text at each address, or nothing if the tool is missing or refuses the code.
func nvdisasm(ctx context.Context, version int, start wave.Address, code []byte) map[wave.Address]string {
	tool := findNvdisasm()
	if tool == "" || len(code) == 0 {
		return nil
	}
	input, err := os.CreateTemp("", "gpucore-*.sass")
	if err != nil {
		return nil
	}
	defer os.Remove(input.Name())
	defer input.Close()
	if _, err := input.Write(code); err != nil {
		return nil
	}
	// The "a" form of an instruction set has all of that GPU's instructions.
	arch := fmt.Sprint("SM", version)
	if version >= 90 {
		arch += "a"
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	output, _ := exec.CommandContext(ctx, tool, "--binary", arch, "--base-address", start.String(), input.Name()).Output()
	texts := map[wave.Address]string{}
	for _, m := range listedLine.FindAllStringSubmatch(string(output), -1) {
		if address, err := strconv.ParseUint(m[1], 16, 64); err == nil {
			texts[wave.Address(address)] = strings.Join(strings.Fields(m[2]), " ")
		}
	}
	return texts
}

func findNvdisasm() string {
	for _, name := range []string{"nvdisasm", filepath.Join(cmp.Or(os.Getenv("CUDA_HOME"), "/usr/local/cuda"), "bin", "nvdisasm")} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}
