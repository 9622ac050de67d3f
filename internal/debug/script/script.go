// Package script runs Starlark on a session, with its values under the names that the JSON uses.
// A script cannot open files or load others; it reaches the outside through the shell's commands alone.
package script

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"slices"
	"strings"

	starjson "go.starlark.net/lib/json"
	starmath "go.starlark.net/lib/math"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
	"go.starlark.net/syntax"

	"gpudbg/internal/debug/session"
)

// Host is what a script works on.
type Host struct {
	*session.Session
	Print func(text string)
	// Command runs a line of the shell, and returns its result and what it printed.
	Command func(line string) (result any, text string, err error)
}

// IsStarlark reports whether a file is named like a script.
func IsStarlark(path string) bool { return strings.HasSuffix(strings.ToLower(path), ".star") }

// Check refuses a path that is no script's, before there is any work to lose.
func Check(path string) error {
	if !IsStarlark(path) {
		return errors.New("a script's name ends in .star")
	}
	_, err := os.Stat(path)
	return err
}

// Run runs a script, and returns its global "result" as JSON, or nil.
func Run(ctx context.Context, path string, text io.Reader, host Host) (any, error) {
	thread := &starlark.Thread{Print: func(_ *starlark.Thread, text string) { host.Print(text) }}
	defer context.AfterFunc(ctx, func() { thread.Cancel("interrupted") })()
	names := starlark.StringDict{
		"json": starjson.Module, "math": starmath.Module, "struct": starlark.NewBuiltin("struct", starlarkstruct.Make), "title": starlark.String(host.Title),
	}
	b := &builtins{host, ctx}
	for name, function := range map[string]func(call) (any, error){
		"verdict": b.verdict, "waves": b.waves, "lanes": b.lanes, "frames": b.frames, "variables": b.variables, "value": b.value, "memory": b.memory, "command": b.command,
	} {
		names[name] = starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
			result, err := function(call{name, args, named})
			if err != nil {
				return nil, err
			}
			return convert(result)
		})
	}
	// Recursion stays off, as an endless one would end the debugger and not the script.
	globals, err := starlark.ExecFileOptions(&syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true}, thread, path, text, names)
	if failed, ok := errors.AsType[*starlark.EvalError](err); ok && ctx.Err() == nil {
		for _, frame := range slices.Backward(failed.CallStack) {
			if frame.Pos.Filename() == path {
				return nil, fmt.Errorf("%s: %w", frame.Pos, err)
			}
		}
	}
	if err != nil || globals["result"] == nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	encoded, err := starlark.Call(thread, starjson.Module.Members["encode"], starlark.Tuple{globals["result"]}, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: result: %w", path, err)
	}
	return json.RawMessage(encoded.(starlark.String)), nil
}

// convert goes through JSON, so that the names are that's. Objects become structs.
func convert(result any) (starlark.Value, error) {
	if value, ok := result.(starlark.Value); ok {
		return value, nil
	}
	text, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&tree)
	return fromJSON(tree), err
}

func fromJSON(tree any) starlark.Value {
	switch tree := tree.(type) {
	case bool:
		return starlark.Bool(tree)
	case string:
		return starlark.String(tree)
	case json.Number:
		if whole, ok := new(big.Int).SetString(tree.String(), 10); ok {
			return starlark.MakeBigInt(whole)
		}
		f, _ := tree.Float64() // it was one a moment ago
		return starlark.Float(f)
	case []any:
		items := make([]starlark.Value, len(tree))
		for i, item := range tree {
			items[i] = fromJSON(item)
		}
		return starlark.NewList(items)
	case map[string]any:
		fields := starlark.StringDict{}
		for name, field := range tree {
			fields[name] = fromJSON(field)
		}
		return starlarkstruct.FromStringDict(starlarkstruct.Default, fields)
	}
	return starlark.None
}
