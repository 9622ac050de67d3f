package flight

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
)

// The limits of one file. A buffer of 100,000 entries stays within them.
const (
	maxSize    = 128 << 20
	maxValues  = 1 << 24
	maxNesting = 32
)

var (
	errTooMany = fmt.Errorf("it holds over %d million values", maxValues/1_000_000)
	errTooDeep = fmt.Errorf("it nests deeper than %d levels", maxNesting)
	errCutOff  = errors.New("it is cut off")
)

type kind uint8

const (
	kindNone kind = iota
	// kindNumber is also true and false, as 1 and 0.
	kindNumber
	kindText
	// kindList is also a tuple, and a dictionary as its keys and values in turn.
	kindList
)

// value is a number, a text's offset and length in tree.data, or a list's index in tree.lists.
type value struct {
	n int64
	// next is the index in tree.items of the one that follows in its list, or 0.
	next int32
	kind kind
}

type list struct{ first, last int32 }

// tree is a decoded file in a few flat slices, which serve again for the next file.
// Nothing walks it further than a dump's own shape goes, so a cycle does no harm.
type tree struct {
	data  []byte
	items []value
	lists []list
	// stack, marks and memo are the pickle machine's.
	stack, memo []value
	marks       []int
}

func (t *tree) reset(data []byte) {
	// A dump has an item in every three or four bytes. Room that goes unused costs nothing, but growing copies it all.
	if items := min(len(data)/2, maxValues); items > cap(t.items) {
		items = min(items+items/4, maxValues+1)
		t.items, t.lists = make([]value, 0, items), make([]list, 0, items/4)
	}
	*t = tree{data, append(t.items[:0], value{}), t.lists[:0], t.stack[:0], t.memo[:0], t.marks[:0]}
}

func (t *tree) full() bool { return len(t.items)+len(t.lists)+len(t.stack)+len(t.memo) > maxValues }

func textAt(offset, length int) value {
	return value{kind: kindText, n: int64(offset)<<32 | int64(length)}
}

func (t *tree) newList() value {
	t.lists = append(t.lists, list{})
	return value{kind: kindList, n: int64(len(t.lists) - 1)}
}

// withRoom doubles a full slice. append grows a large one by a quarter at a time, and what it leaves behind would pass a memory limit.
func withRoom(s []value, more int) []value {
	if len(s)+more <= cap(s) {
		return s
	}
	return slices.Grow(s, max(min(len(s), maxValues+1-len(s)), more))
}

func (t *tree) extend(to value, values ...value) {
	if len(values) == 0 {
		return
	}
	l, start := &t.lists[to.n], len(t.items)
	if t.items = append(withRoom(t.items, len(values)), values...); l.first == 0 {
		l.first = int32(start)
	} else {
		t.items[l.last].next = int32(start)
	}
	for i := start; i < len(t.items)-1; i++ {
		t.items[i].next = int32(i + 1)
	}
	l.last = int32(len(t.items) - 1)
	t.items[l.last].next = 0
}

// each yields the first of a list's items, up to most. Anything else has none.
func (t *tree) each(v value, most int) iter.Seq[value] {
	return func(yield func(value) bool) {
		if v.kind != kindList {
			return
		}
		for at := t.lists[v.n].first; at != 0 && most > 0 && yield(t.items[at]); most-- {
			at = t.items[at].next
		}
	}
}

// pairs yields the first of a dictionary's keys and values, up to most.
func (t *tree) pairs(v value, most int) iter.Seq2[[]byte, value] {
	return func(yield func([]byte, value) bool) {
		if v.kind != kindList {
			return
		}
		for at := t.lists[v.n].first; at != 0 && most > 0; most-- {
			key := t.items[at]
			item := t.items[key.next]
			if !yield(t.bytes(key), item) {
				return
			}
			at = item.next
		}
	}
}

// mostKeys is three times those of an entry.
const mostKeys = 64

func (t *tree) field(v value, name string) value {
	for key, item := range t.pairs(v, mostKeys) {
		if string(key) == name {
			return item
		}
	}
	return value{}
}

func (t *tree) bytes(v value) []byte {
	if v.kind != kindText {
		return nil
	}
	return t.data[v.n>>32:][:uint32(v.n)]
}

// text copies a name out of the file. A number counts too, as early formats number their groups.
func (t *tree) text(v value) string {
	const longest = 256
	if v.kind == kindNumber {
		return strconv.FormatInt(v.n, 10)
	}
	name := t.bytes(v)
	return string(bytes.ToValidUTF8(name[:min(len(name), longest)], []byte("\uFFFD")))
}

// number also reads a text, as pg_status has in JSON.
func (t *tree) number(v value) int64 {
	if v.kind == kindNumber {
		return v.n
	}
	n, _ := strconv.ParseInt(t.text(v), 10, 64) // what is no number counts as 0
	return n
}
