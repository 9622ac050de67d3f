package procfs

import (
	"errors"
	"os/exec"
	"reflect"
	"slices"
	"testing"

	"gpudbg/wave"
)

const maps = `1000-3000 r-xp 00000000 fe:01 12                         /opt/a b/train (deleted)
2000-4000 rw-p 00000000 00:00 0 
4000-5000 ---p 00000000 00:00 0 
5000-6000 ---s 1a0000000 00:05 611                       /dev/dri/renderD128
`

func TestMap(t *testing.T) {
	want := []wave.Mapping{
		{Range: wave.RangeOf(0x1000, 0x2000), Kind: wave.HostMemory, ReadOnly: true, Executable: true, Path: "/opt/a b/train (deleted)"},
		{Range: wave.RangeOf(0x3000, 0x1000), Kind: wave.HostMemory},
		{Range: wave.RangeOf(0x4000, 0x1000), Kind: wave.ReservedMemory},
		{Range: wave.RangeOf(0x5000, 0x1000), Kind: wave.DeviceMemory, Path: "/dev/dri/renderD128"},
	}
	if got := parseMap(maps); !reflect.DeepEqual(got.Mappings, want) || !got.Complete {
		t.Errorf("the map is %+v", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(maps)
	f.Add("Name:\tx\nState:\tS (sleeping)\nUid:\t1\t2\nSigPnd:\t00ff\n")
	f.Fuzz(func(t *testing.T, text string) {
		parseStatus(text)
		var end wave.Address
		for _, mapping := range parseMap(text).Mappings {
			if mapping.Start < end || mapping.Size() == 0 {
				t.Fatalf("%v is out of order", mapping)
			}
			end = mapping.End
		}
	})
}

func TestMemoryEndsWithItsProcess(t *testing.T) {
	cmd := exec.Command("sleep", "1000")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pid := PID(cmd.Process.Pid)
	identity, _ := pid.Identity()
	memory, err := pid.OpenMemory()
	if err == nil {
		defer memory.Close()
		for _, addr := range []wave.Address{8, 1 << 62, ^wave.Address(0)} {
			if _, err := memory.ReadBulk(make([]byte, 8), addr); !errors.Is(err, wave.ErrUnmapped) {
				t.Errorf("reading %v gives %v", addr, err)
			}
		}
	}
	if err != nil || !identity.Alive() || !memory.Alive() || !slices.Contains(Self().Descendants(), pid) {
		t.Errorf("a running child is not seen: %v", err)
	}
	if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil || memory == nil {
		t.Fatal(err)
	}
	if err := memory.WriteAt([]byte{1}, 4096); identity.Alive() || memory.Alive() || !errors.Is(err, ErrGone) {
		t.Errorf("it is still seen: %v", err)
	}
}
