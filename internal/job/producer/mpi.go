package producer

// mpi has the reports of Open MPI, MPICH, Intel MPI and Cray's PALS.
func mpi() Producer {
	exit := func(pattern string, anchors ...string) Rule {
		return Rule{Anchors: anchors, Kind: Exited, Pattern: pattern}
	}
	const fatal = `(?:\[(?P<host>` + hostName + `)\] - )?Abort\(\d+\) (?:on node (?P<rank>\d+) )?\(rank \d+ in comm \d+\): Fatal error in P?(?P<call>\w+): `
	anchors := []string{"): Fatal error in "}
	return Producer{"MPI", []Rule{
		{Anchors: []string{"MPICH ERROR [Rank "}, Use: Mark, Pattern: `MPICH ERROR \[Rank (?P<rank>\d+)\]`},
		{Anchors: anchors, Kind: CommunicationError, Pattern: fatal + `(?:Other MPI error|Unknown error class)`, Title: "Communication failed in {call}", Meaning: lostPeerMeaning},
		{Anchors: anchors, Kind: Exception, Pattern: fatal + `(?P<error>[^,]+)`, Title: "{call} failed: {error}", Meaning: "The lines after it have MPI's error stack."},
		exit(`MPICH (?:ERROR|Notice) \[Rank (?P<rank>\d+)\].* \[(?P<host>`+hostName+`)\] - Abort\((?P<code>\d+)`, "MPICH ERROR [Rank ", "MPICH Notice [Rank "),
		exit(`Abort\((?P<code>\d+)\) on node (?P<rank>\d+) `, "application called MPI_Abort"),
		exit(`MPI_ABORT was invoked on rank (?P<rank>\d+) in communicator MPI_COMM_WORLD`, "MPI_ABORT was invoked on"),
		exit(`noticed that process rank (?P<rank>\d+) with PID \d+ on node (?P<host>`+hostName+`) exited on(?: (?P<status>signal \d+))?`, "noticed that process rank"),
		exit(`^(?:(?P<host>`+hostName+`): )?rank (?P<rank>\d+) (?:died from (?P<status>signal \d+)|exited with code (?P<status>[1-9]\d*))`, " died from signal ", " exited with code "),
		{Anchors: []string{"BAD TERMINATION OF ONE OF YOUR"}, Kind: Exited, Pattern: `BAD TERMINATION`, Reach: 2, Needs: "status", Then: []string{
			`^= +(?:RANK (?P<rank>\d+) )?PID (?P<pid>\d+) RUNNING AT (?P<host>` + hostName + `)`, `^= +(?:EXIT (?:CODE|STATUS): (?P<status>\d+)|KILLED BY (?P<status>SIGNAL: \d+))`}},
	}}
}
