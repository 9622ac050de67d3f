package flight

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"gpudbg/internal/dev/testflight"
	"gpudbg/internal/job/answer"
)

// script turns "all_reduce B:barrier? broadcast/8!" into calls: of the world unless a letter
// names a group, and of 4 elements unless a size follows. "?" is queued, "!" started, and "_" a space.
func script(backend, text string) (calls []testflight.Call) {
	for i, word := range strings.Fields(text) {
		c := testflight.Call{Type: "Float", Size: 4, Line: 10 + i, State: testflight.Completed}
		if state, ok := map[byte]testflight.State{'?': testflight.Scheduled, '!': testflight.Started}[word[len(word)-1]]; ok {
			c.State, word = state, word[:len(word)-1]
		}
		if word[1] == ':' {
			c.Group, word = int(word[0]-'A'+1), word[2:]
		}
		if op, sized := strings.CutSuffix(word, "/8"); sized {
			c.Size, word = 8, op
		}
		c.Op = backend + ":" + strings.NewReplacer("send_", "send ", "recv_", "recv ").Replace(word)
		calls = append(calls, c)
	}
	return calls
}

const noFile = "-"

func explain(t *testing.T, backend string, waited time.Duration, scripts []string) *answer.Answer {
	var dumps []*Dump
	var reader Reader
	for rank, text := range scripts {
		groups := []testflight.Group{{Name: "0", Ranks: []int{0, 1, 2, 3}}, {Name: "1", Ranks: []int{0, 1}}, {Name: "2", Ranks: []int{1, 2}}}
		for i := range groups {
			if backend == "gloo" || !slices.Contains(groups[i].Ranks, rank) {
				groups[i].Ranks = nil
			}
		}
		if text == noFile {
			continue
		}
		dump, err := reader.Read(bytes.NewReader(testflight.Pickle(groups, script(backend, text))), 0, testflight.Start.Add(waited))
		if err != nil {
			t.Fatal(err)
		}
		dump.Rank, dumps = rank, append(dumps, dump)
	}
	return Explain(dumps)
}

func TestExplain(t *testing.T) {
	const long, short = testflight.Timeout + time.Minute, 3 * time.Second
	const waits, done = "barrier all_reduce?", "barrier all_reduce"
	for _, c := range []struct {
		name, backends string
		waited         time.Duration
		scripts        []string
		culprits       []int
		action         answer.Action
		summary        string
	}{
		{"healthy", "nccl gloo", long, []string{done, done, done, done}, nil, "", ""},
		{"never arrived", "nccl gloo", long, []string{waits, waits, "barrier", waits}, []int{2}, answer.FixProgram, "rank 2 never arrived at all_reduce number 2 at train.py:11"},
		{"merely slow", "nccl gloo", short, []string{"barrier", waits, waits, waits}, []int{0}, "", "rank 0 never arrived"},
		{"copied the next day", "nccl gloo", 24 * time.Hour, []string{"barrier", waits, waits, waits}, []int{0}, "", "rank 0 never arrived"},
		{"another collective", "nccl gloo", short, []string{waits, "barrier broadcast?", waits, waits}, []int{1}, answer.FixProgram, "rank 1 called broadcast number 2 at train.py:11, but ranks 0, 2-3 called all_reduce"},
		{"another size", "nccl gloo", short, []string{waits, waits, waits, "barrier all_reduce/8"}, []int{3}, answer.FixProgram, "with 8 elements of Float"},
		{"half and half", "nccl", short, []string{waits, waits, "barrier broadcast?", "barrier broadcast?"}, nil, answer.FixProgram, "Mismatch"},
		{"uneven by design", "nccl", long, []string{"all_to_all/8?", "all_to_all?", "all_to_all?", "all_to_all?"}, nil, "", "ranks 0-3 entered all_to_all number 1 at train.py:10 and are stuck"},
		{"caught in passing", "nccl gloo", short, []string{waits, waits, waits, waits}, nil, "", "may be no hang"},
		{"no file", "nccl gloo", long, []string{waits, noFile, waits, waits}, []int{1}, "", "No file from rank 1"},
		{"most files elsewhere", "nccl", long, []string{waits, noFile, noFile, noFile}, nil, "", "too many files are missing"},
		{"through two groups", "nccl gloo", long, []string{"barrier A:barrier A:barrier?", "barrier A:barrier B:barrier B:barrier?", "barrier B:barrier", waits}, []int{2}, answer.FixProgram, "rank 2 never arrived"},
		{"in a group's first call", "gloo", long, []string{"barrier A:barrier A:barrier?", "barrier A:barrier B:barrier?", "barrier", "barrier"}, nil, "", "rank 1 entered"},
		{"and with one rank idle", "gloo", long, []string{"barrier A:barrier A:barrier?", "barrier A:barrier B:barrier?", "barrier"}, []int{2}, answer.FixProgram, "rank 2 never arrived at barrier number 1 of group 2"},
		{"groups in another order", "nccl", long, []string{waits, "barrier A:barrier?", waits, waits}, []int{1}, answer.FixProgram, "Deadlock: rank 1 arrived at barrier number 1 of group 1"},
		{"a GPU that stopped reporting", "nccl", long, []string{done + " barrier?", waits + " barrier?", done + " barrier?", done + " barrier?"}, []int{1}, "", "rank 1 entered all_reduce number 2 at train.py:11 and never finished"},
		{"a kernel in the way", "nccl", long, []string{"barrier!", "barrier!", "barrier?", "barrier!"}, []int{2}, "", "The GPU of rank 2 never started"},
		{"a pipeline", "nccl", long, []string{"recv_0<-1?", "recv_1<-2? coalesced?", "send_2->3? coalesced", ""}, []int{2}, answer.FixProgram, "rank 2 never arrived at recv"},
		{"different moments", "nccl gloo", long, []string{waits, done + " barrier barrier barrier?", done + " barrier barrier", done + " barrier barrier barrier?"}, nil, "", "different moments"},
		{"gloo after its timeout", "gloo", long, []string{done, done, "barrier", done}, []int{2}, answer.FixProgram, "rank 2 never arrived"},
		{"gloo a step apart", "gloo", short, []string{done, done, "barrier", done}, nil, "", ""},
		{"gloo after a peer died", "gloo", short, []string{done, noFile, done, done}, []int{1}, "", "No file from rank 1"},
	} {
		for backend := range strings.FieldsSeq(c.backends) {
			t.Run(c.name+" "+backend, func(t *testing.T) {
				a := explain(t, backend, c.waited, c.scripts)
				if a == nil {
					a = &answer.Answer{}
				}
				if !slices.Equal(a.Culprits, c.culprits) || a.Action != c.action || !strings.Contains(a.Summary, c.summary) || (c.summary == "") != (a.Summary == "") {
					t.Errorf("want %v, %q and %q, got %+v", c.culprits, c.action, c.summary, a)
				}
				if a.Confidence == answer.Certain && !strings.HasPrefix(a.Summary, "Mismatch") {
					t.Errorf("only a mismatch is certain: %+v", a)
				}
			})
		}
	}
}
