package eval

import (
	"slices"
	"strings"
)

// typeName is a type as written: a name, and what is made of it, in order.
type typeName struct {
	name string
	// derived has "*", "&", or "[" with its count as the operand.
	derived []*node
}

func (p *parser) skipQualifiers() {
	for slices.Contains([]string{"const", "volatile", "restrict", "__restrict", "__restrict__", "struct", "class", "union", "enum"}, p.peek().text) {
		p.next()
	}
}

// typeName takes a type, and returns how many words its name has.
func (p *parser) typeName() (t typeName, words int) {
	for p.skipQualifiers(); p.peek().kind == nameToken; p.skipQualifiers() {
		t.name, words = strings.TrimSpace(t.name+" "+p.next().text+p.templateArguments()), words+1
	}
	if words > 0 {
		t.derived = p.declarator(words > 1 || p.isType(t.name))
	}
	return t, words
}

// declarator takes what follows a type's name, such as "*(*)[4]". Unless that is sure
// to be a type's, a "[" right after it is an index.
func (p *parser) declarator(sure bool) (derived []*node) {
	for p.skipQualifiers(); p.peek().text == "*" || p.peek().text == "&"; p.skipQualifiers() {
		derived, sure = append(derived, &node{text: p.next().text}), true
	}
	var inner, arrays []*node
	if len(p.tokens) > 1 && p.peek().text == "(" && (p.tokens[1].text == "*" || p.tokens[1].text == "&") {
		p.next()
		inner, sure = p.declarator(true), true
		p.expect(")")
	}
	for sure && p.accept("[") {
		arrays = slices.Insert(arrays, 0, &node{text: "[", operands: []*node{p.choice()}})
		p.expect("]")
	}
	return slices.Concat(derived, arrays, inner)
}

func (p *parser) requireType(closing string) typeName {
	t, words := p.typeName()
	if words == 0 {
		p.unexpected()
	}
	p.expect(closing)
	return t
}

// typeInBrackets takes "(type)" if that is what comes next.
func (p *parser) typeInBrackets() (typeName, bool) {
	ahead := parser{tokens: p.tokens, isType: p.isType}
	if !ahead.accept("(") {
		return typeName{}, false
	}
	t, words := ahead.typeName()
	if words == 0 || !ahead.accept(")") {
		return t, false
	}
	// Only "(name)" can also be a value, and then no operand follows it.
	after := ahead.peek().kind
	if len(t.derived) == 0 && words == 1 && (after == endToken || after == operatorToken) && !p.isType(t.name) {
		return t, false
	}
	p.tokens = ahead.tokens
	return t, true
}

// templateArguments takes "<…>" if what follows can end a type or go on with it, and spells it as a compiler does.
func (p *parser) templateArguments() string {
	if p.peek().text != "<" {
		return ""
	}
	var text strings.Builder
	depth := 0
	for i, t := range p.tokens {
		if t.kind == operatorToken && !slices.Contains([]string{"<", ">", ">>", ",", "*", "-"}, t.text) {
			break
		}
		if i > 0 && (p.tokens[i-1].text == "," || p.tokens[i-1].kind == nameToken && (t.kind == nameToken || t.text == "*")) {
			text.WriteByte(' ')
		}
		text.WriteString(t.text)
		if depth += strings.Count(t.text, "<") - strings.Count(t.text, ">"); depth < 0 { // the ">>" also closes a cast
			p.tokens = slices.Concat([]token{{operatorToken, ">"}}, p.tokens[i+1:])
			return strings.TrimSuffix(text.String(), ">")
		} else if depth == 0 {
			if rest := p.tokens[i+1:]; len(rest) > 0 && slices.Contains([]string{"*", "&", ")", ">", "}"}, rest[0].text) {
				p.tokens = rest
				return text.String()
			}
			break
		}
	}
	return ""
}
