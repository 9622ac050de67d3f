// Package replay works out from a stopped AMD wave's code and registers what it
// did before it stopped, and what it would do next.
//
// A memory fault reaches a wave late, so the guilty access has to be found: by
// walking the code backwards from the stop, and by running it again from the
// kernel's entry. The package reports what it found and what that rests on. It
// knows no source lines or argument names, and puts nothing into words.
package replay

import (
	"slices"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// maxFunction is the most bytes of one function that are decoded.
const maxFunction = 4 << 20

// Code is a process's GPU code.
type Code interface {
	// Function returns the extent of the function that holds pc, and whether it is a kernel.
	Function(pc wave.Address) (extent wave.Range, kernel, found bool)
	// Code returns the bytes of r, or with an error those that lead.
	Code(r wave.Range) ([]byte, error)
}

// Program is code as one kind of wave runs it. It is not safe for concurrent use.
type Program struct {
	target    isa.Target
	code      Code
	ops       map[wave.Address]*op
	functions map[wave.Address]*function
	// latest is the function that was read last, which spares the interpreter a read for each instruction.
	latest struct {
		start wave.Address
		code  []byte
	}
}

// NewProgram returns the program of a target. It reads nothing.
func NewProgram(target isa.Target, code Code) *Program {
	return &Program{target: target, code: code, ops: map[wave.Address]*op{}, functions: map[wave.Address]*function{}}
}

// op is an instruction in its place.
type op struct {
	*isa.Instruction
	pc             wave.Address
	writes         isa.RegSet
	inputs, output []isa.Reg
	wait           isa.Wait
	shape          shape
	computes       bool
	// before and after are its neighbours in the flow of control, once its function is decoded.
	before, after []*op
	// called is true of the first instruction of a function that is no kernel.
	called bool
	// second is the other half of a dual-issue instruction, with its shape alone.
	second *op
}

func (o *op) end() wave.Address { return o.pc + wave.Address(o.Size) }

func (o *op) isWait() bool { return o.wait.Counters != 0 }

// function is the control-flow graph of one function.
type function struct {
	wave.Range
	kernel bool
	ops    []*op
	// open is true if the graph may lack edges.
	open bool
}

// ReadAt implements [interp.Code].
func (p *Program) ReadAt(b []byte, addr wave.Address) (int, error) {
	if at := addr - p.latest.start; at < wave.Address(max(len(p.latest.code)-len(b), 0)) {
		return copy(b, p.latest.code[at:]), nil
	}
	want := wave.RangeOf(addr, uint64(len(b)))
	code, err := p.code.Code(want)
	return copy(b, code), err
}

// at returns the instruction at pc, or nil.
func (p *Program) at(pc wave.Address) *op {
	if o, ok := p.ops[pc]; ok {
		return o
	}
	code, _ := p.code.Code(wave.RangeOf(pc, isa.MaxSize))
	return p.decode(pc, code)
}

func (p *Program) decode(pc wave.Address, code []byte) *op {
	if o, ok := p.ops[pc]; ok {
		return o
	}
	var o *op
	if in, err := p.target.Decode(code[:min(len(code), isa.MaxSize)]); err == nil {
		o = &op{Instruction: in, pc: pc, writes: in.Writes(), wait: in.Wait(), shape: shapes[newerNames.Replace(in.Name)], computes: isWork(in)}
		o.inputs, o.output = slices.Collect(in.Reads().All()), slices.Collect(o.writes.All())
		if in.Second != nil {
			o.second = &op{Instruction: in.Second, pc: pc, shape: shapes[newerNames.Replace(in.Second.Name)]}
		}
	}
	p.ops[pc] = o
	return o
}

// Instruction returns the instruction at pc, or nil.
func (p *Program) Instruction(pc wave.Address) *isa.Instruction {
	if o := p.at(pc); o != nil {
		return o.Instruction
	}
	return nil
}

// functionAt decodes the function that holds pc. It returns nil if none does.
func (p *Program) functionAt(pc wave.Address) *function {
	extent, kernel, found := p.code.Function(pc)
	if !found || extent.Size() > maxFunction {
		return nil
	}
	if f, ok := p.functions[extent.Start]; ok {
		return f
	}
	code, err := p.code.Code(extent)
	p.latest.start, p.latest.code = extent.Start, code
	ops, whole := p.decodeSome(extent.Start, code, len(code))
	f := &function{Range: extent, kernel: kernel, ops: ops, open: !whole || err != nil}
	p.functions[extent.Start] = f
	p.link(f)
	if entry := f.opAt(extent.Start); entry != nil {
		entry.called = !kernel
	}
	return f
}

// decodeSome decodes what it can of some code, up to limit instructions, and reports whether it skipped none.
func (p *Program) decodeSome(start wave.Address, code []byte, limit int) (ops []*op, whole bool) {
	whole = true
	for at := 0; at < len(code) && len(ops) < limit; {
		o := p.decode(start+wave.Address(at), code[at:])
		if o == nil {
			whole = false
			at += 4
			continue
		}
		ops = append(ops, o)
		at += o.Size
	}
	return ops, whole
}

func (p *Program) link(f *function) {
	connect := func(from *op, pc wave.Address) {
		if to := f.opAt(pc); to != nil {
			from.after, to.before = append(from.after, to), append(to.before, from)
		} else if f.Contains(pc) {
			f.open = true
		}
	}
	for i, o := range f.ops {
		if o.Flow.FallsThrough() {
			connect(o, o.end())
		}
		if target, ok := o.BranchTarget(o.pc); ok && o.Flow != isa.Call && (target != o.end() || o.Flow == isa.Jump) {
			connect(o, target)
		}
		if o.Flow != isa.IndirectJump || len(o.Src) == 0 {
			continue
		}
		if target, ok := p.targetOf(f.ops[max(i-relativeLength, 0):i], o); ok {
			connect(o, target)
		} else if f.kernel || o.Src[0].Reg != returnAddress {
			f.open = true
		}
	}
}

// returnAddress is the register pair that holds it, by LLVM's calling convention.
const returnAddress = isa.S0 + 30

func (f *function) search(pc wave.Address) (int, bool) {
	return slices.BinarySearchFunc(f.ops, pc, func(o *op, pc wave.Address) int { return int(int64(o.pc - pc)) })
}

// opAt returns the instruction that starts at pc, or nil.
func (f *function) opAt(pc wave.Address) *op {
	if i, ok := f.search(pc); ok {
		return f.ops[i]
	}
	return nil
}

// previous returns the instruction that ends at pc, or nil.
func (p *Program) previous(pc wave.Address) *op {
	f := p.functionAt(pc - 1)
	if f == nil {
		return nil
	}
	if i, _ := f.search(pc); i > 0 && f.ops[i-1].end() == pc {
		return f.ops[i-1]
	}
	return nil
}

// Previous returns the address of the instruction that ends at pc.
func (p *Program) Previous(pc wave.Address) (wave.Address, bool) {
	if o := p.previous(pc); o != nil {
		return o.pc, true
	}
	return 0, false
}

// approach returns up to limit instructions that must have run just before o, the earliest first.
func approach(o *op, limit int) []*op {
	var chain []*op
	for len(chain) < limit && len(o.before) == 1 && o.before[0].Flow != isa.Call {
		o = o.before[0]
		chain = append(chain, o)
	}
	slices.Reverse(chain)
	return chain
}

// reachable returns the instructions that can follow start, start included.
func reachable(start *op, next func(*op) []*op) map[*op]bool {
	seen := map[*op]bool{start: true}
	for work := []*op{start}; len(work) > 0; work = work[1:] {
		for _, o := range next(work[0]) {
			if !seen[o] {
				seen[o], work = true, append(work, o)
			}
		}
	}
	return seen
}

// Clause is a run of accesses that the hardware issues together, from gfx10 on.
type Clause struct {
	// First is the first of them, and Address the instruction that computed the address of the one asked for.
	First, Address wave.Address
}

// ClauseOf returns the clause in which the access at pc follows another.
func (p *Program) ClauseOf(pc wave.Address) (Clause, bool) {
	const longest = 63
	access := p.at(pc)
	if p.functionAt(pc) == nil || access == nil || access.Access == nil {
		return Clause{}, false
	}
	chain := approach(access, longest+lookBack)
	clause := Clause{Address: pc}
	for i, o := range slices.Backward(chain) {
		if position := len(chain) - 1 - i; o.Name == "s_clause" && position > 0 && position <= int(o.Immediate&longest) {
			clause.First = o.end()
		}
		if clause.Address == pc && o.writes.Overlaps(access.Access.Vector.Regs()) {
			clause.Address = o.pc
		}
	}
	return clause, clause.First != 0
}
