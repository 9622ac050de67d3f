package internal

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists the folders under internal, and the public packages, from the bottom up. A package
// imports only from its own line and those before it. The longest name that fits a package counts.
var layers = []string{
	"wave trap base",
	"store elfwriter host",
	"debuginfo diagnose/finding",
	"amd nvidia",
	"coredump",
	"store/shrink/format amd/amdshrink nvidia/cudashrink",
	"vendors",
	"job/answer",
	"job/flight job/producer job/standing",
	"host/hostsym host/recorder host/stacks debuginfo/unwind debuginfo/eval job/gpulog job/rank",
	"diagnose debug/wavelist",
	"store/shrink store/output store/extract store/collect",
	"debug watch",
	"amd/live amd/checkup nvidia/live nvidia/checkup job tui",
	"sim fixtures",
	"dev",
}

// seams may import a vendor's packages. collect is the kernel's handler of AMD's cores.
var seams = []string{"coredump", "vendors", "store/collect", "sim", "dev"}

func within(pkg, folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") }

func layerOf(pkg string) int {
	layer, best := -1, ""
	for i, line := range layers {
		for folder := range strings.FieldsSeq(line) {
			if within(pkg, folder) && len(folder) > len(best) {
				layer, best = i, folder
			}
		}
	}
	return layer
}

func TestImportsGoOneWay(t *testing.T) {
	list, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../...").Output()
	if err != nil {
		t.Fatal(err)
	}
	ours := func(path string) (string, bool) {
		name, ok := strings.CutPrefix(path, "gpudbg/")
		return strings.TrimPrefix(name, "internal/"), ok
	}
	for line := range strings.Lines(string(list)) {
		paths := strings.Fields(line)
		pkg, _ := ours(paths[0])
		for _, path := range paths[1:] {
			imported, ok := ours(path)
			vendor, _, _ := strings.Cut(imported, "/")
			switch {
			case !ok, within(pkg, "cmd"), within(pkg, "packaging"):
			case layerOf(imported) < 0 || layerOf(imported) > layerOf(pkg):
				t.Errorf("%s imports %s, which is in no layer below it", pkg, imported)
			case (vendor == "amd" || vendor == "nvidia") && !within(pkg, vendor) && !slices.ContainsFunc(seams, func(seam string) bool { return within(pkg, seam) }):
				t.Errorf("%s imports %s: reach a vendor through package vendors, or be handed it by a command", pkg, imported)
			}
		}
	}
}
