package gpulog

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"gpudbg/wave"
)

// PageFault is one block of amdgpu's lines about a GPU page fault, in the driver's own terms.
type PageFault struct {
	Meaning string `json:"meaning"`
	// Origin's PID is that of the process, as the host numbers it.
	Origin
	// Device is the GPU's PCI address, and Die the part of it that faulted.
	Device   Text                        `json:"device"`
	Die      Text                        `json:"die"`
	Hub      Text                        `json:"hub"`
	Retry    wave.Optional[bool]         `json:"retry"`
	SourceID wave.Optional[int]          `json:"src_id"`
	Ring     wave.Optional[int]          `json:"ring"`
	VMID     wave.Optional[int]          `json:"vmid"`
	PASID    wave.Optional[int]          `json:"pasid"`
	Process  wave.Optional[Name]         `json:"process"`
	Thread   wave.Optional[Name]         `json:"thread"`
	TID      wave.Optional[int]          `json:"tid"`
	Address  wave.Optional[wave.Address] `json:"address"`
	IHClient wave.Optional[int]          `json:"ih_client"`
	Register Text                        `json:"register"`
	Status   wave.Optional[Status]       `json:"status"`
	// Decoded is false if the fields below say nothing: the driver decodes even
	// a status of 0 (already cleared) or of all ones (the GPU did not answer).
	Decoded          bool               `json:"decoded"`
	Client           Text               `json:"client"`
	ClientID         wave.Optional[int] `json:"client_id"`
	MoreFaults       wave.Optional[int] `json:"more_faults"`
	WalkerError      wave.Optional[int] `json:"walker_error"`
	PermissionFaults wave.Optional[int] `json:"permission_faults"`
	MappingError     wave.Optional[int] `json:"mapping_error"`
	RW               wave.Optional[int] `json:"rw"`
	// Access is "read", "write" or "execute", if Decoded.
	Access Text `json:"access"`

	// step is the index in faultLines of the last line read.
	step int
	// backward is true if the lines come newest first, as from journalctl -r.
	backward bool
	// legacy is true once the last line of gfx8 or older has named the client.
	legacy bool
}

// Name is a process's or thread's name, which the driver may print empty.
type Name string

// Status is the value of a protection fault status register.
type Status uint32

// MarshalText implements [encoding.TextMarshaler]. A register keeps its leading zeros.
func (s Status) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "0x%08x", uint32(s)), nil }

// The fields of the status register, the same from gfx9 to gfx12.
var (
	moreFaultsField  = wave.Field{Low: 0, Width: 1}
	walkerErrorField = wave.Field{Low: 1, Width: 3}
	permissionField  = wave.Field{Low: 4, Width: 4}
	mappingField     = wave.Field{Low: 8, Width: 1}
	clientField      = wave.Field{Low: 9, Width: 9}
	writeField       = wave.Field{Low: 18, Width: 1}
)

// legacyWriteField is the same bit in legacyRegister.
var legacyWriteField = wave.Field{Low: 24, Width: 1}

// The bits of PermissionFaults, from the kernel's Documentation/gpu/amdgpu/debugging.rst.
const (
	pageNotValid = 1 << iota
	pageNotReadable
	pageNotWritable
	pageNotExecutable
)

const (
	pageShift = 12
	// legacyRegister is that of gfx8 and older, whose fields lie elsewhere.
	legacyRegister = "VM_CONTEXT1_PROTECTION_FAULT_STATUS"
)

var pageFaultAnchors = []string{
	" fault (src_id:", "hub] page fault", "retry page fault", "PU fault detected", "VM fault (0x0", "VM fault (0x1", ":  for process ", ":  in process ",
	"amdgpu:  Process ", ".0:  Process ", "ge starting at", " at page 0x00", " at address 0x0000", "fault from die", "PROTECTION_FAULT_", "UTCL2 client ID",
	"MORE_FAULTS: 0x", "WALKER_ERROR:", "PERMISSION_FAULTS", "MAPPING_ERROR",
	"backs suppressed",
}

// faultLine is one line of a block.
type faultLine struct {
	word    string
	pattern *pattern
	read    func(match []string, f *PageFault)
	// weak lines could be anyone's, and count only after a GPU's address or inside a block.
	weak bool
}

var (
	pciAddress   = &pattern{words: []string{"amdgpu ", "radeon ", "kfd "}, source: `(?:amdgpu|radeon|kfd) ([0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.\d)`}
	processField = &pattern{source: `[Pp]rocess (.*?) ?pid (\d+) thread (.*?) ?pid (\d+)`}
	suppressed   = &pattern{source: `gmc_v\w+_process_interrupt: (\d+) callbacks suppressed`}
)

