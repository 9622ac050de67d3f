// Package symbols names the code of a snapshot: functions, source lines, inlined
// calls, kernels and their arguments, types and variables.
//
// It finds each code object in the dump, on disk or as its loaded copy, and only
// when an address in it is asked about. What is missing becomes a warning. It
// reads no registers and decodes no instructions.
package symbols

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sort"
	"sync"

	"gpudbg/wave"
)

// Options says where to look for code objects and sources.
type Options struct {
	// SearchPath lists folders to search by base name. The user has named them.
	SearchPath []string
	// Beside lists the dump's own folders, which are searched after those.
	Beside []string
	// Sysroot is a copy of the crashed machine's file system.
	Sysroot string
	// Checksums are those that the dump's writer took of sources, as [Table.Checksums] gives them.
	Checksums map[string]string
	// Live says that the paths are a running process's, and not what a dump claims.
	Live bool
	// Cache shares parsed objects between tables. It may be nil.
	Cache *Cache
}

// Table answers questions about a snapshot's code. It is lazy and safe for concurrent use.
type Table struct {
	snapshot *wave.Snapshot
	options  Options
	objects  func() []*Object
	// byAddress is sorted by load address, and otherwise in the snapshot's order.
	byAddress func() []*Object

	objectAt    memo[wave.Address, *Object]
	places      memo[wave.Address, []Place]
	sources     memo[string, sourceResult]
	attachments sync.Map

	mu       sync.Mutex
	warnings []string
}

// New returns the table of a snapshot. It reads nothing.
func New(snapshot *wave.Snapshot, options Options) *Table {
	if options.Cache == nil {
		options.Cache = NewCache(0)
	}
	t := &Table{snapshot: snapshot, options: options}
	t.objects = sync.OnceValue(func() []*Object {
		objects, pointers := make([]Object, len(snapshot.CodeObjects)), make([]*Object, len(snapshot.CodeObjects))
		for i, c := range snapshot.CodeObjects {
			objects[i].CodeObject, objects[i].table, pointers[i] = c, t, &objects[i]
		}
		return pointers
	})
	t.byAddress = sync.OnceValue(func() []*Object {
		sorted := slices.Clone(t.objects())
		slices.SortStableFunc(sorted, func(a, b *Object) int { return cmp.Compare(a.LoadAddress, b.LoadAddress) })
		return sorted
	})
	return t
}

// Snapshot returns what the table describes.
func (t *Table) Snapshot() *wave.Snapshot { return t.snapshot }

// Attached returns the table's own T, at first the zero value. It lets another
// package keep what it has worked out about the code for as long as the table lives.
func Attached[T any](t *Table) *T { return attachedTo[T](&t.attachments) }

// Shared is Attached for the code object at addr, and for all the tables that have it from one [Cache].
func Shared[T any](t *Table, addr wave.Address) *T {
	if o := t.ObjectAt(addr); o != nil && o.load().contents != nil {
		return attachedTo[T](&o.load().attachments)
	}
	return Attached[T](t)
}

func attachedTo[T any](attachments *sync.Map) *T {
	key := reflect.TypeFor[T]()
	value, ok := attachments.Load(key)
	if !ok {
		value, _ = attachments.LoadOrStore(key, new(T))
	}
	return value.(*T)
}

// Objects lists all code objects, in the snapshot's order, without loading them.
func (t *Table) Objects() []*Object { return t.objects() }

// Used lists the objects that have been loaded to answer a question.
func (t *Table) Used() (used []*Object) {
	for _, o := range t.objects() {
		if o.state.Load() != nil {
			used = append(used, o)
		}
	}
	return used
}

// ObjectAt returns the object that holds addr, or nil.
func (t *Table) ObjectAt(addr wave.Address) *Object {
	return t.objectAt.get(addr, func() *Object {
		// Objects do not overlap, so only the nearest below can hold addr. Cubins
		// all have load address 0, and come with those in use first.
		sorted := t.byAddress()
		end := sort.Search(len(sorted), func(i int) bool { return sorted[i].LoadAddress > addr })
		start := sort.Search(end, func(i int) bool { return sorted[i].LoadAddress == sorted[end-1].LoadAddress })
		for _, o := range sorted[start:end] {
			if o.holds(addr) {
				return o
			}
		}
		return nil
	})
}

// VariableAt returns the name and extent of the variable in a code object that holds addr.
func (t *Table) VariableAt(addr wave.Address) (name string, extent wave.Range, found bool) {
	o := t.ObjectAt(addr)
	if o == nil || o.load().contents == nil {
		return "", wave.Range{}, false
	}
	c, at := o.load().contents, o.fileAddress(addr)
	var best symbol
	for _, s := range c.symbols().variables {
		if s.start <= at && at < s.end && (!found || s.index < best.index) {
			best, found = s, true
		}
	}
	if !found {
		return "", wave.Range{}, false
	}
	return c.dialect.demangle(best.name), wave.Range{Start: o.address(best.start), End: o.address(best.end)}, true
}

// FunctionAt returns the function that holds pc, or nil. One function is always the same pointer.
func (t *Table) FunctionAt(pc wave.Address) *Function {
	o := t.ObjectAt(pc)
	if o == nil {
		return nil
	}
	return o.functionAt(pc)
}

// Label returns "function+0x1c", or the bare address.
func (t *Table) Label(pc wave.Address) string {
	if f := t.FunctionAt(pc); f != nil {
		return fmt.Sprintf("%s+%#x", f.Name, uint64(pc-f.Start))
	}
	return pc.String()
}

// maxWarnings keeps a process with thousands of missing files from filling the screen.
const maxWarnings = 20

func (t *Table) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.warnings) < maxWarnings && !slices.Contains(t.warnings, warning) {
		t.warnings = append(t.warnings, warning)
	}
}

// Warnings lists what was missing or refused so far, and how to mend it. They quote untrusted paths.
func (t *Table) Warnings() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(slices.Values(t.warnings))
}

// memo remembers answers. Goroutines that race may both compute one, and get the same.
type memo[K comparable, V any] struct {
	mu      sync.RWMutex
	answers map[K]V
}

func (m *memo[K, V]) get(key K, compute func() V) V {
	m.mu.RLock()
	answer, ok := m.answers[key]
	m.mu.RUnlock()
	if ok {
		return answer
	}
	answer = compute()
	m.mu.Lock()
	defer m.mu.Unlock()
	if first, ok := m.answers[key]; ok {
		return first
	}
	if m.answers == nil {
		m.answers = map[K]V{}
	}
	m.answers[key] = answer
	return answer
}
