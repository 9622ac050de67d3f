package triage

import (
	_ "embed" // for the style sheet
	"fmt"
	"html"
	"io"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
)

//go:embed page.css
var styleSheet string

// markup is HTML. Untrusted text becomes markup only through escaped and
// preformatted. html/template would do the same, but would slow the start of every command.
type markup string

func escaped(text string) markup { return markup(html.EscapeString(terminal.Clean(text))) }

func preformatted(text string) markup {
	return element("pre", markup(html.EscapeString(terminal.CleanLines(text))))
}

// element wraps content in a tag, which may have attributes after its name.
func element(tag markup, content ...markup) markup {
	var text strings.Builder
	name, _, _ := strings.Cut(string(tag), " ")
	text.WriteString("<" + string(tag) + ">")
	for _, piece := range content {
		text.WriteString(string(piece))
	}
	return markup(text.String() + "</" + name + ">")
}

func list(items []string) markup {
	if len(items) == 0 {
		return ""
	}
	var content []markup
	for _, item := range items {
		content = append(content, element("li", escaped(item)))
	}
	return element("ul", content...)
}

func titledList(title string, items []string) markup {
	if len(items) == 0 {
		return ""
	}
	return element("h2", escaped(title)) + list(items)
}

// pageHead forbids scripts and every request, should an escape ever be missed.
const pageHead markup = `<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
`

// WriteHTML prints one page that needs no other file and runs no script.
func WriteHTML(w io.Writer, r *Report) error {
	var findings, unreadable []string
	for _, finding := range r.laterFindings() {
		findings = append(findings, finding.Text)
	}
	for _, u := range r.Unreadable {
		unreadable = append(unreadable, u.Path+": "+u.Error)
	}
	body := []markup{element("h1", escaped(r.Headline)), factList(r.verdictFacts()), list(findings),
		element(`p class="totals"`, escaped(r.totals())), waitPicture(r), picture(r)}
	if len(r.Buckets) > 0 {
		body = append(body, element("h2", "Buckets"))
	}
	for i, b := range r.Buckets {
		body = append(body, "\n", bucketSection(i+1, b))
	}
	body = append(body, titledList("In the baseline, but not seen now", r.Gone), titledList("Unreadable", unreadable), titledList("Warnings", r.Warnings))
	for _, f := range r.withOutput() {
		body = append(body, element("details", element("summary", escaped(f.place())), preformatted(string(f.Output))))
	}
	head := element("head", pageHead, element("title", escaped("GPU triage: "+r.Headline)), element("style", markup(styleSheet)))
	_, err := io.WriteString(w, "<!DOCTYPE html>\n"+string(element(`html lang="en"`, head, "\n", element("body", body...)))+"\n")
	return err
}

func factList(facts []fact) markup {
	var rows []markup
	for _, f := range facts {
		rows = append(rows, element("dt", escaped(f.label)), element("dd", escaped(f.value)))
	}
	return element("dl", rows...)
}

func bucketSection(number int, b *Bucket) markup {
	content := []markup{element("h3", escaped(fmt.Sprintf("%d. %s ", number, b.Summary)), element("small", escaped(b.tags()))), factList(b.facts())}
	if verdict := b.verdictText(); verdict != "" {
		tag := markup("details")
		if b.Role.isFault() {
			tag += " open"
		}
		content = append(content, element(tag, element("summary", "Verdict"), preformatted(verdict)))
	}
	files := slices.Concat(b.Inputs, b.Logs)
	content = append(content, element("details", element("summary", escaped(terminal.Count(len(files), "file"))), list(files)))
	return element(markup(fmt.Sprintf(`section id="bucket-%d" class="%s"`, number, escaped(string(b.Role)))), content...)
}
