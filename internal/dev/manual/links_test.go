package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
)

func TestLinksLeadSomewhere(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "fixtures/*.md", "fixtures/*/*.md"} {
		found, _ := filepath.Glob(filepath.Join(testenv.Root(), pattern))
		pages = append(pages, found...)
	}
	link, heading, dropped := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range pages {
		for _, match := range link.FindAllStringSubmatch(string(testenv.ReadFile(t, page)), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			if err != nil || match[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(string(testenv.ReadFile(t, target)), -1), func(h []string) bool {
				return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == match[2]
			}) {
				t.Errorf("%s: %s leads nowhere", page, match[0])
			}
		}
	}
	if len(pages) == 0 {
		t.Error("no pages")
	}
}
