package eval

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

type operation uint8

const (
	opConstant operation = iota
	opName
	opDollar
	opUnary
	opBinary
	opChoice
	opIndex
	// opSpan is $s[4:5].
	opSpan
	opMember
	opCast
	opSizeOfType
	// opSpace is local#address.
	opSpace
	opAssign
	opSameString
)

type node struct {
	op operation
	// text is a name or an operator.
	text     string
	operands []*node
	constant Value
	typeName typeName
}

// typeName is a type as written: a name, pointers to it, and perhaps an array of those.
type typeName struct {
	name  string
	stars int
	count *node
}

type parser struct {
	tokens []token
	isType func(name string) bool
	err    error
}

func parse(text string, isType func(string) bool) (*node, error) {
	tokens, err := lex(text)
	if err != nil {
		return nil, err
	}
	p := &parser{tokens: tokens, isType: isType}
	tree := p.choice()
	if op := p.peek(); op.kind == operatorToken && strings.HasSuffix(op.text, "=") {
		p.next()
		source := p.choice()
		if op.text != "=" {
			source = &node{op: opBinary, text: strings.TrimSuffix(op.text, "="), operands: []*node{tree, source}}
		}
		tree = &node{op: opAssign, operands: []*node{tree, source}}
	}
	if p.peek().kind != endToken {
		p.unexpected()
	}
	return tree, p.err
}

func (p *parser) peek() token {
	if len(p.tokens) == 0 {
		return token{}
	}
	return p.tokens[0]
}

func (p *parser) next() token {
	t := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return t
}

func (p *parser) accept(text string) bool {
	if p.peek().text != text {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.unexpected()
	}
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err, p.tokens = err, nil
	}
}

func (p *parser) unexpected() {
	if t := p.peek(); t.kind != endToken {
		p.fail(fmt.Errorf("syntax error at %q", t.text))
	}
	p.fail(errors.New("the expression is incomplete"))
}

// list takes expressions with commas between them.
func (p *parser) list() []*node {
	nodes := []*node{p.choice()}
	for p.accept(",") {
		nodes = append(nodes, p.choice())
	}
	return nodes
}

func (p *parser) choice() *node {
	condition := p.binary(0)
	if !p.accept("?") {
		return condition
	}
	yes := p.choice()
	p.expect(":")
	return &node{op: opChoice, operands: []*node{condition, yes, p.choice()}}
}

// precedence lists the binary operators, loosest first. "@" is where GDB has it.
var precedence = [][]string{
	{"||"}, {"&&"}, {"|"}, {"^"}, {"&"}, {"==", "!="}, {"<", "<=", ">", ">="}, {"<<", ">>"}, {"@"}, {"+", "-"}, {"*", "/", "%"},
}

func (p *parser) binary(level int) *node {
	if level == len(precedence) {
		return p.unary()
	}
	left := p.binary(level + 1)
	for slices.Contains(precedence[level], p.peek().text) {
		left = &node{op: opBinary, text: p.next().text, operands: []*node{left, p.binary(level + 1)}}
	}
	return left
}

var spaces = map[string]wave.Space{
	"global": wave.Global, "generic": wave.Generic, "local": wave.Local, "private_lane": wave.PrivateLane, "private_wave": wave.PrivateWave,
	"lds": wave.Local, "shared": wave.Local, "private": wave.PrivateLane, "scratch": wave.PrivateLane,
}

func (p *parser) unary() *node {
	switch t := p.peek(); {
	case slices.Contains([]string{"-", "+", "!", "~", "*", "&"}, t.text):
		return &node{op: opUnary, text: p.next().text, operands: []*node{p.unary()}}
	case p.accept("sizeof"):
		if name, ok := p.typeInBrackets(); ok {
			return &node{op: opSizeOfType, typeName: name}
		}
		return &node{op: opUnary, text: "sizeof", operands: []*node{p.unary()}}
	case t.kind == nameToken && len(p.tokens) > 1 && p.tokens[1].text == "#":
		if spaces[t.text] == "" {
			p.fail(fmt.Errorf("no address space is called %q: there are global, generic, local, private_lane and private_wave", t.text))
		}
		p.next()
		p.next()
		return &node{op: opSpace, text: t.text, operands: []*node{p.unary()}}
	}
	if name, ok := p.typeInBrackets(); ok {
		return &node{op: opCast, typeName: name, operands: []*node{p.unary()}}
	}
	return p.postfix(p.primary())
}

