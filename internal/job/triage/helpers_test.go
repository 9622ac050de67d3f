package triage

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/dev/testenv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder is a job's files, made in a temporary folder.
type folder struct {
	testing.TB
	dir string
	// plain holds the unpacked corpus files that are linked to.
	plain string
}

func newFolder(t testing.TB) folder { return folder{t, t.TempDir(), t.TempDir()} }

func (f folder) path(name string) string {
	path := filepath.Join(f.dir, name)
	must(f, os.MkdirAll(filepath.Dir(path), 0o700))
	return path
}

func (f folder) write(name, text string) { must(f, os.WriteFile(f.path(name), []byte(text), 0o600)) }

// link gives an unpacked file of the corpus, such as "rocm/assert-gfx942/core.zst", a name here.
func (f folder) link(source, name string) {
	plain := filepath.Join(f.plain, strings.ReplaceAll(source, "/", "-"))
	if _, err := os.Stat(plain); err != nil {
		must(f, testenv.UnpackTo(testenv.Corpus(f, source), plain))
	}
	must(f, os.Link(plain, f.path(name)))
}

// dump adds both halves of one of the corpus's AMD cases.
func (f folder) dump(corpusCase, gpuName, hostName string) {
	f.link("rocm/"+corpusCase+"/gpucore.zst", gpuName)
	f.link("rocm/"+corpusCase+"/core.zst", hostName)
}

func (f folder) triage() *Report { return Run([]string{f.dir}, Options{}) }

func writeJSON(w io.Writer, r *Report) error { return cli.WriteJSON(w, r) }

var writers = map[string]func(io.Writer, *Report) error{
	"text": WriteText, "json": writeJSON, "csv": WriteCSV, "markdown": WriteMarkdown, "html": WriteHTML,
}

func render(t testing.TB, format string, r *Report) string {
	t.Helper()
	var out bytes.Buffer
	must(t, writers[format](&out, r))
	return out.String()
}

func sameOutput(t *testing.T, what string, got, want *Report) {
	t.Helper()
	for format := range writers {
		gotLines, wantLines := strings.Split(render(t, format, got), "\n"), strings.Split(render(t, format, want), "\n")
		for i := range max(len(gotLines), len(wantLines)) {
			if i == len(gotLines) || i == len(wantLines) || gotLines[i] != wantLines[i] {
				t.Errorf("%s: the %s differs at line %d:\n%q\n%q", what, format, i+1, gotLines[i:min(i+2, len(gotLines))], wantLines[i:min(i+2, len(wantLines))])
				break
			}
		}
	}
}

// Lines of logs.

func memoryFault(node int, address uint64) string {
	return fmt.Sprintf("Memory access fault by GPU node-%d (Agent handle: 0x1) on address %#x. Reason: Unknown.\n", node, address)
}

func kernelFault(host string, gpu int, kernel string) string {
	return fmt.Sprintf("Memory Fault Error [host: %s, GPU index: %d, faulting addr: 0x7f0000100000, kernel: %s]\n", host, gpu, kernel)
}

func timeout(rank, sequence int) string {
	return fmt.Sprintf("[rank%d]: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%d, OpType=ALLREDUCE)\n", rank, sequence)
}

func timeouts(ranks, except int) (text string) {
	for rank := range ranks {
		if rank != except {
			text += timeout(rank, 41)
		}
	}
	return text
}

func pageFault(stamp, pci string, pid int, address uint64) string {
	lead := stamp + " amdgpu 0000:" + pci + ": amdgpu: "
	return fmt.Sprintf("%s[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32769, for process train pid %d thread train pid %d)\n", lead, pid, pid) +
		fmt.Sprintf("%s  in page starting at address 0x%016x from IH client 0x1b (UTCL2)\n%sVM_L2_PROTECTION_FAULT_STATUS:0x00301031\n", lead, address, lead)
}
