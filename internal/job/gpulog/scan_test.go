package gpulog

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestEveryAnchorIsFoundAtEveryAlignment(t *testing.T) {
	for _, anchor := range allAnchors() {
		if len(anchor) < anchorSize {
			t.Fatalf("%q is too short", anchor)
		}
		for before := range 40 {
			if anchors().find([]byte(strings.Repeat("~", before)+anchor)) < before ||
				anchors().find([]byte(strings.Repeat("~", blockSize-20+before)+anchor+strings.Repeat("~", blockSize))) < blockSize-20+before {
				t.Errorf("%q is missed after %d bytes", anchor, before)
			}
		}
	}
}

func TestFaultInAnEndlessLine(t *testing.T) {
	for _, before := range []int{maxLine, bufferSize - 2*maxLine - 20, bufferSize - maxLine - 20, bufferSize - 20, 3 * bufferSize} {
		log := scan(t, "first\n"+strings.Repeat("#", before)+strings.TrimSpace(faultLineText)+strings.Repeat("#", 2*bufferSize))
		if len(log.Runtime) != 1 || log.Runtime[0].Reason != "Unknown" || log.Runtime[0].Line != 2 || log.Lines != 2 {
			t.Errorf("after %d bytes: %v in %d lines", before, log.Runtime, log.Lines)
		}
	}
}

func TestAFloodHidesNoOtherKind(t *testing.T) {
	log := scan(t, strings.Repeat("HW Exception by GPU node-1 reason :GPU Hang\n", listLimit+50)+faultLineText)
	if last := log.Runtime[len(log.Runtime)-1]; !last.Address.Known || log.Omitted != 49 || len(log.Warnings) != 1 {
		t.Errorf("last %v, %d omitted, warnings %q", last.Fault, log.Omitted, log.Warnings)
	}
}

func TestCutOffArchiveKeepsWhatItHolds(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, faultLineText)
	w.Flush()
	log, err := ScanStream(&packed, time.Time{})
	if err != nil || len(log.Runtime) != 1 || len(log.Warnings) != 1 {
		t.Fatalf("%+v, %v", log, err)
	}
}

func FuzzScan(f *testing.F) {
	for _, c := range formCases {
		f.Add(c.text[:min(len(c.text), 1000)])
	}
	for _, s := range samples(f) {
		f.Add(s.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		log := scan(t, text)
		asJSON(t, log)
		var out strings.Builder
		if err := WriteText(&out, log); err != nil || strings.ContainsAny(out.String(), "\x1b\r\a") {
			t.Fatalf("%q, %v", &out, err)
		}
	})
}

func BenchmarkScan(b *testing.B) {
	var text strings.Builder
	for step := range 200000 {
		fmt.Fprintf(&text, "%d: 2026-01-02 03:04:05,250 INFO [default] step %d | loss: 2.%04d | memory: 61.2GiB | tokens/s: 9120 | error rate 0.1\n", step%512, step, step%9973)
	}
	b.SetBytes(int64(text.Len()))
	for b.Loop() {
		scan(b, text.String())
	}
}

func TestALongLogKeepsItsOrder(t *testing.T) {
	const faults = 40
	filler := strings.Repeat("step 1 done\n", bufferSize/20)
	log := scan(t, strings.Repeat(filler+"HW Exception by GPU node-1 reason :GPU Hang\n", faults))
	for i, m := range log.Runtime {
		if want := int64((i + 1) * (bufferSize/20 + 1)); m.Line != want {
			t.Errorf("message %d is at line %d, want %d", i, m.Line, want)
		}
	}
	if len(log.Runtime) != faults || log.Lines != faults*(bufferSize/20+1) {
		t.Errorf("%d messages in %d lines", len(log.Runtime), log.Lines)
	}
}

func TestALargeFileReadsAsAStreamDoes(t *testing.T) {
	var text strings.Builder
	for i, s := range samples(t)[:40] {
		// Each message starts a little before the end of a block, and its further lines lie in the next.
		end := (text.Len()/bufferSize+1+i%3)*bufferSize - 7*i
		for text.Len() < end-40 {
			text.WriteString("step 1 \x1b[32mdone\x1b[0m\n")
		}
		text.WriteString(s.text + "\n")
	}
	for name, log := range map[string]string{
		"lines":              text.String(),
		"no last line end":   text.String() + "step 2",
		"a byte order mark":  "\uFEFF" + text.String(),
		"carriage returns":   strings.ReplaceAll(text.String(), "\n", "\r"),
		"a line of 3 blocks": text.String() + strings.Repeat("x", 3*bufferSize) + faultLineText + text.String(),
	} {
		path := filepath.Join(t.TempDir(), "log")
		if err := os.WriteFile(path, []byte(log), 0o600); err != nil {
			t.Fatal(err)
		}
		info, _ := os.Stat(path)
		got, err := ScanFile(path)
		want, streamErr := ScanStream(strings.NewReader(log), info.ModTime())
		if err != nil || streamErr != nil || want.Empty() || !reflect.DeepEqual(asJSON(t, got), asJSON(t, want)) {
			t.Errorf("%s: the file gives %q in %d lines (%v), and the stream %q in %d (%v)", name, summaries(got), got.Lines, err, summaries(want), want.Lines, streamErr)
		}
	}
}
