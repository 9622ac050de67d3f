// Package shrink chooses what a dump keeps. A mini dump is what decoding and
// diagnosis read, recorded as they run, so the result explains itself as the
// original does. The file's format is its vendor's business.
package shrink

import (
	"errors"
	"io"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/report"
	"gpudbg/internal/store/shrink/format"
	"gpudbg/internal/vendors"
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

// Plan is a dump that is ready to be written. It reads from the original.
type Plan struct {
	format.File
	Origin coredump.Origin
	// Verdict and Table are those of the original, for callers that show it too.
	Verdict *diagnose.Verdict
	Table   *symbols.Table

	wanted Level
}

// Prepare is PrepareDump for an image that has not been decoded, such as a live process's.
func Prepare(img *coredump.Image, options Options) (*Plan, error) {
	return PrepareDump(&coredump.Dump{Image: img, Origin: img.Origin}, options)
}

// PrepareDump diagnoses a dump, and chooses what to keep. Facts from outside, such
// as the fault's page, go in the dump's Origin beforehand.
func PrepareDump(dump *coredump.Dump, options Options) (*Plan, error) {
	source := vendors.Of(dump.Snapshot).Source(dump)
	memory := source.Memory()
	seen := &recorder{Memory: memory}
	snapshot, err := source.DecodeThrough(seen)
	if err != nil {
		return nil, err
	}
	keep := seen.soFar()
	p := &Plan{Origin: dump.Origin, Table: symbols.New(snapshot, options.Symbols), wanted: options.Level}
	p.Verdict = diagnose.Explain(snapshot, p.Table, diagnose.OptionsFor(dump.Origin))
	p.Origin.Level, p.Origin.Tool = levelOf(options.Level, dump.Origin.Level), "gpudbg "+cli.Version()
	keep = append(keep, source.State(p.Verdict.Wave, options.Level == Args)...)
	// With the checksums of the sources that its verdict shows, the dump proves later that it may ask for them.
	_ = report.Text(io.Discard, p.Verdict, report.Options{Sources: p.Table, Full: true})
	p.Origin.Sources = p.Table.Checksums()
	lookAround(p.Table)
	switch options.Level {
	case Full:
		keep = everything(memory)
	case Args:
		keep = append(keep, p.keepBuffers(memory, options.MaxSize)...)
	default:
	}
	p.File, err = source.Cut(format.Selection{
		All: options.Level == Full, Memory: ranges.Union(keep), Read: ranges.Union(seen.stop()), Code: p.Table.Used(), Origin: p.Origin,
	})
	return p, err
}