// faultLines lists the lines in the order in which the driver prints them.
var faultLines = sync.OnceValue(func() []faultLine {
	bits := func(name string, field func(f *PageFault) *wave.Optional[int]) faultLine {
		return faultLine{name + ": 0x", &pattern{source: `(?:\W|#011|\\x09|\\t|^)` + name + `: (0x[0-9a-f]+)`},
			func(m []string, f *PageFault) { *field(f) = number(m[1]) }, true}
	}
	return []faultLine{
		{" fault ", &pattern{source: `(?:\[(\w+)\] )?(no-retry |retry |VMC )?page fault \(src_id:(\d+) ring:(\d+) vm_?id:(\d+) pas_?id:(\d+).*|GPU fault detected: \d+ 0x.*`}, readFaultHeader, false},
		{" thread ", &pattern{source: `(?:(?:for|in) p|^P|: +P)rocess .*pid \d+ thread .*`}, func(m []string, f *PageFault) { readProcess(m[0], f) }, true},
		{" at ", &pattern{source: `(?:in page starting at address|  at address|  at page|^at address|^at page) (0x[0-9a-f]+) from (?:IH )?(?:client )?(0x[0-9a-f]+|\d+)`},
			func(m []string, f *PageFault) { f.Address, f.IHClient = address(m[1]), number(m[2]) }, false},
		{"_FAULT_ADDR", &pattern{source: `VM_CONTEXT1_PROTECTION_FAULT_ADDR\s+(0x[0-9a-fA-F]{1,8})`},
			func(m []string, f *PageFault) { f.Address = wave.Known(address(m[1]).Value << pageShift) }, false},
		{"from die", &pattern{source: `fault from die (AID[\w.]+)`}, func(m []string, f *PageFault) { f.Die = keep(m[1]) }, false},
		{"_FAULT_STATUS", &pattern{source: `([A-Z]*VM_\w+_PROTECTION_FAULT_STATUS\w*)[:\s]+0x([0-9a-fA-F]{1,8})`}, func(m []string, f *PageFault) {
			status, _ := strconv.ParseUint(m[2], 16, 32)
			f.Register, f.Status = keep(m[1]), wave.Known(Status(status))
		}, false},
		{"VM fault (", &pattern{source: `VM fault \(0x\w+, vmid (\d+)(?:, pasid (\d+))?\) at page (\d+),(?: (read|write) from(?: '([^']*)'(?:.*\((\d+)\))?)?)?`}, readLegacyFault, false},
		{"client ID", &pattern{source: `UTCL2 client ID: (?:(.+?) \()?(0x[0-9a-f]+)`},
			func(m []string, f *PageFault) { f.Client, f.ClientID = keep(m[1]), number(m[2]) }, false},
		bits("MORE_FAULTS", func(f *PageFault) *wave.Optional[int] { return &f.MoreFaults }),
		bits("WALKER_ERROR", func(f *PageFault) *wave.Optional[int] { return &f.WalkerError }),
		bits("PERMISSION_FAULTS", func(f *PageFault) *wave.Optional[int] { return &f.PermissionFaults }),
		bits("MAPPING_ERROR", func(f *PageFault) *wave.Optional[int] { return &f.MappingError }),
		bits("RW", func(f *PageFault) *wave.Optional[int] { return &f.RW }),
	}
})

// deviceID names a GPU in a log that several hosts may share.
type deviceID struct{ host, pci Text }

// processStep is the place in faultLines of the line that names the process.
const processStep = 1

// driverLine is the last line that named a GPU. Mail wraps such lines, so the next may be its rest.
type driverLine struct {
	line
	end int64
	// fault is set once the line has been understood.
	fault *PageFault
}

// blockGap is how many lines are looked at after one of a block, for those that have no anchor.
const blockGap = 4

func (s *scanner) readPageFault(l line) bool {
	if strings.Contains(l.text, "callbacks suppressed") {
		s.log.Suppressed += min(decimal(suppressed.group(l.text)).Value, 1<<31-1)
		return true
	}
	last := &s.lastDriverLine
	if pci := keep(pciAddress.group(l.text)); pci != "" {
		*last = driverLine{line: l, end: l.Line, fault: s.readFaultLine(l, pci, nil)}
		s.attend(blockGap)
		return last.fault != nil
	}
	if last.text != "" && l.Line == last.end+1 && l.Line-last.Line <= maxWraps && !l.Time.Known && !l.Uptime.Known {
		last.text, last.end = last.text+" "+l.text, l.Line
		last.fault = s.readFaultLine(last.line, keep(pciAddress.group(last.text)), last.fault)
		return false
	}
	// Older drivers leave the GPU's address off a block's last line.
	var pci Text
	if last.fault != nil && last.fault.Register == legacyRegister && l.Line == last.end+1 {
		pci = last.fault.Device
	}
	if s.readFaultLine(l, pci, nil) == nil {
		return false
	}
	s.attend(blockGap)
	return true
}

// readFaultLine returns the fault that a line belongs to, or nil. If part of the
// line has been read before, again is the fault that it belonged to.
func (s *scanner) readFaultLine(l line, pci Text, again *PageFault) *PageFault {
	for step, form := range faultLines() {
		if !strings.Contains(l.text, form.word) {
			continue
		}
		match := form.pattern.find(l.text)
		if match == nil {
			continue
		}
		id := deviceID{l.Host, pci}
		fault := cmp.Or(again, s.openFaults[id])
		if fault != nil && again == nil {
			fault = s.turned(fault, step, id, l)
		}
		if fault == nil || again == nil && !fault.continuesWith(step) {
			// A ring's timeout names a process in the same words, so "Process" starts a block only at the top of an excerpt.
			if form.weak && pci == "" || step == processStep && !strings.Contains(l.text, " process ") && l.Line > 1 {
				return nil
			}
			fault = s.openFault(id, l)
		}
		fault.step = step
		form.read(match, fault)
		return fault
	}
	return nil
}

