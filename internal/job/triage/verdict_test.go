package triage

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testflight"
	"gpudbg/internal/job/answer"
)

func watchdog(rank int, op string, sequence, elements int) string {
	return fmt.Sprintf("[rank%d]:[E102 03:04:05.5 a.cpp:1] [Rank %d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%d, OpType=%s, NumelIn=%d)\n", rank, rank, sequence, op, elements)
}

func dumpSignal(rank, enqueued int) string {
	return fmt.Sprintf("[rank%d]: [PG ID 0 PG GUID 0(default_pg) Rank %d] Received a dump signal due to a collective timeout from  rank 0 and so on. "+
		"Last enqueued NCCL work: %d, last completed NCCL work: 7.\n", rank, rank, enqueued)
}

func rootCause(rank int, host string, code int) string {
	return fmt.Sprintf("Root Cause (first observed failure):\n[0]:\n  time      : x\n  host      : %s\n  rank      : %d (local_rank: %d)\n  exitcode  : %d (pid: 77)\n", host, rank, rank%8, code)
}

func raises(rank int, exception string) string {
	return fmt.Sprintf("[rank%[1]d]: Traceback (most recent call last):\n[rank%[1]d]:   File \"/src/train.py\", line 30, in step\n[rank%[1]d]: %s\n", rank, exception)
}

func mismatched(rank int, op string, other int, otherOp string) string {
	return fmt.Sprintf("[rank%[1]d]: RuntimeError: Detected mismatch between collectives on ranks. Rank %[1]d is running collective: CollectiveFingerPrint(SequenceNumber=4, OpType=%s), "+
		"but Rank %d is running collective: CollectiveFingerPrint(SequenceNumber=4, OpType=%s).\n", rank, op, other, otherOp)
}

const (
	desync       = "\t     [3] finished collective #7, but didn't join collective #8 (count from 1)\n"
	lostPeer     = "RuntimeError: [/gloo/transport/tcp/pair.cc:1] Connection closed by peer [10.0.0.2]:4100"
	linkDown     = "n1:70:91 [0] a.cc:1 NCCL WARN NET/IB : Got completion from peer 10.0.0.7<4100> with error 12, opcode 0\n"
	launchFailed = "RuntimeError: CUDA error: unspecified launch failure"
	badAddress   = "RuntimeError: CUDA error: an illegal memory access was encountered"
)

