package wave

// Language says what kind of code a frame of the host runs.
type Language string

// The languages.
const (
	Python Language = "python"
	Native Language = "native"
)

// HostFrame is one call on a thread of the host. It holds no values. What is unknown is empty.
type HostFrame struct {
	Language Language `json:"language"`
	Function string   `json:"function,omitempty"`
	File     string   `json:"file,omitempty"`
	Line     int      `json:"line,omitempty"`
	// Object is the program or library of a native frame, and Offset the address in that file's own terms.
	Object string  `json:"object,omitempty"`
	Offset Address `json:"offset,omitempty"`
}

// HostStack lists frames, innermost first.
type HostStack []HostFrame
