// Package producer holds, as data, what frameworks, libraries, tools and launchers
// print when a job fails: one file for each, with its samples in testdata.
// Package gpulog applies the rules; nothing here reads a log.
package producer

import (
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

// Producer is a program and its messages.
type Producer struct {
	Name  string
	Rules []Rule
}

// All lists the producers. The first rule that matches a line takes it, so those that quote others come last.
func All() []Producer {
	return []Producer{
		pytorch(), gloo(), nccl(), deepEP(), vllm(), sglang(), xla(), julia(), openACC(), sanitizer(), debuggers(),
		fabrics(), kokkos(), triton(), runtimes(), amrex(), ray(), deepSpeed(), torchrun(), slurm(), mpi(), linux(),
	}
}

// Rule is one message.
//
// A pattern's named groups are the message's facts. These have a meaning: rank, local_rank, host
// and pid (whose message it is); ranks (whom it is about); gpu, kernel and dump; file, line and
// function; collective, sequence, group, enqueued and completed; status (how a process ended).
// Any other is shown under its name.
type Rule struct {
	// Anchors are fixed parts of the line. It must have one of them, of at least 13 bytes.
	Anchors []string
	// Pattern is a regular expression for the line less its prefixes. Unless matches harmless lines that it matches too.
	Pattern, Unless string
	// Then has the patterns of further lines, each within Reach lines of the one before. Those that match Skip are passed over.
	Then  []string
	Skip  string
	Reach int
	// Needs is a fact without which the message is dropped.
	Needs string
	Use   Use

	Kind wave.Fault
	// Title takes facts as {name}, and the source line as {place}. A part in square brackets goes if a fact of it is missing.
	Title   string
	Meaning string
	Action  answer.Action
}

// Use is what a matching line counts as.
type Use int

// The uses.
const (
	// Report is a message of its own.
	Report Use = iota
	// Echo repeats a report of its kind in fewer words, and stands alone only without one.
	Echo
	// Hint is harmless by itself, and only adds its facts to the reports of its kind.
	Hint
	// AllClear takes back the producer's earlier reports of its kind.
	AllClear
	// Mark only says whose line it is.
	Mark
)

// The kinds of message, besides the faults of package wave.
const (
	// ByWords is the GPU fault that the line's own words name.
	ByWords wave.Fault = "by_words"
	// InvalidISA is code that was built for another GPU.
	InvalidISA wave.Fault = "invalid_isa"
	// CollectiveTimeout is a rank that gave up waiting for the others.
	CollectiveTimeout wave.Fault = "collective_timeout"

	OutOfMemory wave.Fault = "out_of_memory"
	// MissingData is an array that a kernel needs and that was never copied to the GPU.
	MissingData wave.Fault = "missing_data"
	Race        wave.Fault = "race"
	// Misuse is any other error that a tool or library finds in the program.
	Misuse wave.Fault = "misuse"
	// Exception is an error on the CPU that ended a process.
	Exception wave.Fault = "exception"
	Mismatch  wave.Fault = "collective_mismatch"
	// LateRank is a wait whose message names those who did not come.
	LateRank wave.Fault = "late_rank"
	// Stall is any other wait that went on too long.
	Stall        wave.Fault = "stall"
	NetworkError wave.Fault = "network_error"
	// CommunicationError is what a rank sees when a peer dies, for whatever reason.
	CommunicationError wave.Fault = "communication_error"
	// Progress is how far a rank's collectives had got.
	Progress wave.Fault = "progress"

	// Exited is a process that ended itself with an error, Killed one that crashed or got
	// SIGKILL, and Stopped one that was told to end. A rule's Exited is refined by its status.
	Exited  wave.Fault = "exited"
	Killed  wave.Fault = "killed"
	Stopped wave.Fault = "stopped"
)

// Pieces of patterns.
const (
	amount    = `[\d.,]+ ?(?:[KMGT]i?B|[KMGT]|bytes|B)`
	hostName  = `[A-Za-z0-9][\w.-]*`
	threeAxes = `\(\d+, ?\d+, ?\d+\)`
	fileLine  = `(?P<file>[^\s:()]+):(?P<line>\d+)`
)

const outOfMemoryMeaning = "The GPU's memory was full. Use a smaller batch or model, or see what else runs on that GPU."

// MismatchMeaning explains collectives that differ.
const MismatchMeaning = "Every rank must call the same collectives in the same order, with the same shapes and types."

const (
	noCodeTitle      = "No kernel image for this GPU[ ({architecture})]"
	otherCodeMeaning = "The program or one of its libraries was not built for this GPU's architecture. Build or install it for that."
)

const fabricMeaning = "The connection between two hosts failed, not a kernel. Check both ends' links and the switch. A peer that died looks the same."

const lostPeerMeaning = "The other end went away. Most often its process had died, so look for an earlier error there."

// sided renames the groups of a pattern that a line has twice.
func sided(pattern, side string) string { return strings.ReplaceAll(pattern, "SIDE", side) }
