package frames

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"sync"

	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/internal/debuginfo/location"
)

// The standard library does not read .debug_frame, and AMD adds address spaces to it.

// frameTable is an object's .debug_frame.
type frameTable struct {
	// entries are sorted.
	entries []frameEntry
	rules   sync.Map // from an address to its *ruleSet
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

type ruleKind uint8

const (
	undefined ruleKind = iota
	sameValue
	atOffset
	inRegister
	atExpression
)

type rule struct {
	kind     ruleKind
	register location.Register
	offset   int64
	code     []byte
}

// ruleSet says where a function keeps its caller's registers at one address.
type ruleSet struct {
	cfa            rule
	cfaSpace       uint64
	returnRegister location.Register
	registers      map[location.Register]rule
}

func readFrameTable(section []byte) *frameTable {
	t, common := &frameTable{}, map[uint64]*commonEntry{}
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

// rulesAt returns nil unless there is a rule for the return address.
func (t *frameTable) rulesAt(addr uint64) *ruleSet {
	i := sort.Search(len(t.entries), func(i int) bool { return t.entries[i].start > addr }) - 1
	if i < 0 || addr-t.entries[i].start >= t.entries[i].size {
		return nil
	}
	return once(&t.rules, addr, func() *ruleSet {
		f := t.entries[i]
		p := frameProgram{commonEntry: f.commonEntry, address: f.start, goal: addr}
		p.ruleSet = ruleSet{returnRegister: f.returnAddress, registers: map[location.Register]rule{}}
		ok := p.run(f.commonEntry.program)
		p.initial = maps.Clone(p.registers)
		if !ok || !p.run(f.program) || p.registers[f.returnAddress].kind == undefined {
			return nil
		}
		return &p.ruleSet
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
	ruleSet
	address, goal uint64
	initial       map[location.Register]rule
	remembered    []ruleSet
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
			p.registers[location.Register(op&0x3f)] = rule{kind: atOffset, offset: int64(c.ULEB()) * p.dataFactor}
		case cfaRestore:
			p.restore(location.Register(op & 0x3f))
		default:
			if !p.move(op, c) && !p.defineCFA(op, c) && !p.defineRegister(op, c) || len(p.registers) > maxRules {
				return false
			}
		}
	}
	return !c.Failed()
}

func (p *frameProgram) restore(r location.Register) {
	if rule, ok := p.initial[r]; ok {
		p.registers[r] = rule
	} else {
		delete(p.registers, r)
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
		p.remembered, p.copies = append(p.remembered, p.ruleSet), p.copies+1
		p.registers = maps.Clone(p.registers)
	case op == cfaRestoreState && last >= 0:
		p.ruleSet, p.remembered = p.remembered[last], p.remembered[:last]
	default:
		return false
	}
	return true
}

func (p *frameProgram) defineCFA(op byte, c *cursor.Cursor) bool {
	switch op {
	case cfaDefine, cfaDefineInSpace:
		p.cfa, p.cfaSpace = rule{register: location.Register(c.ULEB()), offset: int64(c.ULEB())}, 0
	case cfaDefineSigned, cfaDefineInSpaceSigned:
		p.cfa, p.cfaSpace = rule{register: location.Register(c.ULEB()), offset: c.SLEB() * p.dataFactor}, 0
	case cfaDefineRegister:
		p.cfa.register, p.cfa.code = location.Register(c.ULEB()), nil
	case cfaDefineOffset:
		p.cfa.offset = int64(c.ULEB())
	case cfaDefineOffsetSigned:
		p.cfa.offset = c.SLEB() * p.dataFactor
	case cfaDefineExpression:
		p.cfa = rule{code: c.Bytes(c.ULEB())}
	default:
		return false
	}
	if op == cfaDefineInSpace || op == cfaDefineInSpaceSigned {
		p.cfaSpace = c.ULEB()
	}
	return true
}

func (p *frameProgram) defineRegister(op byte, c *cursor.Cursor) bool {
	switch r := location.Register(c.ULEB()); op {
	case cfaOffsetExtended:
		p.registers[r] = rule{kind: atOffset, offset: int64(c.ULEB()) * p.dataFactor}
	case cfaOffsetSigned:
		p.registers[r] = rule{kind: atOffset, offset: c.SLEB() * p.dataFactor}
	case cfaRestoreExtended:
		p.restore(r)
	case cfaUndefined:
		p.registers[r] = rule{}
	case cfaSameValue:
		p.registers[r] = rule{kind: sameValue}
	case cfaRegister:
		p.registers[r] = rule{kind: inRegister, register: location.Register(c.ULEB())}
	case cfaExpression:
		p.registers[r] = rule{kind: atExpression, code: c.Bytes(c.ULEB())}
	case cfaValueOffset, cfaValueOffsetSigned: // no GPU compiler writes value rules, so they are only stepped over
		c.ULEB()
		p.registers[r] = rule{}
	case cfaValueExpression:
		c.Bytes(c.ULEB())
		p.registers[r] = rule{}
	default:
		return false
	}
	return true
}
