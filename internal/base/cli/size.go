package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"gpudbg/internal/base/terminal"
)

// Size is a flag that takes a number of bytes, such as 4096, 0x1000, 64M or 1.5GiB.
// Every unit is a power of 1024.
type Size int64

// Set implements pflag.Value.
func (s *Size) Set(text string) error {
	if n, err := strconv.ParseUint(text, 0, 63); err == nil {
		*s = Size(n)
		return nil
	}
	number, scale := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(text), "B"), "I"), 1.0
	if n := len(number); n > 0 {
		if unit := strings.IndexByte("KMGT", number[n-1]); unit >= 0 {
			number, scale = number[:n-1], math.Pow(1024, float64(unit+1))
		}
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(value >= 0 && value*scale < math.MaxInt64) {
		return errors.New("want a size such as 4096, 64M or 1.5G")
	}
	*s = Size(value * scale)
	return nil
}

func (s *Size) String() string {
	if *s == 0 {
		return "0"
	}
	return terminal.Size(*s)
}

// Type implements pflag.Value.
func (*Size) Type() string { return "size" }
