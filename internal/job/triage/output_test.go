package triage

import (
	"encoding/csv"
	"os"
	"os/exec"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

const hostile = "=cmd|'/C x'!A0;@SUM(1) \x1b]0;x\a\u202e\"><script>document.title='run'</script><img src=x>\n``` [a](b) @team"

// hostileReport has the same hostile text wherever a dump, a log or a file's name can put any.
func hostileReport() *Report {
	var h harvest
	for rank, role := range []Role{Faulted, Waiting, Waiting, hostile} {
		f := &Failure{
			Signature: hostile + string(role), Fault: hostile, Role: role, Kernel: hostile, Summary: hostile, Confidence: hostile, Evidence: FromDump,
			Inputs: []string{hostile, hostile}, Meaning: hostile, Output: hostile, Warnings: []string{hostile},
			Origin: Origin{Host: hostile, HostFrom: hostile, Rank: wave.Known(rank), RankFrom: hostile, GPU: hostile},
		}
		h.records = append(h.records, f)
		h.offer(f, &diagnose.Verdict{Summary: hostile, Kernel: hostile, Evidence: []string{hostile}})
	}
	h.unreadable, h.warnings = []Unreadable{{hostile, hostile}}, []string{hostile}
	r := h.report()
	r.Gone = []string{hostile}
	return r
}

func TestNamesStayText(t *testing.T) {
	r := hostileReport()
	for format := range writers {
		if out := render(t, format, r); strings.ContainsAny(out, "\x1b\a\u202e") || !strings.Contains(out, "document.title") {
			t.Errorf("%s:\n%q", format, out)
		}
	}
	if page := render(t, "html", r); strings.Contains(page, "<script") || strings.Contains(page, "<img") {
		t.Errorf("html:\n%s", page)
	}

	fence := ""
	for line := range strings.Lines(render(t, "markdown", r)) {
		switch {
		case fence == "" && strings.HasPrefix(line, "```"):
			fence = line
		case line == fence:
			fence = ""
		case fence == "" && (strings.Contains(line, "<") || strings.Contains(line, " [a]") || strings.Contains(line, " @team")):
			t.Errorf("markdown: %s", line)
		}
	}

	for _, separator := range ",;" {
		reader := csv.NewReader(strings.NewReader(render(t, "csv", r)))
		reader.Comma, reader.LazyQuotes, reader.FieldsPerRecord = separator, separator == ';', -1
		rows, err := reader.ReadAll()
		must(t, err)
		for _, row := range rows {
			for _, cell := range row {
				if strings.IndexAny(cell, "=+-@") == 0 {
					t.Errorf("csv: %q", cell)
				}
			}
		}
	}
}

func TestPageInChromium(t *testing.T) {
	testenv.Long(t)
	f := newFolder(t)
	// Without the policy, the escaping alone must hold.
	page := strings.Replace(render(t, "html", hostileReport()), "Content-Security-Policy", "none", 1)
	f.write("page.html", page)
	cmd := exec.Command(testenv.Tool(t, "chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+f.plain, "--dump-dom", "file://"+f.path("page.html"))
	cmd.Env = append(os.Environ(), "HOME="+f.plain)
	output, err := cmd.Output()
	must(t, err)
	dom := string(output)
	if strings.Contains(dom, "<title>run") || strings.Count(dom, "<section") != 3 || strings.Count(dom, `<rect class="mark"`) != 4 ||
		!strings.Contains(dom, "&lt;script&gt;document.title") {
		t.Errorf("%s", dom)
	}
}
