package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestExitCodes(t *testing.T) {
	for _, c := range []struct {
		args   []string
		result error
		want   int
		stderr string
	}{
		{[]string{"do"}, nil, 0, ""},
		{[]string{"do"}, errors.New("bad\x1b[2J"), 1, "tool: bad\\x1b[2J\n"},
		{[]string{"do"}, ExitStatus(134), 134, ""},
		{[]string{"do"}, UsageError("no"), 2, "tool: no\nRun 'tool do --help' for usage.\n"},
		{[]string{"do", "--nope"}, nil, 2, "tool: unknown flag: --nope\nRun 'tool do --help' for usage.\n"},
	} {
		root := &cobra.Command{Use: "tool"}
		root.AddCommand(&cobra.Command{Use: "do", RunE: func(*cobra.Command, []string) error { return c.result }})
		var stderr strings.Builder
		root.SetErr(&stderr)
		root.SetArgs(c.args)
		if got := Run(root); got != c.want || stderr.String() != c.stderr {
			t.Errorf("%v, %v: got %d %q, want %d %q", c.args, c.result, got, stderr.String(), c.want, c.stderr)
		}
	}
}

func TestSize(t *testing.T) {
	for text, want := range map[string]Size{"4096": 4096, "0x1b": 27, "64M": 64 << 20, "1.5GiB": 3 << 29, "2 kb": 2048, "-1": -1, "NaN": -1, "G": -1, "9e9T": -1} {
		got := Size(-1)
		if err := got.Set(text); got != want || (err != nil) != (want < 0) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestJSONHoldsNoControls(t *testing.T) {
	var out strings.Builder
	if err := WriteJSONLine(&out, "<é\x1b\u009b\u202e"); err != nil || out.String() != `"<é\u001b\u009b\u202e"`+"\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
