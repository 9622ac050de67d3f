package eval

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	nameToken
	dollarToken
	numberToken
	characterToken
	stringToken
	operatorToken
)

type token struct {
	kind tokenKind
	text string
}

const maxExpressionLength = 4096

// tokenPattern has a group for each kind of token, in their order.
var tokenPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:((?:::)?[\pL_][\pL\pN_]*(?:::[\pL_][\pL\pN_]*)*)` +
		`|(\$\$?\w*)` +
		`|(0[xX][\w']*|\.?\d(?:[eE][-+]|[\w.'])*)` +
		`|('(?:\\.|[^'\\])+')` +
		`|("(?:\\.|[^"\\])*")` +
		`|(<<=|>>=|->|\+\+|--|<<|>>|&&|\|\||[-+*/%&|^<>=!]=|[-+*/%&|^<>=!~(){}\[\].?:@#,]))`)
})

func lex(text string) (tokens []token, err error) {
	if len(text) > maxExpressionLength {
		return nil, fmt.Errorf("the expression is longer than %d characters", maxExpressionLength)
	}
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		groups := tokenPattern().FindStringSubmatch(text)
		if groups == nil {
			return nil, fmt.Errorf("syntax error at %q", text)
		}
		tokens = append(tokens, token{tokenKind(1 + slices.Index(groups[1:], groups[0])), groups[0]})
		text = text[len(groups[0]):]
	}
	return tokens, nil
}
