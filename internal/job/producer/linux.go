package producer

// linux has the kernel's own lines about a job's processes.
func linux() Producer {
	return Producer{"Linux", []Rule{
		{Anchors: []string{"of memory: Killed process"}, Kind: Killed, Use: Hint, Pattern: `of memory: Killed process (?P<oom_killer_took>\d+ \([^)]*\))`},
	}}
}
