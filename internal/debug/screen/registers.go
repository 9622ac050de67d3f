package screen

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

// registerPane is a grid with a column for each lane and a row for each vector
// register, under a strip that shows all the lanes at once. The shared registers follow.
type registerPane struct {
	registerSet
	loader loader[focus]
	// before holds the same wave's registers as they were before the last change.
	before map[string]*wave.Register
	format int
	// top is the first row shown, and firstLane the first column.
	top, firstLane, height int
	// cellWidth and shown are as last drawn, and found is the register that a search went to.
	cellWidth, shown, width int
	found                   string
}

type registerSet struct {
	wave     *wave.Wave
	all      *wave.Registers
	err      error
	faulting wave.LaneMask
	// vector has first those that the guilty instruction names, which guilty holds.
	vector []*wave.Register
	guilty map[string]bool
}

// registerFormats are what x goes through, with the columns that most values need.
var registerFormats = []struct {
	name   string
	format eval.Format
	width  int
}{{"hex", eval.Hex, 8}, {"signed", eval.Decimal, 11}, {"f32", eval.F32, 14}, {"f16", eval.F16, 22}, {"bf16", eval.BF16, 22}}

const (
	nameColumn = 7
	// headerRows are the strip and the lane numbers.
	headerRows = 2
)

func loadRegisters(v session.View) registerSet {
	set := registerSet{wave: v.Wave, faulting: v.FaultingLanes()}
	if set.all, set.err = v.Wave.Registers(); set.err != nil {
		return set
	}
	if verdict := v.Blame(); verdict != nil {
		set.guilty = registersIn(string(verdict.Instruction))
	}
	for _, first := range []bool{true, false} {
		for register := range set.all.All() {
			if register.Lanes != nil && set.guilty[register.Name] == first {
				set.vector = append(set.vector, register)
			}
		}
	}
	return set
}

// registersIn picks the names out of an instruction's text, such as v4, s[2:3] and R6.64.
func registersIn(text string) map[string]bool {
	names := map[string]bool{}
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" ,+-|", r) }) {
		var first, last int
		if _, err := fmt.Sscanf(word[1:], "[%d:%d]", &first, &last); err == nil && last-first < 32 {
			for n := first; n <= last; n++ {
				names[word[:1]+strconv.Itoa(n)] = true
			}
			continue
		}
		name, suffix, _ := strings.Cut(strings.Trim(word[strings.LastIndexByte(word, '[')+1:], "]"), ".")
		if names[name] = true; suffix == "64" && name != "" {
			first, _ = strconv.Atoi(name[1:])
			names[name[:1]+strconv.Itoa(first+1)] = true
		}
	}
	return names
}

func (p *registerPane) caption(*model) string {
	return registerFormats[p.format].name + " · x changes"
}

func (p *registerPane) sync(m *model, _ rect) {
	view, now := m.view, m.focus()
	if now.lane, now.frame = 0, 0; view.Wave == nil {
		p.registerSet, p.loader.loaded = registerSet{}, false
		return
	}
	p.loader.need(m, now, func(context.Context) change {
		set := loadRegisters(view)
		return func(*model) {
			if was := p.loader.key; !now.follows(was) || p.all == nil {
				p.before = nil
			} else if now.target != was.target {
				p.before = map[string]*wave.Register{}
				for register := range p.all.All() {
					p.before[register.Name] = register
				}
			}
			p.registerSet = set
		}
	})
}

func (p *registerPane) changed(r *wave.Register, lane int) bool {
	old := p.before[r.Name]
	if old == nil {
		return false
	}
	was, _ := old.For(lane)
	now, _ := r.For(lane)
	return was != now
}

// scalarWidth is the columns of one scalar register with its name.
func (p *registerPane) scalarWidth() int { return registerFormats[p.format].width + nameColumn + 1 }

