package doctor

import (
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Unlimited is a resource limit that is not set.
const Unlimited = math.MaxInt64

// Machine is all that the checks may look at.
type Machine struct {
	// Root is the whole file system.
	Root   fs.FS
	Getenv func(name string) string
	// Dir is the job's working directory.
	Dir string
	// Runtime is the libhsa-runtime64.so that the job loads. If it is empty, the usual places are searched.
	Runtime string
	// CoreLimit is RLIMIT_CORE in bytes, and MaxCoreLimit how far it can be raised.
	CoreLimit, MaxCoreLimit uint64
	// Access is access(2), and Free gives the bytes that can still be written in a folder.
	Access func(path string, mode uint32) error
	Free   func(dir string) (uint64, error)
	// OpenDevice opens a device as the runtime would, and closes it. Its mode alone does not show that the driver agrees.
	OpenDevice func(path string) error
}

// ThisMachine returns the machine as this process sees it, which is how a job started from the same shell would.
func ThisMachine() (*Machine, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_CORE, &limit); err != nil {
		return nil, os.NewSyscallError("getrlimit", err)
	}
	return &Machine{
		Root: os.DirFS("/"), Getenv: os.Getenv, Dir: dir, Access: unix.Access,
		CoreLimit: min(limit.Cur, Unlimited), MaxCoreLimit: min(limit.Max, Unlimited),
		OpenDevice: func(path string) error {
			fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
			if err != nil {
				return err
			}
			return unix.Close(fd)
		},
		Free: func(dir string) (uint64, error) {
			var stat unix.Statfs_t
			err := unix.Statfs(dir, &stat)
			return stat.Bavail * uint64(stat.Bsize), err
		},
	}, nil
}

// read returns a file's text without the space around it, or "" if it cannot be read.
func (m *Machine) Read(path string) string {
	data, _ := fs.ReadFile(m.Root, strings.TrimPrefix(path, "/"))
	return strings.TrimSpace(string(data))
}

// Exists reports whether there is such a file.
func (m *Machine) Exists(path string) bool {
	_, err := fs.Stat(m.Root, strings.TrimPrefix(path, "/"))
	return err == nil
}

// Glob returns the paths that match.
func (m *Machine) Glob(pattern string) []string {
	paths, _ := fs.Glob(m.Root, strings.TrimPrefix(pattern, "/"))
	for i := range paths {
		paths[i] = "/" + paths[i]
	}
	return paths
}

// Field returns what follows name in a file of lines such as "name value" or "name: value".
func Field(text, name string) string {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, name); ok && strings.IndexAny(rest, " \t:") == 0 {
			return strings.Trim(rest, " \t:\n")
		}
	}
	return ""
}

// InContainer reports whether this looks like a container.
func (m *Machine) InContainer() bool {
	groups := m.Read("/proc/1/cgroup")
	return m.Exists("/.dockerenv") || m.Exists("/run/.containerenv") ||
		slices.ContainsFunc([]string{"KUBERNETES_SERVICE_HOST", "APPTAINER_CONTAINER", "SINGULARITY_CONTAINER", "container"},
			func(name string) bool { return m.Getenv(name) != "" }) ||
		slices.ContainsFunc([]string{"docker", "lxc", "kubepods"}, func(word string) bool { return strings.Contains(groups, word) })
}

// InSlurm reports whether this is a Slurm job.
func (m *Machine) InSlurm() bool { return m.Getenv("SLURM_JOB_ID") != "" }

// mountOf returns the type of the file system that holds dir.
func (m *Machine) mountOf(dir string) (fileSystem string) {
	longest := -1
	for line := range strings.Lines(m.Read("/proc/self/mounts")) {
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		point := strings.TrimSuffix(strings.ReplaceAll(fields[1], `\040`, " "), "/")
		if strings.HasPrefix(dir+"/", point+"/") && len(point) >= longest {
			longest, fileSystem = len(point), fields[2]
		}
	}
	return fileSystem
}
