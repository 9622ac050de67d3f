package triage

import (
	"fmt"
	"slices"

	"gpudbg/internal/base/terminal"
)

const (
	// pictureRows is how many buckets the picture shows, and separateMarks up to how many ranks each gets its own box.
	pictureRows   = 40
	separateMarks = 128
	axisLabels    = 8
)

// picture draws a row for each bucket, with a mark at each of its ranks. Without
// ranks it draws a bar as long as the bucket's count.
func picture(r *Report) markup {
	if len(r.Buckets) == 0 {
		return ""
	}
	ranks := slices.DeleteFunc(ranksOf(r.Failures), func(rank int) bool { return rank < 0 })
	title, columns := "Failures by bucket", r.Buckets[0].Count
	if len(ranks) > 0 {
		title, columns = "Ranks by bucket", ranks[len(ranks)-1]+1
	}
	var cells []markup
	shown := 0
	for i, b := range r.Buckets {
		marks := []markup{`<rect class="track" width="100%" height="100%"/>`}
		if len(ranks) == 0 {
			marks = append(marks, mark(0, b.Count, columns, terminal.Count(b.Count, b.noun())))
		} else if b.Ranks != "" {
			marks = append(marks, rankMarks(ranksOf(b.failures), columns)...)
		}
		if len(marks) == 1 {
			continue
		}
		if shown++; shown > pictureRows {
			title += fmt.Sprintf(" (the %d largest)", pictureRows)
			break
		}
		label := escaped(fmt.Sprintf("%d. %s", i+1, b.Summary))
		cells = append(cells, element(markup(fmt.Sprintf(`a href="#bucket-%d" title="%s"`, i+1, label)), label),
			element(markup(fmt.Sprintf(`svg role="img" class="%s" aria-label="%s"`, escaped(string(b.Role)), escaped(b.tags()+" "+string(b.Ranks)))), marks...))
	}
	if len(ranks) > 0 {
		cells = append(cells, element("small", "rank"), axis(columns))
	}
	return element("h2", escaped(title)) + element(`div class="picture"`, cells...)
}

func percent(columns float64, of int) string { return fmt.Sprintf("%.4f%%", 100*columns/float64(of)) }

// mark has an outline, so that one rank among thousands still shows.
func mark(first, count, columns int, title string) markup {
	tag := fmt.Sprintf(`rect class="mark" x="%s" width="%s" height="100%%"`, percent(float64(first), columns), percent(float64(count), columns))
	return element(markup(tag), element("title", escaped(title)))
}

func rankMarks(ranks []int, columns int) []markup {
	var marks, gaps []markup
	for start := 0; start < len(ranks); {
		end := start + 1
		for columns > separateMarks && end < len(ranks) && ranks[end] == ranks[end-1]+1 {
			end++
		}
		marks = append(marks, mark(ranks[start], end-start, columns, "rank "+terminal.Ranges(ranks[start:end])))
		if x := percent(float64(ranks[start]), columns); columns <= separateMarks {
			gaps = append(gaps, markup(fmt.Sprintf(`<line class="gap" x1="%s" x2="%s" y1="-1" y2="110%%"/>`, x, x)))
		}
		start = end
	}
	return append(marks, gaps...)
}

func axis(columns int) markup {
	step := 1
	for columns/step > axisLabels {
		step *= 2
	}
	var labels []markup
	for i := range (columns-1)/step + 1 {
		tag := fmt.Sprintf(`text x="%s" y="13"`, percent(float64(i*step)+0.5, columns))
		labels = append(labels, element(markup(tag), escaped(fmt.Sprint(i*step))))
	}
	return element(`svg aria-hidden="true"`, labels...)
}
