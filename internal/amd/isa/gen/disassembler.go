package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

// disassembler is llvm-mc for one GPU and wave size.
type disassembler struct{ tool, gpu, waveSize string }

// answer is what LLVM made of a sample. The name is empty if it refused.
type answer struct {
	name       string
	operands   []string
	hasLiteral bool
}

// Each sample is followed by an s_nop, which it may consume as its literal,
// and then by another, which separates the answers.
const (
	literalWord   = 0xbf801234
	literalDigits = "1234"
	separatorWord = 0xbf807777
	separatorText = "s_nop 0x7777\n"
)

func (d disassembler) ask(samples []sample) ([]answer, error) {
	var in bytes.Buffer
	block := func(words ...uint32) {
		in.WriteByte('[')
		for _, w := range words {
			fmt.Fprintf(&in, "%d %d %d %d ", w&255, w>>8&255, w>>16&255, w>>24)
		}
		in.WriteString("]\n")
	}
	for _, s := range samples {
		block(append(s.words[:s.encoding.Length:s.encoding.Length], literalWord)...)
		block(separatorWord)
	}
	features := d.waveSize
	if strings.HasPrefix(d.gpu, "gfx11") || strings.HasPrefix(d.gpu, "gfx12") {
		features += ",+real-true16"
	}
	cmd := exec.CommandContext(context.Background(), d.tool, "--disassemble", "-triple=amdgcn-amd-amdhsa", "-mcpu="+d.gpu, "-mattr="+features)
	cmd.Stdin = &in
	// It fails whenever a sample is invalid, so only the number of answers tells a real failure.
	out, err := cmd.Output()
	texts := strings.Split(string(out), separatorText)
	if len(texts) != len(samples)+1 {
		return nil, fmt.Errorf("%s for %s answered %d of %d samples: %w", d.tool, d.gpu, len(texts)-1, len(samples), err)
	}
	answers := make([]answer, len(samples))
	for i := range answers {
		answers[i] = parse(texts[i])
	}
	return answers, nil
}

var (
	encodingSuffix = regexp.MustCompile(`_e(32|64)$`)
	parenthesised  = regexp.MustCompile(`\([^)]*\)`)
)

func parse(text string) answer {
	line, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if strings.Contains(line, "/*") {
		return answer{}
	}
	if _, second, dual := strings.Cut(line, " :: "); dual {
		line = second
	}
	name, operands, _ := strings.Cut(line, " ")
	a := answer{name: encodingSuffix.ReplaceAllString(name, ""), hasLiteral: rest == ""}
	operands = parenthesised.ReplaceAllStringFunc(operands, func(s string) string { return strings.ReplaceAll(s, " ", "") })
	for operand := range strings.SplitSeq(operands, ", ") {
		operand, _, _ = strings.Cut(strings.TrimSpace(operand), " ")
		a.operands = append(a.operands, operand)
	}
	return a
}
