package isa_test

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/dev/libraries"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/sim/codeobject"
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
	if errors.Is(err, elf.ErrNoSymbols) {
		symbols, err = object.DynamicSymbols()
	}
	if err != nil {
		t.Fatal(err)
	}
	symbols = slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Section == elf.SHN_UNDEF })
	slices.SortFunc(symbols, func(a, b elf.Symbol) int { return cmp.Compare(a.Value, b.Value) })
	var list [][]byte
	for i, s := range symbols {
		code := text[s.Value-section.Addr:]
		switch {
		case s.Size > 0:
			code = code[:s.Size]
		case i+1 < len(symbols): // Assembly often gives no size.
			code = code[:symbols[i+1].Value-s.Value]
		}
		list = append(list, code)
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
			if err != nil && len(bytes.Trim(code, "\x00")) > 0 {
				t.Errorf("%v in % x", err, code[:min(len(code), 12)])
			}
			if err != nil {
				return
			}
			size, key = in.Size, [isa.MaxSize]byte{}
			key[isa.MaxSize-1] = byte(copy(key[:], code[:size]))
			d.seen[key], d.code = true, append(d.code, code[:size]...)
		}
		code = code[size:]
	}
}

func TestLibrariesDecodeAsInLLVM(t *testing.T) {
	for _, name := range libraries.Names {
		t.Run(name, func(t *testing.T) {
			type kind struct {
				arch  wave.Arch
				lanes int
			}
			sets := map[kind]*distinct{}
			libraries.Each(t, name, func(arch wave.Arch, file []byte) {
				object, err := codeobject.Parse(file)
				if err != nil {
					t.Fatal(err)
				}
				// The functions that kernels call have their width.
				k := kind{arch, testenv.Lanes(arch)}
				if len(object.Kernels) > 0 {
					k.lanes = int(object.Kernels[0].Lanes)
				}
				if sets[k] == nil {
					sets[k] = &distinct{seen: map[[isa.MaxSize]byte]bool{}}
				}
				target, _ := isa.Lookup(arch, k.lanes)
				parsed, _ := elf.NewFile(bytes.NewReader(file))
				for _, code := range functions(t, parsed) {
					sets[k].add(t, target, code)
				}
			})
			for k, set := range sets {
				var count tally
				compareWithLLVM(t, k.arch, k.lanes, set.code, &count)
				t.Logf("%s wave%d: %d instructions in all; distinct: %v", k.arch, k.lanes, set.total, count)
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

// Encodings from the libraries that none of our own kernels has.
func TestRareOperandsReadAsInLLVM(t *testing.T) {
	for arch, encodings := range map[wave.Arch]string{
		"gfx942":  "ff00004c80ffffff f9ae0c7e0d060500 f9a80c7e0c060000 1420a5d2060f0200",
		"gfx1100": "00405dd680fe1500007c0000 ff00727c80ffffff 0d1064d7ff1c02000080ffff 11085cd610830503 a35036d50a290300 0e1b1a7055b1ffff",
	} {
		code, err := hex.DecodeString(strings.ReplaceAll(encodings, " ", ""))
		if err != nil {
			t.Fatal(err)
		}
		compareWithLLVM(t, arch, testenv.Lanes(arch), code, &tally{})
	}
}
