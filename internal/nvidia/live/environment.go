package live

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpudbg/internal/nvidia/settings"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/source"
)

// Environment fills in what the user has left unset.
func (d *driver) Environment(given []string, warn source.Warn) ([]string, error) {
	env, pairs := settings.Of(given), slices.Clone(given)
	set := func(name, value string) {
		pairs = append(slices.DeleteFunc(pairs, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }), name+"="+value)
	}
	if env.On(settings.AwaitDebugger) {
		warn(settings.AwaitDebugger + " is set, which rules out NVIDIA's dumps: unset it to get a verdict")
		return given, nil
	}
	if err := d.makeDir(); err != nil {
		return nil, err
	}
	for _, setting := range [][2]string{
		{settings.OnException, "1"}, {settings.OnRequest, "1"},
		{settings.DumpFile, d.dumpPattern()}, {settings.RequestPipe, filepath.Join(d.dir, "request.%p")},
	} {
		if env(setting[0]) == "" {
			set(setting[0], setting[1])
		}
	}
	set(settings.FlagList, d.flagsFor(env, warn).String())
	d.warn = warn
	if why := cmp.Or(whyNoDump(settings.Of(pairs)), whyNoFolder(env)); why != "" {
		warn("a fault on an NVIDIA GPU will get no verdict: " + why)
	}
	return pairs, nil
}

func (d *driver) dumpPattern() string { return filepath.Join(d.dir, "dump.%p") }

func (d *driver) flagsFor(env settings.Env, warn source.Warn) settings.Flags {
	flags, wantsMemory := env.Flags(), d.options.Level == shrink.Args || d.options.Level == shrink.Full
	switch {
	case len(flags) > 0:
	case wantsMemory && !env.On(settings.Lightweight):
		return settings.WithMemory
	default:
		flags = settings.Small
	}
	if flags.BreakOff() {
		flags = append(flags, settings.SkipConstants)
	}
	if env(settings.DumpFile) == "" {
		// The file is ours, and with this flag the driver would give it another name.
		flags = slices.DeleteFunc(slices.Clone(flags), func(flag settings.Flag) bool { return flag == settings.Gzip })
	}
	if wantsMemory && flags.Has(settings.SkipGlobalMemory) {
		warn("the environment tells NVIDIA's driver to leave global memory out, so --level " + string(d.options.Level) + " will keep no buffers")
	}
	return flags
}

// whyNoDump is empty if the dump of a fault would reach us.
func whyNoDump(env settings.Env) string {
	if !env.On(settings.OnException) {
		return settings.OnException + " is not 1"
	}
	return whyElsewhere(env)
}

// whyNoFolder is empty unless the user's file is to be in a folder that is not there.
func whyNoFolder(env settings.Env) string {
	dir := filepath.Dir(env.File())
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || strings.Contains(dir, "%") {
		return ""
	}
	return fmt.Sprintf("the folder of %s, %s, does not exist", settings.DumpFile, dir)
}

// whyElsewhere is empty if a dump, once made, goes to a file.
func whyElsewhere(env settings.Env) string {
	switch {
	case env.Flags().Has(settings.LogOnly):
		return settings.FlagList + " has " + string(settings.LogOnly)
	case strings.HasPrefix(env.File(), "|"):
		return settings.DumpFile + " hands the dump to a command"
	}
	return ""
}
