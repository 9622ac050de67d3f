package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

type builtins struct {
	Host
	ctx context.Context
}

// call is the arguments of one use of a function.
type call struct {
	name  string
	args  starlark.Tuple
	named []starlark.Tuple
}

func (c call) unpack(pairs ...any) error {
	return starlark.UnpackArgs(c.name, c.args, c.named, pairs...)
}

// number reads a number, or a struct's field that holds one.
func number(v starlark.Value, field string) (n int, err error) {
	if s, ok := v.(*starlarkstruct.Struct); ok {
		if v, err = s.Attr(field); err != nil {
			return 0, err
		}
	}
	err = starlark.AsInt(v, &n)
	return n, err
}

// view unpacks the arguments that are listed, and then those that choose a wave, lane and frame in place of the focus.
func (b *builtins) view(c call, pairs ...any) (v session.View, err error) {
	var wanted, lane, frame starlark.Value
	if err := c.unpack(append(pairs, "wave??", &wanted, "lane??", &lane, "frame??", &frame)...); err != nil {
		return v, err
	}
	if v = b.View; v.Target == nil {
		return v, errors.New(b.Absent)
	}
	if wanted != nil {
		id, err := number(wanted, "id")
		w := v.WaveByID(wave.ID(id))
		if err != nil || w == nil {
			return v, fmt.Errorf("%s: there is no wave %s", c.name, wanted)
		}
		v = v.WithWave(w)
	}
	if lane != nil {
		n, err := number(lane, "lane")
		if err != nil || v.Wave == nil || n < 0 || n >= v.Wave.LaneCount {
			return v, fmt.Errorf("%s: there is no lane %s", c.name, lane)
		}
		v = v.WithLane(n)
	}
	if frame == nil && wanted != nil {
		v.Frame = v.UserFrame()
	} else if frame != nil {
		if v.Frame, err = number(frame, "frame"); err != nil || v.Wave == nil || v.Frame < 0 || v.Frame >= len(v.Stack().Frames) {
			return v, fmt.Errorf("%s: there is no frame %s", c.name, frame)
		}
	}
	return v, nil
}

// waveView is view for what needs a wave.
func (b *builtins) waveView(c call) (session.View, error) {
	v, err := b.view(c)
	if err == nil && v.Wave == nil {
		err = v.NoWave()
	}
	return v, err
}

func (b *builtins) verdict(c call) (any, error) {
	if b.Target == nil {
		return nil, errors.New(b.Absent)
	}
	return b.Verdict(), c.unpack()
}

func (b *builtins) waves(c call) (any, error) {
	var text string
	if err := c.unpack("filter?", &text); err != nil {
		return nil, err
	}
	if b.Target == nil {
		return nil, errors.New(b.Absent)
	}
	filter, rest, err := session.CutFilter(text)
	if err != nil || rest != "" {
		return nil, cmp.Or(err, fmt.Errorf(`waves: %q is no filter: see "help info waves"`, rest))
	}
	facts := b.Facts()
	chosen, err := facts.Choose(b.ctx, filter)
	list := make([]session.WaveInfo, len(chosen))
	for i, w := range chosen {
		list[i] = facts.Describe(w)
	}
	return list, err
}

func (b *builtins) lanes(c call) (any, error) {
	v, err := b.waveView(c)
	if err != nil {
		return nil, err
	}
	return v.Lanes()
}

func (b *builtins) frames(c call) (any, error) {
	v, err := b.waveView(c)
	if err != nil {
		return nil, err
	}
	var list []session.Frame
	for n, frame := range v.Stack().Frames {
		list = append(list, session.FrameOf(n, frame))
	}
	return list, nil
}

// shown is a value as the JSON has it, except that a float is always one, even NaN.
func shown(v session.View, variable eval.Variable) (starlark.Value, error) {
	described := v.Describe(variable.Value, variable.Err, eval.Natural)
	converted, err := convert(described)
	if err != nil {
		return nil, err
	}
	fields := starlark.StringDict{"name": starlark.String(variable.Name)}
	converted.(*starlarkstruct.Struct).ToStringDict(fields)
	if scalar, ok := described.Value.(symbols.Scalar); ok && scalar.Type.IsFloat() {
		fields["value"] = starlark.Float(scalar.Float())
	}
	return starlarkstruct.FromStringDict(starlarkstruct.Default, fields), nil
}

func (b *builtins) variables(c call) (any, error) {
	v, err := b.waveView(c)
	if err != nil {
		return nil, err
	}
	// A frame without debug info has none.
	args, _, _ := v.Args()
	locals, _ := v.Scope().Locals()
	var list []starlark.Value
	for _, variable := range slices.Concat(args, locals) {
		item, err := shown(v, variable)
		if list = append(list, item); err != nil {
			return nil, err
		}
	}
	return starlark.NewList(list), nil
}

func (b *builtins) value(c call) (any, error) {
	var expression string
	v, err := b.view(c, "expression", &expression)
	if err != nil {
		return nil, err
	}
	value, err := b.ScopeOf(v).Evaluate(expression)
	if err != nil && eval.Check(expression) != nil { // the script's mistake, and not something that this wave lacks
		return nil, fmt.Errorf("value: %w", err)
	}
	return shown(v, eval.Variable{Name: expression, Value: value, Err: err})
}

func (b *builtins) memory(c call) (any, error) {
	const most = 64 << 20
	var where starlark.Value
	var size int
	v, err := b.view(c, "address", &where, "size", &size)
	if err != nil {
		return nil, err
	}
	if size < 0 || size > most {
		return nil, errors.New("memory: the size must be from 0 to 64 MiB")
	}
	expression, isText := starlark.AsString(where)
	if !isText {
		expression = where.String()
	}
	pointer, err := b.ScopeOf(v).Evaluate(expression)
	if err != nil {
		return nil, fmt.Errorf("memory: %w", err)
	}
	space, address, err := pointer.Target()
	data := make([]byte, size)
	if err == nil {
		size, _ = v.Read(data, space, address) // it is as short as what there is
	}
	return starlark.Bytes(data[:size]), err
}

func (b *builtins) command(c call) (any, error) {
	var line string
	if err := c.unpack("line", &line); err != nil {
		return nil, err
	}
	result, text, err := b.Command(line)
	record := struct {
		OK     bool                  `json:"ok"`
		Error  wave.Optional[string] `json:"error"`
		Text   string                `json:"text"`
		Result any                   `json:"result"`
	}{OK: err == nil, Text: text, Result: result}
	if err != nil {
		record.Error = wave.Known(err.Error())
	}
	return record, nil
}
