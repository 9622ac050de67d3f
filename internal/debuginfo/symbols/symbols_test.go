package symbols_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testwave"
	"gpudbg/wave"
)

func compiled(t *testing.T, flags ...string) *symbols.Table {
	return symbols.New(testwave.Load(t, testwave.Compile(t, "testdata/kernels.hip", "gfx942", flags...)), symbols.Options{})
}

func layout(args []symbols.Arg) string {
	var parts []string
	for _, a := range args {
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("%d+%d %s %s %s", a.Offset, a.Size, a.Type.Name, a.Name, layout(a.Members))))
	}
	if parts == nil {
		return ""
	}
	return "{" + strings.Join(parts, "; ") + "}"
}

func TestKernelArguments(t *testing.T) {
	for flag, want := range map[string]string{
		"-g":  "{0+8 float * out; 8+16 View view {8+8 const float * view.data; 16+4 int view.shape[0]; 20+4 int view.shape[1]}; 24+1 Nothing; 25+1 char rest; 32+8 double rest}",
		"-g0": "{0+8 float *; 8+16 View; 24+1 Nothing; 25+1 char; 32+8 double}",
	} {
		table := compiled(t, "-O2", flag)
		k := table.FunctionsNamed("copy")[0].Kernel()
		if got := layout(k.Args); got != want || k.Name != "ops::copy<float, char, double>" {
			t.Errorf("%s: %s\n got %s\nwant %s", flag, k.Name, got, want)
		}
		if byDescriptor := table.KernelOf(&wave.Dispatch{KernelDescriptor: k.Descriptor}); byDescriptor != k {
			t.Errorf("%s: the descriptor leads to %v", flag, byDescriptor)
		}
		table.Places(k.Start)
		if advised := strings.Contains(fmt.Sprint(table.Warnings()), "-gline-tables-only"); advised != (flag == "-g0") {
			t.Errorf("%s: warnings %q", flag, table.Warnings())
		}
	}
}

func TestBreakpointAddresses(t *testing.T) {
	table := compiled(t, "-O0", "-g")
	kernel := table.FunctionsNamed("ops::copy<float,char,double>")[0]
	addresses, line := table.LineAddresses("testdata/kernels.hip", 8)
	var callers []int
	for _, pc := range addresses {
		callers = append(callers, table.Places(pc)[1].Line)
	}
	if line != 8 || !slices.Equal(callers, []int{13, 14}) || !slices.Equal(table.FunctionAddresses("put"), addresses) {
		t.Errorf("line %d at %v, inlined at %v; by name %v", line, addresses, callers, table.FunctionAddresses("put"))
	}
	if addresses, line = table.LineAddresses("kernels.hip", 11); line != 12 || len(addresses) != 1 || addresses[0] != kernel.Body() || kernel.Body() == kernel.Start {
		t.Errorf("the comment gives line %d at %v; the kernel's body is at %v", line, addresses, kernel.Body())
	}
	if addresses, _ = table.LineAddresses("els.hip", 8); addresses != nil || table.FunctionsNamed("opy") != nil {
		t.Error("a part of a word matched")
	}
}

func TestADumpCannotAskForAnyFile(t *testing.T) {
	home := t.TempDir()
	secret, link := filepath.Join(home, "project", "settings.py"), filepath.Join(home, "link.py")
	if err := errors.Join(os.Mkdir(filepath.Dir(secret), 0o700), os.Symlink(secret, link)); err != nil {
		t.Fatal(err)
	}
	write(t, secret, []byte("TOKEN = 1\n"))
	watcher := symbols.New(&wave.Snapshot{}, symbols.Options{Live: true})
	if _, err := watcher.Source(secret); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		file    string
		options symbols.Options
		shown   bool
	}{
		"by its path":        {secret, symbols.Options{}, false},
		"below the dump":     {"/project/settings.py", symbols.Options{Beside: []string{home}}, false},
		"through a link":     {"/link.py", symbols.Options{Beside: []string{home}}, false},
		"a guessed checksum": {secret, symbols.Options{Checksums: map[string]string{secret: strings.Repeat("ab", 16)}}, false},
		"our own dump":       {secret, symbols.Options{Checksums: watcher.Checksums()}, true},
		"beside the dump":    {"/gone/settings.py", symbols.Options{Beside: []string{filepath.Dir(secret)}}, true},
		"in a named folder":  {secret, symbols.Options{SearchPath: []string{home}}, true},
	} {
		table := symbols.New(&wave.Snapshot{}, c.options)
		_, err := table.Source(c.file)
		if (err == nil) != c.shown || strings.Contains(fmt.Sprint(table.Warnings()), "--search-path") == c.shown || !c.shown && !maps.Equal(table.Checksums(), c.options.Checksums) {
			t.Errorf("%s: %v, warnings %q, checksums %v", name, err, table.Warnings(), table.Checksums())
		}
	}
}

