package session

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Spotlight returns the place to show first: the guilty line of a blamed wave that has
// not been moved from, else the frame's line, else that of the nearest caller with source.
func (v View) Spotlight() (symbols.Place, error) {
	if v.Host != nil {
		callers := v.Host.Stack[min(v.Frame, len(v.Host.Stack)):]
		if len(callers) > 0 && v.Frame > 0 && callers[0].Line > 0 {
			return HostPlace(callers[0]), nil
		} else if i := callers.Telling(); i >= 0 && callers[i].Line > 0 {
			return HostPlace(callers[i]), nil
		}
		return symbols.Place{}, errors.New("no source line is known for this thread of the host")
	}
	if v.Wave == nil {
		return symbols.Place{}, v.NoWave()
	}
	if verdict := v.Blame(); verdict != nil && verdict.Line > 0 && v.Frame <= v.UserFrame() {
		return verdict.InSource(), nil
	}
	frames := v.Stack().Frames
	frames = frames[min(v.Frame, len(frames)-1):]
	for _, frame := range frames {
		if frame.File == "" || frame.Line == 0 {
			continue
		}
		if !frame.Toolchain {
			return frame.Place, nil
		}
		if _, err := v.Source(frame.File); err == nil {
			return frame.Place, nil
		}
	}
	if frames[0].File != "" {
		return frames[0].Place, nil
	}
	return symbols.Place{}, fmt.Errorf("no source line is known for %s: was it built with -g?", v.Symbols.Label(frames[0].PC))
}

// PlaceAt returns the innermost line of an address.
func (v View) PlaceAt(address wave.Address) (symbols.Place, error) {
	if chain := v.Symbols.Places(address); len(chain) > 0 && chain[0].Line > 0 {
		return chain[0], nil
	}
	return symbols.Place{}, fmt.Errorf("no source line is known for %s", v.Symbols.Label(address))
}

// FunctionPlace returns where a function starts.
func (v View) FunctionPlace(name string) (symbols.Place, error) {
	if functions := v.Symbols.FunctionsNamed(name); len(functions) > 0 {
		if chain := v.Symbols.Places(functions[0].Start); len(chain) > 0 && chain[len(chain)-1].Line > 0 {
			return chain[len(chain)-1], nil
		}
		return v.PlaceAt(functions[0].Start)
	}
	for _, address := range v.Symbols.FunctionAddresses(name) {
		for _, place := range v.Symbols.Places(address) {
			if strings.Contains(place.Function, name) && place.Line > 0 {
				return place, nil
			}
		}
	}
	return symbols.Place{}, fmt.Errorf("no function is called %q", name)
}

// Substitution says that sources compiled under From are now under To. Without From, To is a folder to search.
type Substitution struct{ From, To string }

// Source finds and reads a file that a place names.
func (v View) Source(file string) (*symbols.Source, error) {
	var first []string
	for _, s := range v.Substitutions {
		// Cleaned as an absolute path, what a dump names cannot lead out of To.
		if s.From == "" {
			first = append(first, filepath.Join(s.To, path.Clean("/"+file)), filepath.Join(s.To, path.Base(path.Clean("/"+file))))
		} else if rest, ok := strings.CutPrefix(file, strings.TrimSuffix(s.From, "/")+"/"); ok {
			first = append(first, filepath.Join(s.To, path.Clean("/"+rest)))
		}
	}
	return v.Symbols.SourceFrom(file, first)
}
