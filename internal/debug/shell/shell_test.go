package shell

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/dev/shelltest"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func open(shape shelltest.Shape) *Shell { return Open("test", shape.Table(), diagnose.Options{}) }

// say returns what a command prints, with its error, and single spaces.
func say(s *Shell, line string) string {
	record, _ := s.Capture(context.Background(), line)
	lines := strings.Split(record.Text+record.Error.Value, "\n")
	for i := range lines {
		lines[i] = strings.Join(strings.Fields(lines[i]), " ")
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

func TestAbbreviations(t *testing.T) {
	s := New("test", session.New(nil, nil))
	for line, want := range map[string]string{
		"i r": "info registers", "i reg system": "info registers", "inf th": "info threads", "i shared": "info sharedlibrary",
		"i lo": "info locals", "i s": "backtrace", "i sy": "info symbol", "i d": `"info d" is ambiguous`, "set p->x = 1": "set", "set i--": "set", "set var args = 1": "set",
		"set args 1": "needs a live process", "i br": "needs a live process", "set scheduler-locking on": "is absent", "!ls": "shell", "| bt | wc": "pipe", "bt": "backtrace", "where 3": "backtrace", "f 1": "frame", "l": "list",
		"p/x$v0": "print", "p /x 1": "print", "x/4xw 0": "x", "disas": "disassemble", "t 3": "wave", "thr a all bt": "wave apply",
		"wave all": "wave", "set lis 5": "set listsize", "set $a = 1": "set", "do": "down", "q": "quit",
		"c": "needs a live process", "next": "needs a live process", "frob": "undefined command", "info": "must be followed by",
	} {
		command, _, err := s.Resolve(line)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && command.Name != want {
			t.Errorf("%q is %v, %v; want %s", line, command, err, want)
		}
	}
}

func TestTableIsSound(t *testing.T) {
	s := New("test", session.New(nil, nil))
	for _, command := range s.Commands() {
		for _, name := range command.names() {
			if found, rest, err := s.Resolve(name); found != command || rest != "" {
				t.Errorf("%q does not lead to %s: %v", name, command.Name, err)
			}
		}
		if !slices.Contains(groups, command.Group) || !strings.Contains(say(s, "help "+command.Name), strings.Fields(command.Summary)[0]) {
			t.Errorf("%s is missing from the help", command.Name)
		}
		if command.Needs >= NeedsSnapshot && say(s, command.Name) != s.Absent {
			t.Errorf("%s ran without a snapshot", command.Name)
		}
	}
}

func TestCommands(t *testing.T) {
	s := open(shelltest.Shape{Waves: 12, Faulted: 6})
	for _, c := range [][2]string{
		{"wave", "[Wave 6 (1,0,0)/1, lane 0, work-item (64,0,0): memory_violation]"},
		{"info waves by reason", "* 1 6 memory_violation\n11 1 running"},
		{"info waves 2-3 9 workgroup 2", "Frame\n9 1:3 (2,0,0)/0 running ?? at 0x8000"},
		{"info waves kernel none", "No wave matches."},
		{"info waves by colour", `cannot group by "colour"`},
		{"wave (2,0,0)/3", "[Wave 12 "},
		{"wave running", "[Wave 1 "},
		{"wave 13", "there is no wave 13"},
		{"lane 61", "lane 61, work-item (61,0,0) (inactive)"},
		{"lane 64", "there is no lane 64"},
		{"info lanes inactive 59-60", "grid\n60 inactive (60,0,0) (60,0,0)"},
		{"wave blamed", "[Wave 6 "},
		{"thread apply 2 4 output $s0", "Wave 2 (0,0,0)/1:\n2\nWave 4 (0,0,0)/3:\n4"},
		{"thread apply all print nothing", "failed every time"},
		{"lane apply 3-4 output $v0 * 2", "Lane 3:\n6\nLane 4:\n8"},
		{"wave", "[Wave 6 (1,0,0)/1, lane 0,"},
		{"wave apply 1 print -lanes $v0 / 32", "* 0-31 active 0\n32-59 active 1\n60-63 inactive 1"},
		{"print/x 255", "$1 = 0xff"},
		{"print $1 + 1", "$2 = 256"},
		{"print $ + 1", "$3 = 257"},
		{`printf "%d:%.3s\n\033%#x", $s0, (char *)0x1041, $v0[17]`, "6:ABC\n\\x1b0x11"},
		{`printf "%s", (char *)0x10fe`, "0x1100: not known to be mapped"},
		{`printf "%g %g", $s0, $s0 + 0`, "8.40779e-45 6"},
		{"set $mine = 4", ""},
		{"output $mine * 2", "8"},
		{"print $mine = $mine + 1", "= 5"},
		{"set $mine += 2, $other = $mine++", ""},
		{"output $mine * 10 + $other", "87"},
		{"output $$ + $$2", "513"},
		{"output *(unsigned char (*)[2])0x1001", "{1, 2}"},
		{"whatis (float (**)[4])0", "type = float (**)[4]"},
		{"set print elements 2", ""},
		{"output {short[3]}0x1000", "{256, 770, …}"},
		{"find/b 0x1000, +256, 7, 8", "0x1007\n1 pattern found."},
		{"output $_ + $numfound", "0x1008"},
		{"find 0x1000, 0x1004, 0x05040302", "not found"},
		{"find 0x10f0, +32, (char)0xff", "0x10ff\nthe search ended early: memory at 0x1100"},
		{"pipe info waves | grep -c running", "11"},
		{"| -d X output 1 | 2 X sed s/3/three/; exit 4", "three"},
		{"output $_shell_exitcode", "4"},
		{"print -pretty -- 1", "option -pretty is absent"},
		{"print $v0 = 4", "a dump cannot be changed"},
		{"set $v0 = 4", "a dump cannot be changed"},
		{"info registers status exec", "status 0xd [ scc prio=3 ]\nexec 0xfffffffffffffff lanes 0-59"},
		{"info registers v1", "v1 all: 00000000"},
		{"info registers/d v0", "v0 0: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15\n16: 16 17"},
		{"info registers v9", `"v9" is neither`},
		{"x/2xw 0x1000", "0x1000: 0x03020100 0x07060504"},
		{"x", "0x1008: 0x0b0a0908 0x0f0e0d0c"},
		{"x/-2ub 0x1010", "0x100e: 14 15"},
		{"x/db 0x10ff", "0x10ff: -1"},
		{"x/2c 0x1041", "65 'A' 66 'B'"},
		{"x/bf16 0x103f", "0x103f: 2.98"},
		{"x/s 0x10fe", `"\xfe\xff"...`},
		{"x/4xg 0x10f8", "0x10f8: 0xfffefdfcfbfaf9f8\nmemory at 0x1100: not known to be mapped"},
		{"x local#8", "memory at local#0x8: not in this dump"},
		{"x/99999999999x 0", "the count must be"},
		{"x/q 0", "no format or size"},
		{"info mappings 0x1004", "* 0x1000 0x1100 256 bytes device"},
		{"up", "you cannot go up"},
		{"list", "no source line is known"},
		{"info agents now", "takes no arguments"},
	} {
		if got := say(s, c[0]); !strings.Contains(got, c[1]) || c[1] == "" && got != "" {
			t.Errorf("%s:\n%s\nwant:\n%s", c[0], got, c[1])
		}
	}
}

func TestOnlyPeopleGetShortListings(t *testing.T) {
	s := open(shelltest.Shape{Waves: 1000})
	rows := func(line string) int { return strings.Count(say(s, line), "running") }
	script := rows("info waves")
	s.Interactive = true
	if cut, all := rows("info waves"), rows("info waves all"); script != 1000 || cut != listLimit || all != 1000 {
		t.Errorf("%d rows in a script, %d at the prompt and %d with all", script, cut, all)
	}
}

func TestFocusOutlivesTheSnapshot(t *testing.T) {
	s := open(shelltest.Shape{Waves: 8})
	say(s, "wave 7")
	say(s, "lane 9")
	s.SetTarget(nil)
	if got := say(s, "wave"); got != s.Absent {
		t.Errorf("without a snapshot: %s", got)
	}
	s.SetTarget(shelltest.Shape{Waves: 4, FirstID: 4}.Table())
	if s.Wave != s.Snapshot.Waves[2] || s.Lane != 9 {
		t.Errorf("the focus went to wave %d, lane %d", s.Wave.ID, s.Lane)
	}
	s.SetTarget(shelltest.Shape{Waves: 4, FirstID: 20}.Table())
	if s.Wave.ID != 21 || s.Lane != 0 {
		t.Errorf("after its wave ended, the focus went to wave %d, lane %d", s.Wave.ID, s.Lane)
	}
}

func TestInterrupt(t *testing.T) {
	s := open(shelltest.Shape{Waves: 100, Faulted: 50})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	printed := 0
	_, err := s.Execute(ctx, "wave apply all echo hello", func(Line) {
		if printed++; printed == 6 {
			cancel()
		}
	})
	if !errors.Is(err, ErrInterrupted) || printed != 6 || s.Wave.ID != 50 {
		t.Errorf("%v after %d lines, in wave %d", err, printed, s.Wave.ID)
	}
}

func TestEmptyLineRepeats(t *testing.T) {
	s := open(shelltest.Shape{Waves: 1})
	for line, want := range map[string]string{"x/2xb 0x1000": "x", "info agents": "", "x 0": ""} {
		if say(s, line); s.Typed(" ") != want {
			t.Errorf("after %q an empty line is %q", line, s.Typed(""))
		}
	}
}

func TestCompletion(t *testing.T) {
	s := open(shelltest.Shape{Waves: 1})
	for line, want := range map[string]string{
		"dis": "disassemble display", "info reg": "registers", "i r st": "status", "p 1+$v": "$v0 $v1", "help info sy": "symbol",
		"x/4x private_": "private_lane# private_wave#", "info waves by ke": "kernel", "nothing x": "",
	} {
		head, words := s.Complete(s.View, line)
		if got := strings.Join(words, " "); got != want || want != "" && !strings.HasPrefix(head+words[0], line) {
			t.Errorf("%q gives %q and %q; want %q", line, head, got, want)
		}
	}
}

func TestHighlightKeepsTheText(t *testing.T) {
	for text, want := range map[string]string{
		"\tif (a < 0x1f) f(\"\\\"\"); // b": "    if (a < 0x1f) f(\"\\\"\"); // b",
		"a\tb /* c":                         "a   b /* c",
		"x = '\x1b[2J\xff":                  `x = '\x1b[2J\xff`,
	} {
		if got := NewLine(highlight(text)...).String(); got != want {
			t.Errorf("%q is shown as %q", text, got)
		}
	}
}

// FuzzCommand checks that no line makes the shell panic or print what a terminal would act on.
func FuzzCommand(f *testing.F) {
	for _, command := range New("test", session.New(nil, nil)).Commands() {
		for _, args := range []string{"", " 1", " -1", "/4 0x1000", " all x", " (", " \x1b[2J", " 1,", " *0,+8", " ''"} {
			f.Add(command.Name + args)
		}
	}
	table := shelltest.Shape{Waves: 2, Faulted: 2, GPUName: "\x1b]0;title\a", Warning: "\x1b[2J"}.Table()
	empty := shelltest.Shape{}.Table()
	f.Fuzz(func(t *testing.T, line string) {
		for _, s := range []*Shell{Open("test", table, diagnose.Options{}), Open("test", empty, diagnose.Options{})} {
			for _, name := range []string{"source", "shell", "pipe", "dump memory", "dump value", "set logging"} { // The fuzzer is not to touch files or run programs.
				s.Add(&Command{Name: name, Usage: "TEXT", Run: echo})
			}
			s.Complete(s.View, line)
			_, _ = s.Execute(t.Context(), line, func(l Line) {
				if text := l.String(); terminal.Clean(text) != text {
					t.Errorf("%q printed %q", line, text)
				}
			})
		}
	})
}

func TestHostThreads(t *testing.T) {
	host := &wave.HostThreads{
		Threads: []wave.HostThread{{ID: 4711, Name: "python", HoldsGIL: true}, {ID: 4712, Stack: -1, Truncated: "it ran"}},
		Stacks:  []wave.HostStack{{{Language: wave.Native, Object: "/lib/libc.so.6", Offset: 16}, {Language: wave.Python, Function: "step", File: "/job/train.py", Line: 9}}},
	}
	s := Open("test", shelltest.Shape{Waves: 2, Faulted: 2}.Table(), diagnose.Options{Threads: host})
	for _, c := range [][2]string{
		{"info threads", "h1 4711 python (GIL) in step at train.py:9\nh2 4712\n\nId"},
		{"thread apply all bt 1", "Host thread 4712:\nBacktrace stopped: it ran\nWave 1 "},
		{"t a a bt 1", "Host thread 4712:\nBacktrace stopped: it ran\nWave 1 "},
		{"f a a output 7", "\n7"},
		{"thread h1", "[Host thread 4711 (python)]\n#0 ?? from libc.so.6+0x10"},
		{"up", "#1 step at train.py:9 (Python)"},
		{"up", "outermost"},
		{"list", "/job/train.py was not found"},
		{"info registers", "a thread of the host is in focus"},
		{"print $v0", "only the calls are known"},
		{"wave apply 1 output $s0", "1"},
		{"thread h2", "Its calls are unknown: it ran"},
		{"frame", "Its calls are unknown"},
		{"thread h3", "no thread h3"},
		{"wave (0,0,0)/1", "[Wave 2 "},
	} {
		if got := say(s, c[0]); !strings.Contains(got, c[1]) {
			t.Errorf("%s:\n%s\nwant:\n%s", c[0], got, c[1])
		}
	}
	alone := Open("test", shelltest.Shape{}.Table(), diagnose.Options{Threads: host})
	if got := say(alone, "bt"); !strings.Contains(got, "#1 step") {
		t.Errorf("without a wave: %s", got)
	}
	for _, command := range alone.Commands() {
		say(alone, command.Name) // None is to take a wave for granted.
	}
}
