package screen

import (
	"context"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/dev/shelltest"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// driver stands in for Bubble Tea's loop, without a terminal.
type driver struct {
	*model
	messages chan tea.Msg
}

func drive(ctx context.Context, sh *shell.Shell, width, height int) *driver {
	d := &driver{newModel(ctx, sh, nil), make(chan tea.Msg, 1024)}
	d.send(tea.WindowSizeMsg{Width: width, Height: height})
	d.settle()
	return d
}

func (d *driver) start(cmd tea.Cmd) {
	if cmd != nil {
		go func() { d.messages <- cmd() }()
	}
}

func (d *driver) send(msg tea.Msg) {
	if batch, ok := msg.(tea.BatchMsg); ok {
		for _, cmd := range batch {
			d.start(cmd)
		}
		return
	}
	_, cmd := d.Update(msg)
	d.start(cmd)
	d.View()
}

// settle handles messages until no background work is left.
func (d *driver) settle() {
	for d.working > 0 {
		select {
		case msg := <-d.messages:
			d.send(msg)
		case <-time.After(time.Minute):
			panic("background work never ended")
		}
	}
}

var namedKeys = map[string]rune{
	"up": tea.KeyUp, "down": tea.KeyDown, "left": tea.KeyLeft, "right": tea.KeyRight, "enter": tea.KeyEnter, "esc": tea.KeyEscape,
	"tab": tea.KeyTab, "home": tea.KeyHome, "end": tea.KeyEnd, "pgup": tea.KeyPgUp, "pgdown": tea.KeyPgDown, "backspace": tea.KeyBackspace,
}

// hit presses a named key, or each letter of a word, and does not wait.
func (d *driver) hit(key string) {
	if code, ok := namedKeys[key]; ok {
		d.send(tea.KeyPressMsg{Code: code})
		return
	}
	for _, r := range key {
		d.send(tea.KeyPressMsg{Code: r, Text: string(r)})
	}
}

func (d *driver) press(keys ...string) {
	for _, key := range keys {
		d.hit(key)
		d.settle()
	}
}

func (d *driver) screen() string { return ansi.Strip(d.View().Content) }

func (d *driver) expect(t *testing.T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(d.screen(), part) {
			t.Fatalf("%q is not on the screen:\n%s", part, d.screen())
		}
	}
}

func dump(shape shelltest.Shape) *shell.Shell {
	return shell.Open("test", shape.Table(), diagnose.Options{})
}

func TestOneWaveInManyStandsOut(t *testing.T) {
	d := drive(t.Context(), dump(shelltest.Shape{Waves: 77824, Faulted: 40001}), 200, 50)
	d.press("]", "2", "home")
	d.expect(t, "wave 1 (0,0,0)/0", "✗ 1 faulted", "77,823 running", "a cell is")
	inner := d.slots()[1].inner()
	for y := inner.y; y < inner.y+inner.h-1; y++ {
		for x := inner.x; x < inner.x+inner.w; x++ {
			if d.canvas.row(y)[x].text == "✗" {
				d.send(tea.MouseClickMsg{X: x, Y: y, Button: tea.MouseLeft})
			}
		}
	}
	d.settle()
	d.expect(t, "wave 40001 (10000,0,0)/0", "✗ wave 40001", "GPU 7")
}

func TestMovingAround(t *testing.T) {
	d := drive(t.Context(), dump(shelltest.Shape{Waves: 400, Faulted: 6}), 80, 24)
	for _, step := range []struct {
		keys []string
		want string
	}{
		{nil, "wave 6 (1,0,0)/1"},
		{[]string{"down"}, "wave 7 (1,0,0)/2"},
		{[]string{"left", "left", "down", "right", "right"}, "wave 9 (2,0,0)/0"},
		{[]string{"/", "(70,0,0)", "enter", "n"}, "wave 282 (70,0,0)/1"},
		{[]string{"/", "nothing", "enter"}, `no wave matches "nothing"`},
		{[]string{"o"}, "wave 6 (1,0,0)/1"},
		{[]string{"<", "."}, "· 60"},
		{[]string{"5", "x"}, "signed"},
		{[]string{"/", "status", "enter"}, "scc prio=3"},
		{[]string{":", "wave 30", "enter"}, "wave 30 (7,0,0)/1"},
		{[]string{"info ag", "tab", "enter"}, "Architecture"},
		{[]string{"up", "up"}, "(test) wave 30 "},
		{[]string{"backspace", "0000", "enter"}, "error: there is no wave 30000"},
		{[]string{"x/4xb 0x1002", "enter", "esc", "8"}, "0x100a:  0x0a"},
		{[]string{"g"}, "wave 6 (1,0,0)/1"},
		{[]string{"?"}, "next pane"},
	} {
		d.press(step.keys...)
		d.expect(t, step.want)
	}
}