// rows returns the registers row by row: a vector or system one alone, scalar ones side by side.
func (p *registerPane) rows() [][]*wave.Register {
	if p.all == nil {
		return nil
	}
	var rows [][]*wave.Register
	for i := range p.vector {
		rows = append(rows, p.vector[i:i+1])
	}
	perRow := max((p.width+1)/p.scalarWidth(), 1)
	for i := range p.all.Scalar {
		if i%perRow == 0 {
			rows = append(rows, nil)
		}
		rows[len(rows)-1] = append(rows[len(rows)-1], &p.all.Scalar[i])
	}
	for i := range p.all.System {
		if p.all.System[i].Lanes == nil {
			rows = append(rows, []*wave.Register{&p.all.System[i]})
		}
	}
	return rows
}

func (p *registerPane) scroll(rows int) { p.top = max(p.top+rows, 0) }

func (p *registerPane) key(m *model, key string) bool {
	rows, moves := movement(key, p.height)
	switch {
	case moves:
		p.scroll(rows)
	case key == "x":
		p.format = (p.format + 1) % len(registerFormats)
	case (key == "left" || key == "right") && m.view.Wave != nil:
		m.moveLane(map[string]int{"left": -1, "right": 1}[key])
	default:
		return false
	}
	return true
}

func (p *registerPane) click(m *model, x, y int) {
	if x -= nameColumn; x < 0 || m.view.Wave == nil || p.cellWidth == 0 {
		return
	}
	if y == 0 {
		m.moveLane(x/p.stripPitch() - m.view.Lane)
	} else {
		m.moveLane(p.firstLane + x/p.cellWidth - m.view.Lane)
	}
}

func (p *registerPane) find(m *model, text string, _ int) {
	for i, row := range p.rows() {
		for _, r := range row {
			if strings.EqualFold(r.Name, strings.TrimPrefix(text, "$")) {
				p.top, p.found = i, r.Name
				return
			}
		}
	}
	m.notify("there is no register %q", text)
}

func (p *registerPane) laneStyle(t *theme, lane int) (string, style) {
	switch {
	case p.faulting.Has(lane):
		return "✗", t.roles[shell.Bad].with(t.guilty)
	case !p.wave.Exec.Has(lane):
		return "·", t.roles[shell.Faint]
	}
	return "▪", style{}
}

func (p *registerPane) stripPitch() int {
	if p.wave != nil && nameColumn+2*p.wave.LaneCount <= p.width {
		return 2
	}
	return 1
}

func (p *registerPane) drawStrip(m *model, c canvas) {
	t, pitch := m.theme, p.stripPitch()
	t.spans(c, 1, 0, shell.Faint.Text("lanes"))
	for lane := range p.wave.LaneCount {
		sign, s := p.laneStyle(t, lane)
		switch {
		case lane == m.view.Lane && p.faulting.Has(lane):
			s = t.alarm
		case lane == m.view.Lane:
			s = t.badge
		case s == style{}:
			s = t.roles[shell.Good]
		}
		c.put(nameColumn+lane*pitch, 0, sign, s)
	}
	count := shell.Faint.Textf(" %d active", p.wave.Exec.Count())
	if x := nameColumn + p.wave.LaneCount*pitch; x+len(count.Text) <= c.w {
		t.spans(c, x, 0, count)
	}
}

func (p *registerPane) text(r *wave.Register, lane int) string {
	value, known := r.For(lane)
	if !known {
		return "?"
	}
	return shell.FormatRegister(value, r.Bits, registerFormats[p.format].format)
}