func xid(stamp string, number int) string {
	return fmt.Sprintf("%s NVRM: Xid (PCI:0000:cb:00): %d, text\n", stamp, number)
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		name     string
		logs     files
		culprits []int
		hosts    string
		action   answer.Action
		text     string
	}{
		{"a fault among waits and exits", files{"a": raises(9, badAddress) + timeouts(12, 9) + rootCause(9, "n2", 1)},
			[]int{9}, "n2", answer.FixProgram, "raised at train.py:30"},
		{"the launcher's first failure only waited", files{"a": watchdog(0, "ALLREDUCE", 7, 1) + watchdog(1, "ALLREDUCE", 7, 1) + rootCause(1, "n1", -6)},
			nil, "", "", "Ranks 0 and 1: Timed out"},
		{"a rank was killed", files{"a": raises(0, lostPeer) + raises(1, lostPeer) + rootCause(2, "n1", -9)}, []int{2}, "n1", "", "SIGKILL"},
		{"a launcher kills what has timed out", files{"a": watchdog(0, "ALLREDUCE", 7, 1) + rootCause(1, "n1", -9)}, nil, "", "", "Timed out"},
		{"an exception on the CPU", files{"a": raises(1, "KeyError: 'label'") + raises(0, lostPeer)}, []int{1}, "", answer.FixProgram, "KeyError at train.py:30"},
		{"one that need not be the program's", files{"a": raises(1, "OSError: No space left on device")}, []int{1}, "", "", "OSError"},
		{"an exception without a rank", files{"a": "Traceback (most recent call last):\n  File \"t.py\", line 3, in f\nTypeError: no\n" + rootCause(5, "n1", 1)},
			[]int{5}, "n1", answer.FixProgram, "TypeError at t.py:3"},
		{"srun's tasks are torchrun's hosts", files{"a": memoryFault(2, 0x7000000) + "failed (exitcode: -6) local_rank: 3 (pid: 9)\nsrun: error: n2: task 1: Exited with exit code 1\n" + rootCause(11, "n2", -6)},
			[]int{11}, "n2", answer.FixProgram, "Rank 11"},
		{"a late rank", files{"a": watchdog(0, "BROADCAST", 8, 1) + dumpSignal(1, 7) + dumpSignal(2, 8)}, []int{1}, "", answer.FixProgram, "never entered BROADCAST number 8"},
		{"a late rank, by dump signals alone", files{"a": dumpSignal(1, 7), "b": dumpSignal(2, 8)}, []int{1}, "", answer.FixProgram, "never entered collective number 8"},
		{"only a dump signal", files{"a": dumpSignal(2, 8)}, nil, "", "", "Rank 0 timed out in a collective, and told rank 2 to dump"},
		{"one rank in a desync report", files{"a": watchdog(0, "BROADCAST", 8, 1) + desync}, []int{3}, "", answer.FixProgram, "rank 3 did not join"},
		{"a desync report of a group", files{"a": strings.Replace(watchdog(4, "BROADCAST", 8, 1), "Rank 4", "Rank 0", 1) + desync}, nil, "", answer.FixProgram, "within a process group"},
		{"the smaller side of a mismatch", files{"a": mismatched(0, "GATHER", 2, "REDUCE"), "b": mismatched(1, "GATHER", 2, "REDUCE")}, []int{2}, "", answer.FixProgram, "mismatch"},
		{"a mismatch of two", files{"a": mismatched(0, "GATHER", 2, "REDUCE") + mismatched(2, "REDUCE", 0, "GATHER")}, nil, "", answer.FixProgram, "mismatch"},
		{"a timeout that a terminal broke", files{"a": strings.Replace(watchdog(2, "BROADCAST", 8, 1), "BROAD", "BROAD\n", 1)}, nil, "", "", "Rank 2: Timed out waiting in BROADCAST number 8"},
		{"a prefix after a progress bar", files{"a": " 2%|# | 1/50 [2026-01-02 03:04:05 DP3] " + badAddress + "\n"}, []int{3}, "", answer.FixProgram, "rank 3"},
		{"a GPU lost without an Xid", files{"a": "n1: NVRM: Assertion failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST]\n"}, nil, "n1", answer.RebootNode, "off the bus"},
		{"the Fabric Manager's log", files{"a": "[ERROR] detected NVSwitch fatal error 20034 on fid 0 on NVSwitch pci bus id 00000000:86:00.0 physical id 3 port 7\n"}, nil, "", answer.RebootNode, "86:00"},
		{"counters of another group", files{"a": watchdog(0, "BROADCAST", 800, 1) + dumpSignal(1, 7) + dumpSignal(2, 7)}, nil, "", "", "Timed out"},
		{"calls that differ under one number", files{"a": watchdog(0, "ALLREDUCE", 8, 64) + watchdog(1, "ALLREDUCE", 8, 1) + watchdog(2, "ALLREDUCE", 8, 64)},
			[]int{1}, "", answer.FixProgram, "rank 1 timed out in ALLREDUCE of 1 element"},
		{"sizes that may differ", files{"a": watchdog(0, "ALLTOALL_BASE", 8, 64) + watchdog(1, "ALLTOALL_BASE", 8, 1)}, nil, "", "", "Timed out"},
		{"calls of different groups", files{"a": watchdog(0, "ALLREDUCE", 8, 64) + strings.Replace(watchdog(2, "ALLREDUCE", 8, 1), "Rank 2", "Rank 0", 1)}, nil, "", "", "Timed out"},
		{"the network", files{"a": linkDown + timeouts(2, -1)}, nil, "", answer.CheckNetwork, "10.0.0.7"},
		{"a link that went with a crash", files{"a": linkDown + raises(8, badAddress)}, []int{8}, "", answer.FixProgram, "Memory violation"},
		{"a link that went after a timeout", files{"a": timeouts(2, -1) + linkDown}, nil, "", "", "Timed out"},
		{"DeepEP's trap is no fault", files{"a": "DeepEP timeout for dispatch senders, rank 1, responsible_channel = 0\n" + raises(1, launchFailed)}, nil, "", "", "DeepEP timed out"},
		{"errors while a job is torn down", files{"a": timeouts(2, -1) + raises(1, launchFailed)}, nil, "", "", "Timed out"},
		{"a vague error beside a telling one", files{"a": raises(1, launchFailed) + raises(4, badAddress)}, []int{4}, "", answer.FixProgram, "Rank 4"},
		{"a lost GPU fails its rank", files{"a": "n2: [rank9]: " + launchFailed + "\n", "dmesg": xid("n2:", 79) + xid("n2:", 154)},
			[]int{9}, "n2", answer.RebootNode, "Xid 79"},
		{"the driver knows that an error was contained", files{"a": "[rank1]: CUDA error: uncorrectable ECC error encountered\n", "b/dmesg": xid("", 94)},
			[]int{1}, "", answer.RestartJob, "Xid 94"},
		{"a GPU lost hours after the job's own bug", files{"a": "2026-03-01T01:00:00Z [rank1]: " + badAddress + "\n", "dmesg": xid("2026-03-01T09:00:00Z n2:", 79)},
			[]int{1}, "", answer.FixProgram, "Rank 1"},
		{"a harmless Xid", files{"dmesg": xid("", 63)}, nil, "", "", "No failure recognised, but the driver notes: Xid 63"},
		{"an Xid that the catalogue leaves open", files{"dmesg": xid("n1:", 74)}, nil, "n1", "", "NVLink"},
		{"a rank within a group is not the job's", files{"a": "what():  [PG 2 Rank 1] Process group watchdog thread terminated with exception: CUDA error: misaligned address\n"},
			nil, "", answer.FixProgram, "group's rank 1"},
		{"an engine's number is not its worker's", files{"a": "(EngineCore_DP0 pid=20) RuntimeError: Worker failed with error 'CUDA error: misaligned address\n"},
			nil, "", answer.FixProgram, "Misaligned"},
		{"a local rank on a host that is named", files{"a": "[n3:2]:" + badAddress + "\n"}, nil, "n3", answer.FixProgram, "Local rank 2"},
		{"a local rank on the first host", files{"a": "[n3:2]:" + badAddress + "\n[n3:1]:" + watchdog(1, "ALLREDUCE", 7, 1)}, []int{2}, "n3", answer.FixProgram, "rank 2"},
		{"the line that called a collective", files{"a": watchdog(0, "ALLREDUCE", 7, 1) + "[rank0]: Stack trace of the failed collective: \n#0 step from /src/train.py:41\n"},
			nil, "", "", "called at train.py:41"},
		{"preemption", files{"a": "slurmstepd: error: *** JOB 4 ON n1 CANCELLED AT 2026-01-02T03:04:05 DUE TO PREEMPTION ***\nsrun: error: n1: task 0: Killed\n"},
			nil, "", answer.RestartJob, "PREEMPTION"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := triageLogs(t, c.logs)
			if text := render(t, "text", r); !slices.Equal(r.CulpritRanks, c.culprits) || strings.Join(r.CulpritHosts, ",") != c.hosts || r.Action != c.action || !strings.Contains(text, c.text) {
				t.Errorf("want %v on %q, %q and %q, got %v on %q:\n%s", c.culprits, c.hosts, c.action, c.text, r.CulpritRanks, r.CulpritHosts, text)
			}
		})
	}
}

