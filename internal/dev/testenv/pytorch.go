package testenv

import (
	"os"
	"path/filepath"
)

// PyTorchProgram returns the path of a program such as torchrun, where `make pytorch` installs it.
func PyTorchProgram(name string) string {
	cache, _ := os.UserCacheDir() // Without one, it is not found.
	return filepath.Join(cache, "gpudbg", "pytorch", "bin", name)
}
