package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// The scripts compare real output with their .txt files, and the pages show those.
func TestPagesShowTheScriptsOutput(t *testing.T) {
	for script, page := range map[string]string{"log.txtar": "job.md", "triage.txtar": "job.md"} {
		archive, err := txtar.ParseFile("testdata/" + script)
		if err != nil {
			t.Fatal(err)
		}
		text, err := os.ReadFile("../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			isOutput := strings.HasSuffix(file.Name, ".txt") && !strings.Contains(file.Name, "/")
			if isOutput && !bytes.Contains(text, file.Data) {
				t.Errorf("docs/%s does not show %s of %s", page, file.Name, script)
			}
		}
	}
}
