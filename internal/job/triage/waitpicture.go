package triage

import (
	"fmt"
	"slices"

	"gpudbg/internal/job/answer"
)

// waitPicture draws a row of marks for the culprits and one for each wait, with arrows
// from those who wait up to the ranks that they wait for.
func waitPicture(r *Report) markup {
	if r.Verdict == nil || len(r.Verdict.Waits) == 0 {
		return ""
	}
	const rowPitch, rowHeight, mostArrows = 40, 22, 8
	rows := slices.Clone(r.Verdict.Waits[:min(len(r.Verdict.Waits), pictureRows)])
	if r.CulpritRanks != nil {
		rows = slices.Insert(rows, 0, answer.Wait{Ranks: r.CulpritRanks})
	}
	columns, rowOf := 1, map[int]int{}
	for i, row := range slices.Backward(rows) {
		for _, rank := range row.Ranks {
			columns, rowOf[rank] = max(columns, rank+1), i
		}
	}
	var cells []markup
	for i, row := range rows {
		class, label := Waiting, row.String()
		if row.In == "" {
			class, label = Faulted, "Culprit: "+answer.Ranks(row.Ranks)
		}
		marks := append([]markup{`<rect class="track" width="100%" height="100%"/>`}, rankMarks(row.Ranks, columns)...)
		for _, rank := range row.For[:min(len(row.For), mostArrows)] {
			to, drawn := rowOf[rank]
			if !drawn || to == i {
				continue
			}
			// The arrow starts at the waiting rank that is nearest, and ends at the facing edge of the other row.
			at, _ := slices.BinarySearch(row.Ranks, rank)
			from, end := row.Ranks[min(at, len(row.Ranks)-1)], (to-i)*rowPitch
			if to < i {
				end += rowHeight
			}
			marks = append(marks, markup(fmt.Sprintf(`<line class="arrow" x1="%s" y1="%d" x2="%s" y2="%d" marker-end="url(#tip)"/>`,
				percent(float64(from)+0.5, columns), rowHeight/2, percent(float64(rank)+0.5, columns), end)))
		}
		text := escaped(capitalised(label))
		cells = append(cells, element(markup(fmt.Sprintf(`span title="%s"`, text)), text),
			element(markup(fmt.Sprintf(`svg role="img" class="%s" aria-label="%s"`, class, text)), marks...))
	}
	const tip markup = `<svg width="0" height="0" aria-hidden="true" class="defs"><marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" ` +
		`markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0L8 4L0 8z"/></marker></svg>`
	return element("h2", "Who waits for whom") + tip + element(`div class="picture waits"`, append(cells, element("small", "rank"), axis(columns))...)
}
