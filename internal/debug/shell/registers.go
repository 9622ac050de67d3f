package shell

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

func registerCommands() []*Command {
	return []*Command{
		{Name: "info registers", Aliases: []string{"info r", "info all-registers"}, Group: Data, Usage: "[/FORMAT] [scalar|vector|system|all|NAME]...",
			Needs: NeedsWave, Run: infoRegisters,
			Complete: func(s *Shell) []string { return append(registerNames(s), "scalar", "vector", "system", "all") },
			Summary:  "Show registers, with status, mode, trap bits and TTMPs decoded by name",
			Help: `Alone, it shows them all, and of a vector register the lane in focus. A vector register that is asked
for by name or class is shown in every lane. Fields that are zero are left out. The formats are those of "print".

    info registers system
    info registers/f32 v4 v5`},
	}
}

// FormatRegister shows the bits of a register. Natural is hex without its prefix.
func FormatRegister(value uint64, bits int, format eval.Format) string {
	if format == eval.Natural || format == eval.Hex {
		return fmt.Sprintf("%0*x", (bits+3)/4, value)
	}
	t, bytes := symbols.Builtin("uint64_t"), binary.LittleEndian.AppendUint64(nil, value)
	if bits <= 32 {
		t, bytes = symbols.Builtin("uint32_t"), bytes[:4]
	}
	if format == eval.Float {
		format = map[uint64]eval.Format{4: eval.F32, 8: eval.F64}[t.Size]
	}
	return eval.FromBytes(t, bytes).Text(format)
}

// SetFields names the fields of a status register that are not zero.
func SetFields(r *wave.Register) string {
	var names []string
	for _, field := range r.Fields {
		switch value := field.Of(r.Value); {
		case value == 0:
		case field.Width == 1:
			names = append(names, field.Name)
		case value < 1<<12:
			names = append(names, fmt.Sprintf("%s=%d", field.Name, value))
		default:
			names = append(names, fmt.Sprintf("%s=%#x", field.Name, value))
		}
	}
	return strings.Join(names, " ")
}

type registerJSON struct {
	Name string `json:"name"`
	// Value is that of the lane in focus.
	Value  wave.Optional[wave.Address]   `json:"value"`
	Lanes  []wave.Optional[wave.Address] `json:"lanes,omitempty"`
	Fields map[string]uint64             `json:"fields,omitempty"`
}

func describeRegister(r *wave.Register, lane int) registerJSON {
	in := func(lane int) wave.Optional[wave.Address] {
		value, known := r.For(lane)
		return wave.Optional[wave.Address]{Value: wave.Address(value), Known: known}
	}
	result := registerJSON{Name: r.Name, Value: in(lane)}
	for lane := range r.Lanes {
		result.Lanes = append(result.Lanes, in(lane))
	}
	if len(r.Fields) > 0 && result.Value.Known {
		result.Fields = map[string]uint64{}
		for _, field := range r.Fields {
			result.Fields[field.Name] = field.Of(r.Value)
		}
	}
	return result
}

func chooseRegisters(all *wave.Registers, words []string) ([]wave.Register, error) {
	everything := slices.Concat(all.Scalar, all.Vector, all.Accumulation, all.System)
	if len(words) == 0 {
		return everything, nil
	}
	classes := map[string][]wave.Register{
		"scalar": all.Scalar, "vector": slices.Concat(all.Vector, all.Accumulation), "system": all.System, "all": everything, "general": everything,
	}
	var chosen []wave.Register
	for _, word := range words {
		class, known := classes[word]
		name := strings.TrimPrefix(word, "$")
		if i := slices.IndexFunc(everything, func(r wave.Register) bool { return strings.EqualFold(r.Name, name) }); i >= 0 {
			class = everything[i : i+1]
		} else if !known {
			return nil, fmt.Errorf("%q is neither one of the registers here nor scalar, vector, system or all", word)
		}
		chosen = append(chosen, class...)
	}
	return chosen, nil
}

