package gpulog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/store/unpack"
)

type object = map[string]any

type vector struct {
	Text   string
	Expect object
}

func readVectors(t *testing.T, name string) []vector {
	var vectors []vector
	if err := json.Unmarshal(testenv.ReadFile(t, testenv.Corpus(t, "field", name)), &vectors); err != nil || len(vectors) == 0 {
		t.Fatalf("%s: %d vectors, %v", name, len(vectors), err)
	}
	return vectors
}

var logEnd = time.Date(2026, 1, 10, 12, 0, 0, 0, time.UTC)

func scan(t testing.TB, text string) *Log {
	t.Helper()
	log, err := Scan(unpack.Text(bufio.NewReader(strings.NewReader(text))), Options{Modified: logEnd, Zone: time.UTC})
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func asJSON(t testing.TB, log *Log) object {
	t.Helper()
	data, err := json.Marshal(log)
	var document object
	if err != nil || json.Unmarshal(data, &document) != nil {
		t.Fatalf("not JSON: %v", err)
	}
	return document
}

// contains checks that got has all that want has. Lists must be as long.
func contains(t *testing.T, path string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case object:
		got, _ := got.(object)
		for key, value := range want {
			contains(t, path+"."+key, got[key], value)
		}
	case []any:
		got, _ := got.([]any)
		if len(got) != len(want) {
			t.Fatalf("%s has %d items, want %d: %v", path, len(got), len(want), got)
		}
		for i := range want {
			contains(t, fmt.Sprintf("%s[%d]", path, i), got[i], want[i])
		}
	default:
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s = %#v, want %#v", path, got, want)
		}
	}
}

func eachLine(format string) func(string) string {
	return func(text string) string {
		var out strings.Builder
		for line := range strings.SplitSeq(text, "\n") {
			out.WriteString(strings.Replace(format, "LINE", line, 1))
		}
		return out.String()
	}
}

func inUTF16(mark string, high int) func(string) string {
	return func(text string) string {
		var out bytes.Buffer
		for _, unit := range utf16.Encode([]rune(mark + strings.ReplaceAll(text, "\n", "\r\n"))) {
			var pair [2]byte
			pair[high], pair[1-high] = byte(unit>>8), byte(unit)
			out.Write(pair[:])
		}
		return out.String()
	}
}

// asKept are the ways in which people keep a log. None may change what is found in it.
var asKept = map[string]func(string) string{
	"clean":             func(text string) string { return text },
	"CRLF":              eachLine("LINE\r\n"),
	"CR":                eachLine("LINE\r"),
	"blank lines":       eachLine("LINE  \n\n"),
	"BOM":               func(text string) string { return "\uFEFF" + text },
	"UTF-16":            inUTF16("\uFEFF", 1),
	"UTF-16 big-endian": inUTF16("\uFEFF", 0),
	"srun":              eachLine(" 12: LINE\n"),
	"mpirun":            eachLine("[1,12]<stderr>:LINE\n"),
	"pdsh and torch":    eachLine("node07: [rank12]: LINE\n"),
	"kubectl":           eachLine("[pod/train-3/main] 2026-01-09T10:00:00.123456789Z LINE\n"),
	"compose":           eachLine("\x1b[36mtrainer-1  |\x1b[0m LINE\n"),
	"stray bytes":       eachLine("\xff\xfd\x00\x01 noise\nLINE\x00\n"),
	"another rank":      eachLine("1: LINE\n2: step 7 loss 0.25\n"),
	"colours":           func(text string) string { return strings.ReplaceAll(text, "a", "\x1b[01;31m\x1b[Ka\x1b[m\x1b[K") },
	"pasted":            func(text string) string { return strings.ReplaceAll(text, " ", "\u00a0") },
	"across chunks": func(text string) string {
		return strings.Repeat("step 1 done\n", (bufferSize-40)/12) + text
	},
	"docker": func(text string) string {
		var out bytes.Buffer
		for line := range strings.Lines(text) {
			_ = json.NewEncoder(&out).Encode(object{"log": line, "stream": "stderr", "time": "2026-01-09T10:00:00Z"})
		}
		return out.String()
	},
}

func TestRuntimeVectors(t *testing.T) {
	for i, v := range readVectors(t, "runtime-messages.json") {
		first := object{}
		want := []any{first}
		for key, value := range v.Expect {
			switch key {
			case "all":
				want = append(want, value.([]any)[1:]...)
			case "count":
				for range int(value.(float64)) - 1 {
					want = append(want, first)
				}
			default:
				first[key] = value
			}
		}
		for name, change := range asKept {
			t.Run(fmt.Sprint(i, " ", name), func(t *testing.T) {
				contains(t, "", asJSON(t, scan(t, change(v.Text))), object{"runtime": want, "driver": []any{}, "events": []any{}})
			})
		}
	}
}

func TestKernelLogVectors(t *testing.T) {
	for i, v := range readVectors(t, "kernel-log.json") {
		want := object{"runtime": []any{}, "driver": v.Expect["faults"], "events": []any{}, "suppressed": 0.0}
		if event, ok := v.Expect["event"]; ok {
			want["events"] = []any{object{"event": event}}
		}
		if count, ok := v.Expect["suppressed"]; ok {
			want["suppressed"] = count
		}
		for name, change := range asKept {
			t.Run(fmt.Sprint(i, " ", name), func(t *testing.T) { contains(t, "", asJSON(t, scan(t, change(v.Text))), want) })
		}
	}
}

// The corpus's programs printed real messages, among much else. Each tells of one failure.
func TestCorpusOutput(t *testing.T) {
	for part, name := range map[string]string{"rocm": "stderr.txt", "cuda": "program.txt"} {
		for _, dir := range testenv.Cases(t, part) {
			var truth struct{ Fault string }
			if err := json.Unmarshal(testenv.ReadFile(t, dir+"/truth.json"), &truth); err != nil {
				t.Fatal(err)
			}
			log := scan(t, string(testenv.ReadFile(t, dir+"/"+name)))
			if len(log.Runtime) != 1 {
				t.Errorf("%s: %d messages", dir, len(log.Runtime))
			} else if got := string(log.Runtime[0].Fault); strings.HasSuffix(truth.Fault, "violation") && got != truth.Fault {
				t.Errorf("%s: %s, want %s", dir, got, truth.Fault)
			}
		}
	}
}
