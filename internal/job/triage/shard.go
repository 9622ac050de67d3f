package triage

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// maxShards is far more tasks than any job has, and bounds the work of listing the missing ones.
const maxShards = 1 << 20

// Shard is one of several runs that share the work. The zero value is all of it.
type Shard struct {
	// Index counts from 0.
	Index int `json:"index"`
	Count int `json:"count"`
	// Node is set if the paths are that host's own. Its runs then share them
	// among themselves only, and this is number NodeIndex of those NodeCount.
	Node      Text `json:"node"`
	NodeIndex int  `json:"node_index"`
	NodeCount int  `json:"node_count"`
}

// ParseShard reads "I/N".
func ParseShard(text string) (Shard, error) {
	index, count, _ := strings.Cut(text, "/")
	shard := Shard{Index: numberIn(index).Value, Count: numberIn(count).Value}
	if !numberIn(index).Known || !shard.valid() {
		return Shard{}, fmt.Errorf("%q is not I/N with I from 0 to N-1", text)
	}
	return shard, nil
}

func (s Shard) valid() bool { return s.Index >= 0 && s.Index < s.Count && s.Count <= maxShards }

// SlurmShard returns this task's share under srun, and false elsewhere. A batch
// script has SLURM_PROCID and SLURM_NTASKS too, but is no step and runs alone.
func SlurmShard(getenv func(string) string) (Shard, bool) {
	count := getenv("SLURM_STEP_NUM_TASKS")
	// The steps that Slurm makes itself, such as salloc's shell, have ids just below 2^32.
	if _, err := strconv.ParseInt(getenv("SLURM_STEP_ID"), 10, 32); err == nil && count == "" {
		count = getenv("SLURM_NTASKS")
	}
	shard, err := ParseShard(getenv("SLURM_PROCID") + "/" + count)
	return shard, err == nil
}

// OnNode returns the shard for paths that are this host's own. Under srun the
// host's tasks share them; elsewhere the run takes them all.
func (s Shard) OnNode(getenv func(string) string, underSlurm bool) (Shard, error) {
	s.Node, s.NodeCount = Text(getenv("SLURMD_NODENAME")), 1
	if s.Node == "" {
		host, err := os.Hostname()
		if err != nil {
			return s, err
		}
		s.Node = Text(host)
	}
	if underSlurm {
		s.NodeIndex = numberIn(getenv("SLURM_LOCALID")).Value
		s.NodeCount = tasksOnNode(getenv("SLURM_STEP_TASKS_PER_NODE"), numberIn(getenv("SLURM_NODEID")).Value)
		if s.NodeIndex < 0 || s.NodeIndex >= s.NodeCount {
			return s, errors.New("SLURM_LOCALID, SLURM_NODEID and SLURM_STEP_TASKS_PER_NODE do not give this task's place on its node")
		}
	}
	return s, nil
}

// tasksOnNode reads a list such as "2(x3),1": two tasks on each of three nodes, then one.
func tasksOnNode(list string, node int) int {
	for item := range strings.SplitSeq(list, ",") {
		tasks, repeat, _ := strings.Cut(strings.TrimSuffix(item, ")"), "(x")
		if node -= max(numberIn(repeat).Value, 1); node < 0 {
			return numberIn(tasks).Value
		}
	}
	return 0
}

// owns goes by a hash of the path, so that a file that appears while the tasks start moves no other.
func (s Shard) owns(path string) bool {
	index, count := s.Index, s.Count
	if s.Node != "" {
		index, count = s.NodeIndex, s.NodeCount
	}
	if count <= 1 {
		return true
	}
	sum := sha256.Sum256([]byte(path))
	return binary.LittleEndian.Uint64(sum[:])%uint64(count) == uint64(index)
}

// name returns a path as the report has it: with its host, if another host has a file of that name too.
func (s Shard) name(path string) string {
	if s.Node == "" {
		return path
	}
	return string(s.Node) + ":" + path
}

// FileName returns the name of the shard's part.
func (s Shard) FileName() string { return fmt.Sprintf("part-%d-of-%d.json", s.Index, s.Count) }
