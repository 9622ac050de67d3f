package collect

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// prepare makes the folder of waiting halves and its lock. The collector that
// comes first may be root's or any user's, so both get the owner and rights of dir.
func prepare(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	like, err := os.Stat(dir)
	if err != nil {
		return err
	}
	waiting := filepath.Join(dir, waitingDir)
	if _, err := os.Lstat(waiting); err == nil {
		return makeLock(waiting, like)
	}
	// It gets its name only when others can use it.
	draft, err := os.MkdirTemp(dir, "."+waitingDir)
	if err != nil {
		return err
	}
	folder, err := os.OpenFile(draft, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	err = cmp.Or(makeLock(draft, like), shareLike(folder, like, like.Mode()), os.Rename(draft, waiting))
	if err != nil {
		os.RemoveAll(draft)
	}
	if _, missing := os.Lstat(waiting); missing != nil {
		return err
	}
	return nil
}

func makeLock(dir string, like fs.FileInfo) error {
	f, err := os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if os.IsExist(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	writers := like.Mode() & 0o022
	return shareLike(f, like, 0o600|writers|writers<<1)
}

func shareLike(f *os.File, like fs.FileInfo, mode fs.FileMode) error {
	if stat, ok := like.Sys().(*syscall.Stat_t); ok && f.Chown(int(stat.Uid), int(stat.Gid)) != nil {
		_ = f.Chown(-1, int(stat.Gid)) // only root may give a file away, and only a member to the group
	}
	return f.Chmod(mode)
}
