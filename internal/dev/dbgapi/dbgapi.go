// Package dbgapi builds a small debugger on AMD's own library, librocm-dbgapi,
// which vouches for the simulator and is the peer in benchmarks.
// client/client.cpp says how to use it. The library is the oracle's copy.
package dbgapi

import (
	"bytes"
	_ "embed" // for the client's source
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed client/client.cpp
var source []byte

// NewerLibrary is the variable that names the folder of a later build than the oracle's, which knows no gfx950 or gfx1151.
const NewerLibrary = "DBGAPI_LIB_DIR"

// Knows reports whether the build in use knows a GPU that the simulator has.
func Knows(arch string) bool {
	return arch != "gfx950" && arch != "gfx1151" || os.Getenv(NewerLibrary) != ""
}

// Client returns the start of a command line that runs the client, to be used
// under gpusim. The oracle must have run once, which unpacks the library.
func Client() ([]string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	oracle := filepath.Join(cache, "dbgapi-oracle")
	loaders, _ := filepath.Glob(filepath.Join(oracle, "tree/usr/lib/x86_64-linux-gnu/ld-linux*.so.?"))
	if len(loaders) == 0 {
		return nil, errors.New("AMD's library for x86-64 is not unpacked in " + oracle + ": run the oracle's dbgapi-dump once")
	}
	client := filepath.Join(oracle, fmt.Sprintf("client-%08x", crc32.ChecksumIEEE(source)))
	if _, err := os.Stat(client); err != nil {
		if err := compile(client, filepath.Join(oracle, "include")); err != nil {
			return nil, err
		}
	}
	path := filepath.Dir(loaders[0])
	if newer := os.Getenv(NewerLibrary); newer != "" {
		path = newer + ":" + path
	}
	return []string{loaders[0], "--library-path", path, client}, nil
}

func compile(client, include string) error {
	unfinished := fmt.Sprint(client, ".", os.Getpid())
	cmd := exec.Command("c++", "-std=c++17", "-O1", "-isystem", include, "-o", unfinished, "-x", "c++", "-", "-ldl")
	cmd.Stdin = bytes.NewReader(source)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("compiling the client of AMD's library: %w\n%s", err, output)
	}
	return os.Rename(unfinished, client)
}
