package symbols

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"sync"
	"sync/atomic"

	"gpudbg/wave"
)

// Origin says where an object's contents were found.
type Origin string

// The origins.
const (
	FromImage  Origin = "image"  // the dump or process holds the whole file
	FromFile   Origin = "file"   // a file on disk
	FromLoaded Origin = "loaded" // only the loaded segments: kernels, but no lines
	NotFound   Origin = "none"
)

// Object is a loaded code object. Its methods, except Name, load it.
type Object struct {
	*wave.CodeObject
	table *Table

	loadOnce, extentOnce sync.Once
	state                atomic.Pointer[objectState]
	// extent is where the headers alone say that the object lies, in the file's addresses.
	extent []wave.Range

	functions memo[*symbol, *Function]
	kernels   memo[*Function, *Kernel]
}

type objectState struct {
	// contents is nil for NotFound.
	*contents
	origin Origin
	path   string
	// problem says why the whole file is not at hand.
	problem error
	// sampled is true if the file was too large to compare all of it with the loaded code.
	sampled bool
}

// Name is the file's base name, or the URI of an object made in memory.
func (o *Object) Name() string {
	if o.Path == "" {
		return o.URI
	}
	return path.Base(o.Path)
}

// Origin says where the contents came from, and for FromFile the path.
func (o *Object) Origin() (Origin, string) {
	s := o.load()
	return s.origin, s.path
}

// ELF returns the whole file. Do not change the bytes.
func (o *Object) ELF() ([]byte, error) {
	s := o.load()
	if s.problem != nil {
		return nil, s.problem
	}
	if s.partial {
		return readStream(io.NewSectionReader(o.Image, 0, MaxObjectSize), uint64(o.Image.Size()))
	}
	return s.file.data, nil
}

// Range is where the object lies in the process. It is empty if unknown.
func (o *Object) Range() wave.Range {
	ranges := o.ranges()
	if len(ranges) == 0 {
		return wave.Range{Start: o.LoadAddress, End: o.LoadAddress}
	}
	return wave.Range{Start: o.LoadAddress + ranges[0].Start, End: o.LoadAddress + ranges[len(ranges)-1].End}
}

// HasLines reports whether the object has a line table.
func (o *Object) HasLines() bool {
	debug := o.debug()
	return debug != nil && len(debug.line) > 0
}

// CallFrameInfo returns the .debug_frame section, whose addresses are the file's; or nil.
func (o *Object) CallFrameInfo() []byte {
	if debug := o.debug(); debug != nil {
		return debug.frame()
	}
	return nil
}

// Functions lists the object's functions by address.
func (o *Object) Functions() []*Function {
	s := o.load()
	if s.contents == nil {
		return nil
	}
	symbols := s.symbols().functions
	functions := make([]*Function, len(symbols))
	for i := range symbols {
		functions[i] = o.function(s.contents, &symbols[i])
	}
	return functions
}

func (o *Object) debug() *debugInfo {
	if s := o.load(); s.problem == nil {
		return s.debug()
	}
	return nil
}

func (o *Object) fileAddress(addr wave.Address) uint64 { return uint64(addr - o.LoadAddress) }

func (o *Object) address(fileAddress uint64) wave.Address {
	return o.LoadAddress + wave.Address(fileAddress)
}

// ranges reads no more than the headers, where the dump has them.
func (o *Object) ranges() []wave.Range {
	o.extentOnce.Do(func() {
		if o.Image != nil {
			if l, err := readLayout(o.Image, o.table.snapshot.Vendor == wave.NVIDIA); err == nil {
				o.extent = l.ranges(false)
				return
			}
		}
		if l, err := readLayout(o.loadedCopy(), false); err == nil {
			o.extent = l.ranges(false)
		} else if s := o.load(); s.contents != nil {
			o.extent = s.loaded
		}
	})
	return o.extent
}

func (o *Object) holds(addr wave.Address) bool {
	_, ok := findRange(o.ranges(), addr-o.LoadAddress)
	return ok
}

func (o *Object) functionAt(pc wave.Address) *Function {
	s := o.load()
	if s.contents == nil {
		return nil
	}
	sym := s.symbols().at(o.fileAddress(pc))
	if sym == nil {
		return nil
	}
	f := o.function(s.contents, sym)
	if s.sampled && f.differs() {
		o.state.CompareAndSwap(s, o.fallBack(fmt.Errorf("%s: %w", cmp.Or(s.path, o.Name()), errRebuilt)))
		return o.functionAt(pc)
	}
	return f
}

func (o *Object) function(c *contents, s *symbol) *Function {
	return o.functions.get(s, func() *Function {
		return &Function{
			Name: c.dialect.demangle(s.name), Symbol: s.name, Range: wave.Range{Start: o.address(s.start), End: o.address(s.end)},
			IsKernel: c.dialect.isKernel(c, s), Object: o, contents: c, symbol: s,
			differs: sync.OnceValue(func() bool { return o.compare(c.file, s.start, s.end-s.start) == different }),
		}
	})
}

func (o *Object) load() *objectState {
	o.loadOnce.Do(func() {
		state, err := o.find()
		if err != nil {
			state = o.fallBack(err)
		}
		o.state.Store(state)
	})
	return o.state.Load()
}

// fallBack makes do with the loaded copy when the file cannot be had.
func (o *Object) fallBack(cause error) *objectState {
	state := &objectState{origin: NotFound, problem: cause}
	lost := "its kernels have no names or lines"
	if c := readLoadedCopy(o.loadedCopy(), uint64(o.LoadAddress)); c != nil {
		state.contents, state.origin, lost = c, FromLoaded, "there are no source lines"
	}
	advice := ""
	if o.Path != "" {
		advice = "; put the file that crashed beside the dump, or give --search-path or --sysroot"
	}
	o.table.warn("%v, so %s%s", cause, lost, advice)
	return state
}
