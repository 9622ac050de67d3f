package isa_test

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// bundled calls visit for each code object in a HIP program or library.
func bundled(t *testing.T, file io.ReaderAt, visit func(wave.Arch, *elf.File)) {
	const magic, alignment, headerRoom = "__CLANG_OFFLOAD_BUNDLE__", 4096, 4096
	host, err := elf.NewFile(file)
	if err != nil {
		t.Fatal(err)
	}
	section := host.Section(".hip_fatbin")
	if section == nil {
		return
	}
	header := make([]byte, headerRoom)
	for at := int64(0); at < int64(section.Size); at += alignment {
		if n, _ := section.ReadAt(header, at); !bytes.HasPrefix(header[:n], []byte(magic)) {
			continue
		}
		rest := header[len(magic):]
		next := func() int64 { n := binary.LittleEndian.Uint64(rest); rest = rest[8:]; return int64(n) }
		for range next() {
			offset, size, length := next(), next(), next()
			_, gpu, isGPU := strings.Cut(string(rest[:length]), "amdhsa--")
			if rest = rest[length:]; !isGPU {
				continue
			}
			object, err := elf.NewFile(io.NewSectionReader(section, at+offset, size))
			if err != nil {
				t.Fatal(err)
			}
			gpu, _, _ = strings.Cut(gpu, ":")
			visit(wave.Arch(gpu), object)
		}
	}
}

// functions returns the code of each function, without the padding between them.
func functions(t *testing.T, object *elf.File) [][]byte {
	section := object.Section(".text")
	if section == nil {
		return nil
	}
	text, err := section.Data()
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := object.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(symbols, func(a, b elf.Symbol) int { return cmp.Compare(a.Value, b.Value) })
	var list [][]byte
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Size > 0 {
			list = append(list, text[s.Value-section.Addr:][:s.Size])
		}
	}
	return list
}

// distinct collects each encoding once. A wrong length still shows, since LLVM then parts them elsewhere.
type distinct struct {
	seen  map[[isa.MaxSize]byte]bool
	code  []byte
	total int
}

func (d *distinct) add(t *testing.T, target isa.Target, code []byte) {
	for ; len(code) > 0; d.total++ {
		var key [isa.MaxSize]byte
		size := 0
		for n := 4; n <= min(12, len(code)) && size == 0; n += 4 {
			if key[isa.MaxSize-1] = byte(copy(key[:], code[:n])); d.seen[key] {
				size = n
			}
		}
		if size == 0 {
			in, err := target.Decode(code)
			if err != nil {
				t.Fatal(err)
			}
			size, key = in.Size, [isa.MaxSize]byte{}
			key[isa.MaxSize-1] = byte(copy(key[:], code[:size]))
			d.seen[key], d.code = true, append(d.code, code[:size]...)
		}
		code = code[size:]
	}
}

// TestDebianLibraries decodes all the code of librocrand1 and librocsparse0, in
// the folder that GPUDBG_ROCM_LIBS names or where Debian installs them.
func TestDebianLibraries(t *testing.T) {
	testenv.Long(t)
	for _, name := range []string{"librocrand.so.1", "librocsparse.so.0"} {
		t.Run(name, func(t *testing.T) {
			dir := os.Getenv("GPUDBG_ROCM_LIBS")
			if dir == "" {
				dir = "/usr/lib/x86_64-linux-gnu"
			}
			file, err := os.Open(filepath.Join(dir, name))
			if err != nil {
				t.Skipf("needs Debian's librocrand1 and librocsparse0: %v", err)
			}
			defer file.Close()
			sets := map[wave.Arch]*distinct{}
			bundled(t, file, func(arch wave.Arch, object *elf.File) {
				target, err := isa.Lookup(arch, 0)
				if err != nil {
					return // gfx803
				}
				if sets[arch] == nil {
					sets[arch] = &distinct{seen: map[[isa.MaxSize]byte]bool{}}
				}
				for _, code := range functions(t, object) {
					sets[arch].add(t, target, code)
				}
			})
			if len(sets) == 0 {
				t.Fatal("no code objects")
			}
			for _, arch := range slices.Sorted(maps.Keys(sets)) {
				var count tally
				compareWithLLVM(t, arch, 0, sets[arch].code, &count)
				t.Logf("%s: %d instructions in all; distinct: %v", arch, sets[arch].total, count)
			}
		})
	}
}

func TestCorpusPrograms(t *testing.T) {
	code := map[wave.Arch][]byte{}
	for _, dir := range testenv.Cases(t, "rocm") {
		sources, _ := filepath.Glob(filepath.Join(dir, "*.hip"))
		for _, source := range sources {
			program := strings.TrimSuffix(source, ".hip") + ".zst"
			if _, err := os.Stat(program); err != nil {
				continue
			}
			bundled(t, bytes.NewReader(testenv.ReadFile(t, program)), func(arch wave.Arch, object *elf.File) {
				code[arch] = append(code[arch], slices.Concat(functions(t, object)...)...)
			})
		}
	}
	if len(code) < 3 {
		t.Fatalf("code for %d GPUs, want three", len(code))
	}
	for arch, text := range code {
		var count tally
		compareWithLLVM(t, arch, 0, text, &count)
		t.Logf("%s: %v", arch, count)
	}
}

// clang compiles one of the interpreter's test programs and returns the output's path.
func clang(t *testing.T, arch wave.Arch, source string, flags ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "out")
	flags = append(flags, "--target=amdgcn-amd-amdhsa", "-mcpu="+string(arch), "-nogpulib", "-o", out, filepath.Join("..", "interp", "testdata", source))
	if text, err := exec.CommandContext(t.Context(), testenv.Tool(t, "clang"), flags...).CombinedOutput(); err != nil {
		t.Fatalf("clang: %v\n%s", err, text)
	}
	return out
}

func compiled(t *testing.T, arch wave.Arch, source string, flags ...string) [][]byte {
	t.Helper()
	object, err := elf.Open(clang(t, arch, source, append(flags, "-c")...))
	if err != nil {
		t.Fatal(err)
	}
	defer object.Close()
	return functions(t, object)
}

var everyVariant = []wave.Arch{"gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201"}

func TestCompilerOutput(t *testing.T) {
	testenv.Long(t)
	for _, arch := range everyVariant[4:] {
		var count tally
		for _, source := range []string{"compute.c", "cooperate.c"} {
			for _, level := range []string{"-O0", "-O2"} {
				compareWithLLVM(t, arch, 0, slices.Concat(compiled(t, arch, source, level)...), &count)
			}
			compareWithLLVM(t, arch, 64, slices.Concat(compiled(t, arch, source, "-O2", "-mwavefrontsize64")...), &count)
		}
		t.Logf("%s: %v", arch, count)
	}
}
