package diagnose

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// signature names the bug by what every crash from it shares, and nothing that
// varies with the process, the GPU or the wave. People store signatures, so what
// goes into one must never change.
func (q *inquiry) signature() string {
	v := q.verdict
	if v.Wave == nil && !v.FaultPC.Known {
		return q.signatureWithoutWave()
	}
	parts := []string{string(v.Fault), string(v.Kernel), string(v.Access)}
	// The text is not always found, so it counts only where no frame tells asserts apart by line.
	if !slices.ContainsFunc(v.CallStack, func(f Frame) bool { return !f.Toolchain && f.Line != 0 }) {
		parts = append(parts, string(v.AssertMessage))
	}
	site := ""
	// A wave that merely runs is somewhere else in each snapshot.
	if v.Fault != wave.NoFault || v.Groups[0].Activity != Running {
		sites := callSites(v.CallStack, v.Fault != wave.NoFault)
		parts = append(parts, sites...)
		site = v.Position()
		if site == "" && len(v.CallStack) > 0 && v.CallStack[0].Offset.Known {
			site = fmt.Sprintf("+%#x", v.CallStack[0].Offset.Value)
		}
	}
	// Every forced dump has the same trap; what hangs tells them apart.
	if v.Fault != wave.NoFault && v.Hang != nil {
		parts = append(parts, string(v.Hang.Kernel), v.Hang.Position())
	}
	return q.sign(parts, v.Kernel, site)
}

// signatureWithoutWave goes by the kind of report, and the refused kernel or else the first suspect.
func (q *inquiry) signatureWithoutWave() string {
	v, kernel := q.verdict, q.verdict.Kernel
	if len(v.Suspects) > 0 {
		kernel = v.Suspects[0].Kernel
	}
	if len(v.Reports) == 0 && kernel == "" {
		return string(v.Fault)
	}
	if v.Fault == wave.MemoryViolation {
		// Which record holds a page fault depends on who wrote the dump.
		return q.sign([]string{string(v.Fault), string(kernel)}, kernel, "suspected")
	}
	return q.sign([]string{string(v.Fault), string(kernel), string(v.VendorFault)}, kernel, string(v.VendorFault))
}

func (q *inquiry) sign(parts []string, kernel Text, site string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	readable := []string{string(q.verdict.Fault), symbols.BareName(string(kernel)), site, hex.EncodeToString(sum[:4])}
	return strings.Join(slices.DeleteFunc(readable, func(s string) bool { return s == "" }), "/")
}

// callSites names each of the user's frames once, so that the depth of a recursion does not count.
func callSites(frames []Frame, withColumn bool) []string {
	var sites []string
	anyUser := slices.ContainsFunc(frames, func(f Frame) bool { return !f.Toolchain })
	for _, f := range frames {
		if f.Toolchain && anyUser {
			continue
		}
		site := fmt.Sprintf("%s+%v", f.Function, f.Offset)
		if f.Line != 0 {
			site = fmt.Sprintf("%s:%d", path.Base(string(f.File)), f.Line)
			if withColumn {
				site += fmt.Sprintf(":%d", f.Column)
			}
		}
		if !slices.Contains(sites, site) {
			sites = append(sites, site)
		}
	}
	return sites
}