func infoRegisters(_ context.Context, c *Call) error {
	format, err := eval.ParseFormat(c.Format)
	if err != nil {
		return err
	}
	all, err := c.Wave.Registers()
	if err != nil {
		return err
	}
	chosen, err := chooseRegisters(all, strings.Fields(c.Args))
	if err != nil {
		return err
	}
	if c.Frame > 0 && c.SelectedFrame().PC != c.Stack().Frames[0].PC {
		c.Print(Faint.Text("These are the registers as they are in frame 0."))
	}
	if c.Args != "" && slices.ContainsFunc(chosen, func(r wave.Register) bool { return r.Lanes != nil }) {
		line := NewLine(Faint.Text("Active lanes: " + laneList(c.Wave.Exec)))
		if faulting := c.FaultingLanes(); faulting != 0 {
			line.Add(Faint.Text("; faulting: "), Bad.Text(laneList(faulting)))
		}
		c.Line(line)
	}
	result := make([]registerJSON, len(chosen))
	for i := range chosen {
		r := &chosen[i]
		if result[i] = describeRegister(r, c.Lane); r.Lanes != nil && c.Args != "" {
			c.printVector(r, format)
		} else {
			c.Line(c.registerLine(r, format))
		}
	}
	if c.Result = result; len(result) == 0 {
		c.Printf("No such registers.")
	}
	return nil
}

func laneList(mask wave.LaneMask) string {
	if mask == 0 {
		return "none"
	}
	return terminal.Ranges(slices.Collect(mask.All()))
}

const registerColumn = 15

func (c *Call) registerLine(r *wave.Register, format eval.Format) Line {
	line := NewLine(Name.Textf("%-*s ", registerColumn-1, r.Name))
	value, known := r.For(c.Lane)
	if !known {
		line.Add(Faint.Text("<not saved>"))
		return line
	}
	line.Add(Plain.Textf("%-19s ", wave.Address(value)))
	switch {
	case format != eval.Natural && format != eval.Hex:
		line.Add(Number.Text(FormatRegister(value, r.Bits, format)))
	case len(r.Fields) > 0:
		line.Add(Notice.Text(strings.Replace("[ "+SetFields(r)+" ]", "  ", " ", 1)))
	case r.Name == "pc":
		line.Add(Function.Text("<" + c.Symbols.Label(wave.Address(value)) + ">"))
	case r.Name == "exec":
		line.Add(Plain.Text("lanes " + laneList(wave.LaneMask(value))))
	case r.Bits == 32:
		line.Add(Number.Text(strconv.Itoa(int(int32(value)))))
	default:
		line.Add(Number.Text(strconv.FormatUint(value, 10)))
	}
	if r.Lanes != nil {
		line.Add(Faint.Textf("  (lane %d)", c.Lane))
	}
	return line
}

// printVector shows a register in every lane, in rows that start with their first lane.
func (c *Call) printVector(r *wave.Register, format eval.Format) {
	texts, width := make([]string, len(r.Lanes)), 0
	for lane := range texts {
		texts[lane] = "?"
		if value, known := r.For(lane); known {
			texts[lane] = FormatRegister(value, r.Bits, format)
		}
		width = max(width, len(texts[lane]))
	}
	if len(slices.Compact(slices.Clone(texts))) == 1 {
		c.Print(Name.Textf("%-5s", r.Name), Faint.Text("all: "), Plain.Text(texts[0]))
		return
	}
	perRow := 32
	for perRow > 1 && perRow*(width+1) > 72 {
		perRow /= 2
	}
	faulting, name := c.FaultingLanes(), r.Name
	for first := 0; first < len(texts); first, name = first+perRow, "" {
		line := NewLine(Name.Textf("%-5s", name), Faint.Textf("%3d:", first))
		for lane := first; lane < min(first+perRow, len(texts)); lane++ {
			role := Plain
			if faulting.Has(lane) {
				role = Bad
			} else if !c.Wave.Exec.Has(lane) {
				role = Faint
			}
			line.Add(role.Textf(" %*s", width, texts[lane]))
		}
		c.Line(line)
	}
}
