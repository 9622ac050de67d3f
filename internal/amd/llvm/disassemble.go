package llvm

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"gpudbg/wave"
)

// ErrNotFound means that no llvm-objdump is installed.
var ErrNotFound = errors.New("no llvm-objdump in ROCm's folder or on PATH")

// Line is one instruction.
type Line struct {
	Address wave.Address
	Size    int
	// Text is the mnemonic and operands or, for a word that is no instruction, ".long" and its value.
	Text string
}

// Code is a run of instructions.
type Code struct {
	Arch wave.Arch
	// Lanes is the wave size; 0 means the compiler's default.
	Lanes   int
	Address wave.Address
	// Bytes must start at an instruction. An incomplete word at the end is ignored.
	Bytes []byte
}

// gpuName keeps what a dump calls its GPU from becoming anything else on a command line.
var gpuName = regexp.MustCompile(`^gfx[0-9a-f]{3,4}$`)

// Disassemble returns the text of code, from the first llvm-objdump that knows its GPU.
func Disassemble(ctx context.Context, code Code) ([]Line, error) {
	failure := ErrNotFound
	for i, tool := range Find("llvm-objdump") {
		lines, err := DisassembleWith(ctx, tool, code)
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
func DisassembleWith(ctx context.Context, tool string, code Code) ([]Line, error) {
	gpu, _, _ := strings.Cut(string(code.Arch), ":")
	if !gpuName.MatchString(gpu) {
		return nil, fmt.Errorf("%q is not an AMD GPU", code.Arch)
	}
	text := code.Bytes[:len(code.Bytes)&^3]
	args := []string{"--disassemble", "--disassemble-zeroes", "--mcpu=" + gpu, "-"}
	if code.Lanes == 64 {
		args = append(args, "--mattr=+wavefrontsize64")
	}
	cmd := exec.CommandContext(ctx, tool, args...)
	var complaints strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(object(text)), &complaints
	out, err := cmd.Output()
	if strings.Contains(complaints.String(), "not a recognized processor") {
		return nil, fmt.Errorf("%s is too old to know %s", tool, gpu)
	}
	if err != nil {
		complaint, _, _ := strings.Cut(strings.TrimSpace(complaints.String()), "\n")
		return nil, fmt.Errorf("%s: %w: %q", tool, err, complaint)
	}
	lines := parse(string(out), code.Address, len(text))
	if len(text) > 0 && len(lines) == 0 {
		return nil, fmt.Errorf("%s printed no instructions", tool)
	}
	return lines, nil
}

// parse reads lines such as "\ts_endpgm   // 000000000010: BF810000", of code that has the given size.
func parse(out string, start wave.Address, size int) []Line {
	var lines []Line
	end := start + wave.Address(size)
	for line := range strings.Lines(out) {
		text, comment, _ := strings.Cut(line, "// ")
		number, _, _ := strings.Cut(comment, ":")
		offset, err := strconv.ParseUint(strings.TrimSpace(number), 16, 64)
		if err != nil || offset >= uint64(size) {
			continue
		}
		at := start + wave.Address(offset)
		if n := len(lines); n > 0 {
			if offset <= uint64(lines[n-1].Address-start) {
				continue
			}
			lines[n-1].Size = int(at - lines[n-1].Address)
		}
		lines = append(lines, Line{Address: at, Size: int(end - at), Text: strings.TrimSpace(text)})
	}
	return lines
}

// object wraps code in the least ELF file that llvm-objdump accepts.
func object(text []byte) []byte {
	const (
		names       = "\x00.text\x00.shstrtab\x00\x00\x00\x00\x00\x00\x00\x00"
		headerSize  = 64
		sectionSize = 64
		namesAt     = headerSize + 3*sectionSize
		textAt      = namesAt + uint64(len(names))
		// LLVM reads the GPU from the flags before it looks at --mcpu, and needs one there.
		anyGPU = 0x2c
	)
	header := elf.Header64{
		Type: uint16(elf.ET_REL), Machine: uint16(elf.EM_AMDGPU), Version: uint32(elf.EV_CURRENT), Flags: anyGPU,
		Shoff: headerSize, Ehsize: headerSize, Shentsize: sectionSize, Shnum: 3, Shstrndx: 2,
	}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
	sections := []elf.Section64{
		{},
		{Name: 1, Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_ALLOC | elf.SHF_EXECINSTR), Off: textAt, Size: uint64(len(text))},
		{Name: 7, Type: uint32(elf.SHT_STRTAB), Off: namesAt, Size: uint64(len(names))},
	}
	// Neither can fail: both have a fixed size.
	file, _ := binary.Append(nil, binary.LittleEndian, header)
	file, _ = binary.Append(file, binary.LittleEndian, sections)
	return append(append(file, names...), text...)
}
