package coredump

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
	"gpudbg/wave"
)

// maxNeighbours bounds the search for a mate in a crowded folder.
const maxNeighbours = 100_000

// pair is the files of one dump.
type pair struct {
	// gpu has the AMDGPU note. host is nil if gpu is all there is.
	gpu, host *file
	warnings  []string
	// doubts are the warnings that the two do not fit each other fully.
	doubts []string
}

func (p *pair) files() []*file {
	if p.host == nil {
		return []*file{p.gpu}
	}
	return []*file{p.gpu, p.host}
}

func (p *pair) allWarnings() (warnings []string) {
	for _, f := range p.files() {
		warnings = append(warnings, f.warnings...)
	}
	return slices.Concat(warnings, p.doubts, p.warnings)
}

// withoutFolders fits warnings for storing in a dump that may be made public.
func (p *pair) withoutFolders(warnings []string) (stored []string) {
	var names []string
	for _, f := range p.files() {
		names = append(names, f.path, filepath.Base(f.path))
	}
	for _, warning := range warnings {
		stored = append(stored, strings.NewReplacer(names...).Replace(warning))
	}
	return stored
}

func (d *Dump) pairUp(given []*file, options Options) (*pair, error) {
	p := new(pair)
	if first := given[0]; len(given) == 1 && first.kind() != SelfContained && !options.Alone {
		if mate := p.findMate(first, options); mate != nil {
			d.files, given = append(d.files, mate), append(given, mate)
		}
	}
	for _, f := range given {
		switch {
		case f.kind() != HostCore && p.gpu != nil:
			return nil, twoDumpsError(p.gpu, f)
		case f.kind() != HostCore:
			p.gpu = f
		case p.host != nil:
			return nil, fmt.Errorf("%s, like %s, %w: both are CPU cores, and one of the two must be the runtime's gpucore.PID", p.host.path, f.path, ErrNoGPU)
		default:
			p.host = f
		}
	}
	if p.gpu == nil {
		return nil, fmt.Errorf("%s: %w: it is a CPU core, and its gpucore.PID is not given or beside it%s",
			p.host.path, ErrNoGPU, strings.Join(append([]string{""}, p.warnings...), "; "))
	}
	if p.host == nil {
		return p, nil
	}
	return p, p.check()
}

func twoDumpsError(a, b *file) error {
	return fmt.Errorf("%s and %s both hold GPU state: give one dump at a time, or use `gpucore triage` for many", a.path, b.path)
}

func (p *pair) check() error {
	if p.gpu.kind() == SelfContained {
		p.warnings = append(p.warnings, fmt.Sprintf("%s is a whole dump, so %s is not used", p.gpu.path, p.host.path))
		p.host = nil
		return nil
	}
	if reason := mismatch(p.gpu, p.host); reason != "" {
		return fmt.Errorf("%s and %s are %w: %s", p.gpu.path, p.host.path, ErrMismatch, reason)
	}
	gpu, host := p.gpu.footprint(), p.host.footprint()
	if strays := gpu.strayBuffers(&host); strays > 0 {
		p.doubts = append(p.doubts, fmt.Sprintf("%s lacks %s of %s: the process ran on between the two files, or they are of different processes",
			p.host.path, terminal.Count(strays, "GPU buffer"), p.gpu.path))
	}
	if lacking := ranges.Size(ranges.Subtract(host.buffers, ranges.Union(gpu.buffers))); lacking > p.gpu.bytesBesidesScratch() && p.gpu.headers.Blank == 0 {
		p.doubts = append(p.doubts, fmt.Sprintf("%s lacks %s of the GPU's buffers, as under HSA_ENABLE_LIGHTWEIGHT_COREDUMP=1, so kernel arguments and dispatches may be unknown",
			p.gpu.path, terminal.Size(lacking)))
	}
	if named, actual := pidInName(p.gpu.path), p.host.origin.PID; named.Known && actual.Known && named != actual {
		p.doubts = append(p.doubts, fmt.Sprintf("%s is a core of process %v, not %v: its addresses fit, but so would those of a forked sibling", p.host.path, actual, named))
	}
	return nil
}

