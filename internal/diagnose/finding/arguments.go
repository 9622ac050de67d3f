package finding

import (
	"gpudbg/wave"
)

// ArgumentReader is a [Reader] that knows more of a launch's arguments than its code object says.
type ArgumentReader interface {
	// Fields lists the pointers in an argument whose layout is unknown.
	Fields(d *wave.Dispatch, offset, size int) []Field
}

// Field is a pointer at an offset among all of a launch's arguments.
type Field struct {
	Offset int
	// Type and Detail are set if it starts a descriptor: what that is, and what it describes.
	Type, Detail string
}
