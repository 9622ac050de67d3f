package cuda

import "testing"

func TestAssertionsTextAmongArguments(t *testing.T) {
	const pointer, message = "\x00\xf6\xe3\x31\x44\x7f\x41\x41", "probability tensor contains `nan`"
	for arguments, want := range map[string]string{
		pointer + message + "\x00\xff\x01":            message,
		pointer + "short\x00":                         "",
		pointer + message + "\x00" + message + "\x00": "",
	} {
		if got := only(textsAmong([]byte(arguments))); got != want {
			t.Errorf("%q gives %q", arguments, got)
		}
	}
}