// liveSession can step, which changes v1, and continue, which goes on until it is interrupted.
func liveSession() *shell.Shell {
	sh, steps := shell.New("test", session.New(nil, nil)), uint32(0)
	run := func(ctx context.Context, c *shell.Call) error {
		if steps++; c.Command.Name == "continue" {
			<-ctx.Done()
		}
		c.SetTarget(shelltest.Shape{Waves: 8, V1: 0xabc00000 + steps}.Table())
		return nil
	}
	sh.Add(&shell.Command{Name: "step", Key: "s", Run: run}, &shell.Command{Name: "continue", Key: "c", Run: run})
	return sh
}

func TestLiveKeysAndChanges(t *testing.T) {
	d := drive(t.Context(), liveSession(), 200, 50)
	d.expect(t, "not being run", "(test) ")
	d.press("esc")
	d.expect(t, "s step", "c continue")
	changed := func() (text string) {
		d.View()
		for _, c := range d.canvas.cells {
			if c.style.attrs&underline != 0 {
				text += c.text
			}
		}
		return text
	}
	if d.press("s", "]"); changed() != "" {
		t.Errorf("at the first stop %q is marked", changed())
	}
	if d.press("s"); changed() != "abc00002" {
		t.Errorf("after a step %q is marked", changed())
	}
	d.expect(t, "wave 2 (0,0,0)/1", "s step")

	d.hit("c")
	for !d.console.slow() {
		d.send(<-d.messages)
	}
	d.expect(t, "RUNNING", "ctrl+c interrupts")
	d.hit("s?")
	d.expect(t, "next pane")
	d.hit("esc")
	d.send(tea.KeyPressMsg{Code: 'c', Mod: tea.ModCtrl})
	d.settle()
	d.expect(t, "abc00003", "STOPPED")
}

// No keys, clicks or sizes may break the screen, and nothing from a dump may reach the terminal as a control.
func TestAnyInput(t *testing.T) {
	keys := strings.Fields("1 2 3 4 5 6 7 8 z [ ] o O , . < > u d g e / n N : ? x s b 漢 up down left right enter esc tab home end pgup pgdown backspace")
	rapid.Check(t, func(r *rapid.T) {
		sh := liveSession()
		if waves := rapid.SampledFrom([]int{-1, 0, 1, 50}).Draw(r, "waves"); waves >= 0 {
			sh = dump(shelltest.Shape{Waves: waves, Faulted: 1, Warning: "\x1b[2J漢字"})
		}
		sh.Title = "\x1b]0;漢字漢字漢字漢字漢字漢字\a"
		d := drive(t.Context(), sh, 80, 24)
		for range 25 {
			x, y := rapid.IntRange(0, 180).Draw(r, "x"), rapid.IntRange(1, 46).Draw(r, "y")
			switch rapid.IntRange(0, 9).Draw(r, "event") {
			case 7:
				d.send(tea.WindowSizeMsg{Width: x, Height: y})
			case 8:
				d.send(tea.MouseClickMsg{X: x, Y: y, Button: tea.MouseLeft})
			case 9:
				d.send(tea.MouseWheelMsg{X: x, Y: y, Button: tea.MouseWheelDown})
			default:
				d.hit(rapid.SampledFrom(keys).Draw(r, "key"))
			}
			if rapid.Bool().Draw(r, "wait") {
				d.settle()
			}
		}
		d.settle()
		rows := strings.Split(d.screen(), "\n")
		for _, row := range rows {
			if ansi.StringWidth(row) != d.width || len(rows) != d.height || terminal.Clean(row) != row {
				r.Fatalf("in %d×%d, one of %d rows is %q", d.width, d.height, len(rows), row)
			}
		}
		if content := d.View().Content; strings.Contains(content, "\x1b]") || strings.Contains(content, "\x1b[2J") {
			r.Fatalf("text from the dump acts on the terminal: %q", content)
		}
	})
}

func TestHostThreadsStandBesideTheWaves(t *testing.T) {
	host := &wave.HostThreads{
		Threads: []wave.HostThread{{ID: 4711}, {ID: 4712, Name: "idle", Stack: -1}},
		Stacks:  []wave.HostStack{{{Language: wave.Python, Function: "step", File: "/job/train.py", Line: 9}, {Language: wave.Python, Function: "main"}}},
	}
	for _, back := range []string{"g", "]", "[", "o"} {
		d := drive(t.Context(), shell.Open("test", shelltest.Shape{Waves: 2, Faulted: 2}.Table(), diagnose.Options{Threads: host}), 160, 50)
		d.press("end", "enter", "down", "u")
		d.expect(t, "h1 train.py:9", "h2 idle", "▸#1  main")
		if d.press("down", ".", back); d.view.Wave == nil || d.view.Host != nil {
			t.Errorf("%s does not go back to a wave:\n%s", back, d.screen())
		}
	}
}
