// Package cfi reads the .debug_frame of GPU code, which says where a function keeps its caller's registers.
// Delve's reader knows neither AMD's address spaces nor the 64-bit format of NVIDIA's.
package cfi

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"gpudbg/internal/base/lazy"
	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Table is an object's .debug_frame.
type Table struct {
	// entries are sorted.
	entries []frameEntry
	rules   lazy.Map[uint64, *Rules]
}

// commonEntry is a CIE.
type commonEntry struct {
	codeFactor    uint64
	dataFactor    int64
	returnAddress location.Register
	program       []byte
}

// frameEntry is an FDE.
type frameEntry struct {
	*commonEntry
	start, size uint64
	program     []byte
}

// Kind is that of a rule.
type Kind uint8

// The kinds.
const (
	Undefined Kind = iota
	SameValue
	AtOffset
	InRegister
	AtExpression
)

// Rule says where one register is.
type Rule struct {
	Kind     Kind
	Register location.Register
	Offset   int64
	Code     []byte
}

// Rules says where a function keeps its caller's registers at one address.
type Rules struct {
	CFA            Rule
	CFASpace       uint64
	ReturnRegister location.Register
	Registers      map[location.Register]Rule
}

// tables has the Table of each of a snapshot's objects.
type tables struct {
	lazy.Map[*symbols.Object, *Table]
}

// At returns the rules of an object's code at pc, or nil.
func At(table *symbols.Table, object *symbols.Object, pc wave.Address) *Rules {
	t := symbols.Attached[tables](table).Get(object, func() *Table { return Read(object.CallFrameInfo()) })
	return t.RulesAt(uint64(pc - object.LoadAddress))
}

// Read indexes a section.
func Read(section []byte) *Table {
	t, common := &Table{}, map[uint64]*commonEntry{}
	for c := cursor.At(section, 0); c.Len() > 0; {
		offset := uint64(len(section) - c.Len())
		entry, offsetSize := c.Unit()
		if id := entry.Uint(offsetSize); id == ^uint64(0)>>(64-8*offsetSize) {
			common[offset] = readCommonEntry(entry)
		} else if f := (frameEntry{common[id], entry.Uint(8), entry.Uint(8), entry.Rest()}); f.commonEntry != nil && f.start != 0 {
			t.entries = append(t.entries, f)
		}
	}
	slices.SortStableFunc(t.entries, func(a, b frameEntry) int { return cmp.Compare(a.start, b.start) })
	return t
}

func readCommonEntry(c *cursor.Cursor) *commonEntry {
	version, augmentation := c.Byte(), c.Text()
	if version >= 4 && (c.Byte() != 8 || c.Byte() != 0) { // the sizes of an address and a segment
		return nil
	}
	// AMD's names its extensions in brackets, and adds no data.
	if len(augmentation) > 0 && augmentation[0] != '[' {
		return nil
	}
	return &commonEntry{c.ULEB(), c.SLEB(), location.Register(c.ULEB()), c.Rest()}
}

// RulesAt returns nil where there are none.
func (t *Table) RulesAt(addr uint64) *Rules {
	i := sort.Search(len(t.entries), func(i int) bool { return t.entries[i].start > addr }) - 1
	if i < 0 || addr-t.entries[i].start >= t.entries[i].size {
		return nil
	}
	return t.rules.Get(addr, func() *Rules {
		f := t.entries[i]
		p := frameProgram{commonEntry: f.commonEntry, address: f.start, goal: addr}
		p.Rules = Rules{ReturnRegister: f.returnAddress, Registers: map[location.Register]Rule{}}
		ok := p.run(f.commonEntry.program)
		p.initial = maps.Clone(p.Registers)
		if !ok || !p.run(f.program) {
			return nil
		}
		return &p.Rules
	})
}

// The call frame instructions. The first three carry an operand in their low six bits.
const (
	cfaAdvance, cfaOffset, cfaRestore = 0x40, 0x80, 0xc0

	cfaNop, cfaSetLoc, cfaAdvance1, cfaAdvance2, cfaAdvance4               = 0x00, 0x01, 0x02, 0x03, 0x04
	cfaOffsetExtended, cfaRestoreExtended, cfaUndefined, cfaSameValue      = 0x05, 0x06, 0x07, 0x08
	cfaRegister, cfaRememberState, cfaRestoreState                         = 0x09, 0x0a, 0x0b
	cfaDefine, cfaDefineRegister, cfaDefineOffset, cfaDefineExpression     = 0x0c, 0x0d, 0x0e, 0x0f
	cfaExpression, cfaOffsetSigned, cfaDefineSigned, cfaDefineOffsetSigned = 0x10, 0x11, 0x12, 0x13
	cfaValueOffset, cfaValueOffsetSigned, cfaValueExpression               = 0x14, 0x15, 0x16
	cfaDefineInSpace, cfaDefineInSpaceSigned                               = 0x30, 0x31

	maxRemembered = 16
	maxRules      = 4096
)

