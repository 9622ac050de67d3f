package triage

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpudbg/coredump"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
)

var errLoneHostCore = errors.New("a CPU core that holds no GPU state, and that no GPU core here belongs to")

// identity is what a file's headers say. kind is empty for anything but a sound core, and then err says why.
type identity struct {
	kind coredump.Kind
	info *coredump.Info
	err  error
}

func (f *file) identify() {
	defer func() {
		if cause := recover(); cause != nil {
			f.err = fmt.Errorf("a bug in gpucore, which this file shows: %v", cause)
		}
	}()
	if stat, err := safefile.Stat(f.path); err == nil {
		f.size, f.modified = stat.Size(), stat.ModTime().UnixNano()
	}
	if f.info, f.err = coredump.Identify(f.path); f.err == nil {
		f.kind = f.info.Kind
	}
}

func (f *file) isHalf() bool { return f.kind == coredump.GPUCore || f.kind == coredump.HostCore }

func (u unit) files() []*file {
	if u.host == nil {
		return []*file{u.file}
	}
	return []*file{u.file, u.host}
}

// pairingKeys sort the halves into ever larger groups. Only contents decide
// whether two files can be a pair, but forked workers can have the same addresses,
// and then the pid, the name and the folder decide which.
var pairingKeys = []func(f *file) string{
	func(f *file) string { return within(filepath.Dir(f.path), pidOf(f)) },
	func(f *file) string { return filepath.Dir(f.path) + "\x00" + stem(f.path) },
	func(f *file) string { return filepath.Dir(f.path) },
	func(f *file) string { return within("", pidOf(f)) },
	func(f *file) string { return within("", stem(f.path)) },
	func(*file) string { return "anywhere" },
}

// within returns "", which is no group, if detail is unknown.
func within(scope, detail string) string {
	if detail == "" {
		return ""
	}
	return scope + "\x00" + detail
}

func pidOf(f *file) string {
	pid := f.info.Origin.PID
	if f.kind == coredump.GPUCore {
		pid = pidOfDumpName(filepath.Base(f.path))
	}
	if !pid.Known {
		return ""
	}
	return pid.String()
}

// stem is a name without the words for which half it is: both gpucore.n1.77 and core.n1.77 give "n1.77".
func stem(path string) string {
	name := plainName(path)
	for _, word := range []string{"core", "gpu", "host"} {
		name = strings.ReplaceAll(name, word, "")
	}
	return strings.Trim(name, "._-")
}

// pairUp returns the units of the sorted files. It leaves out a compressed dump that is also there unpacked.
func pairUp(files []*file) []unit {
	kinds := map[string]coredump.Kind{}
	for _, f := range files {
		kinds[f.path] = f.kind
	}
	files = slices.DeleteFunc(slices.Clone(files), func(f *file) bool {
		plain := unpack.PlainName(f.path)
		return f.kind != "" && plain != f.path && kinds[plain] == f.kind
	})
	p := pairing{mates: map[*file]*file{}, rivals: map[*file][]string{}}
	for _, key := range pairingKeys {
		groups := map[string][]*file{}
		for _, f := range files {
			if f.isHalf() && p.mates[f] == nil {
				k := key(f)
				groups[k] = append(groups[k], f)
			}
		}
		delete(groups, "")
		for _, group := range groups {
			p.pairWithin(group)
		}
	}
	var units []unit
	for _, f := range files {
		if mate := p.mates[f]; mate == nil {
			units = append(units, unit{file: f, rivals: p.rivals[f]})
		} else if f.kind == coredump.GPUCore {
			units = append(units, unit{file: f, host: mate})
		}
	}
	return units
}

type pairing struct {
	mates  map[*file]*file
	rivals map[*file][]string
}

// pairWithin pairs the GPU cores and host cores that fit each other and nothing else in the group.
func (p *pairing) pairWithin(group []*file) {
	var hosts []*coredump.Info
	fileOf := map[*coredump.Info]*file{}
	for _, f := range group {
		if f.kind == coredump.HostCore {
			hosts, fileOf[f.info] = append(hosts, f.info), f
		}
	}
	suitors := map[*file][]*file{}
	for _, f := range group {
		if f.kind != coredump.GPUCore {
			continue
		}
		switch fitting := f.info.Mates(hosts); len(fitting) {
		case 0:
		case 1:
			suitors[fileOf[fitting[0]]] = append(suitors[fileOf[fitting[0]]], f)
		default:
			p.rivals[f] = []string{fitting[0].Path, fitting[1].Path}
		}
	}
	for host, gpus := range suitors {
		if len(gpus) == 1 {
			p.mates[host], p.mates[gpus[0]] = gpus[0], host
		}
	}
}
