package wave

// Report is a fault that the driver or the runtime holds against a queue or a
// whole GPU. The wave that caused it, if one did, may be gone.
type Report struct {
	// Agent is nil if unknown, and Queue is nil for a fault of the whole GPU.
	Agent *Agent
	Queue *Queue
	Fault Fault
	// VendorFault is the vendor's own name for it.
	VendorFault string
	// Problem completes the sentence "the GPU reported …".
	Problem string
	// Refusal is set if the queue stopped at a packet that it could not carry out.
	Refusal *Refusal
}

// Refusal is a packet that a queue could not carry out.
type Refusal struct {
	Packet Optional[PacketID]
	// Dispatch is nil for a packet that launches no kernel.
	Dispatch *Dispatch
	// Flaw completes the sentence "the packet …".
	Flaw string
	// Shown is true if the packet's own fields show the flaw. Otherwise it is only the first that had not started.
	Shown bool
}
