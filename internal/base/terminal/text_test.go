package terminal

import "testing"

func TestWords(t *testing.T) {
	for _, c := range [][2]string{
		{Clean("plain é <T>"), "plain é <T>"},
		{Clean("a\x1b[31m\n\xff\u009b\u202e"), `a\x1b[31m\n\xff\u009b\u202e`},
		{CleanLines("a\tb\r\nc\a"), "a\tb\\r\nc\\a"},
		{Size(1), "1 byte"},
		{Size(1536), "1.5 KiB"},
		{Size(1<<30 - 1), "1.0 GiB"},
		{Size(^uint64(0)), "16.0 EiB"},
		{Number(-123456), "-123,456"},
		{Count(77824, "wave"), "77,824 waves"},
		{Count(2, "dispatch"), "2 dispatches"},
		{Ranges([]int{9, 0, 2, 1, 3, 7, 7}), "0-3, 7, 9"},
		{Palette{}.Bad("x"), "x"},
		{Palette{Enabled: true}.Bad("x"), "\x1b[1;31mx\x1b[0m"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
