package report_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/report"
	"gpudbg/wave"
)

// fill sets every string of a value to text, every list to n items and every number to 2.
func fill(v reflect.Value, text string, n, depth int) {
	switch v.Kind() {
	case reflect.String:
		if v.Type() == reflect.TypeFor[diagnose.Literal]() {
			quoted, _ := json.Marshal(text)
			text = string(quoted)
		}
		v.SetString(text)
	case reflect.Pointer:
		if v.Type() != reflect.TypeFor[*wave.Wave]() {
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), text, n, depth)
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, text, n, depth)
		}
	case reflect.Slice:
		if depth < 2 {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i), text, n, depth+1)
		}
	case reflect.Bool:
		v.SetBool(true)
	default:
		if v.CanInt() {
			v.SetInt(2)
		} else {
			v.SetUint(2)
		}
	}
}

func filled(text string, n int) *diagnose.Verdict {
	v := new(diagnose.Verdict)
	fill(reflect.ValueOf(v).Elem(), text, n, 0)
	return v
}

type sameLines string

func (s sameLines) Source(string) (*symbols.Source, error) {
	return &symbols.Source{Lines: []string{string(s), string(s), string(s)}}, nil
}

func text(t *testing.T, v *diagnose.Verdict, options report.Options) string {
	t.Helper()
	var b strings.Builder
	if err := report.Text(&b, v, options); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestHostileTextStaysTextAndFits(t *testing.T) {
	hostile := "a\x1b[2J\u202e\r\n\xff<" + strings.Repeat("long", 60) + "> b"
	for _, hang := range []bool{false, true} {
		for _, width := range []int{60, 80, 100} {
			for _, full := range []bool{false, true} {
				v := filled(hostile, 3)
				if !hang {
					v.Hang = nil
				}
				for line := range strings.SplitSeq(text(t, v, report.Options{Width: width, Full: full, Sources: sameLines(hostile)}), "\n") {
					if line != terminal.Clean(line) || utf8.RuneCountInString(line) > width {
						t.Fatalf("at %d columns: %q", width, line)
					}
				}
			}
		}
	}
}

func TestLongListsAreCut(t *testing.T) {
	v := filled("x", 200)
	v.Hang, v.Evidence, v.Origin, v.Launch.Others = nil, nil, nil, nil
	short, long := text(t, v, report.Options{}), text(t, v, report.Options{Full: true})
	if n := strings.Count(short, "\n"); n > 80 || !strings.Contains(short, "and 192 more frames") || !strings.Contains(long, "#199") {
		t.Errorf("%d lines:\n%s", n, short)
	}
}

func TestGuiltyArgumentIsAlwaysShown(t *testing.T) {
	v := &diagnose.Verdict{Origin: &diagnose.Origin{Argument: "p39"}}
	for i := range 40 {
		v.KernelArgs = append(v.KernelArgs, diagnose.Argument{Name: diagnose.Text(fmt.Sprint("p", i)), Value: `"0x0"`, Memory: &diagnose.Region{}})
	}
	if got := text(t, v, report.Options{}); !strings.Contains(got, "p39") || strings.Contains(got, "p38") {
		t.Error(got)
	}
}

func TestColourOnlyOnRequest(t *testing.T) {
	v := filled("x", 1)
	if strings.Contains(text(t, v, report.Options{}), "\x1b") || !strings.Contains(text(t, v, report.Options{Palette: terminal.Palette{Enabled: true}}), "\x1b") {
		t.Error("colour does not follow the palette")
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	manual, err := os.ReadFile(testenv.Root() + "/docs/json.md")
	if err != nil {
		t.Fatal(err)
	}
	var document bytes.Buffer
	if err := report.JSON(&document, filled("", 1)); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(document.String()) {
		if key, _, ok := strings.Cut(strings.TrimSpace(line), `":`); ok && !bytes.Contains(manual, []byte("`"+key[1:]+"`")) {
			t.Errorf("docs/json.md lacks %s", key[1:])
		}
	}
}

// withoutEach calls try with each field of a value, at any depth, zero in turn.
func withoutEach(v reflect.Value, path string, try func(path string)) {
	switch v.Kind() {
	case reflect.Pointer:
		withoutEach(v.Elem(), path, try)
	case reflect.Slice:
		for i := range v.Len() {
			withoutEach(v.Index(i), path, try)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			kept := reflect.ValueOf(value.Interface())
			value.SetZero()
			try(path + "." + field.Name)
			value.Set(kept)
			withoutEach(value, path+"."+field.Name, try)
		}
	default:
	}
}

// A verdict that was read from a file may lack anything.
func TestAnyPartMayBeMissing(t *testing.T) {
	v := filled("text", 2)
	for range 2 {
		withoutEach(reflect.ValueOf(v), "verdict", func(path string) {
			if out := text(t, v, report.Options{Full: true}); !strings.Contains(out, "Confidence") {
				t.Errorf("without %s:\n%s", path, out)
			}
		})
		v.Hang = nil
	}
}