// bytesBesidesScratch measures a GPU core's code and data. The CPU has no access to scratch.
func (d *description) bytesBesidesScratch() (size uint64) {
	for _, s := range d.headers.Loads {
		if s.Flags&elf.PF_W != 0 {
			size += s.Range.Size()
		}
	}
	return size
}

// mismatch says why two files cannot be of one process, or returns "".
func mismatch(gpu, host *file) string {
	if !new(gpu.footprint()).agrees(new(host.footprint())) {
		return "the GPU's queues and buffers are not in the host core's memory map"
	}
	memory := newFileMemory([]*file{gpu, host}, new(wave.MemoryMap))
	const implausibleVersion = 1 << 10
	if rDebug, err := amdgpu.ReadRDebug(memory, gpu.note.Runtime.RDebug); err == nil && rDebug.Version > implausibleVersion {
		return "the host core has other data where the runtime's list of code objects should be"
	}
	agreeing, differing := 0, 0
	for i := range gpu.note.Queues {
		q := &gpu.note.Queues[i]
		switch ring, err := q.RingOf(memory); {
		case q.Type != amdgpu.QueueAQL || err != nil || ring == 0:
		case ring == q.Ring:
			agreeing++
		default:
			differing++
		}
	}
	if differing > agreeing {
		return "the queues in the host core have other rings"
	}
	return ""
}

// findMate looks beside half a pair for the one file whose contents agree with it.
func (p *pair) findMate(half *file, options Options) *file {
	dir := filepath.Dir(half.path)
	folder, err := os.Open(safefile.Actual(dir))
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(maxNeighbours) // whatever can be listed is searched
	slices.Sort(names)
	var neighbours []*Info
	var unreadable error
	for _, name := range names {
		if name == filepath.Base(half.path) {
			continue
		}
		if info, err := Identify(filepath.Join(dir, name)); err == nil {
			neighbours = append(neighbours, info)
		} else if unreadable == nil && isBrokenCore(name, err) {
			unreadable = err
		}
	}
	self := &Info{Path: half.path, Kind: half.kind(), Origin: half.origin, footprint: half.footprint()}
	mates := withoutCopies(self.Mates(neighbours))
	if len(mates) == 0 && unreadable != nil {
		p.warnings = append(p.warnings, "the other half may be "+unreadable.Error())
	}
	if len(mates) > 1 {
		p.warnings = append(p.warnings, fmt.Sprintf("%s fits both %s and %s: name the right one", half.path, mates[0].Path, mates[1].Path))
	}
	if len(mates) != 1 {
		return nil
	}
	mate, err := openFile(mates[0].Path, options)
	if err != nil {
		p.warnings = append(p.warnings, err.Error())
		return nil
	}
	gpu, host := half, mate
	if half.note == nil {
		gpu, host = mate, half
	}
	if mismatch(gpu, host) != "" {
		mate.Close()
		return nil
	}
	return mate
}

// isBrokenCore picks out a file that the user takes for a core, and that is empty,
// cut off or another user's. As its contents say nothing, its name has to.
func isBrokenCore(name string, err error) bool {
	stem, _, _ := strings.Cut(name, ".")
	return (stem == "core" || stem == "gpucore") && !errors.Is(err, safefile.ErrNotRegular) &&
		(!errors.Is(err, ErrNotDump) || errors.Is(err, corefile.ErrEmpty))
}

// withoutCopies drops links to an earlier file, and core.zst where core is there
// too, as `zstd -d` leaves both. The list is sorted by name.
func withoutCopies(infos []*Info) (kept []*Info) {
	stems := make(map[string]bool)
	var files []os.FileInfo
	for _, info := range infos {
		stem := unpack.PlainName(info.Path)
		stat, _ := safefile.Stat(info.Path) // a file that has gone fails when it is opened
		if !stems[stem] && !slices.ContainsFunc(files, func(f os.FileInfo) bool { return os.SameFile(f, stat) }) {
			kept, files = append(kept, info), append(files, stat)
		}
		if stems[stem] = true; len(kept) > 1 {
			break // two are enough to be in doubt
		}
	}
	return kept
}