// stalled adds the flight records of a job in which one rank is late.
func (f folder) stalled(prefix string, ranks, late int) {
	for rank := range ranks {
		f.write(fmt.Sprint(prefix, "trace_", rank), string(testflight.Stalled(rank, ranks, late, 5)))
	}
}

func TestFlightRecordsInParts(t *testing.T) {
	f := newFolder(t)
	for rank := range 16 {
		f.write(fmt.Sprintf("node%d/trace_%d", rank/8, rank), string(testflight.Stalled(rank, 16, 11, 5)))
	}
	f.write("job.out", memoryFault(2, 0x7000000)+"srun: error: node1: task 1: Terminated\n")
	whole := f.triage()
	if !slices.Equal(whole.CulpritRanks, []int{11}) || !slices.Equal(whole.CulpritHosts, []string{"node1"}) || whole.Verdict.Cause != "Memory violation" ||
		!strings.Contains(render(t, "html", whole), `class="arrow"`) {
		t.Errorf("%s", render(t, "text", whole))
	}
	parts := newFolder(t)
	for i := range 3 {
		shard := Shard{Index: i, Count: 3}
		parts.write(shard.FileName(), render(t, "json", Run([]string{f.dir}, Options{Shard: shard})))
	}
	merged, err := Merge([]string{parts.dir})
	must(t, err)
	sameOutput(t, "merged", merged, whole)

	must(t, os.Remove(parts.path("part-1-of-3.json")))
	if partial, _ := Merge([]string{parts.dir}); partial.CulpritRanks != nil {
		t.Errorf("a missing part blames %v", partial.CulpritRanks)
	}
}

