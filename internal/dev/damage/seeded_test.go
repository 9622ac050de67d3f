package damage

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/store/sparse"
)

// miniSuffix after a corpus case names our own mini dump of it, which carries its code objects.
const miniSuffix = "+mini"

func TestSeededDamage(t *testing.T) {
	damageAll(t, 200, []string{
		"rocm/oob_store-gfx942", "rocm/assert-gfx1201" + miniSuffix, "rocm/trap_callee_O0-gfx942" + miniSuffix, "rocm/hang_barrier-gfx942" + miniSuffix,
		"matrix/gfx1100-wave32", "shapes/pipe", "cuda/illegal_inline_debug", "cuda/hang_barrier" + miniSuffix,
	})
}

func TestTenThousandWays(t *testing.T) {
	testenv.Long(t)
	var subjects []string
	for _, part := range []string{"rocm", "matrix", "shapes", "cuda"} {
		for _, dir := range testenv.Cases(t, part) {
			name := part + "/" + filepath.Base(dir)
			// Listing a whole GPU's registers takes too long to repeat.
			if name == "cuda/full_grid" {
				continue
			}
			if subjects = append(subjects, name); part == "rocm" || part == "cuda" {
				subjects = append(subjects, name+miniSuffix)
			}
		}
	}
	damageAll(t, 10_000, subjects)
}

// damageAll shares the ways among the subjects. Each way is fixed by its test's name, so -run repeats it.
func damageAll(t *testing.T, ways int, subjects []string) {
	var tried, refused, changed atomic.Int64
	t.Cleanup(func() {
		t.Logf("%d ways: %d were refused, and %d changed the verdict or its warnings", tried.Load(), refused.Load(), changed.Load())
		if tried.Load() >= int64(ways) && 10*changed.Load() < tried.Load() {
			t.Error("the damage misses the bytes that are read")
		}
	})
	for _, name := range subjects {
		t.Run(strings.ReplaceAll(name, "/", "."), func(t *testing.T) {
			t.Parallel()
			s := newSubject(t, name)
			intact := useDump(t, s.arguments(s.paths)...)
			if intact.failed {
				t.Fatal(intact.stderr)
			}
			for way := range (ways + len(subjects) - 1) / len(subjects) {
				t.Run(fmt.Sprint(way), func(t *testing.T) {
					random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(name))), uint64(way)))
					tried.Add(1)
					if got := useDump(t, s.arguments(s.damage(t, random))...); got.failed {
						refused.Add(1)
					} else if got != intact {
						changed.Add(1)
					}
				})
			}
		})
	}
}

// subject is a dump to damage.
type subject struct {
	caseDir string
	paths   []string
	targets targets
}

func newSubject(t *testing.T, name string) *subject {
	name, mini := strings.CutSuffix(name, miniSuffix)
	files := testcore.Of(t, name)
	s := &subject{caseDir: files.Case, paths: files.Paths}
	if mini {
		path := filepath.Join(t.TempDir(), "mini")
		shrunk := gpucore(t, append([]string{"shrink", "-o", "-"}, s.arguments(s.paths)...)...)
		testcore.Check(t, os.WriteFile(path, []byte(shrunk.stdout), 0o600))
		s.paths = []string{path}
	}
	s.targets = targetsOf(t, s.paths, s.caseDir)
	return s
}

func (s *subject) arguments(paths []string) []string {
	return append([]string{"--search-path", s.caseDir}, paths...)
}

