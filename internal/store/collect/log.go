package collect

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/base/terminal"
)

const (
	logName = "collect.log"
	// maxLog stops a crash loop from filling the quota with reports.
	maxLog = 1 << 20
)

// Log appends lines to the folder's log. The kernel gives its handler no other place to speak.
func Log(dir string, lines ...string) {
	const mode = os.O_WRONLY | os.O_APPEND | unix.O_NOFOLLOW | unix.O_NONBLOCK
	// In a sticky folder, Linux may refuse even root an O_CREAT of a user's file.
	f, err := os.OpenFile(filepath.Join(dir, logName), mode, 0)
	if os.IsNotExist(err) {
		f, err = os.OpenFile(filepath.Join(dir, logName), mode|os.O_CREATE, 0o600)
	}
	if err != nil {
		return
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxLog {
		return
	}
	for _, line := range lines {
		fmt.Fprintln(f, time.Now().UTC().Format(time.RFC3339), terminal.Clean(line))
	}
}

func (r *Result) String() string {
	if r.Waiting {
		return "kept " + r.Path + " until its other half comes"
	}
	return "wrote " + r.Path + ": " + r.Summary
}
