package screen

import (
	"context"
	"fmt"
	"path"

	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/symbols"
)

// sourcePane is the source file, with the guilty and stopped lines marked.
type sourcePane struct {
	list
	loader loader[sourceKey]
	file   string
	edited bool
	// place is what the user asked to see; nil follows the focus.
	place *symbols.Place
	// shown is the place that the pane was last centred on.
	shown symbols.Place
}

type sourceKey struct {
	focus
	place *symbols.Place
}

func (p *sourcePane) caption(*model) string {
	switch {
	case p.file == "":
		return ""
	case p.edited:
		return path.Base(p.file) + " · EDITED since it was compiled"
	}
	return path.Base(p.file)
}

func (p *sourcePane) forget() { p.shown = symbols.Place{} }

func (p *sourcePane) show(file string, line int) {
	p.place = &symbols.Place{File: file, Line: line}
	p.forget()
}

func (p *sourcePane) sync(m *model, _ rect) {
	view, now := m.view, m.focus()
	if was := p.loader.key; was.place == p.place && (was.wave != now.wave || was.frame != now.frame) {
		p.place = nil
	}
	asked := p.place
	p.loader.need(m, sourceKey{now, asked}, func(context.Context) change {
		place, err := view.Spotlight()
		if asked != nil {
			place, err = *asked, nil
		}
		var listing *shell.Listing
		if err == nil {
			listing, err = shell.NewListing(view, place.File)
		}
		return func(m *model) {
			if p.file, p.edited = place.File, false; err != nil {
				// If there is no source from the start, the code is the better thing to show.
				if !p.loader.loaded && m.active() != sourceID {
					m.reveal(codeID)
				}
				p.setLines(nil, err)
				p.forget()
				return
			}
			p.edited = listing.Changed
			p.count, p.line = len(listing.Text), func(i int) shell.Line { return listing.Line(i + 1) }
			if place.File != p.shown.File || place.Line != p.shown.Line {
				p.shown = place
				p.centreOn(place.Line - 1)
			}
		}
	})
}

func (p *sourcePane) key(m *model, key string) bool {
	if key == "b" && p.count > 0 {
		return m.toggleBreakpoint(fmt.Sprintf("%s:%d", path.Base(p.file), p.cursor+1), p.line(p.cursor).Marks)
	}
	return p.list.key(m, key)
}
