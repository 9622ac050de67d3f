package shell

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"gpudbg/internal/debuginfo/symbols"
)

type typeJSON struct {
	Name    string       `json:"type"`
	Size    uint64       `json:"size"`
	Members []memberJSON `json:"members,omitempty"`
}

type memberJSON struct {
	Name   string `json:"name"`
	Offset uint64 `json:"offset"`
	typeJSON
}

func printType(_ context.Context, c *Call) error {
	t := c.Scope().Type(c.Args)
	if t == nil {
		value, err := c.ScopeOf(c.View).Evaluate(c.Args)
		if err != nil {
			return err
		}
		t = value.Type
	}
	result := typeJSON{Name: t.Name, Size: t.Size}
	c.Print(Plain.Text("type = "), Name.Text(t.Name))
	for depth := 0; (t.IsPointer() || t.Kind == symbols.Array) && depth < maxNesting; depth++ {
		t = t.Elem()
	}
	if members := t.Members(); c.Command.Name == "ptype" && len(members) > 0 {
		table := NewTable("Offset", "Size", "Type", "Member of "+t.Name)
		for _, m := range members {
			name := m.Name
			if m.BitSize > 0 {
				name += fmt.Sprintf(" : %d", m.BitSize)
			} else if m.Base {
				name = "(base class)"
			}
			table.Row(false, "", Number.cellf("%d", m.Offset), Number.cellf("%d", m.Type.Size), Plain.cell(m.Type.Name), Name.cell(name))
			result.Members = append(result.Members, memberJSON{m.Name, m.Offset, typeJSON{Name: m.Type.Name, Size: m.Type.Size}})
		}
		table.Print(c)
	}
	c.Result = result
	return nil
}

func infoTypes(_ context.Context, c *Call) error {
	pattern, err := regexp.Compile(c.Args)
	if err != nil {
		return err
	}
	table, result, pc := NewTable("Size", "Type"), []typeJSON{}, c.SelectedFrame().SourcePC
	names := slices.DeleteFunc(c.Symbols.TypeNames(pc), func(name string) bool { return !pattern.MatchString(name) })
	shown := c.shown(len(names), c.Args != "")
	for _, name := range names[:shown] {
		if t := c.Symbols.TypeNamed(pc, name); t != nil {
			table.Row(false, "", Number.cellf("%d", t.Size), Name.cell(name))
			result = append(result, typeJSON{Name: name, Size: t.Size})
		}
	}
	c.Result = result
	table.PrintOr(c, "No type of this compilation unit matches. Types need -g.")
	c.noteCut(len(names), shown, "give a pattern")
	return nil
}