func TestSource(t *testing.T) {
	text := string(testenv.ReadFile(t, "testdata/kernels.hip"))
	utf16Text := func(low, high int) string {
		var b []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			b = append(b, byte(unit>>low), byte(unit>>high))
		}
		return string(b)
	}
	object := testwave.Compile(t, "testdata/kernels.hip", "gfx942", "-O2", "-g", "-fdebug-compilation-dir=/gone")
	read := func(object []byte, saved string) (*symbols.Table, *symbols.Source, error) {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "kernels.hip"), []byte(saved))
		write(t, filepath.Join(dir, "id_rsa"), []byte("secret"))
		table := symbols.New(testwave.Load(t, object), symbols.Options{SearchPath: []string{dir}})
		source, err := table.Source(table.Places(table.FunctionsNamed("copy")[0].Start)[0].File)
		return table, source, err
	}
	isClean := func(s *symbols.Source, err error) bool {
		return err == nil && !s.Changed && strings.Join(s.Lines, "\n")+"\n" == text
	}
	for name, saved := range map[string]string{
		"plain": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "BOM": "\ufeff" + text, "UTF-16LE": utf16Text(0, 8), "UTF-16BE": utf16Text(8, 0),
	} {
		if _, source, err := read(object, saved); !isClean(source, err) {
			t.Errorf("%s: %+v, %v", name, source, err)
		}
	}
	table, source, err := read(object, "\n"+text)
	if err != nil || !source.Changed || !strings.Contains(fmt.Sprint(table.Warnings()), "edited since") {
		t.Errorf("edited: %v, warnings %q", err, table.Warnings())
	}
	if _, err := table.Source("/gone/id_rsa"); err == nil {
		t.Error("a file that is no source was read")
	}
	if _, _, err := read(object, "\x7fELF\x00\x00"); err == nil {
		t.Error("a binary file was read")
	}
	if _, source, err := read(testwave.Compile(t, "testdata/kernels.hip", "gfx942", "-g", "-gembed-source"), "another"); !isClean(source, err) {
		t.Errorf("embedded: %+v, %v", source, err)
	}
}

func TestNames(t *testing.T) {
	for symbol, want := range map[string]string{
		"_Z7scatterIfLi3EEvPT_PKS0_PKii.kd": "scatter<float, 3>",
		"$_Z6kernelPf$_Z6divideff":          "divide",
		"_Z1fI1AI1BIiEEEvv":                 "f<A<B<int>>>",
		"_Z6divideff.specialized.1":         "divide",
		"triton_poi_fused_0":                "triton_poi_fused_0",
		"_Znonsense":                        "_Znonsense",
	} {
		if got := symbols.Demangle(symbol); got != want {
			t.Errorf("Demangle(%s) = %s, want %s", symbol, got, want)
		}
	}
	const long = "at::native::(anonymous namespace)::elementwise_kernel<4, at::native::BinaryFunctor<float, at::native::MulFunctor<std::array<char*, 3ul>>>, std::array<char*, 3ul>>"
	for width, want := range map[int]string{
		200: long,
		110: "at::native::elementwise_kernel<4, BinaryFunctor<float, MulFunctor<array<char*, 3ul>>>, array<char*, 3ul>>",
		80:  "elementwise_kernel<4, BinaryFunctor<float, MulFunctor<…>>, array<char*, 3ul>>",
		50:  "elementwise_kernel<…MulFunctor<array<…>>…>",
		22:  "elementwise_kernel<…>",
		8:   "element…",
	} {
		if got := symbols.Shorten(long, width); got != want {
			t.Errorf("Shorten to %d = %s, want %s", width, got, want)
		}
	}
	for width := range len(long) {
		if got := symbols.Shorten(long, width); utf8.RuneCountInString(got) > width {
			t.Errorf("Shorten to %d = %s", width, got)
		}
	}
}
