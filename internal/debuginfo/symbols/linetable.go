package symbols

import (
	"cmp"
	"crypto/md5"
	"path"
	"slices"
	"sort"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/debuginfo/cursor"
)

// debug/dwarf's LineReader allocates whatever a header claims, needs .debug_info,
// which NVIDIA's -lineinfo leaves out, and drops vendors' opcodes and checksums.

// lineTable is one compilation unit's line program, run.
type lineTable struct {
	// files is indexed by a row's file number.
	files []sourceFile
	// sequences are sorted. Those of code that the linker dropped are left out.
	sequences []sequence
	// headerTail is what a vendor put between the file list and the program.
	headerTail []byte
	// header is all that lies between the table's length and its program.
	header            []byte
	startsAsStatement bool
}

type sourceFile struct {
	path string
	// checksum is zero if the compiler gave none.
	checksum [md5.Size]byte
	// modified, in Unix seconds, and size are what NVIDIA's compilers give instead, or zero.
	modified, size uint64
	// text is the source itself, from -gembed-source.
	text string
}

// sequence is a run of rows with rising addresses.
type sequence struct {
	start, end uint64
	rows       []row
	// extensions are the extended opcodes that DWARF does not define, in order.
	extensions []extension
}

type extension struct {
	// row is the index of the first row that follows the opcode.
	row      int
	opcode   byte
	operands []byte
}

type row struct {
	addr                     uint64
	file, line               uint32
	column                   uint16
	isStatement, prologueEnd bool
}

// at returns the last row at or before addr, or a nil sequence.
func (t *lineTable) at(addr uint64) (*sequence, int) {
	i := sort.Search(len(t.sequences), func(i int) bool { return t.sequences[i].start > addr }) - 1
	if i < 0 || addr >= t.sequences[i].end {
		return nil, 0
	}
	seq := &t.sequences[i]
	return seq, max(0, sort.Search(len(seq.rows), func(i int) bool { return seq.rows[i].addr > addr })-1)
}

func (t *lineTable) path(file uint64) string {
	if file >= uint64(len(t.files)) {
		return ""
	}
	return t.files[file].path
}

func (t *lineTable) place(r row) Place {
	return Place{File: t.path(uint64(r.file)), Line: int(r.line), Column: int(r.column)}
}

type lineHeader struct {
	instructionSize uint64
	defaultIsStmt   bool
	lineBase        int8
	lineRange       uint8
	// operandCounts has an entry for each standard opcode, from 1.
	operandCounts []byte
}

// readLineTable reads the program at c, as far as it is whole.
func (d *debugInfo) readLineTable(c *cursor.Cursor, compilationDir string) *lineTable {
	t := &lineTable{}
	program, offsetSize := c.Unit()
	whole := *program
	version := program.Uint(2)
	if version >= 5 {
		program.Bytes(2) // the sizes of an address and a segment
	}
	header := program.Sub(program.Uint(offsetSize))
	h := lineHeader{instructionSize: uint64(header.Byte())}
	if version >= 4 {
		header.Byte() // operations in an instruction
	}
	h.defaultIsStmt, h.lineBase, h.lineRange = header.Byte() != 0, int8(header.Byte()), header.Byte()
	h.operandCounts = header.Bytes(uint64(header.Byte()) - 1)
	if version >= 5 {
		t.files = d.readPaths(header, offsetSize, d.readPaths(header, offsetSize, []sourceFile{{path: compilationDir}}))
	} else {
		t.files = readOldPaths(header, compilationDir)
	}
	if version < 2 || version > 5 || header.Failed() || h.lineRange == 0 {
		return &lineTable{}
	}
	t.headerTail, t.header = header.Rest(), whole.Bytes(uint64(whole.Len()-program.Len()))
	t.startsAsStatement = h.defaultIsStmt
	for _, file := range t.files {
		d.files.LoadOrStore(file.path, file)
	}
	t.run(program, &h, d.contents.isCode)
	slices.SortStableFunc(t.sequences, func(a, b sequence) int { return cmp.Compare(a.start, b.start) })
	return t
}

const (
	maxSourceFiles = 1 << 14
	maxPathLength  = 4096
)

