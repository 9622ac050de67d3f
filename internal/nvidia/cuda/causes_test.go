package cuda_test

import (
	"cmp"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
)

func TestCauses(t *testing.T) {
	const plain, debug = "", "_debug"
	for _, c := range []struct {
		name   string
		builds []string
		cause  diagnose.CauseKind
		line   diagnose.Line
		says   string
	}{
		{"locked", []string{debug}, diagnose.ParkedLanes, 7, "lane 0 of warp 0 of block (0,0,0) holds the lock"},
		{"leak", []string{plain, debug}, diagnose.LeakedLock, 16, "is a lock that is taken"},
		{"reduce", []string{plain, debug}, diagnose.SplitBarrier, 40, "warps 0-3 wait at the barrier at causes.cu:36 for warps 4-7, which skipped it and spin on `done`"},
		{"too_many", []string{plain}, diagnose.GridTooLarge, 48, "all 152 blocks at once, but only 132 are resident, and 20 never started"},
		{"too_few", []string{plain, debug}, diagnose.BarrierCount, 48, "to reach 9, but all 8 blocks have arrived"},
		{"left_early", []string{plain, debug}, diagnose.BarrierLeft, 48, "6 of 8 blocks; the rest, such as (6,0,0), ended"},
		{"await_host", []string{plain}, "", 55, "which holds 0"},
		{"lookup", []string{plain}, "", 63, "it read from null"},
		{"lookup", []string{debug}, diagnose.BadPointer, 63, "That is `n->key`, as `n` is null."},
		{"rowscale", []string{plain, debug}, diagnose.WrappedIndex, 78, "the multiplication at causes.cu:77, 32770 * 65536"},
		{"tail", []string{plain}, diagnose.WrappedIndex, 83, "the addition in the index"},
		{"tail", []string{debug}, diagnose.WrappedIndex, 83, "the addition at causes.cu:82, 2000000000 + 200000000"},
	} {
		for _, build := range c.builds {
			t.Run(c.name+build, func(t *testing.T) {
				v := explain(openDump(t, testenv.Fixture("cuda", "causes", c.name+build+".core.zst")))
				if cmp.Or(v.Cause, &diagnose.Cause{}).Kind != c.cause || v.Line != c.line || !strings.Contains(v.Summary, c.says) {
					t.Errorf("want %s at line %d, and %q in: %s", c.cause, c.line, c.says, v.Summary)
				}
			})
		}
	}
}