func TestFlightRecordsOfTwoJobsAreNotMixed(t *testing.T) {
	f := newFolder(t)
	f.stalled("monday/", 4, 1)
	f.stalled("tuesday/", 4, 2)
	f.write("nameless", string(testflight.Stalled(0, 4, 2, 5)))
	f.write("pasted_3", "```json\n{\"pg_config\": {}}\n```\n")
	if r := f.triage(); r.CulpritRanks != nil || !strings.Contains(r.Headline, "2 jobs") || len(r.Unreadable) != 2 {
		t.Errorf("%s", render(t, "text", r))
	}
}

func TestALogShowsTheTimeoutThatCopiedFlightRecordsCannot(t *testing.T) {
	f := newFolder(t)
	f.stalled("", 4, 1)
	if r := f.triage(); r.Action != "" {
		t.Errorf("%s", render(t, "text", r))
	}
	f.write("job.out", watchdog(0, "ALLREDUCE", 5, 1))
	if r := f.triage(); r.Action != answer.FixProgram || !slices.Equal(r.CulpritRanks, []int{1}) {
		t.Errorf("%s", render(t, "text", r))
	}
}

func TestAFlightRecordThatCannotBeReadBlamesNobody(t *testing.T) {
	f := newFolder(t)
	f.stalled("", 8, 1)
	f.write("trace_2.err", "")
	for _, size := range []int{200, 0} {
		f.write("trace_1", string(testflight.Stalled(1, 8, 1, 5)[:size]))
		if r := f.triage(); r.CulpritRanks != nil || !strings.Contains(r.Headline, "rank 1, which cannot be read") || len(r.Unreadable) != 1 {
			t.Errorf("%s", render(t, "text", r))
		}
	}
}

func TestALinkToALogCountsOnce(t *testing.T) {
	f := newFolder(t)
	f.write("slurm-42.out", "Memory access fault by GPU node-3 (Agent handle: 0x501def90) on address 0x7f5e50c00000. Reason: Unknown.\n")
	must(t, os.Symlink("slurm-42.out", f.path("latest.out")))
	if r := f.triage(); len(r.Failures) != 1 || !strings.HasSuffix(r.Failures[0].Inputs[0], "slurm-42.out") {
		t.Errorf("%s", render(t, "text", r))
	}
}

func TestOneEventInSeveralLogs(t *testing.T) {
	waits := watchdog(0, "ALLREDUCE", 8, 64) + watchdog(1, "ALLREDUCE", 8, 1) + watchdog(2, "ALLREDUCE", 8, 64)
	r := triageLogs(t, files{"job.out": waits, "tee.log": waits, "rerun.out": strings.ReplaceAll(watchdog(0, "BROADCAST", 9, 1), "03:04", "03:05"),
		"earlier.json": "{\n  \"schema\": 1,\n  \"text\": \"" + xid("", 79) + "\"}"})
	if len(r.Failures) != 4 || len(r.Failures[0].Logs) != 1 || !slices.Equal(r.CulpritRanks, []int{1}) {
		t.Errorf("%s", render(t, "text", r))
	}
}
