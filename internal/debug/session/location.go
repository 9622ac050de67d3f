package session

import (
	"errors"
	"strconv"
	"strings"

	"gpudbg/internal/debug/process"
	"gpudbg/wave"
)

// Location reads a name, FILE:LINE, a LINE of the file in focus or *ADDRESS. "" is where the frame stands.
func (s *Session) Location(text string) (location process.Location, err error) {
	if expression, ok := strings.CutPrefix(text, "*"); ok || text == "" {
		location.Address.Value, err = s.codeAddress(strings.TrimSpace(expression))
		location.Address.Known = true
		return location, err
	}
	colon := strings.LastIndexByte(text, ':')
	line, err := strconv.ParseUint(text[colon+1:], 10, 31)
	switch {
	case err != nil:
		return process.Location{Function: strings.Trim(text, `'"`)}, nil
	case line == 0:
		return location, errors.New("lines are numbered from 1")
	case colon > 0:
		return process.Location{File: strings.Trim(text[:colon], `'"`), Line: int(line)}, nil
	case s.Wave == nil || s.SelectedFrame().File == "":
		return location, errors.New("no source file is in focus: give FILE:LINE")
	}
	return process.Location{File: s.SelectedFrame().File, Line: int(line)}, nil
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
