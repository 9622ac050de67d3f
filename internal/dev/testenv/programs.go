package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"testing"

	"gpudbg/internal/base/lazy"

	"golang.org/x/sys/unix"
)

var built lazy.Map[string, error]

// Program builds one of our commands, such as "gpucore", as users get it, and
// returns its path. All are in one folder, which can go on a test's PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	unignoreSignals()
	path := filepath.Join(Root(), "bin", "test", name)
	if err := built.Get(name, func() error { return build(name, path) }); err != nil {
		t.Fatal(err)
	}
	return path
}

// unignoreSignals lets tests signal their programs under nohup or a shell's "&".
// A child inherits an ignored signal, but not a caught one.
var unignoreSignals = sync.OnceFunc(func() {
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
})

func build(name, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// Packages are tested in parallel. The first builds; the rest find the program up to date.
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	folder := "cmd"
	if _, err := os.Stat(filepath.Join(Root(), folder, name)); err != nil {
		folder = "internal/dev"
	}
	cmd := exec.Command("go", "build", "-o", path, "./"+folder+"/"+name)
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", name, err, output)
	}
	return nil
}

var oracleWorks = sync.OnceValue(func() error {
	sample := filepath.Join(SharedDir(), "corpus", "scale", "one-wave", "core.zst")
	return exec.Command(filepath.Join(SharedDir(), "oracle", "dbgapi-dump"), sample).Run()
})

// Oracle returns the path of dbgapi-dump, which reads a dump with AMD's own
// library. Its first run downloads that.
func Oracle(t testing.TB) string {
	t.Helper()
	path := Corpus(t, "..", "oracle", "dbgapi-dump")
	if err := oracleWorks(); err != nil {
		Missing(t, "AMD's library, which the oracle could not download or run: "+err.Error())
	}
	return path
}
