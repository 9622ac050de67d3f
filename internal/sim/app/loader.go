//go:build linux

package app

import (
	"fmt"
	"os"
	"reflect"

	"gpudbg/internal/sim/codeobject"
	"gpudbg/wave"
)

// rDebug and linkMap have glibc's layouts.
type rDebug struct {
	Version, _       int32
	List, Breakpoint wave.Address
	State            listState
	_                int32
	LoaderBase       uint64
}

type linkMap struct{ LoadAddress, URI, Dynamic, Next, Previous wave.Address }

type listState int32

const (
	consistent listState = iota
	adding
	deleting
)

// abiVersion is that of the trap handler that package gpu follows.
const abiVersion = 10

// Where r_debug holds its fields.
const listOffset, breakpointOffset, stateOffset = 8, 16, 24

// debugState is r_brk: a debugger plants a breakpoint here to hear of code objects.
//
//go:noinline
func debugState() {}

func debugStateAddress() wave.Address { return wave.Address(reflect.ValueOf(debugState).Pointer()) }

func (p *program) createRDebug() {
	p.rDebug = p.store(encode(rDebug{Version: abiVersion, Breakpoint: debugStateAddress()}), hostOnly)
}

// changeCodeObjects replaces the list, and calls r_brk before and after.
func (p *program) changeCodeObjects(change listState, list wave.Address) {
	p.writeBytes(p.rDebug+stateOffset, encode(change))
	debugState()
	p.writeBytes(p.rDebug+listOffset, encode(list))
	p.writeBytes(p.rDebug+stateOffset, encode(consistent))
	debugState()
}

// load puts a code object on the GPU and returns its load address. Without a URI, it is one made in memory.
func (p *program) load(object *codeobject.Object, uri string) wave.Address {
	if uri == "" {
		uri = fmt.Sprintf("memory://%d#offset=%s&size=%d", os.Getpid(), p.store(object.File, hostOnly), len(object.File))
	}
	base := p.allocate(object.LoadedSize, onDevice)
	image, err := object.Load(base)
	p.check(err)
	p.writeBytes(base, image)
	if offset, ok := object.Defined[assertionSymbol]; ok {
		p.assertion.Store(uint64(base + offset))
	}
	first := load[wave.Address](p, p.rDebug+listOffset, 1)[0]
	p.changeCodeObjects(adding, p.store(encode(linkMap{LoadAddress: base, URI: p.store(append([]byte(uri), 0), hostOnly), Next: first}), hostOnly))
	return base
}
