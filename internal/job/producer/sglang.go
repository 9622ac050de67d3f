package producer

// sglang has the messages of SGLang's watchdogs and health check.
func sglang() Producer {
	return Producer{"SGLang", []Rule{
		{Anchors: []string{"atchdog timeout ("}, Kind: Stall, Pattern: `[Ww]atchdog timeout \((?:self\.)?watchdog_timeout=(?P<seconds>\d+)`,
			Title:   "Hung for {seconds} seconds, until SGLang's watchdog timed out",
			Meaning: "A batch did not finish. Ranks that wait for a stuck one say the same."},
		{Anchors: []string{"get a response from detokenizer"}, Kind: Stall, Use: Echo, Pattern: `Health check failed\. .* for last (?P<seconds>\d+) seconds`,
			Title: "SGLang stalled: its health check timed out", Meaning: "The scheduler hangs, or is busy with a long request."},
		{Anchors: []string{" scheduler is dead"}, Kind: Exited, Pattern: `Rank (?P<worker>\d+) scheduler is dead`, Then: []string{`Exit code: (?P<status>-?\d+)`}, Reach: 2},
	}}
}
