package symbols_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testwave"
	"gpudbg/wave"
)

func fixture(t testing.TB, name string) []byte {
	return testenv.ReadFile(t, testenv.Fixture("kernels", "gfx942", name))
}

func write(t testing.TB, path string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

const offsetInProgram = 4096

// onDisk returns a process that loaded an object from inside a program, and the kernel's entry.
func onDisk(t testing.TB, object []byte, path string) (*wave.Snapshot, wave.Address) {
	snapshot := testwave.Load(t, object)
	functions := symbols.New(snapshot, symbols.Options{}).Objects()[0].Functions()
	entry := functions[slices.IndexFunc(functions, func(f *symbols.Function) bool { return f.IsKernel })].Start
	snapshot.CodeObjects[0] = &wave.CodeObject{LoadAddress: testwave.LoadAddress, Path: path, Offset: offsetInProgram, Size: int64(len(object))}
	return snapshot, entry
}

func program(object []byte) []byte { return append(make([]byte, offsetInProgram), object...) }

func TestFindingTheFile(t *testing.T) {
	object := fixture(t, "digits.O2.co")
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(program(object)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	_, entry := onDisk(t, object, "")
	const textShift = 0x1000 // between an address and its offset in the file
	rebuilt := program(object)
	rebuilt[offsetInProgram+entry-testwave.LoadAddress-textShift] ^= 1

	for name, c := range map[string]struct {
		files   map[string][]byte
		found   string
		warning string
	}{
		"as written":            {files: map[string][]byte{"opt/app": program(object)}, found: "opt/app"},
		"search path":           {files: map[string][]byte{"search/app": program(object)}, found: "search/app"},
		"sysroot":               {files: map[string][]byte{"root/$/opt/app": program(object)}, found: "root/$/opt/app"},
		"compressed":            {files: map[string][]byte{"search/app.gz": packed.Bytes()}, found: "search/app.gz"},
		"the object alone":      {files: map[string][]byte{"search/app": object}, found: "search/app"},
		"past a rebuilt one":    {files: map[string][]byte{"search/app": rebuilt, "opt/app": program(object)}, found: "opt/app"},
		"one bit differs":       {files: map[string][]byte{"opt/app": rebuilt}, warning: "its GPU code differs"},
		"the object has moved":  {files: map[string][]byte{"opt/app": program(program(object))}, warning: "no whole GPU code object at offset 4096"},
		"cut off":               {files: map[string][]byte{"opt/app": program(object[:1000])}, warning: "no whole GPU code object"},
		"a folder of that name": {files: map[string][]byte{"opt/app/x": nil}, warning: "not a regular file"},
		"missing":               {warning: "--search-path"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			at := func(name string) string { return filepath.Join(dir, strings.ReplaceAll(name, "$", dir)) }
			for name, data := range c.files {
				write(t, at(name), data)
			}
			snapshot, _ := onDisk(t, object, at("opt/app"))
			table := symbols.New(snapshot, symbols.Options{SearchPath: []string{at("search")}, Sysroot: at("root")})
			// The loaded copy gives the kernel and its arguments even without the file.
			if k := table.KernelAt(entry); k == nil || k.Name != "reverse_digits" || len(k.Args) != 3 || k.Args[1].Type.Name != "const int *" {
				t.Fatalf("kernel: %+v", k)
			}
			origin, path := table.Objects()[0].Origin()
			line, warnings := table.Places(entry)[0].Line, strings.Join(table.Warnings(), "\n")
			if c.found != "" && (path != at(c.found) || line == 0 || warnings != "") {
				t.Errorf("found %q, line %d, warnings %q", path, line, warnings)
			}
			if c.found == "" && (origin != symbols.FromLoaded || line != 0 || !strings.Contains(warnings, c.warning)) {
				t.Errorf("origin %s, line %d, warnings %q", origin, line, warnings)
			}
		})
	}
}

func TestBreakpointsAndMissingCode(t *testing.T) {
	object, path := fixture(t, "digits.O2.co"), filepath.Join(t.TempDir(), "app")
	write(t, path, program(object))
	snapshot, entry := onDisk(t, object, path)
	code := snapshot.Memory.(testwave.Memory)[entry-testwave.LoadAddress:][:16]
	original := slices.Clone(code)
	check := func(warning string) {
		t.Helper()
		table := symbols.New(snapshot, symbols.Options{})
		got, err := table.Code(wave.RangeOf(entry, 16))
		if warnings := strings.Join(table.Warnings(), ""); err != nil || !bytes.Equal(got, original) || !strings.Contains(warnings, warning) || warning == "" && warnings != "" {
			t.Errorf("code %x, %v, warnings %q; want %x", got, err, warnings, original)
		}
	}
	copy(code, []byte{1, 0, 0x92, 0xbf})
	check("")
	snapshot.Memory = testwave.Memory(nil)
	check("cannot be checked")
}

func TestLargeAndRelocatedCode(t *testing.T) {
	object, path := testwave.Compile(t, "testdata/large.s", "gfx942", "-Wl,-z,notext"), filepath.Join(t.TempDir(), "app")
	write(t, path, program(object))
	snapshot, entry := onDisk(t, object, path)
	code := snapshot.Memory.(testwave.Memory)[entry-testwave.LoadAddress:]
	origin := func() symbols.Origin {
		table := symbols.New(snapshot, symbols.Options{})
		if table.KernelAt(entry) == nil {
			t.Fatal("no kernel")
		}
		origin, _ := table.Objects()[0].Origin()
		return origin
	}
	copy(code[8:], "address!")
	if got := origin(); got != symbols.FromFile {
		t.Errorf("relocated: the origin is %s", got)
	}
	// No sample of the object covers this word, so the function's own comparison must find it.
	code[4] ^= 1
	if got := origin(); got != symbols.FromLoaded {
		t.Errorf("changed: the origin is %s", got)
	}
}

func TestOnlyWhatIsAskedAboutIsLoaded(t *testing.T) {
	object, path := fixture(t, "digits.O2.co"), filepath.Join(t.TempDir(), "app")
	write(t, path, program(object))
	snapshot, entry := onDisk(t, object, path)
	for i := range wave.Address(5000) {
		snapshot.CodeObjects = append(snapshot.CodeObjects, &wave.CodeObject{Path: path + ".absent", LoadAddress: testwave.LoadAddress + (2*i-4999)<<24})
	}
	table := symbols.New(snapshot, symbols.Options{})
	if table.Places(entry) == nil || table.FunctionAt(entry+1<<20) != nil || len(table.Used()) != 1 || table.Warnings() != nil {
		t.Errorf("%d objects used, warnings %q", len(table.Used()), table.Warnings())
	}
}

func TestCache(t *testing.T) {
	digits, saxpy := fixture(t, "digits.O2.co"), fixture(t, "saxpy.O2.co")
	cache := symbols.NewCache(1)
	load := func(object []byte) *byte {
		path := filepath.Join(t.TempDir(), "app")
		write(t, path, program(object))
		snapshot, entry := onDisk(t, object, path)
		table := symbols.New(snapshot, symbols.Options{Cache: cache})
		data, err := table.Objects()[0].ELF()
		if err != nil || table.Places(entry)[0].Line == 0 || table.KernelAt(entry).Args[0].Name == "" {
			t.Errorf("no lines or names (%v)", err)
			return nil
		}
		return &data[0]
	}
	first := load(digits)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if load(digits) != first {
				t.Error("a copy of the same object was parsed again")
			}
		})
	}
	group.Wait()
	if load(saxpy); load(digits) == first {
		t.Error("an object was kept beyond the limit")
	}
}

func FuzzObject(f *testing.F) {
	object := fixture(f, "digits.O2.co")
	f.Add(object)
	f.Add(fixture(f, "saxpy.O0.co"))
	f.Fuzz(func(_ *testing.T, data []byte) {
		image := &wave.CodeObject{LoadAddress: testwave.LoadAddress, Image: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))}
		for _, o := range []*wave.CodeObject{image, {LoadAddress: testwave.LoadAddress}} {
			table := symbols.New(&wave.Snapshot{Memory: testwave.Memory(data), CodeObjects: []*wave.CodeObject{o}}, symbols.Options{})
			functions := table.Objects()[0].Functions()
			for _, function := range functions[:min(len(functions), 8)] {
				pc := function.Start + wave.Address(function.Size()/2)
				function.Kernel()
				table.Places(pc)
				table.Variables(pc, 0, pc)
				symbols.Shorten(function.Name, 10)
			}
			table.LineAddresses("digits.hip", 10)
			table.FunctionAddresses("split")
		}
	})
}
