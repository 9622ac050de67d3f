package shell

import (
	"strings"
	"unicode/utf8"
)

// keywords are those of the languages that kernels are written in: C++, and Python for Triton.
const keywords = ` alignas asm auto bool break case char class const constexpr continue default do double else enum extern false float
 for goto if inline int long namespace noexcept nullptr operator private public register return short signed sizeof static struct
 switch template this true typedef typename union unsigned using void volatile while __global__ __device__ __host__ __shared__
 __constant__ __forceinline__ __noinline__ __restrict__ size_t def elif import None True False `

// maxSourceLine is where a line of generated code is cut off.
const maxSourceLine = 2000

// highlight colours one line of source. It looks at no other line, so that any can be shown at once.
func highlight(text string) []Span {
	if len(text) > maxSourceLine {
		text = strings.ToValidUTF8(text[:maxSourceLine], "") + "…"
	}
	text = expandTabs(text)
	var spans []Span
	for start := true; text != ""; {
		role, size := nextToken(text, start)
		if last := len(spans) - 1; last >= 0 && spans[last].Role == role {
			spans[last].Text += role.Text(text[:size]).Text
		} else {
			spans = append(spans, role.Text(text[:size]))
		}
		start, text = start && text[0] == ' ', text[size:]
	}
	return spans
}

func isWordByte(b byte) bool {
	return b == '_' || b >= utf8.RuneSelf || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
}

func wordLength(text string) int {
	n := 0
	for n < len(text) && (isWordByte(text[n]) || text[n] == '.' && '0' <= text[0] && text[0] <= '9') {
		n++
	}
	return n
}

func nextToken(text string, startsLine bool) (Role, int) {
	switch first := text[0]; {
	case strings.HasPrefix(text, "//"), strings.HasPrefix(text, "# "):
		return Faint, len(text)
	case strings.HasPrefix(text, "/*"):
		if end := strings.Index(text[2:], "*/"); end >= 0 {
			return Faint, end + len("/**/")
		}
		return Faint, len(text)
	case startsLine && (first == '#' || first == '@'):
		return Keyword, 1 + wordLength(text[1:])
	case first == '"' || first == '\'':
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case first:
				return Literal, i + 1
			case '\\':
				i++
			}
		}
	case '0' <= first && first <= '9':
		return Number, wordLength(text)
	case isWordByte(first):
		n := wordLength(text)
		if strings.Contains(keywords, " "+text[:n]+" ") {
			return Keyword, n
		}
		if strings.HasPrefix(text[n:], "(") {
			return Function, n
		}
		return Plain, n
	}
	return Plain, 1
}

func expandTabs(text string) string {
	const tabWidth = 4
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "\t")
		if out.WriteString(before); !found {
			return out.String()
		}
		out.WriteString(spaces(tabWidth - utf8.RuneCountInString(out.String())%tabWidth).Text)
		text = after
	}
}

// highlightInstruction colours an instruction's mnemonic, registers and numbers.
func highlightInstruction(text string) []Span {
	mnemonic, operands, _ := strings.Cut(text, " ")
	if strings.HasPrefix(mnemonic, "@") { // NVIDIA's predicate
		more, rest, _ := strings.Cut(strings.TrimSpace(operands), " ")
		mnemonic, operands = mnemonic+" "+more, rest
	}
	spans := []Span{Keyword.Text(mnemonic + " ")}
	for operands = strings.TrimSpace(operands); operands != ""; {
		role, n := Plain, max(wordLength(operands), 1)
		switch first := operands[0]; {
		case '0' <= first && first <= '9':
			role = Number
		case isWordByte(first):
			role = Name
			if end := strings.IndexByte(operands, ']'); n == 1 && strings.HasPrefix(operands[n:], "[") && end > 0 {
				n = end + 1
			}
		}
		spans, operands = append(spans, role.Text(operands[:n])), operands[n:]
	}
	return spans
}
