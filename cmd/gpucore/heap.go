package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// delayCollection puts off the first garbage collection until the heap is 32 MiB. Nearly all
// that opening a dump allocates stays in use, so earlier ones free nothing, and cost `explain` a
// sixth more time on a full GPU. A higher GOGC for good would multiply a large heap as well.
func delayCollection() {
	// The first collection is due at 4 MiB, scaled by the percentage.
	const firstPercent = 800
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstPercent)
	runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
