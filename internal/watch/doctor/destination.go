package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpudbg/internal/base/terminal"
)

// destination is a pattern that names a dump file.
type destination struct {
	id, what, pattern string
	// fix says how to choose another place.
	fix string
	// size is how large the file can get, and sizeReason why; 0 if unknown.
	size       uint64
	sizeReason string
}

// scantSpace is too little for the dump of any real job.
const scantSpace = 1 << 30

var sharedFileSystems = []string{"nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "wekafs", "panfs", "dvs"}

// checkDestination checks that a file of that name can be written, is the process's own, and will be kept.
func (e *exam) checkDestination(d destination) {
	file := d.pattern
	if !path.IsAbs(file) {
		file = path.Join(e.Dir, file)
	}
	if file == "/dev/null" {
		e.add(d.id, Fail, fmt.Sprintf("The %s goes to /dev/null.", d.what), d.fix)
		return
	}
	dir := path.Dir(file)
	if strings.Contains(path.Dir(d.pattern), "%") {
		e.add(d.id, Warn, fmt.Sprintf("The %s goes to %s. Nobody creates its folder, whose name varies.", d.what, file), d.fix)
		return
	}
	if err := e.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		problem := "cannot be written"
		if errors.Is(err, fs.ErrNotExist) {
			problem = "does not exist"
		}
		e.add(d.id, Fail, fmt.Sprintf("The %s goes to %s, but %s %s.", d.what, file, dir, problem), "Make that a folder that the job can write, or: "+d.fix)
		return
	}
	has := func(specifiers ...string) bool {
		return slices.ContainsFunc(specifiers, func(s string) bool { return strings.Contains(strings.ReplaceAll(d.pattern, "%%", ""), s) })
	}
	goes := fmt.Sprintf("The %s goes to %s", d.what, file)
	switch fileSystem := e.mountOf(dir); {
	case !has("%p", "%P", "%i", "%I"):
		e.add(d.id, Warn, goes+". Every process uses that name, so of several ranks only one keeps its file.", d.fix)
	case fileSystem == "overlay" && e.inContainer():
		e.add(d.id, Warn, goes+", which is lost with the container.", "Mount a volume at "+dir+", or: "+d.fix)
	case slices.Contains(sharedFileSystems, fileSystem) && !has("%h"):
		e.add(d.id, Warn, goes+", on a shared file system, where two hosts' processes can have one pid.", d.fix)
	default:
		e.add(d.id, OK, goes+".", "")
	}
	e.checkSpace(d, dir)
}

func (e *exam) checkSpace(d destination, dir string) {
	free, err := e.Free(dir)
	if err != nil {
		e.add("disk_space", Warn, fmt.Sprintf("The free space in %s is unknown: %v.", dir, err), "")
		return
	}
	has := fmt.Sprintf("%s has %s free", dir, terminal.Size(free))
	switch {
	case free == 0:
		e.add("disk_space", Fail, dir+" is full.", "Free some space, or: "+d.fix)
	case free < d.size:
		e.add("disk_space", Warn, fmt.Sprintf("%s, and the %s can take %s: %s.", has, d.what, terminal.Size(d.size), d.sizeReason), "Free some space, or: "+d.fix)
	case free < scantSpace:
		e.add("disk_space", Warn, fmt.Sprintf("%s, which is little for the %s.", has, d.what), "Free some space, or: "+d.fix)
	case !slices.ContainsFunc(e.checks, func(c Check) bool { return c.Finding == has+"." }):
		e.add("disk_space", OK, has+".", "")
	}
}
