package flight

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	ogorek "github.com/kisielk/og-rek"
	"pgregory.net/rapid"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testflight"
)

var written = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func read(data []byte) (*Dump, error) { return new(Reader).Read(bytes.NewReader(data), 0, written) }

// asJSON decodes a pickle with an independent reader.
func asJSON(t testing.TB, pickle []byte) []byte {
	decoded, err := ogorek.NewDecoder(bytes.NewReader(pickle)).Decode()
	if err != nil {
		t.Fatal(err)
	}
	var plain func(v any) any
	plain = func(v any) any {
		switch v := v.(type) {
		case map[any]any:
			fields := map[string]any{}
			for key, item := range v {
				fields[fmt.Sprint(key)] = plain(item)
			}
			return fields
		case ogorek.Tuple:
			return plain([]any(v))
		case []any:
			items := []any{}
			for _, item := range v {
				items = append(items, plain(item))
			}
			return items
		case *big.Int:
			return v.Int64()
		case ogorek.None:
			return nil
		}
		return v
	}
	text, err := json.MarshalIndent(plain(decoded), "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func sameAsLibrary(t *testing.T, path string) {
	pickle := testenv.ReadFile(t, path)
	want, err := read(asJSON(t, pickle))
	if got, err2 := read(pickle); err != nil || err2 != nil || !Recognise(pickle[:min(len(pickle), 4096)]) || !reflect.DeepEqual(got, want) {
		t.Errorf("%s: %+v, %v; want %+v, %v", path, got, err2, want, err)
	}
}

func TestRealPicklesReadAsByALibrary(t *testing.T) {
	sameAsLibrary(t, "testdata/gloo_1")
	for _, dir := range testenv.Cases(t, "flight") {
		paths, _ := filepath.Glob(dir + "/_dump_*")
		for _, path := range paths {
			sameAsLibrary(t, path)
		}
	}
}

// PyTorch 2.13 wrote all three at one moment: its pickle, its JSON, and the pickle as Python saves it again.
func TestOneMomentInEveryFormat(t *testing.T) {
	want, err := read(testenv.ReadFile(t, "testdata/gloo_1"))
	if err != nil || len(want.Groups) != 2 || want.Groups[0].Calls[len(want.Groups[0].Calls)-1].Place != "job.py:14" {
		t.Fatalf("%+v, %v", want, err)
	}
	if got, err := read(testenv.ReadFile(t, "testdata/gloo_1.protocol5")); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("protocol 5: %+v, %v", got, err)
	}
	for _, g := range want.Groups {
		for i := range g.Calls {
			g.Calls[i].Place = ""
		}
	}
	text := testenv.ReadFile(t, "testdata/gloo_1.json")
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + string(text) + "\r\n")) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, saved := range [][]byte{text, append([]byte("\uFEFF\n"), text...), wide} {
		if got, err := read(saved); err != nil || !Recognise(saved) || !reflect.DeepEqual(got, want) {
			t.Errorf("%.20q: %+v, %v", saved, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	const head = "\x80\x02}X\x09\x00\x00\x00pg_config"
	whole := string(testflight.Stalled(0, 2, 1, 3))
	for want, data := range map[string]string{
		"never run":         head + "cos\nsystem\nX\x04\x00\x00\x00true\x85Rs.",
		"cut off":           whole[:len(whole)/2],
		"nests deeper":      head + strings.Repeat("(", 1000),
		"damaged":           head + "h\x07",
		"neither entries":   "\x80\x02}.",
		"more follows":      `{"pg_config":{}} {"pg_config":{}}`,
		"deeper than":       `{"pg_config":` + strings.Repeat("[", 1<<20),
		"no profiling_name": `{"entries":[{}]}`,
	} {
		if _, err := read([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	for _, other := range []string{`{"log":"\"pg_config\": {}"}`, "pg_config: none", "\x80\x02}X\x05\x00\x00\x00model"} {
		if Recognise([]byte(other)) {
			t.Errorf("%q is taken for a dump", other)
		}
	}
}

func TestMembersKeepTheirOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranks := rapid.SliceOfN(rapid.IntRange(0, 12), 1, 20).Draw(t, "ranks")
		if got := membersOf(strings.ReplaceAll(fmt.Sprint(ranks), " ", ", ")).ranks(); !slices.Equal(got, ranks) {
			t.Fatal(got)
		}
	})
}

func FuzzFlight(f *testing.F) {
	paths, _ := filepath.Glob("testdata/gloo_*")
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		f.Add(data, data)
	}
	f.Add(testflight.Stalled(0, 3, 1, 3), testflight.Stalled(1, 3, 1, 3))
	f.Fuzz(func(_ *testing.T, first, second []byte) {
		var dumps []*Dump
		for rank, data := range [][]byte{first, second, first} {
			if dump, err := read(data); err == nil {
				dump.Rank, dumps = rank, append(dumps, dump)
			}
		}
		Explain(dumps)
	})
}

func BenchmarkRead(b *testing.B) {
	data := testflight.Stalled(0, 1024, 77, 2000)
	var reader Reader
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := reader.Read(bytes.NewReader(data), 0, written); err != nil {
			b.Fatal(err)
		}
	}
}

// The library is the oracle for what a document holds.
func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"a\\u002fb\"": [1, -2e3, true, false, null, "\\"], "c": {}} `))
	f.Fuzz(func(t *testing.T, data []byte) {
		var tree tree
		root, err := tree.decodeJSON(bytes.Clone(data))
		if err != nil || !utf8.Valid(data) {
			return
		}
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		var compare func(v value)
		compare = func(v value) {
			switch token, _ := decoder.Token(); token := token.(type) {
			case json.Delim:
				for item := range tree.each(v, maxValues) {
					compare(item)
				}
				if end, _ := decoder.Token(); end != token+2 {
					t.Fatalf("a list ends before %v", end)
				}
			case string:
				if got := string(tree.bytes(v)); got != token {
					t.Fatalf("got %q, want %q", got, token)
				}
			case json.Number:
				if n, err := token.Int64(); err == nil && v.n != n {
					t.Fatalf("got %d, want %d", v.n, n)
				}
			}
		}
		compare(root)
	})
}