// typeInBrackets takes "(type)" if that is what comes next.
func (p *parser) typeInBrackets() (typeName, bool) {
	ahead := parser{tokens: p.tokens, isType: p.isType}
	if !ahead.accept("(") {
		return typeName{}, false
	}
	var words []string
	var t typeName
	for {
		switch next := ahead.peek(); {
		case slices.Contains([]string{"const", "volatile", "struct", "class", "union", "enum"}, next.text):
			ahead.next()
			continue
		case next.kind == nameToken && t.stars == 0:
			words = append(words, ahead.next().text+ahead.templateArguments())
			continue
		case ahead.accept("*"):
			t.stars++
			continue
		}
		break
	}
	if t.name = strings.Join(words, " "); t.name == "" {
		return t, false
	}
	if ahead.peek().text == "[" && p.isType(t.name) {
		ahead.next()
		t.count = ahead.choice()
		ahead.expect("]")
	}
	if !ahead.accept(")") {
		return t, false
	}
	// Only "(name)" can also be a value, and then no operand follows it.
	after := ahead.peek().kind
	if t.stars == 0 && len(words) == 1 && (after == endToken || after == operatorToken) && !p.isType(t.name) {
		return t, false
	}
	p.tokens = ahead.tokens
	return t, true
}

// templateArguments takes "<…>" if "*" or ")" follows it, and spells it as a compiler does.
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
		if depth += strings.Count(t.text, "<") - strings.Count(t.text, ">"); depth == 0 {
			if rest := p.tokens[i+1:]; len(rest) > 0 && (rest[0].text == "*" || rest[0].text == ")") {
				p.tokens = rest
				return text.String()
			}
			break
		}
	}
	return ""
}

func (p *parser) postfix(n *node) *node {
	for {
		switch {
		case p.accept("["):
			n = &node{op: opIndex, operands: []*node{n, p.choice()}}
			if n.operands[0].op == opDollar && p.accept(":") {
				n.op, n.operands = opSpan, append(n.operands, p.choice())
			}
			p.expect("]")
		case p.accept("."), p.accept("->"):
			if p.peek().kind != nameToken {
				p.unexpected()
			}
			n = &node{op: opMember, text: p.next().text, operands: []*node{n}}
		case p.peek().text == "(":
			p.fail(errors.New("functions cannot be called"))
		default:
			return n
		}
	}
}

func (p *parser) primary() *node {
	var constant Value
	var err error
	switch t := p.peek(); {
	case p.accept("("):
		inner := p.choice()
		p.expect(")")
		return inner
	case t.text == "true", t.text == "false":
		constant = boolean(p.next().text == "true")
	case p.accept("nullptr"), p.accept("NULL"):
		constant = fromBits(symbols.PointerTo(symbols.Void, wave.Generic), 0)
	case p.accept("$_streq"):
		p.expect("(")
		first := p.choice()
		p.expect(",")
		second := p.choice()
		p.expect(")")
		return &node{op: opSameString, operands: []*node{first, second}}
	case t.kind == nameToken:
		return &node{op: opName, text: p.next().text}
	case t.kind == dollarToken:
		return &node{op: opDollar, text: p.next().text[1:]}
	case t.kind == numberToken:
		constant, err = parseNumber(p.next().text)
	case t.kind == characterToken:
		constant, err = parseCharacter(p.next().text)
	case t.kind == stringToken:
		constant, err = parseString(p.next().text)
	default:
		p.unexpected()
	}
	if err != nil {
		p.fail(err)
	}
	return &node{constant: constant}
}

func parseCharacter(text string) (Value, error) {
	if text == `'\0'` {
		text = `'\x00'`
	}
	c, _, rest, err := strconv.UnquoteChar(text[1:], '\'')
	if err != nil || rest != "'" || c > math.MaxUint8 {
		return Value{}, fmt.Errorf("%s is not one character", text)
	}
	return fromBits(symbols.Builtin("char"), uint64(c)), nil
}

// parseNumber gives a literal the first of C's types that holds it.
func parseNumber(text string) (Value, error) {
	lower := strings.ReplaceAll(strings.ToLower(text), "'", "")
	digits := strings.TrimRight(lower, "ul")
	n, err := strconv.ParseUint(digits, 0, 64)
	if err == nil {
		unsigned, long := strings.Contains(lower[len(digits):], "u"), strings.Contains(lower[len(digits):], "l")
		switch decimal := digits[0] != '0'; {
		case !long && !unsigned && n <= math.MaxInt32:
			return fromBits(intType, n), nil
		case !long && (unsigned || !decimal) && n <= math.MaxUint32:
			return fromBits(unsignedType, n), nil
		case !unsigned && n <= math.MaxInt64:
			return fromBits(longType, n), nil
		}
		return fromBits(unsignedLongType, n), nil
	}
	if errors.Is(err, strconv.ErrRange) {
		return Value{}, fmt.Errorf("%s does not fit in 64 bits", text)
	}
	digits, single := strings.CutSuffix(lower, "f")
	f, err := strconv.ParseFloat(digits, 64)
	if err != nil || !strings.ContainsAny(lower, ".ef") {
		return Value{}, fmt.Errorf("%q is not a number", text)
	}
	if single {
		return fromFloat(floatType, f), nil
	}
	return fromFloat(doubleType, f), nil
}
