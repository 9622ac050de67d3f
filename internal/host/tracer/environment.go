package tracer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
)

// Setenv sets NAME=VALUE for a 64-bit program that stands at its exec, so it is for the Started hook.
// New lists go below those that Linux has put on the stack, so a kill half way does no harm. /proc shows the old value.
func Setenv(pid procfs.PID, pair string) error {
	const wordSize, longestLists = 8, 1 << 20
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(int(pid), &registers); err != nil {
		return err
	}
	memory, err := os.OpenFile(pid.Path("mem"), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer memory.Close()
	top, stack := *stackPointer(&registers), make([]byte, longestLists)
	n, _ := memory.ReadAt(stack, int64(top)) // It ends with the stack.
	words := make([]uint64, n/wordSize)
	_, _ = binary.Decode(stack, binary.LittleEndian, words)

	// A count, the arguments and a 0, the environment and a 0, then pairs up to one of zeros.
	unknown := errors.New("its stack is not that of a 64-bit program at its start")
	if len(words) == 0 || words[0] >= uint64(len(words)-2) || words[words[0]+1] != 0 {
		return unknown
	}
	first := int(words[0]) + 2
	last := first + slices.Index(words[first:], 0)
	end := last + 1
	for end < len(words) && words[end] != 0 {
		end += 2
	}
	if end += 2; last < first || end > len(words) {
		return unknown
	}
	name, _, _ := strings.Cut(pair, "=")
	others := slices.DeleteFunc(slices.Clone(words[first:last]), func(text uint64) bool {
		return text-top < uint64(n) && bytes.HasPrefix(stack[text-top:], []byte(name+"="))
	})
	text := top - uint64(len(pair)+1)
	lists := slices.Concat(words[:first], others, []uint64{text}, words[last:end])
	bottom := (text - uint64(len(lists)*wordSize)) &^ 15
	data, _ := binary.Append(nil, binary.LittleEndian, lists)
	data = slices.Concat(data, make([]byte, int(text-bottom)-len(data)), []byte(pair+"\x00"))
	if _, err := memory.WriteAt(data, int64(bottom)); err != nil {
		return err
	}
	*stackPointer(&registers) = bottom
	return unix.PtraceSetRegs(int(pid), &registers)
}
