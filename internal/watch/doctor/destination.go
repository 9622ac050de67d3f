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

// Destination is a pattern that names a dump file.
type Destination struct {
	ID, What, Pattern string
	// Fix says how to choose another place.
	Fix string
	// Size is how large the file can get, and SizeReason why; 0 if unknown.
	Size       uint64
	SizeReason string
}

// scantSpace is too little for the dump of any real job.
const scantSpace = 1 << 30

var sharedFileSystems = []string{"nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "wekafs", "panfs", "dvs"}

// CheckDestination checks that a file of that name can be written, is the process's own, and will be kept.
func (e *Exam) CheckDestination(d Destination) {
	file := d.Pattern
	if !path.IsAbs(file) {
		file = path.Join(e.Dir, file)
	}
	if file == "/dev/null" {
		e.Add(d.ID, Fail, fmt.Sprintf("The %s goes to /dev/null.", d.What), d.Fix)
		return
	}
	dir := path.Dir(file)
	if strings.Contains(path.Dir(d.Pattern), "%") {
		e.Add(d.ID, Warn, fmt.Sprintf("The %s goes to %s. Nobody creates its folder, whose name varies.", d.What, file), d.Fix)
		return
	}
	if err := e.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		problem := "cannot be written"
		if errors.Is(err, fs.ErrNotExist) {
			problem = "does not exist"
		}
		e.Add(d.ID, Fail, fmt.Sprintf("The %s goes to %s, but %s %s.", d.What, file, dir, problem), "Make that a folder that the job can write, or: "+d.Fix)
		return
	}
	has := func(specifiers ...string) bool {
		return slices.ContainsFunc(specifiers, func(s string) bool { return strings.Contains(strings.ReplaceAll(d.Pattern, "%%", ""), s) })
	}
	goes := fmt.Sprintf("The %s goes to %s", d.What, file)
	switch fileSystem := e.mountOf(dir); {
	case !has("%p", "%P", "%i", "%I"):
		e.Add(d.ID, Warn, goes+". Every process uses that name, so of several ranks only one keeps its file.", d.Fix)
	case fileSystem == "overlay" && e.InContainer():
		e.Add(d.ID, Warn, goes+", which is lost with the container.", "Mount a volume at "+dir+", or: "+d.Fix)
	case slices.Contains(sharedFileSystems, fileSystem) && !has("%h"):
		e.Add(d.ID, Warn, goes+", on a shared file system, where two hosts' processes can have one pid.", d.Fix)
	default:
		e.Add(d.ID, OK, goes+".", "")
	}
	e.checkSpace(d, dir)
}

func (e *Exam) checkSpace(d Destination, dir string) {
	free, err := e.Free(dir)
	if err != nil {
		e.Add("disk_space", Warn, fmt.Sprintf("The free space in %s is unknown: %v.", dir, err), "")
		return
	}
	has := fmt.Sprintf("%s has %s free", dir, terminal.Size(free))
	switch {
	case free == 0:
		e.Add("disk_space", Fail, dir+" is full.", "Free some space, or: "+d.Fix)
	case free < d.Size:
		e.Add("disk_space", Warn, fmt.Sprintf("%s, and the %s can take %s: %s.", has, d.What, terminal.Size(d.Size), d.SizeReason), "Free some space, or: "+d.Fix)
	case free < scantSpace:
		e.Add("disk_space", Warn, fmt.Sprintf("%s, which is little for the %s.", has, d.What), "Free some space, or: "+d.Fix)
	case !slices.ContainsFunc(e.Checks, func(c Check) bool { return c.Finding == has+"." }):
		e.Add("disk_space", OK, has+".", "")
	}
}

// HandlerOf returns the program or socket that a core_pattern hands the dump to.
func HandlerOf(pattern string) string {
	handler, _, _ := strings.Cut(strings.TrimLeft(pattern, "|@ "), " ")
	return handler
}
