package screen

import (
	"context"
	"os"
	"slices"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/wave"
)

// pane is one of the framed parts of the screen. Its coordinates start inside the frame.
type pane interface {
	// caption is what the frame says of the contents.
	caption(m *model) string
	// sync starts loading whatever the pane lacks for the present focus and size.
	sync(m *model, size rect)
	draw(m *model, c canvas, active bool)
	// key reports whether the pane had a use for the key.
	key(m *model, key string) bool
	click(m *model, x, y int)
	scroll(rows int)
	// find goes to the next match in a direction, 1 or -1.
	find(m *model, text string, direction int)
}

var paneNames = [paneCount]string{"Waves", "Map", "Source", "Code", "Registers", "Stack", "Variables", "Memory"}

// model is all that is on the screen.
type model struct {
	ctx     context.Context
	sh      *shell.Shell
	workers *workers
	// live is true if the session can run a process.
	live bool
	// view is the focus. The session is given it before each command.
	view     session.View
	commands int
	// arrived is a wave that has the focus but whose frame is yet to be chosen.
	arrived *wave.Wave
	framing bool
	// pending is work to start, and working counts that which has not ended.
	pending []tea.Cmd
	working int
	exit    error

	width, height int
	theme         *theme
	look          terminalLook
	canvas        canvas

	banner  banner
	panes   [paneCount]pane
	tree    *treePane
	source  *sourcePane
	memory  *memoryPane
	console console
	overlay *overlay
	// recent has the active pane first. A slot shows the first of its own.
	recent []paneID
	zoomed bool
	// search is the line being typed after "/", or nil; sought is the last that was.
	search *editor
	sought string
	// status is shown in the footer until the next key.
	status shell.Line
}

// terminalLook is what the terminal has told of itself.
type terminalLook struct {
	profile    colorprofile.Profile
	background string
}

func newModel(ctx context.Context, sh *shell.Shell, steps []shell.Step) *model {
	sh.Interactive = true
	m := &model{
		ctx: ctx, sh: sh, workers: &workers{}, live: sh.Lookup("continue") != nil, view: sh.View,
		tree: &treePane{}, source: &sourcePane{}, memory: &memoryPane{},
		recent: []paneID{treeID, sourceID, registersID, stackID, mapID, codeID, variablesID, memoryID},
	}
	m.view.Frame = max(m.view.Frame, m.view.UserFrame())
	m.panes = [...]pane{m.tree, &mapPane{}, m.source, newCodePane(), &registerPane{}, newStackPane(), newVariablePane(), m.memory}
	m.banner.contents = describe(m.view, m.live, sh.Absent)
	m.console.history, m.console.absent = &shell.History{}, sh.Absent
	m.chooseTheme()
	if m.live {
		m.activate(sourceID)
	}
	m.warn(sh.NewWarnings())
	for _, step := range steps {
		if step.Script != "" {
			step.Command = "source " + step.Script
		}
		m.execute(step.Command)
	}
	m.console.open = len(steps) > 0 && !m.live || len(steps) == 0 && m.view.Target == nil
	return m
}

func (m *model) chooseTheme() {
	if m.theme = themeNamed(os.Getenv("GPUDBG_THEME")); m.theme == nil && m.look.profile >= colorprofile.ANSI256 {
		m.theme = themeNamed(m.look.background)
	}
	if m.theme == nil || m.look.profile != colorprofile.Unknown && m.look.profile < colorprofile.ANSI256 {
		m.theme = basicTheme()
	}
}

// Init implements tea.Model.
func (m *model) Init() tea.Cmd { return tea.Batch(tea.RequestBackgroundColor, m.flush()) }

// Update implements tea.Model.
func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case change:
		msg(m)
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.ColorProfileMsg:
		m.look.profile = msg.Profile
		m.chooseTheme()
	case tea.BackgroundColorMsg:
		m.look.background = map[bool]string{true: "dark", false: "light"}[msg.IsDark()]
		m.chooseTheme()
	case tea.KeyPressMsg:
		m.status = shell.Line{}
		m.press(msg)
	case tea.PasteMsg:
		if line := m.editing(); line != nil {
			line.insert(msg.Content)
		}
	case tea.MouseClickMsg:
		if msg.Button == tea.MouseLeft {
			m.click(msg.X, msg.Y)
		}
	case tea.MouseWheelMsg:
		m.wheel(msg.X, msg.Y, map[tea.MouseButton]int{tea.MouseWheelUp: -3, tea.MouseWheelDown: 3}[msg.Button])
	}
	m.sync()
	return m, m.flush()
}

func (m *model) flush() tea.Cmd {
	pending := m.pending
	m.pending = nil
	return tea.Batch(pending...)
}

// sync has the visible panes load what they lack. A live process that may be running has nothing to read.
func (m *model) sync() {
	if m.tooSmall() || m.live && m.console.busy() {
		return
	}
	m.banner.sync(m)
	if m.view.Target == nil {
		return
	}
	m.findUserFrame()
	for _, s := range m.slots() {
		m.panes[m.shown(s)].sync(m, s.inner())
	}
}

func (m *model) tooSmall() bool { return m.width < minWidth || m.height < minHeight }

func (m *model) active() paneID { return m.recent[0] }

func (m *model) activate(id paneID) {
	m.recent = slices.Insert(slices.DeleteFunc(m.recent, func(other paneID) bool { return other == id }), 0, id)
}

// reveal brings a pane to the front of its slot, and leaves the keys where they are if it can.
func (m *model) reveal(id paneID) {
	was := m.active()
	m.activate(id)
	for _, s := range m.slots() {
		if slices.Contains(s.panes, was) && !slices.Contains(s.panes, id) {
			m.activate(was)
		}
	}
}

func (m *model) shown(s slot) paneID {
	return m.recent[slices.IndexFunc(m.recent, func(id paneID) bool { return slices.Contains(s.panes, id) })]
}

// body is the area between the verdict and the footer.
func (m *model) body() rect {
	top := 1 + m.bannerHeight()
	return rect{0, top, m.width, m.height - top - 1}
}

func (m *model) slots() []slot {
	body := m.body()
	if m.console.open {
		body.h -= m.consoleArea().h
	}
	if body.h < 3 {
		return nil
	}
	return arrange(body, m.zoomed)
}

func (s slot) inner() rect { return s.inset(1, 1) }

// waveIndex returns where the wave in focus is in the snapshot's list.
func (m *model) waveIndex() int {
	if m.view.Wave == nil {
		return 0
	}
	return m.view.IndexOf(m.view.Wave.ID)
}

func (m *model) focusWave(w *wave.Wave) {
	if w != m.view.Wave {
		m.view, m.arrived = m.view.WithWave(w), w
	}
}

// findUserFrame moves a wave that the user has just gone to out of the toolchain's frames.
func (m *model) findUserFrame() {
	if view := m.view; view.Wave != nil && view.Wave == m.arrived && !m.framing {
		m.framing = true
		m.background(func(context.Context) change {
			frame := view.UserFrame()
			return func(m *model) {
				if m.framing = false; m.view.Wave == view.Wave && m.arrived == view.Wave {
					m.view.Frame, m.arrived = frame, nil
				}
			}
		})
	}
}

func (m *model) notify(format string, args ...any) {
	m.status = shell.NewLine(shell.Notice.Textf(format, args...))
}
