// Gen writes the opcode table of package isa by asking LLVM's disassembler
// about every opcode of every encoding on every GPU.
//
// For each opcode it looks for an encoding that LLVM accepts, then changes one
// field at a time and sees which operand of the text changes with it.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
)

// variant is a column of the table, in the order of package isa's. It has the
// opcodes of all its GPUs.
type variant struct {
	generation int
	gpus       []string
}

var variants = []variant{
	{9, []string{"gfx900"}},
	{9, []string{"gfx906"}},
	{9, []string{"gfx908"}},
	{9, []string{"gfx90a"}},
	{9, []string{"gfx942"}},
	{9, []string{"gfx950"}},
	{10, []string{"gfx1012", "gfx1013"}},
	{10, []string{"gfx1030"}},
	{11, []string{"gfx1100", "gfx1151"}},
	{12, []string{"gfx1201"}},
}

func main() {
	tool := flag.String("llvm-mc", "llvm-mc-22", "the disassembler to ask")
	out := flag.String("o", "opcodes.txt", "the file to write")
	flag.Parse()
	table, err := build(*tool)
	if err == nil {
		err = os.WriteFile(*out, []byte(table), 0o600)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func build(tool string) (string, error) {
	type row struct {
		opcode opcode
		text   string
	}
	columns := map[row]int{}
	for column, v := range variants {
		found := map[opcode]string{}
		for _, gpu := range v.gpus {
			forms, err := describe(tool, gpu, v.generation)
			if err != nil {
				return "", err
			}
			maps.Copy(found, forms)
		}
		for op, text := range found {
			columns[row{op, text}] |= 1 << column
		}
	}
	var lines []string
	for r, set := range columns {
		lines = append(lines, fmt.Sprintf("%s %03x %03x %s\n", r.opcode.kind, r.opcode.number, set, r.text))
	}
	slices.Sort(lines)
	return strings.Join(lines, ""), nil
}

// describe returns the name and operands of each of a GPU's opcodes. An operand
// whose width follows the wave size gets both widths.
func describe(tool, gpu string, generation int) (map[opcode]string, error) {
	wide, err := probe(disassembler{tool, gpu, "+wavefrontsize64"}, generation)
	if err != nil {
		return nil, err
	}
	narrow := wide
	if generation >= 10 {
		if narrow, err = probe(disassembler{tool, gpu, "+wavefrontsize32"}, generation); err != nil {
			return nil, err
		}
	}
	texts := map[opcode]string{}
	for op, words := range wide {
		texts[op] = strings.Join(words, " ")
	}
	for op, words := range narrow {
		for i, other := range wide[op] {
			if i > 0 && i < len(words) && other != words[i] {
				words[i] += "/" + other[2:]
			}
		}
		texts[op] = strings.Join(words, " ")
	}
	return texts, nil
}
