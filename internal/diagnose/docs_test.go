package diagnose_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/report"
)

var update = flag.Bool("update", false, "rewrite the screens in docs/crash.md and docs/hang.md")

var caseStudy = regexp.MustCompile("(?s)(<!-- (\\S+) -->\n```console\n[^\n]*\n).*?```")

func TestCaseStudiesShowRealScreens(t *testing.T) {
	explain := func(name string) (screen, signature string) {
		c := openCase(t, testenv.Corpus(t, "rocm", name))
		table := symbols.New(c.snapshot, symbols.Options{SearchPath: []string{c.unpacked, c.dir}})
		v := diagnose.Explain(c.snapshot, table, diagnose.Options{})
		var text strings.Builder
		if err := report.Text(&text, v, report.Options{Sources: table}); err != nil {
			t.Fatal(err)
		}
		return text.String(), v.Signature
	}
	for _, page := range []string{"crash.md", "hang.md"} {
		path := filepath.Join(testenv.Root(), "docs", page)
		written := string(testenv.ReadFile(t, path))
		current := caseStudy.ReplaceAllStringFunc(written, func(study string) string {
			match := caseStudy.FindStringSubmatch(study)
			screen, _ := explain(match[2])
			return match[1] + screen + "```"
		})
		if *update {
			if err := os.WriteFile(path, []byte(current), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if current != written {
			t.Errorf("%s is out of date; run this test with -update", path)
		}
	}
	// People store signatures, so the manual's must stay true.
	manual := string(testenv.ReadFile(t, filepath.Join(testenv.Root(), "docs", "verdict.md")))
	if _, want := explain("oob_store-gfx942"); want == "" || !strings.Contains(manual, want) {
		t.Errorf("the signature %q is not the one in docs/verdict.md", want)
	}
}
