package live

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/coredump"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/internal/nvidia/settings"
)

// fileInterval is how often a file is looked for.
const fileInterval = 200 * time.Millisecond

func namesProcess(pattern string) bool { return strings.Contains(pattern, "%p") }

// locate turns one of the driver's patterns into a glob, by which the file is found from here
// whatever the process's container and folder.
func (p *process) locate(pattern string) string {
	status, _ := p.pid.Status()
	host := "*" // In a container it has another name.
	if p.pid.SharesNamespace("uts") {
		host = p.origin.Host
	}
	quote := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace
	root := ""
	if !filepath.IsAbs(pattern) {
		// By name, since the dump may outlast the process.
		dir, _ := os.Readlink(p.pid.Path("cwd"))
		root = quote(dir) + "/"
	}
	if !p.pid.SharesNamespace("mnt") {
		root = p.pid.Path("root") + root
	}
	return root + strings.NewReplacer("%p", strconv.Itoa(int(status.Inner)), "%h", host, "%t", "*").Replace(quote(pattern))
}

func (p *process) matches(pattern string) []string {
	paths, _ := filepath.Glob(p.locate(pattern)) // The pattern is quoted.
	return paths
}

// whyUnreachable is empty if a dump that is asked for would reach us.
func (p *process) whyUnreachable() string {
	file := p.env.File()
	if why := whyElsewhere(p.env); why != "" {
		return why
	}
	if dirs := p.matches(filepath.Dir(file)); len(dirs) == 0 {
		return fmt.Sprintf("the folder of its %s, %s, does not exist", settings.DumpFile, file)
	}
	for _, path := range p.matches(file) {
		if info, err := os.Stat(path); !p.piped && (err != nil || !info.Mode().IsRegular()) {
			return fmt.Sprintf("its %s, %s, is no ordinary file", settings.DumpFile, file)
		}
	}
	return ""
}

// fileID tells a file from an earlier one of its name.
type fileID struct {
	device, inode uint64
	modified      unix.Timespec
}

func identify(path string) (id fileID, regular bool) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return fileID{stat.Dev, stat.Ino, stat.Mtim}, err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
}

// watchFile waits for a dump at the place that the user has chosen. That file is theirs, and stays.
func (p *process) watchFile() (await func()) {
	pattern := p.env.File()
	if !p.env.On(settings.OnException) && !p.env.On(settings.OnRequest) || whyElsewhere(p.env) != "" {
		return func() {}
	}
	if p.env.Flags().Has(settings.Gzip) {
		pattern = strings.TrimSuffix(pattern, ".gz") + "%t" // Some drivers add .gz, and %t matches anything.
	}
	glob, old := p.locate(pattern), map[fileID]bool{}
	for _, path := range p.matches(pattern) {
		id, _ := identify(path)
		old[id] = true
	}
	return func() {
		for gone := false; !gone; {
			if gone = p.pause(); !filepath.IsAbs(pattern) {
				// It may have changed its folder. One that ends meanwhile has none.
				if now := p.locate(pattern); p.Alive() {
					glob = now
				}
			}
			paths, _ := filepath.Glob(glob)
			for _, path := range paths {
				if id, regular := identify(path); regular && !old[id] && p.claim(path, id, namesProcess(pattern) || gone) {
					p.readFile(path)
					p.driver.settleClaim(path, id)
					return
				}
			}
		}
	}
}

// pause waits a little, and reports whether the process has gone.
func (p *process) pause() (gone bool) {
	select {
	case <-p.gone.Done():
		return true
	case <-time.After(fileInterval):
		return false
	}
}

// claim decides whose a dump is, where all processes use one name: its writer's. If the
// library in them does not say which that was, it is that of the first to end after it.
func (p *process) claim(path string, id fileID, likely bool) bool {
	if inside := p.insider(); inside != nil && inside.Guarding() {
		likely = inside.Dumped()
	} else if p.driver.anyGuarded() {
		likely = false
	}
	if !likely && !p.pid.HasOpen(path) && !p.requested.Load() {
		return false
	}
	if _, taken := p.driver.claimed.LoadOrStore(id.timeless(), true); taken {
		return false
	}
	if now, _ := identify(path); p.driver.isClaimed(now) {
		p.driver.claimed.Delete(id.timeless())
		return false
	}
	return true
}

func (id fileID) timeless() fileID { return fileID{device: id.device, inode: id.inode} }

func (d *driver) isClaimed(id fileID) bool {
	_, claimed := d.claimed.Load(id)
	return claimed
}

// settleClaim keeps a dump as it now is from other processes, and frees its file for the next.
func (d *driver) settleClaim(path string, id fileID) {
	written, _ := identify(path)
	d.claimed.Store(written, true)
	d.claimed.Delete(id.timeless())
}

func (p *process) readFile(path string) {
	p.begin()
	for p.pid.HasOpen(path) && !p.pause() {
		continue
	}
	dump, err := coredump.Open([]string{path}, coredump.Options{Alone: true})
	if err == nil && cuda.DumpOf(dump.Snapshot) == nil {
		_ = dump.Close()
		err = fmt.Errorf("%s is not NVIDIA's", path)
	}
	if err != nil {
		p.err = fmt.Errorf("the driver's dump cannot be read: %w", err)
		return
	}
	p.dump, p.release = dump, dump.Close
}