func joinPath(dir, name string) string {
	if len(dir)+len(name) > maxPathLength {
		return ""
	}
	if path.IsAbs(name) || dir == "" {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

func readOldPaths(c *cursor.Cursor, compilationDir string) []sourceFile {
	dirs, files := []string{compilationDir}, []sourceFile{{}}
	for name := c.Text(); len(name) > 0 && len(dirs) < maxSourceFiles; name = c.Text() {
		dirs = append(dirs, joinPath(compilationDir, string(name)))
	}
	for name := c.Text(); len(name) > 0 && len(files) < maxSourceFiles; name = c.Text() {
		dir := ""
		if i := c.ULEB(); i < uint64(len(dirs)) {
			dir = dirs[i]
		}
		files = append(files, sourceFile{path: joinPath(dir, string(name)), modified: c.ULEB(), size: c.ULEB()})
	}
	return files
}

// The parts of a DWARF 5 file entry, and the forms that they take.
const (
	contentPath, contentDirectory, contentMD5, contentSource = 1, 2, 5, 0x2001

	formData2, formData4, formData8, formString, formBlock   = 0x05, 0x06, 0x07, 0x08, 0x09
	formData1, formStrp, formUdata, formData16, formLineStrp = 0x0b, 0x0e, 0x0f, 0x1e, 0x1f
)

// readPaths reads a DWARF 5 list of folders or files, which are relative to dirs.
func (d *debugInfo) readPaths(c *cursor.Cursor, offsetSize uint64, dirs []sourceFile) (files []sourceFile) {
	formats := make([][2]uint64, c.Byte())
	for i := range formats {
		formats[i] = [2]uint64{c.ULEB(), c.ULEB()}
	}
	count := c.ULEB()
	if count > min(maxSourceFiles, uint64(c.Len())) {
		c.Fail()
	}
	for ; count > 0 && !c.Failed(); count-- {
		var file sourceFile
		var dir uint64
		for _, format := range formats {
			switch text, number := d.readForm(c, format[1], offsetSize); format[0] {
			case contentPath:
				file.path = text
			case contentDirectory:
				dir = number
			case contentMD5:
				copy(file.checksum[:], text)
			case contentSource:
				file.text = text
				if format[1] == formLineStrp && len(text) == elfread.MaxString {
					file.text = d.lineStrings()[number:] // Source finds its end
				}
			}
		}
		if dir < uint64(len(dirs)) {
			file.path = joinPath(dirs[dir].path, file.path)
		}
		files = append(files, file)
	}
	return files
}

func (d *debugInfo) readForm(c *cursor.Cursor, form, offsetSize uint64) (text string, number uint64) {
	switch form {
	case formString:
		return string(c.Text()), 0
	case formLineStrp:
		number = c.Uint(offsetSize)
		return elfread.String(d.lineStrings(), number), number
	case formStrp:
		return elfread.String(d.strings(), c.Uint(offsetSize)), 0
	case formData16:
		return string(c.Bytes(md5.Size)), 0
	case formBlock:
		return string(c.Bytes(c.ULEB())), 0
	case formUdata:
		return "", c.ULEB()
	case formData1:
		return "", c.Uint(1)
	case formData2, formData4, formData8:
		return "", c.Uint(2 << (form - formData2))
	}
	c.Fail()
	return "", 0
}

// The opcodes of a line program.
const (
	lineExtended = iota
	lineCopy
	lineAdvancePC
	lineAdvanceLine
	lineSetFile
	lineSetColumn
	lineNegateStmt
	_
	lineConstAddPC
	lineFixedAdvancePC
	lineSetPrologueEnd

	lineEndSequence, lineSetAddress, lineFirstVendor = 1, 2, 0x80
)

func (t *lineTable) run(c *cursor.Cursor, h *lineHeader, isCode func(uint64) bool) {
	initial := row{file: 1, line: 1, isStatement: h.defaultIsStmt}
	r, seq, opcodeBase := initial, sequence{}, len(h.operandCounts)+1
	advance := func(opcode int) { r.addr += uint64((opcode-opcodeBase)/int(h.lineRange)) * h.instructionSize }
	emit := func() {
		seq.rows = append(seq.rows, r)
		r.prologueEnd = false
	}
	for c.Len() > 0 {
		opcode := int(c.Byte())
		if opcode >= opcodeBase {
			advance(opcode)
			r.line += uint32(int(h.lineBase) + (opcode-opcodeBase)%int(h.lineRange))
			emit()
			continue
		}
		switch opcode {
		case lineExtended:
			operands := c.Sub(c.ULEB())
			switch extended := operands.Byte(); {
			case extended == lineEndSequence:
				if len(seq.rows) > 0 && isCode(seq.rows[0].addr) && r.addr > seq.rows[0].addr {
					seq.start, seq.end = seq.rows[0].addr, r.addr
					t.sequences = append(t.sequences, seq)
				}
				r, seq = initial, sequence{}
			case extended == lineSetAddress:
				r.addr = operands.Uint(uint64(min(operands.Len(), 8)))
			case extended >= lineFirstVendor:
				seq.extensions = append(seq.extensions, extension{len(seq.rows), extended, operands.Rest()})
			}
		case lineCopy:
			emit()
		case lineAdvancePC:
			r.addr += c.ULEB() * h.instructionSize
		case lineAdvanceLine:
			r.line += uint32(c.SLEB())
		case lineSetFile:
			r.file = uint32(c.ULEB())
		case lineSetColumn:
			r.column = uint16(c.ULEB())
		case lineNegateStmt:
			r.isStatement = !r.isStatement
		case lineConstAddPC:
			advance(255)
		case lineFixedAdvancePC:
			r.addr += c.Uint(2)
		case lineSetPrologueEnd:
			r.prologueEnd = true
		default:
			for range h.operandCounts[opcode-1] {
				c.ULEB()
			}
		}
	}
}
