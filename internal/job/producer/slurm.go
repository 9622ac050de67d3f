package producer

import "gpudbg/internal/job/answer"

// SlurmName is the launcher whose reports count tasks.
const SlurmName = "Slurm"

// slurm has the messages of srun and slurmstepd.
func slurm() Producer {
	const cancelled = `\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT \S+`
	anchors := []string{" CANCELLED AT "}
	return Producer{SlurmName, []Rule{
		{Anchors: []string{"srun: error: "}, Kind: Exited, Pattern: `srun: error: (?P<host>` + hostName + `): tasks? (?P<ranks>[\d,-]+): (?P<status>.+)`},
		{Anchors: []string{" oom-kill event", " oom_kill event"}, Kind: OutOfMemory, Action: answer.FixProgram, Pattern: `Detected [1-9]\d* oom.kill event`,
			Title: "Out of memory on the host", Meaning: "The job used more of the host's memory than it had asked for, and Linux killed a process."},
		{Anchors: anchors, Kind: Stopped, Action: answer.RestartJob, Pattern: cancelled + ` DUE TO (?P<reason>PREEMPTION|NODE FAILURE|JOB REQUEUE)`,
			Title: "Slurm ended the job: {reason}"},
		{Anchors: anchors, Kind: Stopped, Pattern: cancelled + `(?: DUE (?:TO|to) (?P<reason>[\w ]*\w))?`, Title: "Slurm ended the job[: {reason}]"},
		{Anchors: []string{"error: Node failure on "}, Kind: Stopped, Action: answer.RestartJob, Pattern: `error: Node failure on (?P<host>` + hostName + `)`,
			Title: "Slurm ended the job: node {host} failed"},
	}}
}
