package gpulog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestTheLineThatCalledACollective(t *testing.T) {
	timeout := func(rank, sequence int) string {
		return fmt.Sprintf("[rank%d]:[E102 03:04:05.5 a.cpp:1] [Rank %[1]d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%d, OpType=ALLREDUCE)\n", rank, sequence)
	}
	heading := func(rank int) string {
		return fmt.Sprintf("[rank%d]:[E102 03:04:05.5 a.cpp:1] Stack trace of the failed collective: \n", rank)
	}
	stack := func(depth, line int) (text string) {
		for i := range depth {
			text += fmt.Sprintf("#%d wrapper from /venv/site-packages/torch/distributed/c10d_logger.py:83\n", i)
		}
		return text + fmt.Sprintf("#%d <lambda> from /my src/train.py:%d\n#%d <module> from /my src/main.py:1\n", depth, line, depth+1)
	}
	labelled := func(label, text string) string {
		return label + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+label) + "\n"
	}
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"each rank's own":     {timeout(0, 7) + timeout(1, 7) + heading(1) + stack(2, 11) + heading(0) + stack(90, 10), []string{"train.py:10", "train.py:11"}},
		"under srun's labels": {labelled("1: ", timeout(9, 7)+heading(9)) + labelled("0: ", timeout(0, 7)+heading(0)) + labelled("1: ", stack(2, 19)), []string{"train.py:19", ""}},
		"two groups in turn":  {timeout(0, 7) + heading(0) + stack(2, 10) + timeout(0, 90) + heading(0) + stack(2, 20), []string{"train.py:10", "train.py:20"}},
		"two groups at once":  {timeout(0, 7) + timeout(0, 90) + heading(0) + stack(2, 10) + heading(0) + stack(2, 20), []string{"", ""}},
		"two ranks at once":   {timeout(0, 7) + timeout(1, 7) + heading(0) + heading(1) + stack(2, 10) + stack(2, 11), []string{"", ""}},
		"a frame is missing":  {timeout(0, 7) + heading(0) + "#1 main from /src/main.py:1\n", []string{""}},
		"only the last words": {"[rank3]: failure detected by watchdog at work sequence id: 7 PG status\n" + heading(3) + stack(2, 13), []string{"train.py:13"}},
	} {
		var got []string
		for _, m := range scan(t, strings.Repeat("step\n", firstLines)+c.text).Runtime {
			got = append(got, m.Fact(CalledAt))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
