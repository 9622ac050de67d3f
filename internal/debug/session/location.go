package session

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Location reads one as gdb writes them: FUNCTION, [FILE:]LINE, FILE:FUNCTION, +N, -N, *ADDRESS,
// or -source, -function and -line. "" is where the frame stands.
func (s *Session) Location(text string) (location process.Location, err error) {
	if expression, ok := strings.CutPrefix(text, "*"); ok || text == "" {
		location.Address.Value, err = s.codeAddress(strings.TrimSpace(expression))
		location.Address.Known = true
		return location, err
	}
	var line string
	if location, line, err = splitLocation(text); err != nil || line == "" {
		return location, cmp.Or(err, refuseHostCode(location.Function))
	}
	n, err := strconv.ParseInt(line, 10, 31)
	if err != nil {
		return location, fmt.Errorf("%q is not a line", line)
	}
	if relative := line[0] == '+' || line[0] == '-'; relative || location.File == "" {
		if s.Wave == nil || s.SelectedFrame().File == "" {
			return location, errors.New("no source line is in focus: give FILE:LINE")
		}
		frame := s.SelectedFrame()
		if location.File = cmp.Or(location.File, frame.File); relative {
			n += int64(frame.Line)
		}
	}
	if n < 1 {
		return location, errors.New("lines are numbered from 1")
	}
	return process.Location{File: location.File, Line: int(n)}, nil
}

func splitLocation(text string) (location process.Location, line string, err error) {
	for len(text) > 1 && text[0] == '-' && (text[1] < '0' || text[1] > '9') {
		var option string
		option, text = CutArgument(text)
		switch isOption := func(name string) bool { return strings.HasPrefix(name, option) }; {
		case isOption("-source"):
			location.File, text = CutArgument(text)
		case isOption("-function"):
			location.Function, text = CutArgument(text)
		case isOption("-line") && option != "-l":
			line, text = CutArgument(text)
		default:
			return location, "", fmt.Errorf("a location has no option %s here: there are -source, -function and -line", option)
		}
	}
	if text != "" {
		// The colon of FILE: is the one that is not half of a "::".
		if colon := strings.LastIndexByte(strings.ReplaceAll(text, "::", ".."), ':'); colon > 0 {
			location.File, text = strings.Trim(text[:colon], `'"`), strings.TrimSpace(text[colon+1:])
		}
		word, rest := CutArgument(strings.TrimRight(text, `'"`) + text[:len(text)-len(strings.TrimLeft(text, `'"`))])
		switch {
		case rest != "" && !strings.Contains(word, "operator"):
			return location, "", fmt.Errorf("%q cannot follow a location: \"help break\" says what can", rest)
		case word == "+" || word == "-":
			line = word + "1"
		case word != "" && strings.ContainsAny(word[:1], "+-0123456789"):
			line = word
		default:
			location.Function = word + rest
		}
	}
	// Names are known without their parameters, so all overloads are meant.
	if open := strings.LastIndexByte(location.Function, '('); open > 0 && strings.HasSuffix(location.Function, ")") && !strings.HasSuffix(location.Function, "operator()") {
		location.Function = location.Function[:open]
	}
	if line == "" && (location.Function == "" || strings.ContainsAny(location.Function[:1], "$#@") || symbols.IsSourceName(location.Function)) {
		err = errors.New("a location is a function, FILE:LINE or *ADDRESS")
	}
	return location, line, err
}

// refuseHostCode knows the host's functions that people try. A breakpoint there would wait for ever.
func refuseHostCode(function string) error {
	const pattern = `^(main|_start|_?exit|hsa_\w+|(hip|cuda)(Malloc|Free|Mem|Launch|Module|Device|Stream|Event|Host)\w*)$`
	if regexp.MustCompile(pattern).MatchString(function) {
		return fmt.Errorf(`%s is the host's code, and only the GPU's can be stopped here: "start" stops at the first kernel, and gdb debugs the host`, function)
	}
	return nil
}

func (s *Session) codeAddress(expression string) (address wave.Address, err error) {
	switch {
	case address.UnmarshalText([]byte(expression)) == nil:
		return address, nil
	case s.Target == nil:
		return 0, errors.New(s.Absent)
	case expression == "" && s.Wave == nil:
		return 0, s.NoWave()
	case expression == "":
		return s.SelectedFrame().PC, nil
	}
	_, address, err = s.Address(expression)
	return address, err
}
