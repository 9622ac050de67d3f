package gpulog

import (
	"strings"

	"gpudbg/wave"
)

// WaveGroup is the waves of one process that the debug agent printed at one instruction for one reason.
type WaveGroup struct {
	Origin
	Count int `json:"count"`
	// StopReason is the agent's, such as "MEMORY_VIOLATION". It is empty for waves that were running.
	StopReason Text         `json:"stop_reason"`
	Fault      wave.Fault   `json:"fault"`
	PC         wave.Address `json:"pc"`
	Kernel     Text         `json:"kernel"`
	Site
}

// Site is what the agent's disassembly says about an address. After a memory
// fault that is where the wave stopped, which is past the guilty instruction.
type Site struct {
	Function    Text               `json:"function"`
	Offset      wave.Optional[int] `json:"function_offset"`
	Instruction Text               `json:"instruction"`
	File        Text               `json:"file"`
	SourceLine  wave.Optional[int] `json:"line"`
}

type waveID struct {
	streamID
	pc             wave.Address
	reason, kernel Text
}

// listing is a disassembly that is being read.
type listing struct {
	open bool
	Site
}

var agentAnchors = []string{"(stopped, reason: ", "kernel_code_entry=0x", "End of disassembly", ": pc=0x", "sassembly for function", "avefront(s) found"}

var (
	waveLine       = &pattern{source: `wave_\d+: pc=(0x[0-9a-f]+)(.*)`}
	waveKernel     = &pattern{source: `kernel_code_entry=0x[0-9a-f]+ <(.*)>(?:, kernargs=[^)]*)?\)`}
	waveReason     = &pattern{source: `\(stopped, reason: ([\w| ]+)\)`}
	oldWaveLine    = &pattern{source: `(\d+) wavefront\(s\) found in (?:(.*) state )?@PC: (0x[0-9a-fA-F]+)`}
	listingStart   = &pattern{source: `Disassembly for function (.*):$`}
	listingFile    = &pattern{source: `^(\S+\.\w+):$`}
	listingSource  = &pattern{source: `^(\d+)(?:\s|$)`}
	listingCurrent = &pattern{source: `^=> (0x[0-9a-f]+)(?: <\+(\d+)>)?:\s+(.*)`}
)

// listingLines is more than the agent prints before the current instruction.
const listingLines = 64

func (s *scanner) readWave(l line, from *stream) bool {
	if !l.has(agentAnchors) {
		return from != nil && from.listing.open && s.readListing(l, &from.listing)
	}
	if m := waveLine.find(l.text); m != nil {
		s.addWaves(l, 1, address(m[1]).Value, keep(waveReason.group(m[2])), keep(waveKernel.group(m[2])))
	} else if m := oldWaveLine.find(l.text); m != nil {
		reason := keep(m[2])
		fill(&reason, "stopped")
		s.addWaves(l, min(decimal(m[1]).Value, 1<<20), address(m[3]).Value, reason, "")
	} else if m := listingStart.find(l.text); m != nil {
		s.stream(l).listing = listing{open: true, Site: Site{Function: keep(m[1])}}
		s.attend(listingLines)
	} else {
		// A wave that is running has no anchor of its own, and may follow the end of a listing.
		s.attend(blockGap)
		return false
	}
	return true
}

func (s *scanner) addWaves(l line, count int, pc wave.Address, reason, kernel Text) {
	id := waveID{l.streamID(), pc, reason, kernel}
	if group := s.waves[id]; group != nil {
		group.Count += count
	} else if s.admit(len(s.log.Waves), "waves "+string(reason+kernel)) {
		group = &WaveGroup{Origin: l.Origin, Count: count, StopReason: reason, Fault: agentFault(reason), PC: pc, Kernel: kernel}
		s.waves[id] = group
		s.log.Waves = append(s.log.Waves, group)
	}
}

// agentFault maps the agent's stop reasons, which are the debugger library's in capitals.
func agentFault(reason Text) wave.Fault {
	var reasons wave.StopReasons
	for name := range strings.SplitSeq(strings.ToLower(string(reason)), "|") {
		switch name = strings.TrimSpace(name); name {
		case "xnack error":
			reasons |= wave.StopMemoryViolation
		case "aperture_violation":
			reasons |= wave.StopAddressError
		case "ecc_error":
			return wave.HardwareError
		}
		for bit := wave.StopBreakpoint; bit <= wave.StopIllegalInstruction; bit <<= 1 {
			if bit.String() == name {
				reasons |= bit
			}
		}
	}
	return reasons.Fault()
}

func (s *scanner) readListing(l line, current *listing) bool {
	if m := listingCurrent.find(l.text); m != nil {
		current.Offset, current.Instruction = decimal(m[2]), keep(m[3])
		if len(s.sites) < 2*listLimit {
			s.sites[address(m[1]).Value] = current.Site
		}
		current.open = false
		if len(s.streams) == 1 {
			s.attention = 0
		}
	} else if m := listingFile.find(l.text); m != nil {
		current.File, current.SourceLine = keep(m[1]), wave.Optional[int]{}
	} else if m := listingSource.find(l.text); m != nil && current.File != "" {
		current.SourceLine = decimal(m[1])
	} else {
		return false
	}
	return true
}
