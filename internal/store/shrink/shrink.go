// Package shrink chooses what a dump keeps. A mini dump is what decoding and
// diagnosis read, recorded as they run, so the result explains itself as the
// original does. The file format is package coredump's business.
package shrink

import (
	"errors"
	"maps"
	"slices"

	"gpudbg/coredump"
	"gpudbg/elfwriter"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// Level says how much a dump keeps. It is a flag value.
type Level string

// The levels. The zero value means Mini.
const (
	// Mini keeps the waves, their code, and the few other bytes that the diagnosis read.
	Mini Level = "mini"
	// Args also keeps the buffers that the blamed dispatch points into.
	Args Level = "args"
	// Full keeps all memory and all of the host's notes.
	Full Level = "full"
)

// Set implements pflag.Value.
func (l *Level) Set(text string) error {
	if level := Level(text); level != Mini && level != Args && level != Full {
		return errors.New("want mini, args or full")
	}
	*l = Level(text)
	return nil
}

func (l *Level) String() string {
	if *l == "" {
		return string(Mini)
	}
	return string(*l)
}

// Type implements pflag.Value.
func (*Level) Type() string { return "level" }

// DefaultMaxSize is the bytes of buffers that Args keeps unless told otherwise.
const DefaultMaxSize = 256 << 20

// Options says what to keep.
type Options struct {
	Level Level
	// MaxSize bounds the buffers that Args adds. 0 means DefaultMaxSize.
	MaxSize int64
	Symbols symbols.Options
}

// Plan is a dump that is ready to be written. It reads from the original image.
type Plan struct {
	Image *coredump.Image
	Keep  []wave.Range
	// Verdict and Table are those of the original, for callers that show it too.
	Verdict *diagnose.Verdict
	Table   *symbols.Table

	wanted Level
	// core is the file, where the vendor has a format of its own.
	core *elfwriter.Core
}

// Prepare decodes and diagnoses an image, and chooses what to keep. Facts from
// outside, such as the fault's page, go in the image's Origin beforehand.
func Prepare(img *coredump.Image, options Options) (*Plan, error) {
	seen := &recorder{Memory: img.Memory}
	snapshot, err := img.DecodeThrough(seen)
	if err != nil {
		return nil, err
	}
	decoded := seen.soFar()
	table := symbols.New(snapshot, options.Symbols)
	verdict := diagnose.Explain(snapshot, table, diagnose.OptionsFor(img.Origin))
	lookAround(table)

	out := *img
	out.Origin.Level, out.Origin.Tool = levelOf(options.Level, img.Origin.Level), "gpudbg "+cli.Version()
	plan := &Plan{Image: &out, Verdict: verdict, Table: table, wanted: options.Level, Keep: stateOf(img, snapshot, seen)}
	reused := plan.carryCodeObjects()
	if options.Level == Full {
		maps.Copy(out.CodeObjects, img.CodeObjects)
		seen.stop()
		plan.Keep = everything(img.Memory)
		return plan, nil
	}
	out.HostNotes = harmlessNotes(img.HostNotes)
	if options.Level == Args {
		plan.keepBuffers(options.MaxSize)
	}
	// The list of code objects may itself lie in such a buffer by now, so only what was read to look for the file goes.
	read := ranges.Subtract(ranges.Union(seen.stop()), reused)
	plan.Keep = ranges.Union(slices.Concat(plan.Keep, decoded, read))
	return plan, nil
}

// Size estimates the bytes that the dump takes if none are zeros.
func (p *Plan) Size() int64 {
	const headers, perRange, perMapping = 16 << 10, 64, 128
	keep := coredump.Readable(p.Image.Memory, p.Keep)
	size := int64(headers+len(p.Image.State)+perRange*len(keep)+perMapping*len(p.Image.Memory.Map().Mappings)) + int64(ranges.Size(keep))
	for _, object := range p.Image.CodeObjects {
		size += object.Size()
	}
	for _, note := range p.Image.HostNotes {
		size += note.Data.Size()
	}
	return size
}
