package screen

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
)

// memoryPane shows the memory that "x" was last asked for, or else what a kernel argument points to.
type memoryPane struct {
	list
	loader  loader[memoryKey]
	asked   memoryRequest
	showing memoryRequest
}

type memoryRequest struct{ letters, address, name string }

type memoryKey struct {
	focus
	memoryRequest
	width int
}

// memoryItems is how much the pane loads.
const memoryItems = 256

func (p *memoryPane) caption(*model) string {
	if p.showing.address == "" {
		return ""
	}
	return strings.TrimSpace(fmt.Sprintf("x/%s %s", p.showing.letters, cmp.Or(p.showing.name, p.showing.address)))
}

func (p *memoryPane) show(letters, address string) {
	p.asked, p.cursor, p.top = memoryRequest{letters: letters, address: address}, 0, 0
}

func (p *memoryPane) sync(m *model, size rect) {
	sh, view, key := m.sh, m.view, memoryKey{m.focus(), p.asked, size.w}
	p.loader.need(m, key, func(ctx context.Context) change {
		var lines []shell.Line
		var shown memoryRequest
		var err error
		requests := []memoryRequest{key.memoryRequest}
		if key.address == "" {
			requests = pointerArguments(ctx, sh, view)
		}
		for _, shown = range requests {
			if lines, err = sh.Look(ctx, view, key.width-1, fmt.Sprintf("x/%d%s %s", memoryItems, shown.letters, shown.address)); len(lines) > 0 {
				break
			}
		}
		return func(*model) {
			p.noteChanges(p.loader.key.focus, key.focus, indent(lines))
			if shown != p.showing {
				p.changed = nil
			}
			if p.setLines(lines, err); len(requests) == 0 {
				p.empty = "Choose a pointer in Variables, or use x at the prompt."
			}
			p.showing = shown
		}
	})
}

// pointerArguments lists what the kernel's pointers lead to, the one that the verdict blames first.
func pointerArguments(ctx context.Context, sh *shell.Shell, view session.View) []memoryRequest {
	var requests []memoryRequest
	lines, _ := sh.Look(ctx, view, 0, "info kernargs")
	for _, line := range lines {
		if link, ok := strings.CutPrefix(line.Link, "x/"); ok {
			letters, address, _ := strings.Cut(strings.TrimLeft(link, "0123456789"), " ")
			name, _, _ := strings.Cut(line.String(), " ")
			at := len(requests)
			if verdict := view.Blame(); verdict != nil && verdict.Origin != nil && verdict.Origin.Argument == name {
				at = 0
			}
			requests = slices.Insert(requests, at, memoryRequest{letters, address, name})
		}
	}
	return requests
}

func (p *memoryPane) key(m *model, key string) bool {
	if key != "x" || p.showing.address == "" {
		return p.list.key(m, key)
	}
	formats := []string{"xw", "dw", "fw", "fh", "bf16", "xg", "xb"}
	p.asked = p.showing
	p.asked.letters = formats[(slices.Index(formats, p.showing.letters)+1)%len(formats)]
	return true
}
