//go:build !linux

package sparse

import (
	"errors"
	"os"
)

// Punch is only supported on Linux.
func Punch(*os.File, int64, int64) error { return errors.ErrUnsupported }
