//go:build linux

package app

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/sim/codeobject"
	"gpudbg/internal/store/safefile"
	"gpudbg/wave"
)

// Arg is a kernel argument from the command line.
type Arg struct {
	text string
	// bufferSize is the length of a buffer to pass, if size is 0. It holds contents, or else zeros.
	bufferSize uint64
	contents   []byte
	// circular is true for a buffer of pointers to itself.
	circular bool
	// bits is a number of size bytes, extended to eight.
	bits uint64
	size uint32
}

// ParseArg reads buf:BYTES, self:BYTES, file:PATH, or a number such as i32:-1, u64:0x10 or f32:0.5.
func ParseArg(text string) (Arg, error) {
	kind, value, _ := strings.Cut(text, ":")
	arg := Arg{text: text}
	width, _ := strconv.Atoi(strings.TrimLeft(kind, "iuf"))
	arg.size = uint32(width / 8)
	var err error
	switch kind {
	case "buf", "self":
		arg.circular = kind == "self"
		var size cli.Size
		err = size.Set(value)
		arg.bufferSize = uint64(size)
	case "file":
		if arg.contents, err = safefile.ReadFile(value, largestFile); err != nil {
			return arg, fmt.Errorf("argument %q: %w", text, err)
		}
		arg.bufferSize = uint64(len(arg.contents))
	case "i32", "i64":
		var n int64
		n, err = strconv.ParseInt(value, 0, width)
		arg.bits = uint64(n)
	case "u32", "u64":
		arg.bits, err = strconv.ParseUint(value, 0, width)
	case "f32", "f64":
		var x float64
		x, err = strconv.ParseFloat(value, width)
		if arg.bits = math.Float64bits(x); width == 32 {
			arg.bits = uint64(math.Float32bits(float32(x)))
		}
	default:
		return arg, fmt.Errorf("argument %q: start it with buf:, self:, file:, i32:, u32:, i64:, u64:, f32: or f64: and a value", text)
	}
	if err != nil {
		return arg, fmt.Errorf("argument %q: %q is no %s value", text, value, kind)
	}
	return arg, nil
}

// Custom is a program that runs any kernel once.
type Custom struct {
	// Path is a code object, an offload bundle, or a host binary that holds one.
	Path, Kernel string
	Shape        Shape
	Args         []Arg
	// Libraries are files whose code objects are loaded first, and not run.
	Libraries []string
}

const largestFile = 1 << 30

// Run runs the kernel, and prints what it left in each buffer.
func (c Custom) Run(options Options) error {
	path, err := filepath.Abs(c.Path)
	if err != nil {
		return err
	}
	file, err := safefile.ReadFile(path, largestFile)
	if err != nil {
		return err
	}
	return run(options, func(p *program) {
		for _, library := range c.Libraries {
			p.check(p.loadLibrary(library))
		}
		object, err := codeobject.Find(file, p.agent.Arch(), c.Kernel)
		if err != nil {
			p.check(fmt.Errorf("%s: %w", c.Path, err))
			return
		}
		uri := ""
		if offset, inFile := object.Offset.Get(); inFile {
			uri = fmt.Sprintf("file://%s#offset=%d&size=%d", escape(path), offset, len(object.File))
		}
		c.launch(p, kernel{object.Kernel, p.load(object.Object, uri) + object.Kernel.Descriptor})
	})
}

func (p *program) loadLibrary(path string) error {
	file, err := safefile.ReadFile(path, largestFile)
	if err != nil {
		return err
	}
	parts, err := codeobject.Split(file)
	for _, part := range parts {
		var object *codeobject.Object
		if err == nil && codeobject.ArchOf(part) == p.agent.Arch() {
			if object, err = codeobject.Parse(part); err == nil {
				p.load(object, "")
			}
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func escape(path string) string {
	return strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(path))
}

func (c Custom) launch(p *program, k kernel) {
	args, buffers := make([]Arg, len(c.Args)), map[int]wave.Address{}
	for i, arg := range c.Args {
		if arg.size == 0 {
			buffers[i] = p.allocateFor(arg)
			arg.bits, arg.size = uint64(buffers[i]), 8
		}
		args[i] = arg
	}
	values, err := assign(k.Kernel, args)
	p.check(err)
	if most := uint64(k.MaxWorkgroupSize); most != 0 && c.Shape.Workgroup.Volume() > most {
		p.check(fmt.Errorf("%s was compiled for workgroups of at most %d work-items", k.Name, most))
	}
	for i, arg := range args {
		if addr, ok := buffers[i]; ok {
			p.print(fmt.Sprintf("arg %d: %d bytes at %s", i, arg.bufferSize, addr))
		}
	}
	p.launch(k, c.Shape, values...)
	for i, arg := range args {
		if addr, ok := buffers[i]; ok && p.err == nil {
			p.print(fmt.Sprintf("arg %d: %s", i, p.summarize(wave.RangeOf(addr, arg.bufferSize))))
		}
	}
}

func (p *program) allocateFor(arg Arg) wave.Address {
	if arg.circular {
		// With a low word of 0, its pointers also serve as cleared flags and counters.
		p.nextFree = roundUp(p.nextFree, 1<<32)
	}
	addr := p.allocate(arg.bufferSize, onDevice)
	if arg.circular && p.err == nil {
		arg.contents = bytes.Repeat(encode(addr), int(arg.bufferSize/8))
	}
	p.writeBytes(addr, arg.contents)
	return addr
}

// assign gives each parameter one argument. If there are more, they fill structs member by member.
func assign(k *codeobject.Kernel, args []Arg) (values [][]byte, err error) {
	var sizes []uint32
	for _, parameter := range k.Args {
		if !parameter.Hidden() {
			sizes = append(sizes, parameter.Size)
		}
	}
	mismatch := fmt.Errorf("%s takes %s, of %v bytes, and %d given with --arg do not fit", k.Name, terminal.Count(len(sizes), "argument"), sizes, len(args))
	for i, size := range sizes {
		if len(args) == 0 {
			return nil, mismatch
		}
		if args[0].size > size && args[0].bufferSize > 0 {
			return nil, fmt.Errorf("argument %d of %s has %d bytes, and cannot be %s", i, k.Name, size, args[0].text)
		}
		value, used := encode(args[0].bits), args[0].size
		for args = args[1:]; len(args) > len(sizes)-i-1 && roundUp(used, args[0].size)+args[0].size <= size; args = args[1:] {
			value = append(value[:used], make([]byte, roundUp(used, args[0].size)-used)...)
			value = append(value, encode(args[0].bits)[:args[0].size]...)
			used = uint32(len(value))
		}
		values = append(values, value)
	}
	if len(args) > 0 {
		return nil, mismatch
	}
	return values, nil
}

func (p *program) summarize(r wave.Range) string {
	const chunk, shown = 1 << 20, 8
	var sum uint32
	for at := r.Start; at < r.End; at += chunk {
		sum = crc32.Update(sum, crc32.IEEETable, p.readBytes(at, min(chunk, uint64(r.End-at))))
	}
	count := int(min(r.Size()/4, shown))
	return fmt.Sprintf("crc32 %08x, as i32 %v, as f32 %v", sum, load[int32](p, r.Start, count), load[float32](p, r.Start, count))
}
