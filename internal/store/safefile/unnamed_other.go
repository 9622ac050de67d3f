//go:build !linux

package safefile

import (
	"errors"
	"os"
)

func createUnnamed(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func giveName(*os.File, string) (string, error) { return "", errors.ErrUnsupported }