func (f *PageFault) continuesWith(step int) bool {
	if f.backward {
		return step < f.step
	}
	return step > f.step
}

// turned learns from the order of a block's last two lines which way the log
// runs. It returns the fault that is open after that.
func (s *scanner) turned(fault *PageFault, step int, id deviceID, l line) *PageFault {
	last := len(faultLines()) - 1
	switch {
	case fault.backward && fault.step == last-1 && step == last:
		fault.backward = false
	case !fault.backward && fault.step == last && step == last-1:
		// The line before was taken for the end of a block, but it began this one.
		if rw := fault.RW; fault.Line < l.Line-1 {
			fault.RW = wave.Optional[int]{}
			fault = s.openFault(id, l)
			fault.RW, fault.step = rw, last
		}
		fault.backward = true
	case !fault.backward && fault.step == last-1 && step == last-2 && fault.Line == l.Line-1:
		// The block's first line was passed over, as it is too short for an anchor.
		fault.backward = true
	}
	return fault
}

func (s *scanner) openFault(id deviceID, l line) *PageFault {
	fault := &PageFault{Origin: l.Origin, Device: id.pci}
	if before := s.openFaults[id]; before != nil {
		fault.backward = before.backward
	}
	fault.PID = wave.Optional[int]{}
	if len(s.openFaults) == maxStreams {
		clear(s.openFaults)
	}
	s.openFaults[id] = fault
	if s.admit(len(s.log.Driver), "driver "+string(id.host+id.pci)) {
		s.log.Driver = append(s.log.Driver, fault)
	}
	return fault
}

func readFaultHeader(m []string, f *PageFault) {
	f.Hub, f.SourceID, f.Ring, f.VMID, f.PASID = keep(m[1]), decimal(m[3]), decimal(m[4]), decimal(m[5]), decimal(m[6])
	if strings.HasSuffix(m[2], "retry ") {
		f.Retry = wave.Known(m[2] == "retry ")
	}
	readProcess(m[0], f)
}

func readProcess(text string, f *PageFault) {
	if m := processField.find(text); m != nil {
		f.Process, f.PID = wave.Known(Name(keep(m[1]))), decimal(m[2])
		f.Thread, f.TID = wave.Known(Name(keep(m[3]))), decimal(m[4])
	}
}

func readLegacyFault(m []string, f *PageFault) {
	f.VMID, f.PASID, f.Client, f.ClientID = decimal(m[1]), decimal(m[2]), keep(m[5]), decimal(m[6])
	if page := decimal(m[3]); page.Known {
		f.Address = wave.Known(wave.Address(page.Value) << pageShift)
	}
	switch m[4] {
	case "read":
		f.RW = wave.Known(0)
	case "write":
		f.RW = wave.Known(1)
	}
	// A cleared status has no client's name either.
	f.legacy = f.Client != ""
}

// graphicsClients are the units whose ids are the same on every graphics hub from gfx9 on.
var graphicsClients = [...]Text{4: "CPF", 5: "CPC", 6: "CPG", 7: "RLC", 8: "TCP", 9: "SQC (inst)", 10: "SQC (data)"}

// decodeStatus works out what older drivers, and excerpts that end early, do not print.
func (f *PageFault) decodeStatus() {
	status, known := f.Status.Get()
	if known && (status == 0 || status == ^Status(0)) {
		return
	}
	of := func(field wave.Field) wave.Optional[int] { return wave.Known(int(field.Of(uint64(status)))) }
	if known && f.Register == legacyRegister {
		fill(&f.RW, of(legacyWriteField))
	} else if known {
		fill(&f.MoreFaults, of(moreFaultsField))
		fill(&f.WalkerError, of(walkerErrorField))
		fill(&f.PermissionFaults, of(permissionField))
		fill(&f.MappingError, of(mappingField))
		fill(&f.ClientID, of(clientField))
		fill(&f.RW, of(writeField))
		graphics := strings.HasPrefix(string(f.Hub), "gfxhub") || strings.HasPrefix(string(f.Register), "GC")
		if graphics && f.ClientID.Value < len(graphicsClients) {
			fill(&f.Client, graphicsClients[f.ClientID.Value])
		}
	}
	// Without the register, zeros in the decoded lines may come from a cleared one.
	f.Decoded = f.RW.Known && (known || f.legacy || f.PermissionFaults.Value != 0 && f.PermissionFaults.Value != 0xf)
	switch {
	case !f.Decoded:
	case f.PermissionFaults.Value&pageNotExecutable != 0:
		f.Access = "execute"
	case f.RW.Value == 1:
		f.Access = "write"
	default:
		f.Access = "read"
	}
}