type frameProgram struct {
	*commonEntry
	Rules
	address, goal uint64
	initial       map[location.Register]Rule
	remembered    []Rules
	// copies counts the states remembered in all, since each costs a whole table.
	copies int
}

// run executes instructions up to the goal. It fails at one that it does not know.
func (p *frameProgram) run(program []byte) bool {
	c := cursor.At(program, 0)
	for c.Len() > 0 && p.address <= p.goal {
		switch op := c.Byte(); op &^ 0x3f {
		case cfaAdvance:
			p.address += uint64(op&0x3f) * p.codeFactor
		case cfaOffset:
			p.Registers[location.Register(op&0x3f)] = Rule{Kind: AtOffset, Offset: int64(c.ULEB()) * p.dataFactor}
		case cfaRestore:
			p.restore(location.Register(op & 0x3f))
		default:
			if !p.move(op, c) && !p.defineCFA(op, c) && !p.defineRegister(op, c) || len(p.Registers) > maxRules {
				return false
			}
		}
	}
	return !c.Failed()
}

func (p *frameProgram) restore(r location.Register) {
	if rule, ok := p.initial[r]; ok {
		p.Registers[r] = rule
	} else {
		delete(p.Registers, r)
	}
}

func (p *frameProgram) move(op byte, c *cursor.Cursor) bool {
	switch last := len(p.remembered) - 1; {
	case op == cfaNop:
	case op == cfaSetLoc:
		p.address = c.Uint(8)
	case cfaAdvance1 <= op && op <= cfaAdvance4:
		p.address += c.Uint(1<<(op-cfaAdvance1)) * p.codeFactor
	case op == cfaRememberState && last < maxRemembered && p.copies < maxRules:
		p.remembered, p.copies = append(p.remembered, p.Rules), p.copies+1
		p.Registers = maps.Clone(p.Registers)
	case op == cfaRestoreState && last >= 0:
		p.Rules, p.remembered = p.remembered[last], p.remembered[:last]
	default:
		return false
	}
	return true
}

func (p *frameProgram) defineCFA(op byte, c *cursor.Cursor) bool {
	switch op {
	case cfaDefine, cfaDefineInSpace:
		p.CFA, p.CFASpace = Rule{Register: location.Register(c.ULEB()), Offset: int64(c.ULEB())}, 0
	case cfaDefineSigned, cfaDefineInSpaceSigned:
		p.CFA, p.CFASpace = Rule{Register: location.Register(c.ULEB()), Offset: c.SLEB() * p.dataFactor}, 0
	case cfaDefineRegister:
		p.CFA.Register, p.CFA.Code = location.Register(c.ULEB()), nil
	case cfaDefineOffset:
		p.CFA.Offset = int64(c.ULEB())
	case cfaDefineOffsetSigned:
		p.CFA.Offset = c.SLEB() * p.dataFactor
	case cfaDefineExpression:
		p.CFA = Rule{Code: c.Bytes(c.ULEB())}
	default:
		return false
	}
	if op == cfaDefineInSpace || op == cfaDefineInSpaceSigned {
		p.CFASpace = c.ULEB()
	}
	return true
}

func (p *frameProgram) defineRegister(op byte, c *cursor.Cursor) bool {
	switch r := location.Register(c.ULEB()); op {
	case cfaOffsetExtended:
		p.Registers[r] = Rule{Kind: AtOffset, Offset: int64(c.ULEB()) * p.dataFactor}
	case cfaOffsetSigned:
		p.Registers[r] = Rule{Kind: AtOffset, Offset: c.SLEB() * p.dataFactor}
	case cfaRestoreExtended:
		p.restore(r)
	case cfaUndefined:
		p.Registers[r] = Rule{}
	case cfaSameValue:
		p.Registers[r] = Rule{Kind: SameValue}
	case cfaRegister:
		p.Registers[r] = Rule{Kind: InRegister, Register: location.Register(c.ULEB())}
	case cfaExpression:
		p.Registers[r] = Rule{Kind: AtExpression, Code: c.Bytes(c.ULEB())}
	case cfaValueOffset, cfaValueOffsetSigned: // no GPU compiler writes value rules, so they are only stepped over
		c.ULEB()
		p.Registers[r] = Rule{}
	case cfaValueExpression:
		c.Bytes(c.ULEB())
		p.Registers[r] = Rule{}
	default:
		return false
	}
	return true
}
