package symbols

import (
	"slices"
	"strings"

	"gpudbg/internal/base/lazy"
)

// A library's kernel is one generic loop or launcher. What tells its instances apart is deep
// in the template's arguments: a functor, or the function that a lambda was written in.

// boilerplate matches the arguments that say how a kernel runs, and not what it does.
var boilerplate = lazy.Regexp(`^(\(|-?\d|(true|false|void|bool|char|short|int|long|float|double|signed|unsigned)\b|(std|c10|cute|thrust)::|__|[\w:]*(OffsetCalculator|memory::|TensorListMetadata|Policy))`)

// splitTemplate returns what lies before a name's first template arguments, and those.
func splitTemplate(name string) (head string, arguments []string) {
	open := strings.IndexAny(name, "<(")
	if open < 0 {
		return name, nil
	}
	if name[open] == '(' {
		return name[:open], nil
	}
	depth, start := 0, open+1
	for i := open; i < len(name) && (depth > 0 || i == open); i++ {
		depth += strings.Count("<({", name[i:i+1]) - strings.Count(">)}", name[i:i+1])
		if depth == 0 || depth == 1 && name[i] == ',' {
			arguments, start = append(arguments, strings.TrimSpace(name[start:i])), i+1
		}
	}
	return name[:open], arguments
}

// tellingPart returns the argument, at any depth, that says most of what a template's instance does, or "".
func tellingPart(arguments []string, depth int) string {
	const deepest = 8
	isLambda := func(argument string) bool { return strings.Contains(argument, "{lambda") }
	i := slices.IndexFunc(arguments, isLambda)
	if i < 0 {
		i = slices.IndexFunc(arguments, func(argument string) bool { return !boilerplate().MatchString(argument) })
	}
	if i < 0 || depth == deepest {
		return ""
	}
	head, inner := splitTemplate(arguments[i])
	wraps := len(inner) == 1 && strings.Contains(inner[0], "<") && !isLambda(arguments[i]) || slices.ContainsFunc(inner, isLambda) ||
		slices.ContainsFunc(inner, func(argument string) bool { return strings.Contains(argument, "Functor") })
	if wraps {
		if part := tellingPart(inner, depth+1); part != "" {
			return part
		}
	}
	if inner == nil {
		return withoutScopes(head)
	}
	return withoutScopes(head + "<" + strings.Join(inner, ", ") + ">")
}

// tellingNames returns ever shorter forms of a name that keep its telling part, and that part's bare name.
func tellingNames(name string) (forms []string, word string) {
	head, arguments := splitTemplate(name)
	part := tellingPart(arguments, 0)
	if part == "" {
		return nil, ""
	}
	word, _ = splitTemplate(part)
	// A class's method says more than the class's arguments do.
	_, method, _ := strings.Cut(collapse(name, 0), ">")
	if !strings.HasPrefix(method, "::") {
		method = ""
	}
	for _, kept := range []string{part, collapse(part, 1), word} {
		forms = append(forms, withoutScopes(head)+"<"+ellipsis+kept+ellipsis+">"+method)
	}
	return forms, word
}
