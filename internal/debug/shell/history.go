package shell

import (
	"os"
	"path/filepath"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/safefile"
)

const historyLimit = 1000

// History is the lines that the user has entered, in this session and earlier
// ones. It is a convenience, so a file that cannot be read or written is no error.
type History struct {
	// Lines is oldest first.
	Lines []string
	path  string
}

func historyPath() string {
	if path, set := os.LookupEnv("GPUDBG_HISTORY"); set {
		return path
	}
	dir := os.Getenv("XDG_STATE_HOME")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		dir = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(dir, "gpudbg", "history")
}

// LoadHistory reads the user's history.
func LoadHistory() *History {
	h := &History{path: historyPath()}
	data, _ := safefile.ReadFile(h.path, 16<<20)
	for line := range strings.Lines(string(data)) {
		h.Lines = append(h.Lines, terminal.Clean(strings.TrimSpace(line)))
	}
	if len(h.Lines) > 2*historyLimit {
		h.Lines = h.Lines[len(h.Lines)-historyLimit:]
		_ = safefile.WriteBytes(h.path, safefile.WriteOptions{Replace: true}, []byte(strings.Join(h.Lines, "\n")+"\n"))
	}
	return h
}

// Add records a line, unless it is blank or the same as the last. It appends to the
// file at once, so that sessions side by side lose nothing of each other's.
func (h *History) Add(line string) bool {
	if line = strings.TrimSpace(line); line == "" || len(h.Lines) > 0 && h.Lines[len(h.Lines)-1] == line {
		return false
	}
	h.Lines = append(h.Lines, line)
	if h.path != "" && os.MkdirAll(filepath.Dir(h.path), 0o700) == nil {
		if f, err := os.OpenFile(h.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
			_, _ = f.WriteString(line + "\n")
			f.Close()
		}
	}
	return true
}
