// Package cursor reads the little-endian numbers and strings of ELF and DWARF
// from untrusted bytes. It knows no structure beyond DWARF's length prefix.
package cursor

import "bytes"

// Cursor is a position in bytes. After a read past the end all reads give
// zero and Failed is true, so that a parser need check only once.
type Cursor struct {
	rest   []byte
	failed bool
}

// At returns a cursor at an offset in data.
func At(data []byte, offset uint64) *Cursor {
	if offset > uint64(len(data)) {
		return &Cursor{failed: true}
	}
	return &Cursor{rest: data[offset:]}
}

// Failed reports whether a read went past the end.
func (c *Cursor) Failed() bool { return c.failed }

// Fail ends the reading, as a read past the end does.
func (c *Cursor) Fail() { c.rest, c.failed = nil, true }

// Len returns the number of bytes that are left.
func (c *Cursor) Len() int { return len(c.rest) }

// Rest returns the bytes that are left, without moving.
func (c *Cursor) Rest() []byte { return c.rest }

// Bytes returns the next n bytes, without copying them.
func (c *Cursor) Bytes(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.Fail()
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

// Sub returns a cursor over the next n bytes, and moves past them.
func (c *Cursor) Sub(n uint64) *Cursor {
	b := c.Bytes(n)
	return &Cursor{rest: b, failed: c.failed}
}

// Byte reads one byte.
func (c *Cursor) Byte() byte {
	if len(c.rest) == 0 {
		c.Fail()
		return 0
	}
	b := c.rest[0]
	c.rest = c.rest[1:]
	return b
}

// Uint reads an unsigned number of up to 8 bytes.
func (c *Cursor) Uint(size uint64) (n uint64) {
	for i, b := range c.Bytes(size) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

// Int reads a signed number of 1 to 8 bytes.
func (c *Cursor) Int(size uint64) int64 {
	unused := 64 - 8*size
	return int64(c.Uint(size)<<unused) >> unused
}

// ULEB reads an unsigned LEB128 number.
func (c *Cursor) ULEB() (n uint64) {
	for shift := 0; ; shift += 7 {
		b := c.Byte()
		n |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return n
		}
	}
}

// SLEB reads a signed LEB128 number.
func (c *Cursor) SLEB() (n int64) {
	for shift := 0; ; shift += 7 {
		b := c.Byte()
		n |= int64(b&0x7f) << shift
		if b < 0x80 {
			if b&0x40 != 0 {
				n |= -1 << (shift + 7)
			}
			return n
		}
	}
}

// Text reads a string that ends in a NUL, and returns it without.
func (c *Cursor) Text() []byte {
	text, rest, ok := bytes.Cut(c.rest, []byte{0})
	if !ok {
		c.Fail()
		return nil
	}
	c.rest = rest
	return text
}

// Unit reads DWARF's length prefix. It returns the unit's contents and the size of an offset in it.
func (c *Cursor) Unit() (*Cursor, uint64) {
	if length := c.Uint(4); length != 0xffffffff {
		return c.Sub(length), 4
	}
	return c.Sub(c.Uint(8)), 8
}
