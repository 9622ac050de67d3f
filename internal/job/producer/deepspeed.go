package producer

// deepSpeed has its launcher's report. The command in that is the host's last rank's, whichever ended.
func deepSpeed() Producer {
	return Producer{"DeepSpeed", []Rule{
		{Anchors: []string{"] exits with return code = "}, Kind: Exited, Pattern: `\] exits with return code = (?P<status>-?\d+)`},
	}}
}
