package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"

	"gpudbg/elfwriter"
	"gpudbg/wave"
)

// WithoutWarps returns a dump in the driver's format that only names the GPUs. It is for a
// process that is to run on, whose warps the driver does not give.
func WithoutWarps(gpus []wave.Agent) (*Dump, error) {
	const osABI, abiVersion, deviceRowSize = 0x33, 7, 88
	if len(gpus) == 0 {
		gpus = []wave.Agent{{Name: "an unknown GPU", Arch: "unknown"}}
	}
	texts, devices := []byte{0}, []byte{}
	for _, gpu := range gpus {
		entry := make([]byte, deviceRowSize)
		for offset, text := range []string{gpu.Name, "", string(gpu.Arch)} {
			binary.LittleEndian.PutUint64(entry[8*offset:], uint64(len(texts)))
			texts = append(append(texts, text...), 0)
		}
		var bus, slot, version uint32
		_, _ = fmt.Sscanf(gpu.PCI, "%x:%x", &bus, &slot) // What is unknown stays 0.
		_, _ = fmt.Sscanf(string(gpu.Arch), "sm_%d", &version)
		for offset, field := range map[int]uint32{24: uint32(gpu.ID), 28: bus, 32: slot, 44: warpSize, 56: version / 10, 60: version % 10} {
			binary.LittleEndian.PutUint32(entry[offset:], field)
		}
		devices = append(devices, entry...)
	}
	core := elfwriter.Core{Machine: elf.EM_CUDA, OSABI: osABI, ABIVersion: abiVersion, Sections: []elfwriter.Section{
		{Name: ".cudbg.devtbl", Type: elf.SectionType(deviceTable), EntrySize: deviceRowSize, Data: bytes.NewReader(devices)},
		{Name: ".strtab", Type: elf.SHT_STRTAB, Data: bytes.NewReader(texts)},
	}}
	var file bytes.Buffer
	if _, err := core.WriteTo(&file); err != nil {
		return nil, err
	}
	return Open(bytes.NewReader(file.Bytes()), int64(file.Len()))
}
