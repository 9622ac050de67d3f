package symbols

import (
	"bytes"
	"cmp"
	"debug/dwarf"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/wave"
)

// LocalVariableAt names the __shared__ scalar of some size at an offset in a kernel's
// local memory, such as "done" or "flags[3]". pc is the instruction that reads it. It returns "" unless sure.
func (t *Table) LocalVariableAt(k *Kernel, pc wave.Address, offset wave.Address, size int) string {
	if k == nil {
		return ""
	}
	name, kind, within := k.contents.dialect.localVariable(k, t.staticsAt(k.Start, pc), uint64(offset))
	if kind == nil {
		return t.namedInPTX(pc)
	}
	if path, scalar, at := kind.ScalarAt(within); scalar != nil && at == 0 && scalar.Size == uint64(size) {
		return name + path
	}
	return ""
}

// staticsAt lists the variables that may be __shared__: the file's, and the static ones of the functions at some addresses.
func (t *Table) staticsAt(pcs ...wave.Address) (statics []Variable) {
	const mostGlobals = 256
	seen := map[dwarf.Offset]bool{}
	for _, pc := range pcs {
		o, u := t.unitAt(pc)
		if u == nil {
			continue
		}
		_, path := u.debug.scopesAt(o.fileAddress(pc))
		var entries []*dwarf.Entry
		for _, named := range u.index().named {
			if named.tag == dwarf.TagVariable && !named.declaration && len(entries) < mostGlobals {
				if e := u.debug.entryAt(named.offset); e != nil {
					entries = append(entries, e)
				}
			}
		}
		for _, s := range path {
			declared := u.declaredIn(s)
			entries = append(entries, declared[:staticCount(declared)]...)
			entries = append(entries, slices.DeleteFunc(slices.Clone(declared), func(e *dwarf.Entry) bool { return e.Val(dwarf.AttrAddrClass) != int64(cubinShared) })...)
		}
		for _, e := range entries {
			if v := u.variable(e, o.fileAddress(pc), o.LoadAddress); !seen[e.Offset] && v.Constant == nil && v.Type.Size > 0 {
				seen[e.Offset], statics = true, append(statics, v)
			}
		}
	}
	return statics
}

// localVariable works out where LLVM put each variable, since its debug info does not say. Those that a
// kernel does not use are left out, so every choice of them that gives the kernel's size must agree.
func (amdgpu) localVariable(k *Kernel, statics []Variable, offset uint64) (name string, kind *Type, within uint64) {
	const most = 10
	// One with an address is in global memory.
	const opAddress, opIndexedAddress = 0x03, 0xa1
	statics = slices.DeleteFunc(statics, func(v Variable) bool {
		code := v.Location.Code
		return v.Type.Size > uint64(k.GroupSegmentSize) || len(code) > 0 && (code[0] == opAddress || code[0] == opIndexedAddress) && !bytes.Contains(code[1:], localSpace)
	})
	if len(statics) > most {
		return "", nil, 0
	}
	// Among equals, the order is that of the mangled names.
	slices.SortFunc(statics, func(a, b Variable) int {
		return cmp.Or(cmp.Compare(localAlignment(b), localAlignment(a)), cmp.Compare(b.Type.Size, a.Type.Size),
			cmp.Compare(fmt.Sprint(len(a.Name), a.Name), fmt.Sprint(len(b.Name), b.Name)))
	})
	for choice := 1; choice < 1<<len(statics); choice++ {
		var used []Variable
		for i, v := range statics {
			if choice>>i&1 != 0 {
				used = append(used, v)
			}
		}
		holder, at, size := packLocals(used, offset)
		switch {
		case size != uint64(k.GroupSegmentSize):
		case holder.Name == "" || kind != nil && (holder.Name != name || at != within):
			return "", nil, 0
		default:
			name, kind, within = holder.Name, holder.Type, at
		}
	}
	return name, kind, within
}

// localSpace is how upstream LLVM ends an address in LDS: DW_OP_lit2, DW_OP_swap, DW_OP_xderef.
var localSpace = []byte{0x32, 0x16, 0x18}

// localAlignment is the size rounded up to a power of two, as LLVM aligns for the widest access.
func localAlignment(v Variable) uint64 { return min(uint64(1)<<bits.Len64(v.Type.Size-1), 16) }

// packLocals lays sorted variables out, each time taking the first that needs least padding.
// It returns the one that holds an offset, the offset within it, and the size of all.
func packLocals(variables []Variable, offset uint64) (holder Variable, within, end uint64) {
	padding := func(v Variable) uint64 { return -end & (localAlignment(v) - 1) }
	for len(variables) > 0 {
		next := 0
		for i, v := range variables {
			if padding(v) < padding(variables[next]) {
				next = i
			}
		}
		v := variables[next]
		if end += padding(v); offset-end < v.Type.Size {
			holder, within = v, offset-end
		}
		end, variables = end+v.Type.Size, slices.Delete(variables, next, next+1)
	}
	return holder, within, end
}

// cubinShared is the DW_AT_address_class of a __shared__ variable.
const cubinShared = 8

// localVariable goes by the debug info of -G.
func (cubin) localVariable(k *Kernel, statics []Variable, offset uint64) (string, *Type, uint64) {
	for _, v := range statics {
		if home, ok := k.CubinHome(v, k.Start); ok && home.Space == wave.Local && offset-uint64(home.Address) < v.Type.Size {
			return v.Name, v.Type, offset - uint64(home.Address)
		}
	}
	return "", nil, 0
}

// namedInPTX returns the __shared__ variable that an instruction reads by its name. With -lineinfo a
// cubin has no variables, but it has its PTX, and a line table that leads there.
func (t *Table) namedInPTX(pc wave.Address) string {
	o, f := t.ObjectAt(pc), t.FunctionAt(pc)
	if o == nil || f == nil || o.debug() == nil || f.contents.debug() == nil {
		return ""
	}
	d, file := f.contents.debug(), f.contents.file
	seq, row := d.readLineTable(cursor.At(file.section(".nv_debug_line_sass"), 0), "").at(o.fileAddress(pc))
	if seq == nil {
		return ""
	}
	lines := bytes.Split(file.section(".nv_debug_ptx_txt"), []byte{0})
	number := int(seq.rows[row].line)
	if number < 1 || number > len(lines) || !bytes.Contains(lines[number-1], []byte(".shared")) {
		return ""
	}
	_, operand, _ := strings.Cut(string(lines[number-1]), "[")
	symbol, _, _ := strings.Cut(operand, "]")
	if strings.ContainsAny(symbol, "%+") {
		return ""
	}
	name := Demangle(symbol)
	return name[strings.LastIndex(name, ":")+1:]
}
