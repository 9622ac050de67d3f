package llvm

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"gpudbg/elfwriter"
	"gpudbg/internal/base/lazy"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/wave"
)

// ErrNotFound means that no llvm-objdump is installed.
var ErrNotFound = errors.New("no llvm-objdump in ROCm's folder or on PATH")

// gpuName keeps what a dump calls its GPU from becoming anything else on a command line.
var gpuName = lazy.Regexp(`^gfx[0-9a-f]{3,4}$`)

// Disassemble returns the text of code, from the first llvm-objdump that knows its GPU.
func Disassemble(ctx context.Context, code machine.Code, text []byte) ([]machine.Instruction, error) {
	failure := ErrNotFound
	for i, tool := range Find("llvm-objdump") {
		lines, err := DisassembleWith(ctx, tool, code, text)
		if err == nil {
			return lines, nil
		}
		if i == 0 {
			failure = err
		}
	}
	return nil, failure
}

// DisassembleWith is Disassemble with a given llvm-objdump.
func DisassembleWith(ctx context.Context, tool string, code machine.Code, text []byte) ([]machine.Instruction, error) {
	gpu, _, _ := strings.Cut(string(code.Arch), ":")
	if !gpuName.MatchString(gpu) {
		return nil, fmt.Errorf("%q is not an AMD GPU", code.Arch)
	}
	text = text[:len(text)&^3]
	args := []string{"--disassemble", "--disassemble-zeroes", "--mcpu=" + gpu, "-"}
	if code.Lanes == 64 {
		args = append(args, "--mattr=+wavefrontsize64")
	}
	cmd := exec.CommandContext(ctx, tool, args...)
	var complaints strings.Builder
	// LLVM reads the GPU from the file's flags before it looks at --mcpu, and needs one there.
	const anyGPU = 0x2c
	object := elfwriter.Core{Machine: elf.EM_AMDGPU, Flags: anyGPU, Sections: []elfwriter.Section{
		{Name: ".text", Type: elf.SHT_PROGBITS, Flags: elf.SHF_ALLOC | elf.SHF_EXECINSTR, Data: bytes.NewReader(text)},
	}}
	var file bytes.Buffer
	if _, err := object.WriteTo(&file); err != nil {
		return nil, err
	}
	cmd.Stdin, cmd.Stderr = &file, &complaints
	out, err := cmd.Output()
	if strings.Contains(complaints.String(), "not a recognized processor") {
		return nil, fmt.Errorf("%s is too old to know %s", tool, gpu)
	}
	if err != nil {
		complaint, _, _ := strings.Cut(strings.TrimSpace(complaints.String()), "\n")
		return nil, fmt.Errorf("%s: %w: %q", tool, err, complaint)
	}
	lines := parse(string(out), code.Range, text)
	if len(text) > 0 && len(lines) == 0 {
		return nil, fmt.Errorf("%s printed no instructions", tool)
	}
	return lines, nil
}

// parse reads lines such as "\ts_endpgm   // 000000000010: BF810000". A word that is no instruction is ".long" and its value.
func parse(out string, r wave.Range, code []byte) (lines []machine.Instruction) {
	var last uint64
	for line := range strings.Lines(out) {
		text, comment, _ := strings.Cut(line, "// ")
		number, _, _ := strings.Cut(comment, ":")
		offset, err := strconv.ParseUint(strings.TrimSpace(number), 16, 64)
		if err != nil || offset >= uint64(len(code)) || lines != nil && offset <= last {
			continue
		}
		if lines != nil {
			lines[len(lines)-1].Bytes = code[last:offset]
		}
		if last = offset; offset >= r.Size() {
			break
		}
		lines = append(lines, machine.Instruction{Address: r.Start + wave.Address(offset), Bytes: code[offset:], Text: strings.TrimSpace(text)})
	}
	return lines
}