func (p *registerPane) draw(m *model, c canvas, _ bool) {
	switch {
	case p.err != nil:
		m.message(c, p.err.Error())
		return
	case p.all == nil:
		return
	}
	t := m.theme
	p.width, p.height, p.cellWidth = c.w, c.h-headerRows, registerFormats[p.format].width+1
	p.shown = max(min((c.w-nameColumn)/p.cellWidth, p.wave.LaneCount), 1)
	if lane := m.view.Lane; lane < p.firstLane-1 || lane > p.firstLane+p.shown {
		p.firstLane = lane - p.shown/2
	} else {
		p.firstLane = max(min(p.firstLane, lane), lane-p.shown+1)
	}
	p.firstLane = max(0, min(p.firstLane, p.wave.LaneCount-p.shown))
	p.drawStrip(m, c)
	p.drawLanes(m, c, 1, func(lane int) (string, bool) {
		if sign, _ := p.laneStyle(t, lane); sign != "▪" {
			return fmt.Sprintf("%s %d", sign, lane), false
		}
		return strconv.Itoa(lane), false
	})
	c.tint(nameColumn, 1, p.shown*p.cellWidth, style{attrs: bold})

	rows := p.rows()
	p.top = max(0, min(p.top, len(rows)-p.height))
	for i, row := range rows[p.top:max(min(p.top+p.height, len(rows)), p.top)] {
		y := headerRows + i
		for n, r := range row {
			x, scalar := 1, slices.ContainsFunc(p.all.Scalar, func(s wave.Register) bool { return s.Name == r.Name })
			if scalar {
				x = n*p.scalarWidth() + nameColumn - 1 - len(p.name(r).Text)
			}
			switch x = p.drawName(m, c, x, y, r); {
			case r.Lanes != nil:
				p.drawLanes(m, c, y, func(lane int) (string, bool) { return p.text(r, lane), p.changed(r, lane) })
			case scalar:
				p.drawValue(m, c, nameColumn+n*p.scalarWidth(), y, p.text(r, 0), p.changed(r, 0))
			default:
				value, known := r.For(0)
				text := map[bool]string{true: shell.FormatRegister(value, r.Bits, eval.Hex), false: "?"}[known]
				x = p.drawValue(m, c, max(x+1, 2*nameColumn+1), y, text, p.changed(r, 0))
				t.spans(c, x+2, y, shell.Notice.Text(shell.SetFields(r)))
			}
		}
	}
}

func (p *registerPane) name(r *wave.Register) shell.Span {
	if p.guilty[r.Name] {
		return shell.Bad.Text(r.Name + "!")
	}
	return shell.Name.Text(r.Name)
}

func (p *registerPane) drawName(m *model, c canvas, x, y int, r *wave.Register) int {
	end := m.theme.spans(c, x, y, p.name(r))
	if r.Name == p.found && m.sought != "" {
		c.tint(x, y, end-x, m.theme.match)
	}
	return end
}

func (p *registerPane) drawValue(m *model, c canvas, x, y int, text string, changed bool) int {
	if changed {
		return c.put(x, y, text, m.theme.changed)
	}
	// Leading zeros are played down, so that the digits that matter stand out.
	zeros := 0
	for zeros < len(text)-1 && text[zeros] == '0' && isHex(text[zeros+1]) {
		zeros++
	}
	return c.put(c.put(x, y, text[:zeros], m.theme.roles[shell.Faint]), y, text[zeros:], style{})
}

func isHex(b byte) bool { return '0' <= b && b <= '9' || 'a' <= b && b <= 'f' }

// drawLanes draws one row of the grid.
func (p *registerPane) drawLanes(m *model, c canvas, y int, text func(lane int) (value string, changed bool)) {
	for column := range p.shown {
		lane, cell := p.firstLane+column, c.window(rect{nameColumn + column*p.cellWidth, y, p.cellWidth - 1, 1})
		_, s := p.laneStyle(m.theme, lane)
		switch {
		case lane == m.view.Lane && !p.faulting.Has(lane):
			s = s.with(m.theme.cursor)
		case lane != m.view.Lane && y >= headerRows && p.faulting.Has(lane) && 2*p.faulting.Count() > p.wave.LaneCount:
			s = style{} // Where most lanes fault, their heads say so and the values stay readable.
		}
		cell.tint(0, 0, cell.w, s)
		value, changed := text(lane)
		p.drawValue(m, cell, max(cell.w-len([]rune(value)), 0), 0, value, changed)
		if lane == m.view.Lane && y == 1 {
			cell.tint(0, 0, cell.w, map[bool]style{true: m.theme.alarm, false: m.theme.badge}[p.faulting.Has(lane)])
		}
	}
}
