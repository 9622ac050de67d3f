package shell

import "context"

func printfCommands() []*Command {
	return []*Command{
		{Name: "printf", Group: Data, Usage: `"FORMAT"[, EXPRESSION...]`, Required: true, Run: printFormatted, Complete: CompleteExpressions,
			Summary: "Show values as C's printf does",
			Help: `The conversions are d, i, u, x, X, o, c, s, p, f, F, e, E, g and G, with C's flags and lengths, and a width and
precision of up to three digits. A value is converted to the type that is named: %d keeps 32 bits, and %ld 64.
But %f reads the bits of $v3 or $v[2:3] as a float or a double.
The last line is ended even without \n. If a value cannot be recovered, nothing is printed.

    lane apply active -q printf "%2d: %#x %.3f\n", $lane, index[i], v`},
	}
}

type printedJSON struct {
	Text string `json:"text"`
}

func printFormatted(_ context.Context, c *Call) error {
	text, err := c.Scope().Printf(c.Args)
	if err != nil {
		return err
	}
	printText(c.Line, text)
	c.Result = printedJSON{text}
	return nil
}
