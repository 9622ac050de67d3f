package hostsym

import (
	"debug/dwarf"
	"debug/elf"
	"slices"

	"gpudbg/wave"
)

// largestDebugInfo bounds what is loaded while a job waits. Beyond it, frames have names alone.
const largestDebugInfo = 128 << 20

// addLines gives each frame its line, and puts the calls that were inlined there before it.
func addLines(file *elf.File, found map[wave.Address]wave.HostStack) {
	if info := file.Section(".debug_info"); info == nil || info.Size > largestDebugInfo {
		return
	}
	data, err := file.DWARF()
	if err != nil {
		return
	}
	for units := data.Reader(); ; units.SkipChildren() {
		unit, _ := units.Next()
		if unit == nil {
			return
		}
		ranges, _ := data.Ranges(unit)
		for address, stack := range found {
			if covers(ranges, address) {
				found[address] = framesIn(data, unit, address, stack[len(stack)-1])
			}
		}
	}
}

func covers(ranges [][2]uint64, address wave.Address) bool {
	return slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= uint64(address) && uint64(address) < r[1] })
}

func framesIn(data *dwarf.Data, unit *dwarf.Entry, address wave.Address, outer wave.HostFrame) wave.HostStack {
	stack := wave.HostStack{outer}
	lines, _ := data.LineReader(unit)
	row, ok := rowAt(lines, uint64(address))
	if !ok {
		return stack
	}
	entries := data.Reader()
	entries.Seek(unit.Offset)
	_, _ = entries.Next() // The unit itself.
	for entry, _ := entries.Next(); entry != nil && entry.Tag != dwarf.TagCompileUnit; entry, _ = entries.Next() {
		if entry.Tag != dwarf.TagSubprogram && entry.Tag != dwarf.TagInlinedSubroutine {
			continue
		}
		ranges, _ := data.Ranges(entry)
		if entry.Tag != dwarf.TagInlinedSubroutine || !covers(ranges, address) {
			continue
		}
		file, _ := entry.Val(dwarf.AttrCallFile).(int64)
		line, _ := entry.Val(dwarf.AttrCallLine).(int64)
		if files := lines.Files(); file >= 0 && int(file) < len(files) && files[file] != nil {
			stack[0].File, stack[0].Line = files[file].Name, int(line)
		}
		stack = slices.Insert(stack, 0, wave.HostFrame{Language: wave.Native, Function: nameOf(data, entry)})
	}
	stack[0].File, stack[0].Line = row.File.Name, row.Line
	return stack
}

// rowAt reads the whole table, as LineReader.SeekPC takes its sequences to be in order.
func rowAt(lines *dwarf.LineReader, pc uint64) (row dwarf.LineEntry, found bool) {
	for next := row; lines != nil && lines.Next(&next) == nil; row = next {
		if row.File != nil && !row.EndSequence && row.Address <= pc && pc < next.Address {
			return row, true
		}
	}
	return row, false
}

// nameOf follows an inlined call to its function, and that to its declaration.
func nameOf(data *dwarf.Data, entry *dwarf.Entry) (name string) {
	const longestChain = 4
	for i := 0; entry != nil && i < longestChain; i++ {
		if symbol, ok := entry.Val(dwarf.AttrLinkageName).(string); ok {
			return readable(symbol)
		}
		if text, ok := entry.Val(dwarf.AttrName).(string); ok {
			name = text
		}
		next, ok := entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
		if !ok {
			if next, ok = entry.Val(dwarf.AttrSpecification).(dwarf.Offset); !ok {
				break
			}
		}
		reader := data.Reader()
		reader.Seek(next)
		entry, _ = reader.Next()
	}
	return name
}