// damage returns the files of a damaged dump. It is mended when the test ends.
func (s *subject) damage(t *testing.T, random *rand.Rand) []string {
	kind, at := s.targets.pick(random)
	switch roll := random.IntN(20); {
	case roll == 0:
		paths, i := testenv.DumpFiles(s.caseDir), random.IntN(len(s.paths))
		info, err := os.Stat(paths[i])
		testcore.Check(t, err)
		paths[i] = cutCopy(t, paths[i], info.Size())
		corrupt(t, random, "compressed data", span{paths[i], 0, info.Size()})
		return paths
	case roll <= 2:
		paths, length := slices.Clone(s.paths), at.offset+random.Int64N(at.size)
		t.Logf("%s is cut at %d, in its %s", filepath.Base(at.path), length, kind)
		paths[slices.Index(paths, at.path)] = cutCopy(t, at.path, length)
		return paths
	}
	for range 1 + random.IntN(6) {
		if corrupt(t, random, kind, at); random.IntN(2) == 0 {
			kind, at = s.targets.pick(random)
		}
	}
	return s.paths
}

func cutCopy(t *testing.T, path string, length int64) string {
	from, err := os.Open(path)
	testcore.Check(t, err)
	defer from.Close()
	to, err := os.Create(filepath.Join(t.TempDir(), filepath.Base(path)))
	testcore.Check(t, err)
	defer to.Close()
	out := sparse.NewWriter(to)
	_, err = io.Copy(out, io.LimitReader(from, length))
	testcore.Check(t, err)
	testcore.Check(t, out.Finish())
	return to.Name()
}

var (
	edgeValues = []uint64{0, 1, 0x7f, 0xff, 0xffff, 1 << 20, 1 << 28, 1<<31 - 1, 1 << 31, 1<<32 - 1, 1 << 40, 1<<63 - 1, 1 << 63, 1<<64 - 8, 1<<64 - 1}
	escapes    = []string{"\x1b[2J", "\x1b]0;\a", "\r", "\u009b", "\u202e", "\x9b", "\b"}
	words      = regexp.MustCompile(`[[:print:]]{5,}`)
)

// corrupt changes a few bytes of a span until the test ends.
func corrupt(t *testing.T, random *rand.Rand, kind string, at span) {
	f, err := os.OpenFile(at.path, os.O_RDWR, 0)
	testcore.Check(t, err)
	const window = 4096
	start := at.offset
	if random.IntN(3) > 0 { // otherwise near the start, where counts and sizes are
		start += random.Int64N(at.size) &^ (window - 1)
	}
	before := make([]byte, min(window, at.offset+at.size-start))
	n, _ := f.ReadAt(before, start) // the corpus has files that are cut off already
	before = before[:n]
	t.Cleanup(func() {
		_, err := f.WriteAt(before, start)
		testcore.Check(t, err)
		testcore.Check(t, f.Close())
	})
	if n == 0 {
		return
	}
	place, patch := mutation(random, before)
	patch = patch[:min(len(patch), n-place)]
	t.Logf("%s has %.16x at %d, in its %s", filepath.Base(at.path), patch, start+int64(place), kind)
	_, err = f.WriteAt(patch, start+int64(place))
	testcore.Check(t, err)
}

func mutation(random *rand.Rand, data []byte) (place int, patch []byte) {
	place, width := random.IntN(len(data)), 1<<random.IntN(4)
	switch random.IntN(8) {
	case 0, 1:
		return place, []byte{data[place] ^ 1<<random.IntN(8)}
	case 2:
		return place, slices.Repeat([]byte{oneOf(random, []byte{0, 0x80, 0xff})}, 1+random.IntN(256))
	case 3: // a neighbour's value is plausible, and makes loops and overlaps
		from := random.IntN(len(data)) &^ 7
		return place &^ 7, data[from:min(from+8, len(data))]
	case 4, 5:
		if found := words.FindAllIndex(data, -1); found != nil {
			word := oneOf(random, found)
			return word[0] + random.IntN(word[1]-word[0]-4), []byte(oneOf(random, escapes))
		}
		return place &^ (width - 1), binary.LittleEndian.AppendUint64(nil, random.Uint64())[:width]
	}
	return place &^ (width - 1), binary.LittleEndian.AppendUint64(nil, oneOf(random, edgeValues))[:width]
}
