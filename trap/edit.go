package trap

import "gpudbg/wave"

// tagTTMP and the next hold the number by which a debugger follows a wave between saves.
const tagTTMP = 4

// Claim makes a wave that a debugger sees for the first time fit for the other
// edits: it clears what nobody initialised, and tags the wave with id.
//
// Attaching turns TTMP set-up on. So waves found at the first look are claimed
// with TTMPsSetUp as it was before, which marks those without an identity, and
// from then on TTMPsSetUp is true.
func (a ABI) Claim(r *Registers, id wave.ID) {
	f := a.Family
	identified := a.hasIdentity(r)
	if !a.stopStateValid(r) {
		f.stopped.set(r, 0)
		f.wasHalted.set(r, 0)
		f.trapID.set(r, 0)
	}
	if !identified {
		for _, part := range [...]field{f.slot, f.waveInGroup, f.workgroup[0], f.workgroup[1], f.workgroup[2]} {
			part.set(r, 0)
		}
	}
	f.initialized.set(r, 1)
	if a.Version >= versionMarks {
		f.anonymous.setTo(r, !identified)
	}
	r.TTMP[tagTTMP], r.TTMP[tagTTMP+1] = uint32(id), uint32(id>>32)
}

// Tag returns the id given to Claim, or 0 if the wave has none. It is stale after
// an earlier debugger that did not Release the wave.
func (a ABI) Tag(r *Registers) wave.ID {
	if !a.initialized(r) {
		return 0
	}
	return wave.ID(r.TTMP[tagTTMP+1])<<32 | wave.ID(r.TTMP[tagTTMP])
}

// Release removes the tag, as a debugger does before it detaches.
func (a ABI) Release(r *Registers) { r.TTMP[tagTTMP], r.TTMP[tagTTMP+1] = 0, 0 }

// Stop halts a claimed wave as the handler would, but for no reason. Where the
// ABI parks waves, parkAt must hold an `s_trap 2`. A stopped wave is left as it is.
func (a ABI) Stop(r *Registers, parkAt wave.Address) {
	if a.isStopped(r) {
		return
	}
	f := a.Family
	f.wasHalted.set(r, f.halt.get(r))
	f.trapID.set(r, 0)
	f.stopped.set(r, 1)
	f.halt.set(r, 1)
	if !f.initialized.exists() {
		// A later reader may not know that TTMP set-up was on.
		f.skipExport.set(r, 1)
	}
	if a.Parks() {
		a.SetPC(r, r.PC)
		r.PC = parkAt
	}
}

// Resume lets a stopped wave go on, and clears the sticky causes that stopped it.
// Any other wave is left as it is.
func (a ABI) Resume(r *Registers) {
	if !a.isStopped(r) {
		return
	}
	f := a.Family
	r.PC = a.stoppedState(r).PC
	for i := range f.causes {
		if c := &f.causes[i]; c.raised(r) {
			c.flag.set(r, 0)
		}
	}
	f.halt.set(r, f.wasHalted.get(r))
	for _, part := range [...]field{f.stopped, f.wasHalted, f.trapID, f.skipExport, f.step} {
		part.set(r, 0)
	}
}

// SetPC sets the true PC, wherever the wave keeps it.
func (a ABI) SetPC(r *Registers, pc wave.Address) {
	if !a.Parks() || !a.isStopped(r) {
		r.PC = pc
		return
	}
	a.Family.parkedLow.set(r, uint32(pc))
	a.Family.parkedHigh.set(r, uint32(pc>>32))
}

// SetHalt sets whether the wave stays halted when it is not stopped. Clearing it
// releases a wave that was halted at launch.
func (a ABI) SetHalt(r *Registers, halt bool) {
	if a.isStopped(r) {
		a.Family.wasHalted.setTo(r, halt)
	} else {
		a.Family.halt.setTo(r, halt)
	}
}

// SetStep sets whether the wave traps after its next instruction. Resume clears it, so set it afterwards.
func (f *Family) SetStep(r *Registers, on bool) { f.step.setTo(r, on) }

// Stepping reports whether the wave traps after each instruction.
func (f *Family) Stepping(r *Registers) bool { return f.step.isSet(r) }

// SetTrapOnWatch sets whether a watchpoint stops the wave.
func (f *Family) SetTrapOnWatch(r *Registers, on bool) { f.trapOnWatch.setTo(r, on) }

// SetSCC sets the scalar condition code.
func (f *Family) SetSCC(r *Registers, on bool) { f.scc.setTo(r, on) }

// DisableTraps keeps some arithmetic errors from stopping a wave.
func (f *Family) DisableTraps(r *Registers, reasons wave.StopReasons) {
	for _, c := range f.causes {
		if c.enable.exists() && (reasons & wave.StopMath).Has(c.reason) {
			c.enable.set(r, 0)
		}
	}
}
