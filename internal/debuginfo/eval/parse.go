package eval

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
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
	// opAssign has the operator before "=", if any, or "++" or "--" if its value is the one before.
	opAssign
	opCall
	opComma
	// opAt is {type}address.
	opAt
)

type node struct {
	op operation
	// text is a name or an operator.
	text     string
	operands []*node
	constant Value
	typeName typeName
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
	tree := p.expression()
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
	nodes := []*node{p.assignment()}
	for p.accept(",") {
		nodes = append(nodes, p.assignment())
	}
	return nodes
}

func (p *parser) expression() *node {
	nodes := p.list()
	if len(nodes) == 1 {
		return nodes[0]
	}
	return &node{op: opComma, operands: nodes}
}

func (p *parser) assignment() *node {
	target := p.choice()
	if op := p.peek(); op.kind == operatorToken && strings.HasSuffix(op.text, "=") {
		return p.assign(target, strings.TrimSuffix(p.next().text, "="), p.assignment())
	}
	return target
}

// assign makes "target op= source". The operator may be empty.
func (p *parser) assign(target *node, op string, source *node) *node {
	if target.op == opBinary || target.op == opUnary && target.text != "*" {
		p.fail(errors.New("the left of = is not stored anywhere; to compare, write =="))
	}
	return &node{op: opAssign, text: op, operands: []*node{target, source}}
}

// increment takes "++" or "--".
func (p *parser) increment() (op string, ok bool) {
	if op = p.peek().text; p.accept("++") || p.accept("--") {
		return op, true
	}
	return "", false
}

var one = &node{constant: fromBits(intType, 1)}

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
	if op, ok := p.increment(); ok {
		return p.assign(p.unary(), op[:1], one)
	}
	switch t := p.peek(); {
	case slices.Contains([]string{"-", "+", "!", "~", "*", "&"}, t.text):
		return &node{op: opUnary, text: p.next().text, operands: []*node{p.unary()}}
	case p.accept("sizeof"):
		if name, ok := p.typeInBrackets(); ok {
			return &node{op: opSizeOfType, typeName: name}
		}
		return &node{op: opUnary, text: "sizeof", operands: []*node{p.unary()}}
	case p.accept("{"):
		name := p.requireType("}")
		return &node{op: opAt, typeName: name, operands: []*node{p.unary()}}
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

func (p *parser) postfix(n *node) *node {
	for {
		switch {
		case p.accept("["):
			n = &node{op: opIndex, operands: []*node{n, p.expression()}}
			if n.operands[0].op == opDollar && p.accept(":") {
				n.op, n.operands = opSpan, append(n.operands, p.choice())
			}
			p.expect("]")
		case p.accept("."), p.accept("->"):
			if p.peek().kind != nameToken {
				p.unexpected()
			}
			n = &node{op: opMember, text: p.next().text, operands: []*node{n}}
		case p.accept("("):
			n = p.call(n)
		default:
			op, ok := p.increment()
			if !ok {
				return n
			}
			n = p.assign(n, op, one)
		}
	}
}

func (p *parser) primary() *node {
	var constant Value
	var err error
	switch t := p.peek(); {
	case p.accept("("):
		inner := p.expression()
		p.expect(")")
		return inner
	case t.text == "true", t.text == "false":
		constant = boolean(p.next().text == "true")
	case p.accept("nullptr"), p.accept("NULL"):
		constant = fromBits(symbols.PointerTo(symbols.Void, wave.Generic), 0)
	case slices.Contains([]string{"static_cast", "reinterpret_cast", "const_cast"}, t.text):
		cast := &node{op: opCast, text: p.next().text}
		p.expect("<")
		cast.typeName = p.requireType(">")
		p.expect("(")
		cast.operands = []*node{p.expression()}
		p.expect(")")
		return cast
	case t.text == "dynamic_cast":
		p.fail(errors.New("dynamic_cast needs type information that GPU code lacks: use static_cast"))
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

// call takes the arguments of one of our own functions, or of a cast such as float(i).
func (p *parser) call(callee *node) *node {
	name := strings.TrimPrefix(callee.text, "std::")
	if callee.op == opDollar {
		name = "$" + name
	}
	n, count := &node{op: opCall, text: name}, arguments[name]
	switch {
	case callee.op == opName && count == 0 && p.isType(callee.text):
		n, count = &node{op: opCast, typeName: typeName{name: callee.text}}, 1
	case count == 0 || callee.op != opName && callee.op != opDollar:
		p.fail(fmt.Errorf("%s cannot be called: the only functions are %s", cmp.Or(name, "it"), strings.Join(FunctionNames(), ", ")))
	}
	if n.operands = p.list(); len(n.operands) != count {
		p.fail(fmt.Errorf("%s takes %s", name, terminal.Count(count, "argument")))
	}
	p.expect(")")
	return n
}

// contains reports whether a node, or any under it, is such.
func (n *node) contains(such func(*node) bool) bool {
	return such(n) || slices.ContainsFunc(n.operands, func(operand *node) bool { return operand.contains(such) })
}
